%% What another tool holds is the same before, while and after tracetap runs. Where tracetap cannot have
%% something for that reason, as it cannot before OTP 27, it says what.
-module(sharing_tests).
-include_lib("eunit/include/eunit.hrl").
-import(check, [attach/1, attach/2, detach/1, total/1]).

-define(ONE, "erlang:watched:one:function-entry").

ones(Count) -> lists:foreach(fun watched:one/1, lists:seq(1, Count)).

idle() -> spawn(fun() -> receive stop -> ok end end).

mailbox(Pid) ->
    Delivered = erlang:trace_delivered(all),
    receive {trace_delivered, all, Delivered} -> element(2, process_info(Pid, messages)) end.

says(Text, #{warnings := Warnings}) -> lists:any(fun(Warning) -> string:find(Warning, Text) =/= nomatch end, Warnings).

is_shared() -> check:otp() < 27.

%% It is what `dbg:tp/2' and `recon_trace' set.
a_global_pattern_is_kept_and_each_tracer_that_lacks_its_function_is_told_test() ->
    ones(1),
    Tool = idle(),
    1 = erlang:trace(self(), true, [call, {tracer, Tool}]),
    1 = erlang:trace_pattern({watched, one, 1}, true, [global]),
    Tracers = [attach(Pipeline) || Pipeline <- [?ONE " | counter", ?ONE " | counter by=task", "erlang:watched::function-entry | counter"]],
    Bystander = attach("erlang:work:f:function-entry | counter"),
    ones(10),
    Summaries = lists:map(fun check:detach/1, Tracers),
    ones(10),
    ?assertEqual(20, length(mailbox(Tool))),
    [?assertEqual({is_shared(), not is_shared()}, {says("watched:one/1", Summary), total(Summary) =:= 10}) || Summary <- Summaries],
    ?assertMatch(#{warnings := []}, detach(Bystander)),
    erlang:trace_pattern({watched, one, 1}, false, [global]),
    erlang:trace(self(), false, [all]).

a_global_pattern_for_new_code_is_kept_test() ->
    Load = check:load(awaited, ["f() -> ok."]),
    erlang:trace_pattern(on_load, true, [global]),
    ?assertEqual(is_shared(), says("as it is loaded", detach(attach(?ONE " | counter by=task")))),
    Load(),
    erlang:trace_pattern(on_load, false, [global]),
    ?assertEqual({traced, global}, erlang:trace_info({awaited, f, 0}, traced)),
    erlang:trace_pattern({awaited, '_', '_'}, false, [global]).

cprof_keeps_the_counters_that_it_starts_after_tracetap_test() ->
    ones(1),
    Tracer = attach(?ONE " | counter"),
    cprof:start(watched),
    ones(10),
    ?assertMatch(#{rows := [#{count := 10}], warnings := []}, detach(Tracer)),
    ones(10),
    ?assertMatch({watched, _, [{{watched, one, 1}, 20} | _]}, cprof:analyse(watched)),
    cprof:stop().

call_times_and_a_sequential_trace_are_the_same_beside_tracetap_test() ->
    {Tool, Sink} = {idle(), idle()},
    false = seq_trace:set_system_tracer(Tool),
    Work = fun() ->
        Tracer = attach(?ONE ", message-send, message-queued | counter by=probe"),
        ones(10),
        seq_trace:set_token(send, true),
        Sink ! hello,
        seq_trace:set_token([]),
        detach(Tracer),
        ones(10),
        erlang:trace_info({watched, one, 1}, call_time)
    end,
    %% As eprof does it.
    ones(1),
    1 = erlang:trace(self(), true, [call, {tracer, Sink}]),
    1 = erlang:trace_pattern({watched, one, 1}, true, [call_time]),
    ?assertMatch({call_time, [{_, 20, _, _}]}, Work()),
    ?assertMatch([{seq_trace, _, {send, _, _, Sink, hello}}], mailbox(Tool)),
    ?assertEqual(Tool, seq_trace:set_system_tracer(false)),
    erlang:trace_pattern({watched, one, 1}, false, [call_time]),
    erlang:trace(self(), false, [all]).

%% What a tool hears of a process that is sent a message.
heard(Flags, Process) ->
    Tool = idle(),
    1 = erlang:trace(Process, true, [{tracer, Tool}, 'receive' | Flags]),
    fun() ->
        Process ! hello,
        _ = process_info(Process, messages),
        lists:last([nothing | mailbox(Tool)])
    end.

another_tool_s_trace_messages_keep_their_shape_test() ->
    [Early, Late, Spreading, Ours] = [idle() || _ <- lists:seq(1, 4)],
    HearEarly = heard([], Early),
    Tracer = attach("message-queued | counter by=args.sender", #{tasks => Ours}),
    ?assertEqual({trace, Early, 'receive', hello}, HearEarly()),
    HearLate = heard([], Late),
    check:eventually(fun() -> HearLate() =:= {trace, Late, 'receive', hello} end),
    Ours ! hello,
    _ = process_info(Ours, messages),
    HearSpreading = heard([set_on_spawn], Spreading),
    check:eventually(fun() -> HearSpreading() =:= {trace, Spreading, 'receive', hello} end),
    Summary = detach(Tracer),
    ?assertEqual({#{[seen:text(self())] => 1}, is_shared()}, {check:counts(Summary), says("senders are unknown", Summary)}),
    [exit(Pid, kill) || Pid <- [Early, Late, Spreading, Ours]].
