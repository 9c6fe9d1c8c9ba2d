%% Calls of every shape, for the tests of profiles.
-module(timed).
-export([run/0, kill/0, victim/1, loop/1, leaves/1, crowd/1, chat/1]).

run() ->
    Workers = [spawn_monitor(fun work/0) || _ <- [1, 2]],
    [receive {'DOWN', Monitor, _, _, _} -> ok end || {_, Monitor} <- Workers].

work() ->
    fib(10),
    even(101),
    catch pass(3),
    nap(),
    exit(done).

fib(N) when N < 2 -> N;
fib(N) -> fib(N - 1) + fib(N - 2).

even(0) -> true;
even(N) -> odd(N - 1).

odd(0) -> false;
odd(N) -> even(N - 1).

pass(0) -> throw(up);
pass(N) -> [pass(N - 1)].

nap() -> receive after 30 -> ok end.

kill() ->
    {Victim, Monitor} = spawn_monitor(?MODULE, victim, [self()]),
    receive ready -> exit(Victim, kill) end,
    receive {'DOWN', Monitor, _, _, _} -> ok end.

victim(Parent) ->
    fib(1),
    Parent ! ready,
    receive after infinity -> ok end.

loop(0) -> ok;
loop(N) -> loop(N - 1).

leaves(N) -> lists:foreach(fun(M) -> {ok, _} = branch(M) end, lists:seq(1, N)).

branch(N) -> {ok, leaf(N)}.

leaf(N) -> N.

%% Many processes that each send one message, and then one that sends 100.
crowd(N) ->
    Self = self(),
    lists:foreach(fun(_) -> spawn(fun() -> Self ! hello end), receive hello -> ok end end, lists:seq(1, N)),
    chat(100).

chat(N) ->
    Self = self(),
    {_, Monitor} = spawn_monitor(fun() ->
        [Self ! {M, M} || M <- lists:seq(1, N)],
        [garbage_collect() || _ <- [1, 2, 3]]
    end),
    receive {'DOWN', Monitor, _, _, _} -> ok end.
