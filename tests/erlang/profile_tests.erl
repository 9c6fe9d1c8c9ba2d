%% The signal route. Each test waits for samples and not for time, so a busy machine only slows it.
-module(profile_tests).

-include_lib("eunit/include/eunit.hrl").

-define(STACKS, "profile-4999 | counter by=stack").

%% The summary of a tracer that has seen at least so many samples of some work.
profile(Pipeline, Kind, Samples) -> profile(Pipeline, Kind, Samples, fun(_) -> true end).

%% The same, once its rows also meet a condition.
profile(Pipeline, Kind, Samples, Condition) ->
    Tracer = check:attach(Pipeline),
    Worker = profile_work:start(Kind),
    await(Tracer, Samples, Condition),
    profile_work:stop(Worker),
    check:detach(Tracer).

await(Tracer, Samples) -> await(Tracer, Samples, fun(_) -> true end).

await(Tracer, Samples, Condition) ->
    check:eventually(fun() ->
        timer:sleep(20),
        Rows = element(2, tracetap:read(Tracer)),
        check:total(Rows) >= Samples andalso Condition(Rows)
    end).

%% Each stack, as its lines, and its samples.
stacks(#{rows := Rows}) ->
    [{string:lexemes(binary_to_list(Stack), "\n"), Count} || #{key := #{stack := Stack}, count := Count} <- Rows].

name(Frame) -> hd(string:split(Frame, " (")).

%% The stacks of the work, as functions, down to where it starts.
work(Summary) ->
    Names = [{[name(Frame) || Frame <- Stack], Count} || {Stack, Count} <- stacks(Summary)],
    Short = fun(Name) -> case string:prefix(Name, "profile_work:") of nomatch -> Name; Rest -> Rest end end,
    [{lists:takewhile(fun(Name) -> Name =/= "round/1" end, lists:map(Short, Stack)), Count}
     || {Stack, Count} <- Names, lists:member("profile_work:round/1", Stack)].

share(Chosen, Stacks) ->
    100 * lists:sum([Count || {Stack, Count} <- Stacks, Chosen(Stack)]) / lists:sum([Count || {_, Count} <- Stacks]).

mostly(Expected, Kind) ->
    Work = work(profile(?STACKS, Kind, 300)),
    ?assert(share(fun(Stack) -> Stack =:= Expected end, Work) > 70, Work).

a_stack_has_the_frames_and_lines_that_the_vm_gives_test() ->
    Tracer = check:attach(?STACKS),
    Worker = profile_work:start(chain),
    await(Tracer, 200),
    Callers = callers_of_spin(Worker),
    profile_work:stop(Worker),
    #{warnings := Warnings} = Summary = check:detach(Tracer),
    %% A busy machine may make it drop some.
    ?assertEqual([], [Warning || Warning <- Warnings, string:prefix(Warning, "dropped") =:= nomatch]),
    Spinning = [Rest || {[Top | Rest], _} <- stacks(Summary), name(Top) =:= "profile_work:spin/1"],
    ?assertEqual([Callers], lists:usort(Spinning)).

callers_of_spin(Worker) ->
    case process_info(Worker, current_stacktrace) of
        {_, [{_, spin, _, _} | Callers]} ->
            [lists:flatten(io_lib:format("~w:~w/~w (~s:~w)", [M, F, A, filename:basename(File), Line])) || {M, F, A, [{file, File}, {line, Line}]} <- Callers];
        _ ->
            callers_of_spin(Worker)
    end.

a_known_split_is_found_test() ->
    Work = work(profile(?STACKS, split, 2500)),
    [?assert(abs(share(fun(Stack) -> lists:member(Part, Stack) end, Work) - Share) < 5, Work)
     || {Part, Share} <- [{"sixty/0", 60}, {"thirty/0", 30}, {"ten/0", 10}]].

a_bif_is_the_innermost_frame_test() -> mostly(["erlang:phash2/1", "hash/2"], bif).

a_nif_is_the_innermost_frame_test() -> mostly(["profile_native:spin/0"], nif).

recursion_from_one_place_is_one_frame_test() -> mostly(["spin/1", "down/1"], recursion).

a_large_heap_s_collection_is_not_taken_for_its_caller_s_own_time_test() ->
    %% Where the list is built, the VM has noted the function.
    Tops = fun(Summary) ->
        [Top || {[Top | _] = Stack, _} <- stacks(Summary), lists:last(Stack) =:= "[dirty cpu]", not lists:prefix("lists:seq", Top)]
    end,
    Summary = profile(?STACKS, collection, 300, fun(Rows) -> Tops(#{rows => Rows}) =/= [] end),
    ?assertEqual(["[gc]"], lists:usort(Tops(Summary))).

a_dirty_scheduler_shows_its_nif_and_its_kind_test() ->
    Stacks = [{name(Top), name(Caller), lists:last(Rest)} || {[Top, Caller, _ | [_ | _] = Rest], _} <- stacks(profile(?STACKS, dirty, 300))],
    ?assert(lists:member({"profile_native:dirty_spin/0", "profile_work:round/1", "[dirty cpu]"}, Stacks), Stacks).

a_deep_stack_is_cut_and_says_so_test() ->
    Deep = [Stack || {[Top | _] = Stack, _} <- stacks(profile(?STACKS, deep, 200)), name(Top) =:= "profile_work:spin/1"],
    ?assertEqual([{65, "..."}], lists:usort([{length(Stack), lists:last(Stack)} || Stack <- Deep])).

what_earlier_calls_left_on_the_stack_is_no_frame_test() ->
    Chains = [["same/1", "third/1", "second/1", "first/1", "leavings/1"], ["same/1", "wide/6", "leavings/1"]],
    IsFalse = fun(Stack) -> not lists:any(fun(Chain) -> lists:suffix(Stack, Chain) end, Chains) end,
    ?assertEqual([], [Stack || {Stack, _} <- work(profile(?STACKS, leavings, 1500)), IsFalse(Stack)]).

time_between_processes_is_the_vm_s_own_test() ->
    #{rows := Rows} = profile("profile-4999 | counter by=task,stack", {apply, fun erlang:yield/0}, 500),
    ?assertEqual([<<"[vm]">>], [Stack || #{key := #{task := <<"[vm]">>, stack := Stack}} <- Rows]).

a_sample_s_task_is_the_process_that_ran_test() ->
    Workers = [profile_work:start(Kind) || Kind <- [chain, bif]],
    [All, One] = [check:attach(["profile-4999 ", Tasks, " | counter by=task,stack"]) || Tasks <- ["", ["tasks=", pid_to_list(hd(Workers))]]],
    await(One, 200),
    Tasks = fun(#{rows := Rows}, Text) ->
        lists:usort([list_to_pid(binary_to_list(Task)) || #{key := #{task := Task, stack := Stack}} <- Rows, string:find(Stack, Text) =/= nomatch])
    end,
    check:eventually(fun() -> Tasks(#{rows => element(2, tracetap:read(All))}, "hash/2") =/= [] end),
    [OfAll, OfOne] = lists:map(fun check:detach/1, [All, One]),
    lists:foreach(fun profile_work:stop/1, Workers),
    ?assertEqual(Workers, Tasks(OfAll, "middle/0") ++ Tasks(OfAll, "hash/2")),
    ?assertEqual([hd(Workers)], Tasks(OfOne, "")).

each_tracer_has_its_own_rate_test() ->
    Tracers = [check:attach(["profile-", Rate, " | counter"]) || Rate <- ["2000", "500", "1ms"]],
    profile_work:for(chain, 400),
    [Fast, Slow, Middle] = [check:total(check:detach(Tracer)) || Tracer <- Tracers],
    ?assert(Fast > 400 andalso abs(Fast / Slow - 4) < 0.6 andalso abs(Fast / Middle - 2) < 0.3, {Fast, Slow, Middle}).

an_idle_node_has_next_to_no_samples_test() ->
    Tracer = check:attach("profile-997 | counter"),
    timer:sleep(200),
    ?assert(check:total(check:detach(Tracer)) < 40).

no_frame_of_tracetap_s_own_shows_test() ->
    Other = check:attach("erlang:profile_work:outer:function-entry | counter"),
    Summary = profile(?STACKS, {apply, fun() -> {ok, _} = tracetap:read(Other) end}, 300),
    check:detach(Other),
    ?assertEqual([], [Frame || {Stack, _} <- stacks(Summary), Frame <- Stack, lists:prefix("tracetap", Frame)]).

%% Modules of one shape take turns at one address. Each is reached through a caller of its own.
code_that_is_loaded_over_purged_code_lends_it_no_name_test() ->
    Source = ["run(N) -> {spin(N)}.", "spin(0) -> ok; spin(N) -> spin(N - 1)."],
    Pairs = [{heads, via_heads}, {tails, via_tails}],
    [(check:load(Via, [lists:concat(["go() -> {", Module, ":run(300000)}."])]))() || {Module, Via} <- Pairs],
    Turns = [{check:load(Module, Source), Module, Via} || {Module, Via} <- Pairs],
    Turn = fun({Load, Module, Via}) -> Load(), Via:go(), true = code:delete(Module), code:purge(Module) end,
    Tracer = check:attach(?STACKS),
    Worker = profile_work:start({apply, fun() -> lists:foreach(Turn, Turns) end}),
    Seen = fun(Summary) ->
        [{Top, Via} || {[Top, _, [$v, $i, $a | _] = Via | _], _} <- work(Summary), Top =:= "[purged code]" orelse lists:suffix("spin/1", Top)]
    end,
    Right = [{"heads:spin/1", "via_heads:go/0"}, {"tails:spin/1", "via_tails:go/0"}],
    await(Tracer, 1500),
    check:eventually(fun() -> Right -- Seen(#{rows => element(2, tracetap:read(Tracer))}) =:= [] end),
    profile_work:stop(Worker),
    [code:Step(Module) || {Module, _} <- Pairs, Step <- [purge, delete, purge]],
    ?assertEqual(Right, lists:usort([Pair || {Top, _} = Pair <- Seen(check:detach(Tracer)), Top =/= "[purged code]"])).

the_node_lives_through_collections_hibernation_and_exits_test() ->
    Churn = fun() ->
        {Pid, Monitor} = spawn_monitor(fun() ->
            Big = lists:map(fun(N) -> {N, <<N:N>>} end, lists:seq(1, 3000)),
            garbage_collect(),
            self() ! wake,
            erlang:hibernate(erlang, exit, [length(Big)])
        end),
        receive {'DOWN', Monitor, _, Pid, 3000} -> ok end
    end,
    Workers = [profile_work:start({apply, Churn}) || _ <- "four"],
    Tasks = check:attach("profile-4999 | counter by=task"),
    Summary = profile(?STACKS, deep, 3000),
    lists:foreach(fun profile_work:stop/1, Workers),
    IsMakeBelieve = fun(Task) -> re:run(Task, "[.](268435455|32767[.]8191)") =/= nomatch end,
    ?assertEqual([], [Task || [Task] <- maps:keys(check:counts(check:detach(Tasks))), IsMakeBelieve(Task)]),
    ?assertMatch(#{errors := 0, stopped := detached}, Summary),
    ?assertEqual([], [Stack || {Stack, _} <- stacks(Summary), lists:member("[purged code]", Stack)]).

another_nif_s_sleep_is_not_interrupted_test() ->
    Nap = fun() -> ok = profile_native:nap(), ok = profile_native:dirty_nap() end,
    [?assertMatch(#{stopped := detached}, with_clock(Clock, fun() -> profile(?STACKS, {apply, Nap}, Samples) end))
     || {Clock, Samples} <- [{"perf", 500}, {"timer", 30}]].

with_clock(Clock, Fun) ->
    os:putenv("TRACETAP_PROFILER", Clock),
    try Fun() after os:unsetenv("TRACETAP_PROFILER") end.

nothing_is_left_behind_test() ->
    check:detach(check:attach("erlang:lists:seq:function-entry | counter")),
    Before = holdings(),
    [begin
         with_clock(Clock, fun() -> profile(?STACKS, chain, 10) end),
         check:eventually(fun() -> holdings() -- Before =:= [] end),
         ?assertEqual([], check:leftovers())
     end
     || Clock <- ["perf", "timer", "public"]].

sampling_ends_if_the_server_is_killed_test() ->
    check:detach(check:attach("erlang:lists:seq:function-entry | counter")),
    Before = [Held || Held <- holdings(), not is_pid(Held)],
    Tracer = check:attach(?STACKS),
    exit(whereis(tracetap_server), kill),
    check:eventually(fun() -> [Held || Held <- holdings(), not is_pid(Held)] -- Before =:= [] end),
    ?assertMatch(#{stopped := failed}, check:detach(Tracer)).

holdings() ->
    Read = fun(Path) -> case file:read_file(Path) of {ok, Text} -> Text; _ -> <<>> end end,
    {match, [Handlers]} = re:run(Read("/proc/self/status"), "SigCgt.*", [{capture, first, list}]),
    Threads = [Read(Path) || Path <- filelib:wildcard("/proc/self/task/*/comm")],
    Descriptors = [Link || Path <- filelib:wildcard("/proc/self/fd/*"), {ok, "anon_inode" ++ _ = Link} <- [file:read_link(Path)]],
    [Handlers, Read("/proc/self/timers")] ++ Threads ++ Descriptors ++ processes().

a_profile_and_a_debug_trace_give_side_by_side_what_each_gives_alone_test() ->
    Debug = "erlang:profile_work:sixty:function-*, erlang:profile_work:ten:function-*, erlang:::process-spawn, erlang:::process-exit | counter",
    Run = fun(Pipelines) ->
        Tracers = lists:map(fun check:attach/1, Pipelines),
        {Pid, Monitor} = spawn_monitor(fun() -> [profile_work:round(split) || _ <- lists:seq(1, 100)] end),
        receive {'DOWN', Monitor, _, Pid, normal} -> lists:map(fun check:detach/1, Tracers) end
    end,
    [[Trace], [Profile], [TraceBeside, ProfileBeside]] = lists:map(Run, [[Debug], [?STACKS], [Debug, ?STACKS]]),
    Calls = fun(Summary) -> maps:filter(fun([Probe], _) -> string:find(Probe, "exit") =:= nomatch end, check:counts(Summary)) end,
    ?assertEqual([1, 100, 100, 100, 100], lists:sort(maps:values(Calls(Trace)))),
    ?assertEqual(Calls(Trace), Calls(TraceBeside)),
    ?assert(check:total(TraceBeside) =< 402),
    Shares = fun(Summary) -> [share(fun(Stack) -> Stack =:= ["spin/1", Part] end, work(Summary)) || Part <- ["sixty/0", "thirty/0", "ten/0"]] end,
    [?assert(abs(Alone - Beside) < 8, {work(Profile), work(ProfileBeside)}) || {Alone, Beside} <- lists:zip(Shares(Profile), Shares(ProfileBeside))].
