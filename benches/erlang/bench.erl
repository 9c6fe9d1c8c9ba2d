%% The cost of a traced call, and a tracer's memory. Each result is a line: a name, a tab, a number.
-module(bench).

-export([speed/0, memory/0, traced/1, never_traced/1]).

-define(CALLS, 40000).
-define(ROUNDS, 100).
-define(FUNCTION, {?MODULE, traced, 1}).
-define(PROBE, "erlang:bench:traced:function-entry | ").
-define(SAMPLED, "sampler every=1000 stack=true | counter by=stack").

traced(X) -> X.
never_traced(X) -> X.

call(traced, N, Argument) -> call_traced(N, Argument);
call(never_traced, N, Argument) -> call_never_traced(N, Argument).

call_traced(0, _) -> ok;
call_traced(N, Argument) -> ?MODULE:traced(Argument), call_traced(N - 1, Argument).

call_never_traced(0, _) -> ok;
call_never_traced(N, Argument) -> ?MODULE:never_traced(Argument), call_never_traced(N - 1, Argument).

%%% Speed

%% A case arms the VM for a process, and returns a fun that disarms it and checks what was seen.
cases() ->
    Counter = "counter by=task",
    [
        {"never traced", never_traced, 1, fun(_) -> fun() -> ok end end},
        {"floor", traced, 1, fun floor_by_meta/1},
        {"floor, 1,000-element argument", traced, lists:seq(1, 1000), fun floor_by_meta/1},
        {"floor, by a process flag", traced, 1, fun floor_by_flag/1},
        {Counter, traced, 1, tracetap([Counter])},
        {Counter ++ ", 1,000-element argument", traced, lists:seq(1, 1000), tracetap([Counter])},
        {"four of " ++ Counter, traced, 1, tracetap(lists:duplicate(4, Counter))},
        {"file", traced, 1, tracetap(["file path=bench.tap overwrite=true"])},
        {"tail, holding for file", traced, 1, tracetap(["tail | file path=bench.tap overwrite=true"])},
        {"redact and file", traced, 1, tracetap(["redact | file path=bench.tap overwrite=true"])},
        {"D: @[probefunc, task] = count()", traced, 1, tracetap([script("{ @[probefunc, task] = count(); }")])},
        {"floor, with returns", traced, 1, fun floor_with_returns/1},
        {"-s latency", traced, 1, fun latency/1},
        {"counter by=caller", traced, 1, tracetap(["counter by=caller"])},
        {"a pattern that does not match", traced, 1, fun unmatched/1},
        {Counter ++ ", -x nodirect", traced, 1, tracetap([Counter], #{nodirect => true})},
        {"call_count", traced, 1, fun call_count/1},
        {"counter, planned", traced, 1, tracetap(["counter"])},
        {"D: @[probefunc] = count(), planned", traced, 1, tracetap([script("{ @[probefunc] = count(); }")])},
        {"D: a false predicate", traced, 1, false_predicate("@")},
        {"the same, guarding @[caller]", traced, 1, false_predicate("@[caller]")},
        {"every 1000th stack", traced, 1, tracetap([?SAMPLED])},
        {"every 1000th stack, beside a counter", traced, 1, tracetap([?SAMPLED, Counter])},
        {"D: @[caller] = count()", traced, 1, tracetap([script("{ @[caller] = count(); }")])},
        {"a tracer process that counts callers", traced, 1, fun callers_process/1},
        {"after detach", traced, 1, fun(_) -> fun() -> ok end end},
        {"a tracer process that counts", traced, 1, fun tracer_process/1},
        {"dbg:trace_port(file)", traced, 1, fun trace_port/1}
    ].

script(Clause) -> "script text='function-entry " ++ Clause ++ "'".

speed() ->
    {module, floor} = code:ensure_loaded(floor),
    io:format("OTP\t~s~n", [erlang:system_info(otp_release)]),
    [io:format("~s\t~f~n", [Name, time(Function, Argument, Arm)]) || _ <- lists:seq(1, ?ROUNDS), {Name, Function, Argument, Arm} <- cases()].

time(Function, Argument, Arm) ->
    {Caller, Monitor} = spawn_monitor(fun() ->
        receive go -> ok end,
        Start = erlang:monotonic_time(nanosecond),
        call(Function, ?CALLS, Argument),
        exit(erlang:monotonic_time(nanosecond) - Start)
    end),
    Disarm = Arm(Caller),
    Caller ! go,
    receive {'DOWN', Monitor, _, _, Time} -> Disarm(), Time / ?CALLS end.

floor_by_meta(_) ->
    1 = erlang:trace_pattern(?FUNCTION, true, [{meta, floor, []}]),
    fun() -> erlang:trace_pattern(?FUNCTION, false, [meta]) end.

floor_with_returns(_) ->
    1 = erlang:trace_pattern(?FUNCTION, [{'_', [], [{exception_trace}]}], [{meta, floor, []}]),
    fun() -> erlang:trace_pattern(?FUNCTION, false, [meta]) end.

%% The ready script, less the clause that prints.
latency(_) ->
    {ok, Script} = file:read_file("latency.d"),
    [Clauses, _] = string:split(string:replace(Script, "$1", "bench:traced", all), "\nEND"),
    ok = file:write_file("timed.d", [Clauses, "END { trunc(@us); trunc(@mean_us); trunc(@max_us); trunc(@total_us); trunc(@calls); }"]),
    {ok, Tracer} = tracetap:attach("| script file=timed.d", #{zdefs => true}),
    fun() -> {ok, #{offered := Offered, dropped := 0, errors := 0}} = tracetap:detach(Tracer), ?CALLS = Offered end.

unmatched(_) ->
    Tracer = attach("erlang:bench:traced:function-entry match='fun([X]) when X < 0 -> true end' | print"),
    fun() -> {ok, #{offered := 0}} = tracetap:detach(Tracer) end.

floor_by_flag(Caller) ->
    by_flag(Caller, {tracer, floor, []}, fun() -> ok end).

call_count(_) ->
    1 = erlang:trace_pattern(?FUNCTION, true, [call_count]),
    fun() -> {call_count, ?CALLS} = erlang:trace_info(?FUNCTION, call_count), erlang:trace_pattern(?FUNCTION, false, [call_count]) end.

false_predicate(Aggregation) ->
    fun(_) ->
        {ok, Tracer} = tracetap:attach(?PROBE ++ script("/args.args[0] > 1/ { " ++ Aggregation ++ " = count(); }")),
        fun() -> {ok, #{rows := [], errors := 0}} = tracetap:detach(Tracer) end
    end.

by_flag(Caller, Tracer, Check) ->
    by_flag(Caller, Tracer, true, Check).

by_flag(Caller, Tracer, Spec, Check) ->
    1 = erlang:trace(Caller, true, [call, Tracer]),
    1 = erlang:trace_pattern(?FUNCTION, Spec, [local]),
    fun() ->
        erlang:trace_pattern(?FUNCTION, false, [local]),
        Delivered = erlang:trace_delivered(all),
        receive {trace_delivered, _, Delivered} -> Check() end
    end.

tracer_process(Caller) ->
    Count = fun Count(N) -> receive {trace, _, call, _} -> Count(N + 1); stop -> exit(N) end end,
    {Tracer, Monitor} = spawn_monitor(fun() -> Count(0) end),
    by_flag(Caller, {tracer, Tracer}, fun() -> Tracer ! stop, receive {'DOWN', Monitor, _, _, Seen} -> ?CALLS = Seen end end).

%% Like tracetap, it counts by the caller's function, file and line.
callers_process(Caller) ->
    Count = fun Count(Counts) ->
        receive
            {trace, _, call, _, From} -> Count(Counts#{From => maps:get(From, Counts, 0) + 1});
            stop -> exit(maps:values(Counts))
        end
    end,
    {Tracer, Monitor} = spawn_monitor(fun() -> Count(#{}) end),
    Check = fun() -> Tracer ! stop, receive {'DOWN', Monitor, _, _, Seen} -> [?CALLS] = Seen end end,
    by_flag(Caller, {tracer, Tracer}, [{'_', [], [{message, {caller_line}}]}], Check).

trace_port(Caller) ->
    Port = (dbg:trace_port(file, "bench.dbg"))(),
    by_flag(Caller, {tracer, Port}, fun() ->
        port_close(Port),
        {ok, Records} = file:read_file("bench.dbg"),
        ?CALLS = length([Size || <<0, Size:32, _:Size/binary>> <= Records])
    end).

tracetap(Backends) -> tracetap(Backends, #{}).

tracetap(Backends, Options) ->
    fun(_) ->
        Tracers = [attach(?PROBE ++ Backend, Options) || Backend <- Backends],
        fun() ->
            [
                begin
                    {ok, Rows} = tracetap:read(Tracer, #{reset => true}),
                    [?CALLS = Count || #{count := Count} = Row <- Rows, not is_map_key(estimate, Row)],
                    [true = Estimate > ?CALLS * 0.9 andalso byte_size(Stack) > 40 || #{estimate := Estimate, key := #{stack := Stack}} <- Rows],
                    {ok, #{offered := ?CALLS, dropped := 0, errors := 0}} = tracetap:detach(Tracer)
                end
             || Tracer <- Tracers
            ]
        end
    end.

%% The limit on overhead is watched, as it is by default, and never reached.
attach(Pipeline) -> attach(Pipeline, #{max_overhead => 100}).

attach(Pipeline, Options) ->
    {ok, Tracer} = tracetap:attach(Pipeline, Options),
    Tracer.

%%% Memory

%% Each case has a VM of its own, so that none is given memory that another has freed.
memory() ->
    "" = os:cmd("rm -f stalled; mkfifo stalled"),
    Cases = [
        {"counter by=task", "counter by=task", same, [10, 100]},
        {"file", "file path=memory.tap overwrite=true rotate=64m keep=1", same, [10, 100]},
        {"file, stalled", "file path=stalled", same, [1, 10]},
        {"counter, every key different", "counter by=args.args", different, [1, 10]},
        {"D, every key different", "script text='function-entry { @[copyinstr(arg3)] = count(); } END { trunc(@); }'", different, [1, 10]}
    ],
    [
        begin
            {ok, Peer, _} = peer:start_link(#{connection => standard_io}),
            Added = peer:call(Peer, erlang, apply, [fun grow/3, [Backend, Arguments, Marks]], infinity),
            [io:format("~s, ~w million events\t~f~n", [Name, Millions, Megabytes]) || {Millions, Megabytes} <- Added],
            peer:stop(Peer)
        end
     || {Name, Backend, Arguments, Marks} <- Cases
    ].

grow(Backend, Arguments, Marks) ->
    {ok, _} = tracetap:detach(attach(?PROBE ++ "counter")),
    Before = resident(),
    Tracer = attach(?PROBE ++ Backend),
    Measure = fun(Millions, Done) -> fire(Arguments, Done * 1000000, Millions * 1000000), {{Millions, resident() - Before}, Millions} end,
    {Added, Millions} = lists:mapfoldl(Measure, 0, Marks),
    {ok, #{offered := Offered}} = tracetap:detach(Tracer),
    Offered = Millions * 1000000,
    Added.

fire(same, From, To) -> call(traced, To - From, 1);
fire(different, To, To) -> ok;
fire(different, From, To) -> ?MODULE:traced(From), fire(different, From + 1, To).

%% The most that has been resident so far.
resident() ->
    {ok, File} = file:open("/proc/self/status", [read]),
    {ok, Status} = file:read(File, 10000),
    ok = file:close(File),
    {match, [Kilobytes]} = re:run(Status, "VmHWM:\\s*(\\d+)", [{capture, all_but_first, list}]),
    list_to_integer(Kilobytes) / 1024.
