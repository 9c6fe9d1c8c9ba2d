%% Callers and stacks, and the further names of a call.
-module(stack_tests).
-include_lib("eunit/include/eunit.hrl").
-import(check, [attach/1, attach/2, detach/1, total/1, counts/1]).

-define(LEAF, "erlang:callers:leaf:function-entry").

alone(Fun) -> work:in_parallel(1, Fun).

stacks(Summary) ->
    maps:from_list([{string:split(Stack, "\n", all), Count} || {[Stack], Count} <- maps:to_list(counts(Summary))]).

frame(Function, Line) ->
    iolist_to_binary(io_lib:format("~s (callers.erl:~w)", [Function, Line])).

callers_have_their_file_and_line_test() ->
    Tracer = attach(?LEAF " | counter by=caller"),
    callers:left(3),
    callers:right(x),
    ?assertEqual(#{[<<"callers:'-left/1-fun-0-'/0 (callers.erl:6)">>] => 3, [<<"callers:right/1 (callers.erl:7)">>] => 1}, counts(detach(Tracer))).

after_a_tail_call_the_caller_is_where_the_call_will_return_test() ->
    Tracer = attach(?LEAF " | counter by=caller"),
    callers:around_tail(),
    {_, Monitor} = spawn_monitor(callers, by_tail, []),
    receive {'DOWN', Monitor, _, _, normal} -> ok end,
    ?assertEqual(#{[<<"callers:around_tail/0 (callers.erl:10)">>] => 1, [<<"undefined">>] => 1}, counts(detach(Tracer))).

a_stack_has_frames_and_no_values_even_among_traced_returns_test() ->
    Tracers = [attach(?LEAF " | counter by=stack"), attach("erlang:callers::function-return | counter")],
    alone(fun() -> callers:outer(x) end),
    alone(fun() -> callers:holding(lists:seq(1, 1000000)) end),
    [Summary, _] = lists:map(fun check:detach/1, Tracers),
    Start = [<<"callers:leaf/1">>, frame("callers:right/1", 7)],
    ?assertEqual(#{Start ++ [frame("callers:outer/1", 8)] => 1, Start ++ [frame("callers:holding/1", 14)] => 1}, stacks(Summary)).

a_cut_stack_is_marked_test() ->
    [
        begin
            Tracer = attach(?LEAF " | counter by=stack", Options),
            alone(fun() -> callers:deep(Calls) end),
            [Stack] = maps:keys(stacks(detach(Tracer))),
            ?assertEqual(<<"...">>, lists:last(Stack))
        end
     || {Calls, Options} <- [{100000, #{}}, {100, #{nodirect => true}}]
    ].

every_thousandth_call_has_its_stack_alone_and_beside_others_test() ->
    Sampled = ?LEAF " | sampler every=1000 stack=true | counter by=stack",
    [
        begin
            Tracers = [attach(Pipeline) || Pipeline <- [Sampled | Others]],
            work:in_parallel(4, fun() -> lists:foreach(fun callers:outer/1, lists:seq(1, 25000)) end),
            [#{rows := [#{count := Count, estimate := Estimate}]} = Summary | Rest] = lists:map(fun check:detach/1, Tracers),
            [Stack] = maps:keys(stacks(Summary)),
            ?assert(lists:prefix([<<"callers:leaf/1">>, frame("callers:right/1", 7), frame("callers:outer/1", 8)], Stack)),
            ?assert(Count >= 97 andalso Count =< 103 andalso Estimate =:= Count * 1000),
            [?assertMatch(#{offered := 100000}, Its) || Its <- [Summary | Rest]]
        end
     || Others <- [[], [?LEAF " | counter by=task"], [Sampled]]
    ],
    ?assertEqual([], check:leftovers()).

code_that_is_loaded_later_has_callers_from_its_first_call_test() ->
    Load = check:load(later_caller, ["a() -> {b()}.", "b() -> put(b, b)."]),
    Tracer = attach("erlang:later_c*:b:function-entry | counter by=caller"),
    Load(),
    later_caller:a(),
    ?assertMatch([{[Caller], 1}] when binary_part(Caller, 0, 16) =:= <<"later_caller:a/0">>, maps:to_list(counts(detach(Tracer)))).

a_call_is_local_or_global_by_whether_its_function_is_exported_test() ->
    {ok, _, Beam} = compile:forms([
        {attribute, 1, module, later_local},
        {attribute, 1, export, [{a, 0}]},
        {function, 1, a, 0, [{clause, 1, [], [], [{call, 1, {atom, 1, b}, []}]}]},
        {function, 1, b, 0, [{clause, 1, [], [], [{call, 1, {atom, 1, self}, []}]}]}
    ]),
    Probes = [["erlang:", Module, "::", Name, "-function-entry, "] || Module <- ["callers", "later_l*"], Name <- ["local", "global"]],
    Tracer = attach([Probes, "erlang:callers:repeat:function-return | counter by=probe,args.depth"]),
    {module, _} = code:load_binary(later_local, "nowhere", Beam),
    later_local:a(),
    callers:left(0),
    Expected = [
        {1, "later_local:a/0:global-function-entry"}, {1, "later_local:b/0:local-function-entry"},
        {1, "callers:left/1:global-function-entry"}, {1, "callers:repeat/2:local-function-entry"}, {1, "callers:repeat/2:function-return"}
    ],
    ?assertEqual(maps:from_keys([[Depth, iolist_to_binary(["erlang:", Probe])] || {Depth, Probe} <- Expected], 1), counts(detach(Tracer))).

bifs_and_nifs_have_probes_of_their_own_test() ->
    Tracer = attach("erlang:erlang:md5:bif-*, erlang:prim_file:get_cwd_nif:nif-*, erlang:lists:seq:function-entry | counter", #{tasks => self()}),
    [erlang:md5(integer_to_list(N)) || N <- [1, 2]],
    {ok, _} = prim_file:get_cwd(),
    Counts = maps:from_list([{[iolist_to_binary([Probe, End])], N} || {Probe, N} <- [{"erlang:erlang:md5/1:bif-", 2}, {"erlang:prim_file:get_cwd_nif/0:nif-", 1}], End <- ["entry", "return"]]),
    ?assertEqual(Counts, counts(detach(Tracer))),
    ?assertMatch({error, _}, tracetap:attach("erlang:lists:seq:bif-entry")).
