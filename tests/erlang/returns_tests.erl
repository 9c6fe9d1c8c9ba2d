%% Returns are paired with their entries, and never let a stack grow without bound.
-module(returns_tests).
-include_lib("eunit/include/eunit.hrl").
-import(check, [attach/1, attach/2, detach/1, total/1, counts/1]).

-define(MAX_WORDS, 50).

stack(Pid) -> element(2, process_info(Pid, stack_size)).

pause(Loop) ->
    Loop ! {pause, self()},
    receive {paused, Turns} -> Turns end.

%% Lets a paused loop go round until it has made this many turns, and pauses it again.
turn_until(Loop, Least) ->
    Loop ! resume,
    timer:sleep(5),
    case pause(Loop) of
        Turns when Turns < Least -> turn_until(Loop, Least);
        Turns -> Turns
    end.

an_endless_loop_holds_a_bounded_stack_and_its_entries_go_on_test() ->
    Entries = attach("erlang:work:loop:function-entry | counter"),
    Returns = attach("erlang:work:loop:function-return | counter"),
    Loop = spawn(work, loop, [1]),
    pause(Loop),
    Turns = turn_until(Loop, 300000),
    ?assert(stack(Loop) < ?MAX_WORDS),
    ?assertEqual(Turns, total(detach(Entries))),
    #{dropped := GivenUp, warnings := [Warning | _]} = detach(Returns),
    ?assertEqual(Turns - 10000, GivenUp),
    ?assertNotEqual(nomatch, string:find(Warning, "returns were given up")),
    %% Neither does it grow after the detach, nor with a new attach.
    Held = stack(Loop),
    Later = turn_until(Loop, Turns + 1000000),
    ?assertEqual(Held, stack(Loop)),
    Again = attach("erlang:work:loop:function-return | counter"),
    Last = turn_until(Loop, Later + 100000),
    ?assertMatch(#{dropped := Dropped} when Dropped =:= Last - Later - 10000, detach(Again)),
    ?assertEqual(Held, stack(Loop)),
    exit(Loop, kill).

an_uncaught_exception_is_fired_test() ->
    logger:set_primary_config(level, none),
    Said = fun(Probes, Calls) ->
        Run = fun() -> {_, Monitor} = spawn_monitor(served, work, [Calls]), receive {'DOWN', Monitor, _, _, _} -> ok end end,
        Lines = check:printed("erlang:served:work:function-exception" ++ Probes, Run),
        [Word || Word <- ["class=error", "has ended within"], string:find(Lines, Word) =/= nomatch]
    end,
    ?assertEqual([], Said("", 1)),
    ?assertEqual(["class=error"], Said(", process-exit", no_number)),
    ?assertEqual(["class=error"], Said("", no_number)).

entries_keep_their_arguments_past_the_limit_test() ->
    Tracer = attach("erlang:work:spin:function-* | counter by=probe,args.args", #{pendingreturns => 100}),
    work:in_parallel(1, fun() -> work:spin(5000) end),
    #{dropped := 4901} = Summary = detach(Tracer),
    Counts = maps:to_list(counts(Summary)),
    ?assertEqual(5001, length([Arguments || {[Arguments, <<"erlang:work:spin/1:function-entry">>], 1} <- Counts])),
    ?assertEqual([100], [Count || {[_, <<"erlang:work:spin/1:function-return">>], Count} <- Counts]).

a_busy_gen_server_holds_a_bounded_stack_test() ->
    {ok, Server} = gen_server:start(work, [], []),
    Returns = attach("erlang:gen_server::function-return | counter"),
    Entries = attach("erlang:work:handle_call:function-entry | counter"),
    [N = gen_server:call(Server, count, infinity) || N <- lists:seq(0, 99999)],
    ?assert(stack(Server) < ?MAX_WORDS),
    ?assertMatch(#{dropped := GivenUp} when GivenUp > 100000, detach(Returns)),
    ?assertEqual(100000, total(detach(Entries))),
    exit(Server, kill).

returns_come_back_when_a_deep_recursion_has_unwound_test() ->
    Tracer = attach("erlang:work:down:function-return | counter", #{pendingreturns => 100}),
    Shallow = fun() -> work:down(0), {ok, Rows} = tracetap:read(Tracer, #{reset => true}), total(Rows) =:= 1 end,
    work:in_parallel(1, fun() -> 20000 = work:down(20000), {ok, [#{count := 100}]} = tracetap:read(Tracer, #{reset => true}), check:eventually(Shallow) end),
    ?assertMatch(#{dropped := Dropped} when Dropped >= 19901, detach(Tracer)).

the_greatest_limit_applies_though_nothing_else_changes_test() ->
    [Low, High] = [attach("erlang:work:down:function-return | counter", #{pendingreturns => Most}) || Most <- [100, 1000]],
    work:in_parallel(1, fun() -> work:down(500) end),
    ?assertMatch(#{dropped := 0, rows := [#{count := 501}]}, detach(High)),
    work:in_parallel(1, fun() -> work:down(500) end),
    ?assertMatch(#{dropped := 401, rows := [#{count := 601}]}, detach(Low)).

depth_does_not_drift_through_tail_calls_and_throws_test() ->
    Round = [
        <<"chain/1:function-entry depth=1 args=[x]">>,
        <<"link1/1:function-entry depth=2 args=[x]">>,
        <<"link2/1:function-entry depth=3 args=[x]">>,
        <<"link2/1:function-return depth=3 value=x">>,
        <<"link1/1:function-return depth=2 value=x">>,
        <<"chain/1:function-return depth=1 value=x">>,
        <<"catches/0:function-entry depth=1 args=[]">>,
        <<"chain/1:function-entry depth=2 args=[throw]">>,
        <<"link1/1:function-entry depth=3 args=[throw]">>,
        <<"link2/1:function-entry depth=4 args=[throw]">>,
        <<"link2/1:function-exception depth=4 class=throw reason=ball">>,
        <<"link1/1:function-exception depth=3 class=throw reason=ball">>,
        <<"chain/1:function-exception depth=2 class=throw reason=ball">>,
        <<"catches/0:function-return depth=1 value={caught,ball}">>
    ],
    Lines = check:printed("erlang:work:c[ha][at]*:, erlang:work:link?:", fun() -> [{work:chain(x), work:catches()} || _ <- [1, 2, 3]] end),
    ?assertEqual(Round ++ Round ++ Round, [re:replace(Line, "erlang:work:| mfa=\\S+", "", [global, {return, binary}]) || Line <- Lines]).

depth_is_a_tracer_s_own_and_unknown_without_returns_test() ->
    Other = attach("erlang:work:chain:function-return, erlang:work:link1:function-return | counter"),
    [Blind, Seeing] = [attach("erlang:work:link2:function-" ++ Name ++ " | counter by=args.depth") || Name <- ["entry", "*"]],
    work:chain(x),
    ?assertEqual(#{[undefined] => 1}, counts(detach(Blind))),
    ?assertEqual(#{[1] => 2}, counts(detach(Seeing))),
    detach(Other).

a_call_that_has_returned_is_no_longer_open_test() ->
    Other = attach("erlang:work:applies:function-return | counter"),
    Tracer = attach("erlang:work:f:function-* | counter by=args.depth"),
    work:f(x),
    work:applies(fun() -> work:f(x), work:applies(fun() -> work:f(x) end) end),
    ?assertEqual(#{[1] => 6}, counts(detach(Tracer))),
    detach(Other).

hibernation_neither_deepens_a_task_nor_uses_up_its_returns_test() ->
    Tracer = attach("erlang:work:naps:function-* | counter by=args.depth", #{pendingreturns => 100}),
    {_, Monitor} = proc_lib:spawn_opt(work, naps, [1000], [monitor]),
    receive {'DOWN', Monitor, _, _, normal} -> ok end,
    Summary = detach(Tracer),
    ?assertMatch(#{dropped := 0}, Summary),
    ?assertEqual(#{[1] => 1002}, counts(Summary)).
