%% What is armed follows the tracers and the code, and nothing is left behind.
-module(arming_tests).
-include_lib("eunit/include/eunit.hrl").
-import(check, [attach/1, attach/2, detach/1, total/1, counts/1]).

-define(F, "erlang:work:f:function-entry").
-define(SOURCE, ["run(0) -> ok; run(N) -> hit(N), run(N - 1).", "hit(N) -> put(n, N)."]).

refusal(Pipeline) ->
    {error, Message} = tracetap:attach(Pipeline),
    Message.

a_reloaded_module_fires_from_its_first_call_test() ->
    Load = check:load(reloaded, ?SOURCE),
    Load(),
    Tracer = attach("erlang:reloaded:hit:function-* | counter"),
    [begin reloaded:run(100000), Load() end || _ <- [1, 2, 3]],
    Summary = detach(Tracer),
    ?assertEqual(#{[<<"erlang:reloaded:hit/1:function-entry">>] => 300000, [<<"erlang:reloaded:hit/1:function-return">>] => 300000}, counts(Summary)),
    ?assertEqual([], check:leftovers()).

a_module_that_a_glob_matches_fires_when_it_comes_test() ->
    Loads = [check:load(Module, ?SOURCE) || Module <- [late_one, late_uncalled, bystander]],
    Tracer = attach("erlang:late_*:hit:function-entry, erlang:never_*::function-entry | counter"),
    [Load() || Load <- Loads],
    work:in_parallel(4, fun() -> late_one:run(1000), bystander:run(1000) end),
    check:eventually(fun() -> [] =:= [Function || {Module, _, _} = Function <- check:leftovers(), Module =:= bystander] end),
    Summary = detach(Tracer),
    ?assertEqual(#{[<<"erlang:late_one:hit/1:function-entry">>] => 4000}, counts(Summary)),
    ?assertMatch(#{warnings := [<<"'erlang:never_*::function-entry' never matched a probe">>]}, Summary),
    ?assertEqual([], check:leftovers()).

a_misspelt_module_is_an_error_and_an_unloaded_one_is_traced_test() ->
    ?assertEqual(<<"no module 'list' on nonode@nohost; did you mean 'lists'?">>, refusal("erlang:list:seq:function-entry")),
    ?assertMatch({_, _}, binary:match(refusal("erlang:digraph_utils:topsrt:"), <<"did you mean 'topsort'?">>)),
    Tracer = attach("erlang:digraph_utils:topsort:function-entry | counter"),
    ?assertNot(erlang:module_loaded(digraph_utils)),
    digraph_utils:topsort(digraph:new()),
    ?assertEqual(1, total(detach(Tracer))).

a_refusal_leaves_the_others_and_the_vm_as_they_were_test() ->
    Tracer = attach(?F " | counter"),
    Armed = check:leftovers(),
    Bad = ["nothing", "counter bye=task", "./fixtures/future.so", "./fixtures/no_backend.so", "./fixtures/libprobing.so does=panic-in-probe"],
    [work:f(refusal("erlang:work::, erlang:::message-send | " ++ Backend)) || Backend <- Bad],
    ?assertEqual(Armed, check:leftovers()),
    ?assertEqual(length(Bad), total(detach(Tracer))),
    ?assertEqual({error, <<"that tracer has been detached">>}, tracetap:detach(Tracer)).

tracing_everything_shows_nothing_of_tracetap_and_leaves_nothing_test() ->
    Tracer = attach("erlang::: | counter"),
    Tokens = attach("erlang:::message-send | file path=/dev/null"),
    work:calls(2, 10),
    {ok, _} = tracetap:read(Tracer),
    detach(Tokens),
    Counts = counts(detach(Tracer)),
    ?assertMatch(#{[<<"erlang:work:f/1:function-return">>] := 20}, Counts),
    ?assertEqual([], [Probe || [Probe] <- maps:keys(Counts), string:prefix(Probe, "erlang:tracetap") =/= nomatch]),
    ?assertEqual([], check:leftovers()).

the_api_s_own_work_is_not_counted_test() ->
    Tracer = attach("erlang:lists::function-entry, erlang:erlang::function-entry | counter by=task,probe"),
    {ok, _} = tracetap:read(Tracer),
    lists:seq(1, 2),
    Counts = counts(detach(Tracer)),
    Self = list_to_binary(pid_to_list(self())),
    Own = [Probe || [Probe, Task] <- maps:keys(Counts), Task =:= Self],
    ?assertEqual([<<"erlang:lists:seq/2:function-entry">>, <<"erlang:lists:seq_loop/3:function-entry">>], lists:sort(Own)),
    ?assertEqual([], check:leftovers()).

a_hook_that_a_tracer_has_wanted_is_disarmed_test() ->
    Counting = attach(?F " | counter"),
    detach(attach("erlang:erlang::function-entry | counter by=task")),
    detach(Counting),
    ?assertEqual([], check:leftovers()).

a_tracer_disarms_at_its_limit_or_with_its_owner_test() ->
    Timed = attach(?F " | counter", #{duration => 20}),
    Owner = spawn(fun() -> receive stop -> ok end end),
    Owned = attach("erlang:::gc_* | counter", #{owner => Owner}),
    Owner ! stop,
    check:eventually(fun() -> check:leftovers() =:= [] end),
    ?assertMatch(#{stopped := duration}, detach(Timed)),
    ?assertMatch({error, _}, tracetap:read(Owned)).

another_tool_s_patterns_and_flags_are_left_alone_test() ->
    Sink = spawn(fun() -> receive stop -> ok end end),
    Traced = spawn(fun() -> receive stop -> ok end end),
    1 = erlang:trace(Traced, true, [send, {tracer, Sink}]),
    1 = erlang:trace_pattern({work, f, 1}, true, [local]),
    1 = erlang:trace_pattern({work, down, 1}, true, [{meta, Sink}]),
    Tracer = attach("erlang:work::function-entry, erlang:::message-send | counter"),
    work:f(x),
    ?assertMatch(#{[<<"erlang:work:f/1:function-entry">>] := 1}, counts(detach(Tracer))),
    ?assertEqual({traced, local}, erlang:trace_info({work, f, 1}, traced)),
    ?assertEqual({meta, Sink}, erlang:trace_info({work, down, 1}, meta)),
    ?assertEqual({flags, [send]}, erlang:trace_info(Traced, flags)),
    [erlang:trace_pattern({work, '_', '_'}, false, [How]) || How <- [local, meta]],
    work:exits_after(fun() -> [exit(Pid, kill) || Pid <- [Traced, Sink]] end).

killing_the_server_stops_the_tracers_and_disarms_test() ->
    Tracer = attach(?F ", erlang:::message-send | counter"),
    exit(whereis(tracetap_server), kill),
    check:eventually(fun() -> check:leftovers() =:= [] end),
    ?assertMatch(#{stopped := failed}, detach(Tracer)),
    Next = attach(?F " | counter"),
    work:f(x),
    ?assertEqual(1, total(detach(Next))).

plugins_and_the_host_can_go_while_events_fire_test() ->
    Firing = [spawn(work, calls, [1, 1 bsl 40]) || _ <- [1, 2]] ++ [spawn(work, loop, [1])],
    [detach(attach("erlang:work:loop:function-entry | ./fixtures/libprobing.so does=collect")) || _ <- lists:seq(1, 8)],
    Tracer = attach(?F " | counter"),
    code:delete(tracetap_nif),
    code:purge(tracetap_nif),
    ?assertMatch(#{stopped := _}, detach(Tracer)),
    ?assert(lists:all(fun is_process_alive/1, Firing)),
    [exit(Pid, kill) || Pid <- processes(), {current_function, {work, _, _}} <- [process_info(Pid, current_function)]],
    Next = attach("erlang:work:down:function-entry | counter"),
    work:down(1),
    ?assertEqual(2, total(detach(Next))).
