%% Programs to be traced.
-module(work).

-export([f/1, calls/2, call_f/1, loop/1, spin/1, chain/1, catches/0, down/1, naps/1, sends/0, collects/1, terms/0]).
-export([forever/0, idle/0, 'odd: a,b|c*?['/0, 'привет'/0, in_parallel/2, exits_after/1, applies/1]).
-export([init/1, handle_call/3, handle_cast/2]).

f(X) -> X.

applies(Fun) -> {Fun()}.

%% `Processes' processes each call f/1 with `Each' down to 1.
calls(Processes, Each) ->
    in_parallel(Processes, fun() -> call_f(Each) end).

call_f(0) -> ok;
call_f(N) -> ?MODULE:f(N), call_f(N - 1).

in_parallel(Processes, Fun) ->
    Monitors = [element(2, spawn_monitor(Fun)) || _ <- lists:seq(1, Processes)],
    [receive {'DOWN', Monitor, _, _, Reason} -> normal = Reason end || Monitor <- Monitors],
    ok.

%% Tail calls for ever, or until it is told to pause.
loop(N) ->
    receive
        {pause, From} -> From ! {paused, N}, receive resume -> ok end
    after 0 -> ok
    end,
    loop(N + 1).

%% N + 1 tail calls; returns the size of its stack at the last.
spin(0) -> element(2, process_info(self(), stack_size));
spin(N) -> spin(N - 1).

chain(X) -> link1(X).
link1(X) -> link2(X).
link2(throw) -> throw(ball);
link2(X) -> X.

catches() ->
    try chain(throw) catch throw:Ball -> {caught, Ball} end.

down(0) -> 0;
down(N) -> 1 + down(N - 1).

%% Hibernates within a call, N times.
naps(0) -> ok;
naps(N) -> self() ! wake, proc_lib:hibernate(?MODULE, naps, [N - 1]).

sends() ->
    Self = self(),
    Self ! {order, 1, lists:seq(1, 100)},
    Self ! order,
    Self ! {other, order},
    Self ! {upload, {file, binary:copy(<<0>>, 500000)}},
    ok.

collects(0) -> ok;
collects(N) -> garbage_collect(), collects(N - 1).

exits_after(Fun) ->
    {Pid, Monitor} = spawn_monitor(fun() -> Fun(), exit({done, 1}) end),
    receive {'DOWN', Monitor, _, _, _} -> Pid end.

terms() ->
    [
        0, -1, 1 bsl 63, 1 bsl 70, 1.5, 1.0e100, ok, 'Odd one', 'after', 'é', 'ключ', [], "text\n", [1, 2 | 3], [-1, a],
        {}, {a, {b, [c]}}, #{}, #{a => 1}, <<>>, <<"bin">>, <<"é"/utf8>>, <<1, 255>>, <<1:3>>, "\e[2J", fun lists:seq/2
    ].

%% Says its OS pid, and then calls f/1 slowly for ever.
forever() ->
    call_f(100),
    io:format("pid ~s~nready~n", [os:getpid()]),
    forever(0).

forever(N) -> receive after 1 -> ?MODULE:f(N), forever(N + 1) end.

idle() ->
    call_f(100),
    io:format("pid ~s~nready~n", [os:getpid()]),
    receive after infinity -> ok end.

'odd: a,b|c*?['() -> ok.
'привет'() -> ok.

init([]) -> {ok, 0}.
handle_call(count, _, N) -> {reply, N, N + 1}.
handle_cast(_, N) -> {noreply, N}.
