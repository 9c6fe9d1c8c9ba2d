%% Programs for the example backends. `naps' is the same in Python, Perl and Lua.
-module(kit_work).

-export([naps/0, outer/1, inner/1, crashes/0, step/1, rally/0]).

naps() -> [?MODULE:outer(Ms) || Ms <- [0, 30, 0]].

outer(Ms) -> ?MODULE:inner(Ms + 1) + 1.

inner(Ms) ->
    timer:sleep(Ms - 1),
    2 * Ms.

%% Four processes each take five steps, and one of them crashes.
crashes() ->
    Run = fun(Reason) -> [?MODULE:step({Reason, N}) || N <- lists:seq(1, 5)], exit(Reason) end,
    Monitors = [spawn_monitor(fun() -> Run(Reason) end) || Reason <- [normal, shutdown, {shutdown, x}, oops]],
    [receive {'DOWN', Monitor, _, _, _} -> ok end || {_, Monitor} <- Monitors].

step(Step) -> Step.

%% Sends 100 balls to a process, which answers every tenth. Prints the two pids.
rally() ->
    Server = self(),
    Other = spawn(fun() -> [receive {ball, N} -> N rem 10 =:= 0 andalso (Server ! back) end || N <- lists:seq(1, 100)] end),
    [Other ! {ball, N} || N <- lists:seq(1, 100)],
    [receive back -> ok end || _ <- lists:seq(1, 10)],
    io:format(standard_error, "pids ~p ~p~n", [Server, Other]).
