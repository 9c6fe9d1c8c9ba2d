%% The ways in which tracetap, and OTP's own tools, can watch every function of some modules.
-module(tools).

-export([names/0, during/4, hold/3]).

names() ->
    ["untraced", "counting", "counting: cprof", "sampling", "profiling", "profiling: eprof", "recording", "recording: dbg"].

%% Does some work here, while a tool watches the node's loaded modules whose names begin so.
during(Name, Node, Prefixes, Work) ->
    {Holder, Monitor} = spawn_monitor(Node, ?MODULE, hold, [Name, Prefixes, self()]),
    receive
        {Holder, started} -> ok;
        {'DOWN', Monitor, process, _, Why} -> error({Name, Why})
    end,
    Result = Work(),
    Holder ! stop,
    receive
        {'DOWN', Monitor, process, _, Reason} -> normal = Reason, Result
    end.

hold(Name, Prefixes, Owner) ->
    Modules = [Module || Module <- erlang:loaded(), Prefix <- Prefixes, lists:prefix(Prefix, atom_to_list(Module))],
    Stop = start(Name, Modules, lists:join(",", [["erlang:", Prefix, "*::function-entry"] || Prefix <- Prefixes])),
    Owner ! {self(), started},
    receive
        stop -> Stop()
    end.

start("untraced", _, _) ->
    fun() -> ok end;
start("counting", _, Probes) ->
    tracetap([Probes, " | counter"]);
start("sampling", _, Probes) ->
    tracetap([Probes, " | sampler every=1000 stack=true | counter by=stack"]);
start("profiling", _, _) ->
    tracetap("profile-997 | counter by=stack");
start("recording", _, Probes) ->
    tracetap([Probes, " | file path=program.tap overwrite=true args=none"]);
start("counting: cprof", Modules, _) ->
    lists:foreach(fun cprof:start/1, Modules),
    fun() -> true = lists:sum([element(2, cprof:analyse(Module)) || Module <- Modules]) > 0, cprof:stop() end;
start("profiling: eprof", _, _) ->
    {ok, Profiler} = eprof:start(),
    profiling = eprof:start_profiling(processes() -- [Profiler, self()]),
    fun() -> profiling_stopped = eprof:stop_profiling(), eprof:stop() end;
start("recording: dbg", Modules, _) ->
    {ok, _} = dbg:tracer(port, dbg:trace_port(file, "program.dbg")),
    {ok, _} = dbg:p(all, [call, arity, monotonic_timestamp]),
    [{ok, _} = dbg:tpl(Module, []) || Module <- Modules],
    fun() -> dbg:ctpl(), dbg:stop(), true = filelib:file_size("program.dbg") > 0, file:delete("program.dbg") end.

tracetap(Pipeline) ->
    {ok, Tracer} = tracetap:attach(lists:flatten(Pipeline), #{max_overhead => 100, aggsize => "128m"}),
    fun() ->
        {ok, #{offered := Offered, dropped := 0, errors := 0}} = tracetap:detach(Tracer),
        true = Offered > 0,
        file:delete("program.tap")
    end.
