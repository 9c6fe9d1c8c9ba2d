%% The planner arms what is cheapest, and the results are those of no plan.
-module(plan_tests).
-include_lib("eunit/include/eunit.hrl").
-import(check, [attach/1, attach/2, detach/1, total/1, counts/1]).

-define(F, "erlang:work:f:function-entry").
-define(SOURCE, ["run(0) -> ok; run(N) -> hit(N), run(N - 1).", "hit(N) -> put(n, N)."]).

script(Text) -> ["| script x=quiet text='", Text, " END { trunc(@, 1000000); }'"].

a_script_s_exit_loses_no_count_and_adds_none_test() ->
    [code:ensure_loaded(Module) || Module <- [work, callers]],
    Count = ?F " { @ = count(); } erlang:callers:leaf:function-entry ",
    [
        begin
            Tracer = attach(script(Count ++ Ending)),
            work:call_f(1000),
            callers:leaf(x),
            work:call_f(After),
            check:eventually(fun() -> check:leftovers() =:= [] end),
            ?assertEqual(1000, total(detach(Tracer)))
        end
     || {Ending, After} <- [{"{ done = 1; } tick-1ms /done/ { exit(0); }", 0}, {"{ exit(0); }", 1000}]
    ].

tracetap_s_own_calls_are_in_no_count_test() ->
    Tracer = attach("erlang:lists:append:function-entry | counter"),
    [detach(attach("erlang:work:f: | counter")) || _ <- [1, 2]],
    ?assertEqual(0, total(detach(Tracer))).

counts_outlive_a_reload_and_a_deletion_test() ->
    Load = check:load(recounted, ?SOURCE),
    Load(),
    [
        begin
            Tracer = attach("erlang:recounted:hit:function-entry | counter"),
            [begin recounted:run(1000), Replace(), Load() end || _ <- [1, 2]],
            ?assertEqual(2000, total(detach(Tracer)))
        end
     || _ <- lists:seq(1, 5), Replace <- [fun() -> ok end, fun() -> code:purge(recounted), true = code:delete(recounted) end]
    ],
    ?assertEqual([], check:leftovers()).

another_tool_s_counter_is_left_alone_test() ->
    work:f(loaded),
    1 = erlang:trace_pattern({work, f, 1}, true, [call_count]),
    work:f(before),
    Tracer = attach(?F " | counter"),
    work:f(during),
    ?assertEqual(1, total(detach(Tracer))),
    ?assertEqual({call_count, 2}, erlang:trace_info({work, f, 1}, call_count)),
    erlang:trace_pattern({work, f, 1}, false, [call_count]).

a_predicate_s_faults_are_counted_test() ->
    Tracer = attach(script(?F " /args.args[0] > 90/ { @[caller] = count(); }")),
    work:call_f(100),
    work:f(no_number),
    ?assertEqual(10, total(element(2, tracetap:read(Tracer, #{reset => true})))),
    ?assertMatch(#{offered := 101, errors := 1}, detach(Tracer)).

a_sampler_takes_no_other_module_s_calls_for_its_own_test() ->
    Loads = [check:load(Module, ?SOURCE) || Module <- [unsampled, sampled_later]],
    Tracer = attach(?F ", erlang:sampled_*:hit:function-entry | sampler every=100 stride=fixed | counter"),
    [begin [Load() || Load <- Loads], unsampled:run(5000), sampled_later:run(5000), work:call_f(5000), timer:sleep(Round) end || Round <- lists:seq(1, 10)],
    ?assertMatch(#{offered := 100000}, detach(Tracer)).

pipelines() ->
    [
        ?F " | counter",
        "erlang:callers::function-entry, " ?F " | counter",
        "erlang:callers:leaf:function-* | counter",
        "erlang:callers:leaf:function-entry | counter by=caller",
        ?F " | sampler every=7 stride=fixed | counter",
        "erlang:callers:leaf:function-entry | sampler every=5 stride=fixed stack=true | counter by=stack",
        ?F " tasks=first | counter by=task",
        ?F ", erlang:::message-send tasks=second | counter",
        ?F " match=\"[{[3], [], []}]\" | counter",
        script(?F " { @[probefunc] = count(); }"),
        script(?F " /args.args[0] < 4/ { @[args.args[0], caller] = count(); }"),
        script(?F " /args.args[0] % 3 != 1/ { @[caller] = sum(args.args[0]); }")
    ].

%% The workers are bound to schedulers, since a sampler counts on each thread.
worker() -> receive {N, From} -> work:call_f(N), callers:left(N), callers:outer(N), From ! done, worker() end.

%% Plays the same comings, goings and work, and returns each tracer's rows.
play(Seed, Options) ->
    rand:seed(exsss, Seed),
    Rows = fun(Tracer) -> {ok, Its} = tracetap:read(Tracer, #{reset => true}), lists:sort([maps:remove(names, Row) || Row <- Its]) end,
    End = fun({Pipeline, Tracer}) -> Its = Rows(Tracer), #{dropped := 0, errors := 0} = detach(Tracer), {Pipeline, Its} end,
    Step = fun(_, {Tracers, Results}) ->
        [begin Worker ! {rand:uniform(40), self()} end || Worker <- [first, second]],
        [receive done -> ok end || _ <- [first, second]],
        case rand:uniform(4) > length(Tracers) of
            true ->
                Pipeline = lists:nth(rand:uniform(length(pipelines())), pipelines()),
                {[{Pipeline, attach(Pipeline, Options)} | Tracers], Results};
            false ->
                Tracer = lists:nth(rand:uniform(length(Tracers)), Tracers),
                {Tracers -- [Tracer], [End(Tracer) | Results]}
        end
    end,
    {Tracers, Results} = lists:foldl(Step, {[], []}, lists:seq(1, 40)),
    lists:map(End, Tracers) ++ Results.

planned_and_unplanned_results_are_equal_as_tracers_come_and_go_test() ->
    [code:ensure_loaded(Module) || Module <- [work, callers]],
    [register(Name, spawn_opt(fun worker/0, [{scheduler, Scheduler}])) || {Name, Scheduler} <- [{first, 1}, {second, 2}]],
    [
        ?assertEqual({Seed, Unplanned}, {Seed, Planned})
     || Seed <- [1, 2, 3], {Unplanned, Planned} <- lists:zip(play(Seed, #{noplan => true}), play(Seed, #{}))
    ],
    ?assertEqual([], check:leftovers()).
