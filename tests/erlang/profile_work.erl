%% Work whose stacks are known, for the profiler's tests.
-module(profile_work).

-export([start/1, stop/1, for/2, round/1]).

%% Repeats a kind of work in a process of its own, until it is stopped.
start(Kind) -> spawn_link(fun() -> forever(Kind) end).

stop(Pid) ->
    Monitor = monitor(process, Pid),
    unlink(Pid),
    exit(Pid, kill),
    receive {'DOWN', Monitor, _, _, _} -> ok end.

forever(Kind) -> ?MODULE:round(Kind), forever(Kind).

%% Repeats it until the VM has used so many more milliseconds of CPU.
for(Kind, Milliseconds) -> until(Kind, cpu() + Milliseconds).

until(Kind, End) -> ?MODULE:round(Kind), cpu() >= End orelse until(Kind, End).

cpu() -> element(1, statistics(runtime)).

round(chain) -> {outer()};
round(split) -> {sixty(), thirty(), ten()};
round(bif) -> {hash(200, lists:seq(1, 500))};
round(nif) -> {profile_native:spin()};
round(dirty) -> {profile_native:dirty_spin()};
round(collection) -> Heap = lists:seq(1, 500000), {[garbage_collect() || _ <- [1, 2, 3, 4, 5]], Heap};
round(recursion) -> {down(500)};
round(deep) -> {ping(200)};
round(leavings) -> {leavings(20000)};
round({apply, Fun}) -> {Fun()}.

outer() -> {middle()}.
middle() -> {spin(100000)}.

spin(0) -> ok;
spin(N) -> spin(N - 1).

sixty() -> {spin(600000)}.
thirty() -> {spin(300000)}.
ten() -> {spin(100000)}.

hash(0, _) -> ok;
hash(N, List) -> true = erlang:phash2(List) >= 0, hash(N - 1, List).

down(0) -> spin(1000000);
down(N) -> {down(N - 1)}.

ping(0) -> spin(1000000);
ping(N) -> {pong(N - 1)}.
pong(N) -> [ping(N)].

%% `wide' makes its frame over the return addresses that `first' has left.
leavings(0) -> ok;
leavings(N) -> first(N), wide(N, N, N, N, N, N), leavings(N - 1).

first(N) -> second(N) + 1.
second(N) -> third(N) + 1.
third(N) -> same(N) + 1.
wide(A, B, C, D, E, F) -> same(A) + A + B + C + D + E + F.
same(X) -> X.
