%% OTP's own tools: beside tracetap, behind it, and feeding it.
-module(beside_tests).

-include_lib("eunit/include/eunit.hrl").

-export([in_sessions/0]).

-define(ONE, "erlang:watched:one:function-entry").

%% A process that takes no message until it is asked for them all.
inbox() ->
    Drain = fun Drain() -> receive Message -> [Message | Drain()] after 0 -> [] end end,
    spawn(fun Serve() -> receive {drain, From} -> From ! {self(), Drain()}, Serve() end end).

drain(Inbox) ->
    Delivered = erlang:trace_delivered(all),
    receive {trace_delivered, all, Delivered} -> Inbox ! {drain, self()} end,
    receive {Inbox, Messages} -> Messages end.

to(Pid) -> " | process to=" ++ pid_to_list(Pid).

%% A process that runs `Fun' when `finish/1' tells it to.
worker(Fun) -> spawn(fun() -> receive go -> Fun() end end).

finish(Worker) ->
    Monitor = monitor(process, Worker),
    Worker ! go,
    receive {'DOWN', Monitor, _, _, _} -> ok end.

ones(Count) -> lists:foreach(fun watched:one/1, lists:seq(1, Count)).

%% Starts dbg with a handler such as its users write, and returns the process that runs it.
start_dbg(Inbox) ->
    {ok, _} = dbg:tracer(process, {fun(Message, N) -> Inbox ! {N, Message}, N + 1 end, 1}),
    {ok, Handler} = dbg:get_tracer(),
    Handler.

await(Inbox, Count) ->
    check:eventually(fun() -> element(2, process_info(Inbox, message_queue_len)) >= Count end),
    drain(Inbox).

stop_dbg() ->
    dbg:ctp(),
    dbg:stop().

story(Sink) ->
    fun() -> watched:one(1), catch watched:fail(throw, no), Sink ! hello, exit(done) end.

%% What a process gets of `story/1' when `Trace' has made it the tracer, with the worker's pid taken out.
told(Sink, Trace) ->
    {Inbox, Worker} = {inbox(), worker(story(Sink))},
    {module, _} = code:ensure_loaded(watched),
    Undo = Trace(Worker, Inbox),
    finish(Worker),
    Undo(),
    [erlang:delete_element(2, Message) || Message <- drain(Inbox), element(2, Message) =:= Worker].

by_vm(Tracer, Flags, Body) ->
    fun(Worker, Inbox) ->
        {Flag, Undo} = Tracer(Inbox),
        erlang:trace_pattern({watched, '_', '_'}, [{'_', [], [{exception_trace} | Body]}], [local]),
        erlang:trace(Worker, true, [Flag, call, send, procs | Flags]),
        fun() -> erlang:trace_pattern({watched, '_', '_'}, false, [local]), Undo() end
    end.

plainly(Inbox) -> {{tracer, Inbox}, fun() -> ok end}.

a_process_gets_the_messages_that_the_vm_would_send_test() ->
    Sink = inbox(),
    ByTracetap = fun(_, Inbox) ->
        Tracer = check:attach("erlang:watched::function-*, erlang:::message-send, erlang:::process-exit" ++ to(Inbox)),
        fun() -> #{dropped := 0} = check:detach(Tracer) end
    end,
    ?assertMatch([_, _, _, _, _, _], told(Sink, ByTracetap)),
    ?assertEqual(told(Sink, by_vm(fun plainly/1, [], [])), told(Sink, ByTracetap)).

a_dbg_handler_runs_unchanged_behind_a_script_and_a_sampler_test() ->
    {Inbox, Self} = {inbox(), self()},
    Odd = " | script text='BEGIN, tick-1s { odd = 1; } " ?ONE " /args.args[0] % 2 == odd/ { pass(); }'",
    Tracer = check:attach(?ONE ++ Odd ++ " | sampler every=100 per=task" ++ to(start_dbg(Inbox))),
    ones(600),
    check:detach(Tracer),
    ?assertEqual([{N, {trace, Self, call, {watched, one, [200 * N - 1]}}} || N <- [1, 2, 3]], await(Inbox, 3)),
    stop_dbg().

a_full_queue_causes_counted_drops_until_it_is_emptied_test() ->
    Inbox = inbox(),
    register(slow_inbox, Inbox),
    Tracer = check:attach(?ONE " | process to=slow_inbox limit=100"),
    ones(5000),
    First = length(drain(Inbox)),
    check:eventually(fun() -> ones(1), process_info(Inbox, message_queue_len) =/= {message_queue_len, 0} end),
    #{offered := Offered, dropped := Dropped} = check:detach(Tracer),
    ?assertEqual({100, Offered}, {First, First + length(drain(Inbox)) + Dropped}).

the_receiver_is_not_traced_and_its_end_stops_the_tracer_test() ->
    Receiver = worker(fun() -> ones(1), receive Any -> exit({got, Any}) after 0 -> ok end end),
    Tracer = check:attach(?ONE ++ to(Receiver)),
    Monitor = monitor(process, Receiver),
    finish(Receiver),
    receive {'DOWN', Monitor, _, _, Reason} -> ?assertEqual(normal, Reason) end,
    ones(1),
    check:eventually(fun() -> check:leftovers() =:= [] end),
    ?assertMatch(#{stopped := exit, dropped := 1}, check:detach(Tracer)).

what_cannot_be_delivered_is_refused_test() ->
    ?assertEqual({error, <<"process: no process 'nobody' on nonode@nohost">>}, tracetap:attach(?ONE " | process to=nobody")),
    ?assertEqual({error, <<"process: give to=PID or to=NAME">>}, tracetap:attach(?ONE " | process")),
    ?assertMatch({error, _}, tracetap:attach("profile-97" ++ to(self()))).

a_pipeline_as_the_vm_s_tracer_passes_its_messages_on_whole_test() ->
    Through = fun(Inbox) ->
        Tracer = check:attach("erl_tracer:::" ++ to(Inbox)),
        {Module, State} = tracetap:erl_tracer(Tracer),
        {{tracer, Module, State}, fun() -> check:detach(Tracer) end}
    end,
    Sink = inbox(),
    [?assertEqual(told(Sink, by_vm(fun plainly/1, Flags, Body)), told(Sink, by_vm(Through, Flags, Body)))
     || {Flags, Body} <- [{[], []}, {[arity], [{message, noted}]}]],
    Before = erlang:monotonic_time(nanosecond),
    [{trace_ts, call, {watched, one, [1]}, Scheduler, Time} | _] = told(Sink, by_vm(Through, [monotonic_timestamp, scheduler_id], [])),
    ?assert(Scheduler >= 1 andalso Time >= Before andalso Time =< erlang:monotonic_time(nanosecond)).

dbg_feeds_one_pipeline_and_no_other_test() ->
    [Fed, Unfed, Own] = [check:attach(Probes ++ " | counter") || Probes <- ["erl_tracer:::", "erl_tracer:::", ?ONE]],
    {ok, _} = dbg:tracer(module, tracetap:erl_tracer(Fed)),
    Worker = worker(fun() -> ones(10), self() ! hello end),
    {ok, _} = dbg:p(Worker, [c, s]),
    {ok, _} = dbg:tpl(watched, one, [{['$1'], [{'>', '$1', 3}], [{return_trace}]}]),
    finish(Worker),
    stop_dbg(),
    ?assertEqual(
        #{[<<"erl_tracer:watched:one/1:call">>] => 7, [<<"erl_tracer:watched:one/1:return_from">>] => 7, [<<"erl_tracer:::send">>] => 1},
        check:counts(check:detach(Fed))
    ),
    ?assertEqual({0, 10}, {check:total(check:detach(Unfed)), check:total(check:detach(Own))}).

a_fed_pipeline_flags_no_process_and_the_vm_drops_it_once_detached_test() ->
    Tracer = check:attach("erl_tracer:::send | counter by=args.message"),
    {Module, State} = tracetap:erl_tracer(Tracer),
    ?assertEqual([], [Armed || Armed <- check:leftovers(), not is_tuple(Armed)]),
    Echo = spawn(fun Echo() -> receive {From, Word} -> From ! Word, Echo() end end),
    Ask = fun(Word) -> Echo ! {self(), Word}, receive Word -> ok end end,
    erlang:trace(Echo, true, [{tracer, Module, State}, send, 'receive']),
    Ask(first),
    ?assertEqual(#{[<<"first">>] => 1}, check:counts(check:detach(Tracer))),
    Next = check:attach("erl_tracer::: | counter"),
    Ask(second),
    ?assertEqual({{flags, []}, 0}, {erlang:trace_info(Echo, flags), check:total(check:detach(Next))}).

%% From OTP 27, a tool and tracetap have a session each. Each comes and goes while the other is at work.
in_sessions() ->
    lists:foreach(fun beside/1, [fun dbg/1, fun tprof/1]).

beside(Tool) ->
    Sink = inbox(),
    Worker = spawn(fun Work() -> receive {go, From} -> ones(10), Sink ! hello, From ! done, Work() end end),
    Round = fun() -> Worker ! {go, self()}, receive done -> ok end end,
    Attach = fun() -> check:attach(?ONE ", erlang:::message-send | counter", #{tasks => Worker}) end,
    {module, _} = code:ensure_loaded(watched),
    Early = Attach(),
    Round(),
    Stop = Tool(Worker),
    Round(),
    ?assertEqual(2 * 12, check:total(check:detach(Early))),
    Round(),
    Late = Attach(),
    Round(),
    ?assertEqual(3 * 10, Stop()),
    Round(),
    ?assertEqual(2 * 12, check:total(check:detach(Late))).

%% Each returns a fun that stops the tool, and gives the calls that it saw.
dbg(Worker) ->
    Inbox = inbox(),
    start_dbg(Inbox),
    {ok, _} = dbg:p(Worker, [c, s]),
    {ok, _} = dbg:tpl(watched, one, []),
    fun() ->
        Tags = [element(3, Message) || {_, Message} <- await(Inbox, 3 * 12)],
        stop_dbg(),
        ?assertEqual(3 * 2, length([send || send <- Tags])),
        length([call || call <- Tags])
    end.

tprof(Worker) ->
    {ok, _} = tprof:start(#{type => call_time}),
    tprof:enable_trace(Worker),
    1 = tprof:set_pattern(watched, one, 1),
    fun() ->
        {call_time, [{watched, one, 1, [{Worker, Calls, _}]}]} = tprof:collect(),
        tprof:stop(),
        Calls
    end.
