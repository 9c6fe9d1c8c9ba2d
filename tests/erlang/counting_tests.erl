%% Counts are exact, whatever else is going on.
-module(counting_tests).
-include_lib("eunit/include/eunit.hrl").
-import(check, [attach/1, attach/2, detach/1, total/1, counts/1]).

-define(F, "erlang:work:f:function-entry").

%% Does `Fun' again and again while the work runs, and returns its results.
while_running(Work, Fun) ->
    {_, Monitor} = spawn_monitor(Work),
    Loop = fun Loop(Results) ->
        receive
            {'DOWN', Monitor, _, _, Reason} -> normal = Reason, Results
        after 0 -> Loop([Fun() | Results])
        end
    end,
    Loop([Fun()]).

several_tracers_count_exactly_while_others_come_and_go_test() ->
    [ByProbe, ByTask, ByBoth] = [attach(?F " | counter" ++ By) || By <- ["", " by=task", " by=task,probe,node"]],
    Others = {
        "erlang:work:f:function-* | sampler every=7 | counter",
        "erlang:work::function-entry, erlang:::gc_* | counter by=task",
        ?F " | file path=/dev/null",
        "erlang:::process-* | counter"
    },
    Self = self(),
    Worker = fun Worker() -> receive go -> work:call_f(125000), Self ! done, Worker(); stop -> ok end end,
    Workers = [spawn_link(Worker) || _ <- lists:seq(1, 8)],
    [
        begin
            Leaving = attach(element(1 + Round rem 4, Others)),
            [Pid ! go || Pid <- Workers],
            Coming = attach(element(1 + Round div 2, Others)),
            detach(Leaving),
            [receive done -> ok end || _ <- Workers],
            detach(Coming)
        end
     || Round <- lists:seq(0, 7)
    ],
    [Pid ! stop || Pid <- Workers],
    ?assertMatch(#{offered := 8000000, dropped := 0, rows := [#{count := 8000000}]}, detach(ByProbe)),
    [?assertEqual(lists:duplicate(8, 1000000), maps:values(counts(detach(Tracer)))) || Tracer <- [ByTask, ByBoth]].

sixty_four_tracers_each_see_every_event_test() ->
    Tracers = [attach(?F " | counter") || _ <- lists:seq(1, 64)],
    work:calls(4, 5000),
    ?assertEqual(lists:duplicate(64, 20000), [total(detach(Tracer)) || Tracer <- Tracers]).

readings_with_reset_sum_to_the_whole_test() ->
    Tracer = attach(?F " | counter by=task"),
    Read = fun() -> {ok, Rows} = tracetap:read(Tracer, #{reset => true}), total(Rows) end,
    During = while_running(fun() -> work:calls(8, 1250000) end, Read),
    After = [Read() || _ <- lists:seq(min(length(During), 999), 999)],
    ?assert(length([Count || Count <- During, Count > 0]) > 1),
    ?assertEqual(10000000, lists:sum(During ++ After)),
    ?assertMatch(#{offered := 10000000, rows := []}, detach(Tracer)).

two_tracers_on_one_process_s_collections_agree_test() ->
    Tracers = [attach("erlang:::gc_major-start, erlang:::gc_major-end | counter by=task,probe") || _ <- [a, b]],
    Task = list_to_binary(pid_to_list(work:exits_after(fun() -> work:collects(1000) end))),
    [
        ?assertMatch(#{[<<"erlang:::gc_major-start">>, Task] := 1000, [<<"erlang:::gc_major-end">>, Task] := 1000}, counts(detach(Tracer)))
     || Tracer <- Tracers
    ].

a_later_tracer_gets_what_an_earlier_one_rejects_test() ->
    Rejecting = attach(?F " | ./fixtures/libprobing.so does=reject | counter"),
    work:calls(2, 100),
    Wanting = attach(?F " | counter"),
    work:calls(2, 1000),
    ?assertEqual(2000, total(detach(Wanting))),
    ?assertMatch(#{offered := 2200, rows := []}, detach(Rejecting)).

every_nth_event_is_sampled_test() ->
    [OnThreads, InTasks] = [attach(?F " | sampler every=100 stride=fixed" ++ Per ++ " | counter by=task") || Per <- ["", " per=task"]],
    work:calls(8, 10050),
    #{rows := Rows} = detach(OnThreads),
    ?assert(total(Rows) =< 804 andalso total(Rows) > 804 - erlang:system_info(schedulers)),
    ?assertEqual(100 * total(Rows), lists:sum([Estimate || #{estimate := Estimate} <- Rows])),
    ?assertEqual(lists:duplicate(8, {100, 10000}), [{Count, Estimate} || #{count := Count, estimate := Estimate} <- maps:get(rows, detach(InTasks))]).

a_return_is_sampled_exactly_when_its_entry_was_test() ->
    Ways = ["every=7", "every=2 per=task", "probability=0.3", "rate=1000/s", "every=2 | sampler every=3"],
    Tracers = [attach("erlang:work:down:function-* | sampler " ++ Way ++ " | counter by=probe,task,args.depth") || Way <- Ways],
    work:in_parallel(4, fun() -> [work:down(50) || _ <- lists:seq(1, 200)] end),
    [
        begin
            Counts = maps:to_list(counts(detach(Tracer))),
            Of = fun(Name) -> lists:sort([{Depth, Task, Count} || {[Depth, <<"erlang:work:down/1:function-", Its/binary>>, Task], Count} <- Counts, Its =:= Name]) end,
            ?assertMatch([_ | _], Of(<<"entry">>)),
            ?assertEqual(Of(<<"entry">>), Of(<<"return">>))
        end
     || Tracer <- Tracers
    ].

counter_passes_each_multiple_once_across_threads_test() ->
    Tracer = attach(?F " | counter every=1000 | counter by=args.count"),
    work:calls(8, 12500),
    Multiples = [{Key, Count} || #{key := #{'args.count' := Key}, count := Count} <- maps:get(rows, detach(Tracer))],
    ?assertEqual([{N, 1} || N <- lists:seq(1000, 100000, 1000)], Multiples).

max_events_is_exact_across_threads_test() ->
    Tracer = attach(?F " | counter", #{max_events => 12345}),
    work:calls(8, 10000),
    ?assertMatch(#{offered := 12345, stopped := max_events, rows := [#{count := 12345}]}, detach(Tracer)).

keys_past_the_limit_are_counted_as_drops_test() ->
    Tracer = attach(?F " | counter by=args.args", #{aggsize => "256k"}),
    work:calls(2, 100000),
    #{dropped := Dropped, warnings := [Warning]} = Summary = detach(Tracer),
    ?assert(Dropped > 0),
    ?assertEqual(200000, total(Summary) + Dropped),
    ?assertNotEqual(nomatch, string:find(Warning, "aggsize")).

a_huge_argument_is_neither_copied_nor_printed_whole_test() ->
    Huge = lists:seq(1, 1000000),
    Tracer = attach(?F " | counter by=task"),
    %% A copy at each call would move 1.6 TB, which the test's time does not allow.
    lists:foreach(fun(_) -> work:f(Huge) end, lists:seq(1, 100000)),
    ?assertEqual(100000, total(detach(Tracer))),
    Lines = check:printed(?F " | print width=20", fun() -> work:f(Huge) end),
    ?assertEqual([<<"erlang:work:f/1:function-entry mfa=work:f/1 args=[[1,2,3,4,5,6,7,8...">>], Lines).
