%% The direct route: that it is taken, and that neither the program nor another tool can tell.
-module(direct_tests).
-include_lib("eunit/include/eunit.hrl").
-import(check, [attach/1, attach/2, detach/1, total/1, counts/1]).

-export([sleeps/1]).

-define(F, "erlang:work:f:function-entry").

stack(Pid) -> element(2, process_info(Pid, stack_size)).

%% Only the direct route traces the return of a function that calls itself last.
it_is_the_default_and_a_tail_call_adds_no_frame_test() ->
    Size = fun(Calls) -> {_, Monitor} = spawn_monitor(fun() -> exit(work:spin(Calls)) end), receive {'DOWN', Monitor, _, _, Words} -> Words end end,
    Tracer = attach("erlang:work:spin:function-return | counter"),
    ?assertEqual(Size(0), Size(5000)),
    ?assertMatch(#{dropped := 0, rows := [#{count := 5002}]}, detach(Tracer)).

the_public_route_names_the_returns_that_it_gives_up_test() ->
    [{module, _} = code:ensure_loaded(Module) || Module <- [work, callers]],
    Probes = [["erlang:work:", Name, ":function-return, "] || Name <- ["spin", "chain", "down", "calls", "naps", "applies"]],
    Tracer = attach([Probes, "erlang:work:f:function-return | counter"], #{nodirect => true}),
    work:spin(9), work:chain(x), work:down(2), work:f(x),
    #{dropped := 10, warnings := Warnings} = Summary = detach(Tracer),
    ?assertEqual(5, total(Summary)),
    [Names] = [lists:sort(string:split(Its, ", ", all)) || Warning <- Warnings, {match, [Its]} <- [re:run(Warning, "the returns of (.*) are given", [{capture, all_but_first, binary}])]],
    ?assertEqual([<<"work:naps/1">>, <<"work:spin/1">>], Names).

a_node_has_one_route_at_a_time_test() ->
    Direct = attach(?F " | counter"),
    case tracetap:attach(?F " | counter", #{nodirect => true}) of
        {ok, Public} -> ?assertMatch(#{stopped := failed}, detach(Public));
        {error, Why} -> ?assertNotEqual(nomatch, string:find(Why, "one route at a time"))
    end,
    work:f(x),
    ?assertEqual(1, total(detach(Direct))),
    [First, Second] = [attach(?F " | counter", Options) || Options <- [#{nodirect => true}, #{}]],
    Caller = spawn_link(fun() -> work:call_f(200000) end),
    detach(First),
    check:eventually(fun() -> not is_process_alive(Caller) end),
    ?assertEqual(200000, total(detach(Second))).

no_frame_keeps_old_code_alive_test() ->
    Load = check:load(upgraded, ["loop() -> receive From -> From ! again end, upgraded:loop()."]),
    [
        begin
            Load(),
            Tracer = attach("erlang:upgraded:loop:function-return | counter", Options),
            Loop = spawn(upgraded, loop, []),
            Ask = fun() -> Loop ! self(), receive again -> ok end end,
            [Ask() || _ <- lists:seq(1, 1000)],
            ?assert(stack(Loop) < 12),
            [begin Load(), Ask(), Ask(), ?assert(code:soft_purge(upgraded)), Then() end || Then <- [fun() -> detach(Tracer) end, Ask]],
            exit(Loop, kill)
        end
     || Options <- [#{}, #{nodirect => true}]
    ].

an_argument_that_is_the_rest_of_a_match_is_a_binary_test() ->
    (check:load(walker, ["f(<<_:4, Rest/bits>>, N) -> f(Rest, N + 1); f(<<>>, N) -> N."]))(),
    [Shown, Matched] = [attach(["erlang:walker:f:function-entry ", Its]) || Its <- ["| counter by=args.args.0", "match='fun([B, _]) when is_binary(B) -> true end' | counter"]],
    walker:f(<<1, 35>>, 0),
    ?assertEqual(maps:from_keys([[Text] || Text <- [<<"<<1,35>>">>, <<"<<18,3:4>>">>, <<"<<\"#\">>">>, <<"<<3:4>>">>, <<"<<>>">>]], 1), counts(detach(Shown))),
    ?assertEqual(3, total(detach(Matched))).

a_sensitive_process_is_hidden_test() ->
    Tracer = attach("erlang:work:f:function-* | counter by=args.args,args.value"),
    work:in_parallel(1, fun() -> [begin process_flag(sensitive, On), work:f(On) end || On <- [true, false, true]] end),
    ?assertEqual(#{[<<"[false]">>, undefined] => 1, [undefined, <<"false">>] => 1}, counts(detach(Tracer))).

sleeps(0) -> work:f(awake);
sleeps(N) -> work:applies(fun() -> self() ! wake, erlang:hibernate(?MODULE, sleeps, [N - 1]) end).

a_call_that_hibernation_has_abandoned_is_not_open_test() ->
    Tracer = attach("erlang:work:applies:function-*, erlang:work:f:function-* | counter by=args.depth", #{pendingreturns => 10}),
    work:in_parallel(1, fun() -> sleeps(100) end),
    Summary = detach(Tracer),
    ?assertMatch({#{dropped := 0}, #{[1] := 102}}, {Summary, counts(Summary)}).

an_exception_leaves_no_tracer_on_its_process_test() ->
    Tracer = attach("erlang:work:applies:function-exception | counter"),
    Within = work:applies(fun() -> catch error(caught), erlang:trace_info(self(), tracer) end),
    catch work:applies(fun() -> error(unwound) end),
    ?assertEqual({{{tracer, []}}, {tracer, []}}, {Within, erlang:trace_info(self(), tracer)}),
    ?assertEqual(1, total(detach(Tracer))).

pending_frames_outlive_the_host_test() ->
    Self = self(),
    Wait = fun(End) -> spawn_monitor(fun() -> exit(catch work:applies(fun() -> Self ! waiting, receive go -> garbage_collect(), End() end end)) end) end,
    Tracer = attach("erlang:work:applies: | counter"),
    Waiting = [Wait(End) || End <- [fun() -> returned end, fun() -> throw(thrown) end], _ <- [unloaded, replaced]],
    [receive waiting -> ok end || _ <- Waiting],
    remains:purge([tracetap_nif]),
    detach(Tracer),
    Finish = fun(Place) -> {Pid, Monitor} = lists:nth(Place, Waiting), Pid ! go, receive {'DOWN', Monitor, _, _, Reason} -> Reason end end,
    ?assertEqual([{returned}, thrown], lists:map(Finish, [1, 3])),
    Next = attach("erlang:work:applies:function-* | counter"),
    ?assertEqual([{returned}, thrown], lists:map(Finish, [2, 4])),
    ?assertEqual(0, total(detach(Next))).

a_caller_in_code_that_has_replaced_purged_code_has_its_own_name_test() ->
    Tracer = attach(?F " | counter by=caller"),
    Names = [[$a + N] || N <- lists:seq(1, 20)],
    [begin (check:load(replaced, [Name ++ "() -> {work:f(x)}."]))(), replaced:(list_to_atom(Name))() end || Name <- Names],
    ?assertEqual(Names, lists:sort([[binary:at(Caller, length("replaced:"))] || [Caller] <- maps:keys(counts(detach(Tracer)))])).

a_stack_is_whole_and_returns_have_one_test() ->
    Tracer = attach("erlang:callers:leaf:function-* | counter by=stack"),
    work:in_parallel(1, fun() -> callers:deep(100) end),
    [{[Stack], 2}] = maps:to_list(counts(detach(Tracer))),
    ?assertEqual({102, nomatch}, {length(string:split(Stack, "\n", all)), string:find(Stack, "...")}),
    ?assertEqual(8, erlang:system_flag(backtrace_depth, 8)).

a_profiler_charges_a_caller_s_time_to_the_caller_test() ->
    {module, _} = code:ensure_loaded(work),
    Tracer = attach("erlang:work:f:function-return | counter"),
    1 = erlang:trace_pattern({work, f, 1}, true, [call_time]),
    Work = fun() -> work:f(x), erlang:trace(self(), true, [call, silent, {tracer, spawn_link(fun() -> timer:sleep(500) end)}]), work:f(x), work:spin(20000000) end,
    {Whole, _} = timer:tc(fun() -> work:in_parallel(1, Work) end),
    {call_time, [{_, 1, Seconds, Microseconds}]} = erlang:trace_info({work, f, 1}, call_time),
    erlang:trace_pattern({work, f, 1}, false, [call_time]),
    ?assert(Seconds * 1000000 + Microseconds < Whole / 2),
    ?assertEqual(2, total(detach(Tracer))).

profilers_count_the_same_beside_it_test() ->
    {module, _} = code:ensure_loaded(work),
    Tracer = attach("erlang:work:down:function-* | counter"),
    [1 = erlang:trace_pattern({work, down, 1}, true, [How]) || How <- [call_count, call_time]],
    work:in_parallel(1, fun() -> erlang:trace(self(), true, [call, silent, {tracer, spawn_link(fun() -> timer:sleep(500) end)}]), work:down(999) end),
    ?assertMatch([{call_count, 1000}, {call_time, [{_, 1000, _, _}]}], [erlang:trace_info({work, down, 1}, How) || How <- [call_count, call_time]]),
    erlang:trace_pattern({work, down, 1}, false, [call_count, call_time]),
    ?assertMatch(#{dropped := 0, rows := [#{count := 1000}, #{count := 1000}]}, detach(Tracer)).

a_function_is_armed_again_once_another_tool_has_let_go_test() ->
    {module, _} = code:ensure_loaded(work),
    Tracer = attach(?F " | counter"),
    Fires = fun() -> work:f(x), total(element(2, tracetap:read(Tracer, #{reset => true}))) > 0 end,
    [
        begin Disturb(), check:eventually(Fires) end
     || Disturb <- [
            fun() -> [erlang:trace_pattern({work, f, 1}, On, [global]) || On <- [true, false]] end,
            fun() -> erlang:trace_pattern({'_', '_', '_'}, false, [meta]) end
        ]
    ],
    #{warnings := Warnings} = detach(Tracer),
    ?assertEqual(check:otp() < 27, string:find(Warnings, "work:f/1") =/= nomatch),
    ?assertEqual([], check:leftovers()).

a_process_that_is_killed_has_raised_nothing_test() ->
    Tracer = attach("erlang:timer:sleep:function-exception | counter"),
    {Sleeper, Monitor} = spawn_monitor(timer, sleep, [infinity]),
    check:eventually(fun() -> process_info(Sleeper, status) =:= {status, waiting} end),
    exit(Sleeper, shutdown),
    receive {'DOWN', Monitor, _, _, shutdown} -> ok end,
    ?assertEqual(0, total(detach(Tracer))).

load_early(Body) -> (check:load(early, ["-on_load(init/0).", "init() -> " ++ Body ++ ".", "f(X) -> X."]))().

the_calls_of_an_on_load_function_are_seen_on_each_load_test() ->
    Tracer = attach("erlang:early:f:function-entry | counter by=args.args.0", #{zdefs => true}),
    [begin load_early("f(ok)"), early:f(later) end || _ <- [first, again]],
    #{warnings := [], rows := Rows} = detach(Tracer),
    ?assertEqual([2, 2], [Count || #{count := Count} <- Rows]),
    ?assertEqual({later, []}, {early:f(later), check:leftovers()}).

each_call_of_an_on_load_function_has_its_return_or_a_drop_test() ->
    Tracer = attach("erlang:early:f:function-return | counter", #{zdefs => true}),
    load_early("[f(N) || N <- lists:seq(1, 50)], ok"),
    #{dropped := Dropped} = Summary = detach(Tracer),
    ?assertEqual(50, total(Summary) + Dropped).

a_module_that_loads_its_nifs_is_traced_meanwhile_test() ->
    code:purge(asn1rt_nif), code:delete(asn1rt_nif), code:purge(asn1rt_nif),
    Tracer = attach("erlang:asn1rt_nif:load_nif:function-entry, erlang:asn1rt_nif:decode_ber_tlv_raw:function-entry | counter", #{zdefs => true}),
    ?assertEqual({{2, <<7>>}, <<>>}, asn1rt_nif:decode_ber_tlv(<<2, 1, 7>>)),
    ?assertMatch(#{warnings := [], rows := [#{count := 1}, #{count := 1}]}, detach(Tracer)),
    ?assertEqual({{2, <<7>>}, <<>>}, asn1rt_nif:decode_ber_tlv(<<2, 1, 7>>)).

%% Does something to a tracer while `early' is loading. The module must then be like any other.
while_loading(Meddle) ->
    Tracer = attach("erlang:early:f:function-entry | counter", #{zdefs => true}),
    register(awaits_early, self()),
    {_, Loader} = spawn_monitor(fun() -> load_early("awaits_early ! f({loading, self()}), receive go -> f(ok) end") end),
    Loading = receive {loading, Pid} -> Pid end,
    unregister(awaits_early),
    Finish = fun() -> Loading ! go, receive {'DOWN', Loader, _, _, Reason} -> normal = Reason end end,
    ?assert(total(Meddle(Tracer, Finish)) >= 1),
    early:f(untraced),
    erlang:trace_pattern({early, '_', '_'}, false, [local]),
    Next = attach("erlang:early:f:function-entry | counter"),
    early:f(traced),
    ?assertEqual(1, total(detach(Next))),
    ?assertEqual(untraced, early:f(untraced)).

an_on_load_function_outlives_its_tracer_test() ->
    while_loading(fun(Tracer, Finish) -> Summary = detach(Tracer), Finish(), Summary end).

another_tool_may_clear_every_pattern_during_an_on_load_function_test() ->
    while_loading(fun(Tracer, Finish) ->
        [erlang:trace_pattern(What, false, [meta]) || What <- [on_load, {erlang, '_', '_'}]],
        Finish(),
        erlang:trace_pattern({early, '_', '_'}, false, [meta]),
        detach(Tracer)
    end).

an_on_load_function_may_fail_test() ->
    Tracer = attach("erlang:early:f:function-entry | counter", #{zdefs => true}),
    ?assertError({badmatch, {error, on_load_failure}}, load_early("f(error)")),
    ?assertEqual({1, []}, {total(detach(Tracer)), check:leftovers()}).

the_public_route_names_the_calls_of_an_on_load_function_as_unseen_test() ->
    Tracer = attach("erlang:early:f:function-entry | counter", #{zdefs => true, nodirect => true}),
    load_early("f(ok)"),
    early:f(1),
    #{warnings := [Warning]} = Summary = detach(Tracer),
    ?assertEqual({1, true}, {total(Summary), string:prefix(Warning, "early is traced from the end of its on_load") =/= nomatch}).
