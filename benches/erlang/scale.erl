%% How cost grows with ten times the probes, processes, keys and tracers. Each result is a line: what
%% is measured, a bar, the number of those, a tab, and the time.
-module(scale).

-export([growth/0, traced/1]).

-define(ROUNDS, 3).
-define(CALLS, 400000).
-define(FUNCTIONS_A_MODULE, 1000).
-define(PROBE, "erlang:scale:traced:function-entry | ").

traced(X) -> X.

growth() ->
    Rounds = lists:seq(1, ?ROUNDS),
    [begin keys(10000), keys(100000), tracers(6), tracers(60) end || _ <- Rounds],
    [processes(Count) || Count <- [100000, 1000000]],
    Modules = [load(Number) || Number <- lists:seq(1, 100)],
    [begin probes(lists:sublist(Modules, 10)), probes(Modules) end || _ <- Rounds].

say(What, Count, Time) -> io:format("~s|~w\t~f~n", [What, Count, Time]).

%% Returns the nanoseconds that it takes, and its result.
timed(Work) ->
    Start = erlang:monotonic_time(nanosecond),
    Result = Work(),
    {erlang:monotonic_time(nanosecond) - Start, Result}.

attach(Pipeline) ->
    {ok, Tracer} = tracetap:attach(lists:flatten(Pipeline), #{max_overhead => 100, aggsize => "512m"}),
    Tracer.

detach(Tracer, Events, Rows) ->
    {ok, #{offered := Events, dropped := 0, rows := All}} = tracetap:detach(Tracer),
    Rows = length(All).

%% A module whose all/0 calls each of its other functions.
load(Number) ->
    Module = list_to_atom(lists:flatten(io_lib:format("wide~3..0w", [Number - 1]))),
    Names = [list_to_atom("f" ++ integer_to_list(N)) || N <- lists:seq(1, ?FUNCTIONS_A_MODULE - 1)],
    Function = fun(Name, Body) -> {function, 1, Name, 0, [{clause, 1, [], [], Body ++ [{atom, 1, ok}]}]} end,
    Calls = [{call, 1, {remote, 1, {atom, 1, Module}, {atom, 1, Name}}, []} || Name <- Names],
    Forms = [{attribute, 1, module, Module}, Function(all, Calls) | [Function(Name, []) || Name <- Names]],
    {ok, Module, Beam} = compile:forms(Forms, [export_all, no_copt, no_ssa_opt, no_postopt]),
    {module, Module} = code:load_binary(Module, "nowhere", Beam),
    Module.

probes(Modules) ->
    Count = length(Modules) * ?FUNCTIONS_A_MODULE,
    Glob = if length(Modules) =:= 10 -> "wide00?"; true -> "wide*" end,
    {Attaching, Tracer} = timed(fun() -> attach(["erlang:", Glob, "::function-entry | counter by=probe,task"]) end),
    {Time, _} = timed(fun() -> [Module:all() || _ <- lists:seq(1, ?CALLS div Count), Module <- Modules] end),
    detach(Tracer, ?CALLS, Count),
    say("probes: a call, with each counted in turn (ns)", Count, Time / ?CALLS),
    say("probes: attaching (ms)", Count, Attaching / 1.0e6).

call(0, _) -> ok;
call(Calls, Keys) -> ?MODULE:traced(Calls rem Keys), call(Calls - 1, Keys).

keys(Count) ->
    Tracer = attach(?PROBE "counter by=args.args"),
    {Time, _} = timed(fun() -> call(?CALLS, Count) end),
    detach(Tracer, ?CALLS, Count),
    say("keys: a call, with each used in turn (ns)", Count, Time / ?CALLS).

tracers(Count) ->
    Tracers = [attach(?PROBE "counter by=task") || _ <- lists:seq(1, Count)],
    {Time, _} = timed(fun() -> call(?CALLS, 1) end),
    [detach(Tracer, ?CALLS, 1) || Tracer <- Tracers],
    say("tracers: a call that all count (ns)", Count, Time / ?CALLS).

%% Each process times its own call, so that waking it is not counted.
processes(Count) ->
    Serve = fun Serve() ->
        receive
            Owner -> Owner ! {time, element(1, timed(fun() -> ?MODULE:traced(1) end))}, Serve()
        end
    end,
    All = [spawn(Serve) || _ <- lists:seq(1, Count)],
    [
        begin
            {Attaching, Tracer} = timed(fun() -> attach(?PROBE "counter by=task") end),
            Time = lists:foldl(fun(Process, Total) -> Total + ask(Process) end, 0, All),
            detach(Tracer, Count, Count),
            say("processes: a call, with each counted in turn (ns)", Count, Time / Count),
            say("processes: attaching to calls (ms)", Count, Attaching / 1.0e6)
        end
     || _ <- lists:seq(1, 3)
    ],
    [exit(Process, kill) || Process <- All].

ask(Process) ->
    Process ! self(),
    receive
        {time, Time} -> Time
    end.
