%% Backends read live terms, and what they read is right.
-module(values_tests).
-include_lib("eunit/include/eunit.hrl").
-import(check, [attach/1, detach/1, counts/1]).

text(Term) -> unicode:characters_to_binary(io_lib:format("~0tp", [Term])).

terms_print_as_erlang_prints_them_test() ->
    Terms = work:terms() ++ [self(), make_ref(), hd(erlang:ports())],
    Lines = check:printed("erlang:work:f:function-return", fun() -> [work:f({Term}) || Term <- Terms] end),
    ?assertEqual([text({Term}) || Term <- Terms], [lists:last(string:split(Line, "value=")) || Line <- Lines]).

a_monstrous_term_is_cut_at_once_test() ->
    Shared = lists:foldl(fun(_, Half) -> {Half, Half} end, x, lists:seq(1, 100000)),
    Lines = check:printed("erlang:work:f:function-return | print width=65536", fun() -> work:f(Shared), work:f(1 bsl 1000000), ok end),
    ?assertMatch([Long, <<"erlang:work:f/1:function-return mfa=work:f/1 depth=1 value=#Integer<...>">>] when byte_size(Long) < 66000, Lines).

a_list_of_arguments_is_no_string_test() ->
    ?assertEqual([<<"erlang:work:f/1:function-entry mfa=work:f/1 args=[100]">>], check:printed("erlang:work:f:function-entry", fun() -> work:f(100) end)).

a_size_that_would_take_for_ever_is_unknown_test() ->
    Tracer = attach("erlang:::message-send | counter by=args.size,task"),
    Shared = fun() -> lists:foldl(fun(_, Half) -> #{a => [Half | Half]} end, x, lists:seq(1, 60)) end,
    Sender = work:exits_after(fun() -> self() ! Shared() end),
    ?assertEqual(1, maps:get([undefined, text(Sender)], counts(detach(Tracer)))).

every_task_that_had_state_is_heard_to_end_test() ->
    Tracer = attach("erlang:work:f:function-entry | ./fixtures/libprobing.so does=task-state"),
    [work:calls(1, 1) || _ <- lists:seq(1, 100000)],
    #{rows := [#{sum := Ended}], dropped := Dropped} = detach(Tracer),
    ?assertEqual(100000, Ended + Dropped).

inspect(Term) ->
    [Line] = check:printed("erlang:work:f:function-entry | ./fixtures/libprobing.so does=inspect", fun() -> work:f(Term) end),
    Words = <<" words=", (integer_to_binary(erts_debug:flat_size(Term)))/binary>>,
    [_, Fields, <<>>] = re:split(Line, [" kind=|", Words, "$"]),
    Fields.

a_backend_reads_into_each_kind_of_term_test() ->
    Large = maps:from_list([{N, N} || N <- lists:seq(1, 100)]),
    ?assertEqual(<<"Tuple length=3 second=b elements=3">>, inspect({a, b, [c]})),
    ?assertEqual(<<"List length=100 second=2 elements=1000">>, inspect(lists:seq(1, 1000))),
    ?assertEqual(<<"List length=1 second=b elements=2">>, inspect([a | b])),
    ?assertEqual(<<"List length=2 second=1078 elements=2 text=aж"/utf8>>, inspect("aж")),
    ?assertEqual(<<"Symbol length=8 elements=0 text=ключ"/utf8>>, inspect('ключ')),
    ?assertEqual(<<"Bytes length=20 elements=0 text=lent where they lie.">>, inspect(<<"lent where they lie.">>)),
    ?assertEqual(<<"Map length=2 second=1 elements=4 by_atom=1 by_text=2">>, inspect(#{'ключ' => 1, <<"key">> => 2})),
    ?assertMatch({_, _}, binary:match(inspect(Large#{'ключ' => a, <<"key">> => b}), <<"elements=204 by_atom=a by_text=b">>)).

a_send_has_its_receiver_size_and_token_test() ->
    Tracer = attach("erlang:::message-send | counter by=args.message,args.receiver,args.size,args.token_label"),
    Message = {hello, lists:seq(1, 3)},
    Dead = work:exits_after(fun() -> ok end),
    work:exits_after(fun() -> register(named, self()), named ! Message, seq_trace:set_token(label, 7), Dead ! labelled, seq_trace:set_token([]) end),
    Counts = counts(detach(Tracer)),
    ?assertEqual(1, maps:get([text(Message), <<"named">>, erts_debug:flat_size(Message), 0], Counts)),
    ?assertEqual(1, maps:get([<<"labelled">>, text(Dead), 0, 7], Counts)).

a_process_is_seen_to_start_and_to_end_test() ->
    Spawns = attach("erlang:::process-spawn | counter by=args.mfa,args.parent,args.task"),
    Exits = attach("erlang:::process-exit | counter by=args.reason,task"),
    {Child, Monitor} = spawn_monitor(erlang, exit, [{done, 1}]),
    receive {'DOWN', Monitor, _, _, _} -> ok end,
    ?assertEqual(1, maps:get([<<"erlang:exit/1">>, text(self()), text(Child)], counts(detach(Spawns)))),
    ?assertEqual(1, maps:get([<<"{done,1}">>, text(Child)], counts(detach(Exits)))).

a_collection_says_what_the_vm_says_it_reclaimed_test() ->
    Litter = fun() -> receive go -> garbage_collect(), work:f(lists:seq(1, 50)), garbage_collect() end end,
    {Watched, Monitor} = spawn_monitor(Litter),
    1 = erlang:trace(Watched, true, [garbage_collection]),
    Watched ! go,
    Expected = [receive {trace, Watched, gc_major_end, Info} -> proplists:get_value(wordsize, Info) end || _ <- [1, 2]],
    receive {'DOWN', Monitor, _, _, _} -> ok end,
    Tracer = attach("erlang:::gc_major-end | counter by=args.reclaimed,task"),
    {Traced, Again} = spawn_monitor(Litter),
    Traced ! go,
    receive {'DOWN', Again, _, _, _} -> ok end,
    ?assertEqual(lists:usort(Expected), lists:sort([Words || [Words, Task] <- maps:keys(counts(detach(Tracer))), Task =:= text(Traced)])).

a_task_s_state_is_freed_when_it_ends_test() ->
    Tracer = attach("erlang:work:f:function-entry | ./fixtures/libprobing.so does=task-state"),
    work:calls(1000, 2),
    check:eventually(fun() -> {ok, Rows} = tracetap:read(Tracer), [Sum || #{sum := Sum} <- Rows] =:= [1000] end),
    ?assertMatch(#{dropped := 0}, detach(Tracer)).
