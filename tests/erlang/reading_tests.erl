%% Reading a term gives the right answer, or none, and never harms the program.
-module(reading_tests).
-include_lib("eunit/include/eunit.hrl").
-include("tracetap.hrl").
-import(check, [attach/1, detach/1, total/1, counts/1]).
-import(any_term, [shared/1, unaligned/1]).

text(Term) -> unicode:characters_to_binary(io_lib:format("~0tp", [Term])).

%% What is printed of each term.
printed(Options, Terms) ->
    Lines = check:printed(["erlang:work:f:function-return | ", Options], fun() -> lists:foreach(fun work:f/1, Terms) end),
    [lists:last(string:split(Line, "value=")) || Line <- Lines].

%% The size that is read of each term, as a message.
sizes(Terms) ->
    Tracer = attach(["erlang:::message-send tasks=", pid_to_list(self()), " | counter by=args.message.0,args.size"]),
    [begin self() ! {Place, Term}, receive {Place, _} -> ok end end || {Place, Term} <- lists:enumerate(Terms)],
    [Size || [Place, Size] <- lists:sort(maps:keys(counts(detach(Tracer)))), is_integer(Place)].

every_kind_of_term_has_the_size_that_the_vm_says_test() ->
    Terms = [Term || {small, Term} <- any_term:terms(1)],
    ?assertEqual([erts_debug:flat_size({0, Term}) || Term <- Terms], sizes(Terms)).

a_shared_term_within_a_fun_or_a_record_has_no_size_test() ->
    Shared = shared(60),
    ?assertEqual([undefined, undefined], sizes([fun() -> Shared end, any_term:record([{x, Shared}])])).

reading_a_term_takes_at_most_6_kb_of_stack_test() ->
    Terms = any_term:terms(2),
    Tracer = attach("erlang:work:f:function-entry | ./fixtures/stack_taken.so"),
    [work:f(Term) || {_, Term} <- Terms],
    #{rows := Rows} = detach(Tracer),
    Taken = [{Way, Bytes} || #{key := #{way := Way}, max := Bytes} <- Rows],
    ?assertEqual({7, []}, {length(Taken), [Way || {_, Bytes} = Way <- Taken, Bytes > 6144 orelse Bytes < 16]}).

a_binary_that_starts_within_a_byte_is_read_and_not_copied_test() ->
    ?assertEqual([<<"<<\"text\">>">>, <<"<<0,255,7>>">>], printed("print", [unaligned(<<"text">>), unaligned(<<0, 255, 7>>)])),
    Buffer = unaligned(binary:copy(<<"x">>, 50000000)),
    Views = [binary:part(Buffer, N, 49000000) || N <- lists:seq(1, 40)],
    Before = any_term:peak(),
    [Shown] = printed("print width=65536", [Views]),
    ?assertEqual(40, length(binary:matches(Shown, <<"xxx\"...>>">>))),
    ?assertMatch(Grown when Grown < 40, any_term:peak() - Before),
    ?assertEqual(#{[<<"text">>] => 1}, user_texts([unaligned(<<"text">>)])).

user_texts(Terms) ->
    ok = tracetap_probe:declare(reading, #{said => [{text, text}]}),
    {_, Counts} = seen:during("reading:::said", [text], fun() -> [?TRACETAP_FIRE(reading, said, [Term]) || Term <- Terms] end),
    Counts.

character_data_is_put_together_however_it_is_nested_test() ->
    Empty = lists:foldl(fun(_, Half) -> [Half | Half] end, [], lists:seq(1, 60)),
    Texts = user_texts([[[], $a, ["b", <<"c">> | unaligned(<<"d">>)], [[$e]] | <<"f">>], Empty, [a], [$a | $b]]),
    ?assertEqual(#{[<<"abcdef">>] => 1, [undefined] => 3}, Texts).

a_bit_string_that_is_cut_says_so_test() ->
    ?assertMatch([<<"<<1,2:3>>">>, _], printed("print width=2000", [<<1, 2:3>>, <<0:80001>>])),
    ?assertMatch([{_, _}], [binary:match(Line, <<",0...>>">>) || Line <- printed("print width=2000", [<<0:80001>>])]).

%% Appending leaves a binary room to grow, which a read through the NIF interface would take away.
a_binary_that_is_being_appended_to_keeps_its_room_test() ->
    Append = fun(Byte, Binary) -> work:f(<<Binary/binary, Byte>>) end,
    Build = fun() -> binary:referenced_byte_size(lists:foldl(Append, binary:copy(<<"a">>, 1000), "bcd")) end,
    Expected = [<<"<<\"", (binary:copy(<<"a">>, 1000))/binary, End/binary, "\">>">> || End <- [<<"b">>, <<"bc">>, <<"bcd">>]],
    Lines = check:printed("erlang:work:f:function-return | print width=2000", fun() -> put(room, Build()) end),
    ?assertEqual(Expected, [lists:last(string:split(Line, "value=")) || Line <- Lines]),
    ?assertMatch({Room, Room} when Room > 1003, {Build(), get(room)}).

a_key_that_would_be_hashed_for_ever_is_not_looked_for_test() ->
    Map = maps:from_keys([{a} | lists:seq(1, 100)], found),
    Script = "erlang:callers:pair:function-entry { @[stringof(kindof(args.args[0][args.args[1]]))] = count(); }",
    Tracer = attach(["| script text='", Script, "'"]),
    [callers:pair(Map, Key) || Key <- [{a}, shared(60)]],
    ?assertEqual(#{[<<"symbol">>] => 1, [<<"none">>] => 1}, counts(detach(Tracer))).

a_guard_that_would_compare_for_ever_leaves_the_call_out_and_says_so_test() ->
    [Left, Right] = [shared(Levels + 60) || Levels <- [0, work:f(0)]],
    Map = maps:from_keys(lists:seq(1, 100), a),
    Guards = ["fun([X, X]) -> true end", "fun([X, Y]) when {X} =< {Y} -> true end"],
    Tracers = [attach(["erlang:callers:pair:function-entry match=\"", Guard, "\" | counter"]) || Guard <- Guards],
    [callers:pair(A, B) || {A, B} <- [{Left, Right}, {{1}, {1}}, {Left, 1}, {1, Left}]],
    Keyed = attach("erlang:callers:pair:function-entry match=\"fun([K, M]) when is_map_key(K, M) -> true end\" | counter"),
    Summaries = lists:map(fun check:detach/1, Tracers),
    [callers:pair(Key, Map) || Key <- [1, 0, Left]],
    Warning = <<"match= left out 1 call with terms too large to compare or compute with">>,
    ?assertEqual([{1, [Warning]}, {2, [Warning]}, {1, [Warning]}], [{total(Its), maps:get(warnings, Its)} || Its <- Summaries ++ [detach(Keyed)]]).

%% Each guard compares two variables as well, and so is tested by the library.
the_library_s_guards_agree_with_the_vm_s_test() ->
    Values = [0, 1, -7, 2, 2.5, -2.5, 1 bsl 40, true, false, a, [], [1, 2], [1 | 2], {}, {a, 1}, <<"ab">>, <<1:9>>, #{a => 1}, self(), make_ref(), fun work:f/1],
    Unary = [is_atom, is_binary, is_float, is_function, is_integer, is_list, is_map, is_number, is_pid, is_port, is_reference, is_tuple, 'not', hd, tl,
             bit_size, byte_size, length, map_size, size, '+', '-', abs, 'bnot', float, round, trunc],
    Binary = ['and', 'or', 'xor', 'andalso', 'orelse', '==', '/=', '<', '=<', '>', '>=', element, map_get, is_map_key, '+', '-', '/', 'div', 'rem', 'band', 'bor', 'bxor'],
    Expressions = [{Name, '$1'} || Name <- Unary] ++ [{Name, '$1', '$2'} || Name <- Binary] ++
        [{'*', '$1', 3}, {'bsl', '$1', 3}, {'bsr', '$1', 1}, {binary_part, '$1', 2, -1}, {is_record, '$1', a, 2}, {{'$2'}}, ['$1' | '$2'], {map_size, #{'$1' => 1, a => 2}}, {hd, '$_'}],
    [
        begin
            Spec = [{['$1', '$2', '$3'], [{'=:=', {{'$1', Expression}}, {{'$1', '$3'}}}], []}],
            Value = fun(Call) -> element(2, erlang:match_spec_test(Call, [{['$1', '$2'], [], [{message, {{Expression}}}]}], trace)) end,
            Calls = [[A, B, Result] || A <- Values, B <- Values, {Result} <- [Value([A, B])]],
            Tracer = attach(["erlang:reading_tests:three:function-entry match=\"", io_lib:format("~w", [Spec]), "\" | counter"]),
            [three(A, B, C) || [A, B, Result] <- Calls, C <- [Result, other]],
            ?assertEqual({Expression, length([Call || [_, _, Result] = Call <- Calls, Result =/= 'EXIT'])}, {Expression, total(detach(Tracer))})
        end
     || Expression <- [{self} | Expressions]
    ].

three(A, B, C) -> put(three, {A, B, C}).

a_message_to_a_process_is_dropped_if_it_or_the_queue_is_too_large_test() ->
    Idle = spawn_link(fun() -> receive stop -> ok end end),
    Tracer = attach(["erlang:work:f:function-entry | process to=", pid_to_list(Idle)]),
    [work:f(Term) || Term <- [shared(60), erlang:make_tuple(100000, 1 bsl 4000000), small]],
    Large = erlang:make_tuple(500000, a),
    [work:f(Large) || _ <- lists:seq(1, 100)],
    #{dropped := Dropped} = detach(Tracer),
    {message_queue_len, Length} = process_info(Idle, message_queue_len),
    Idle ! stop,
    ?assertMatch({103, true}, {Dropped + Length, Length > 1 andalso Length < 40}).

large_messages_go_on_once_they_are_taken_test() ->
    Tracer = attach(["erlang:work:f:function-entry | process to=", pid_to_list(self())]),
    Large = binary:copy(<<"x">>, 50000000),
    IsDelivered = fun() -> work:exits_after(fun() -> work:f(Large) end), receive {trace, _, call, {work, f, [Large]}} -> true after 5 -> false end end,
    [check:eventually(IsDelivered) || _ <- lists:seq(1, 6)],
    detach(Tracer).

a_process_is_named_whatever_its_dictionary_holds_test() ->
    Parent = self(),
    Start = fun(Entries) ->
        Pid = spawn_link(fun() -> [put(Key, Value) || {Key, Value} <- Entries()], Parent ! {self(), ready}, receive go -> work:f(x) end, receive stop -> ok end end),
        receive {Pid, ready} -> Pid end
    end,
    Call = {'$initial_call', {m, f, 1}},
    Named = [
        {Start(fun() -> [Call, {grid, shared(60)}] end), <<"m:f/1">>},
        {Start(fun() -> [Call, {'$process_label', shared(60)}] end), <<"m:f/1">>},
        {Start(fun() -> Shared = shared(60), [Call, {'$process_label', [fun() -> Shared end]}] end), <<"m:f/1">>},
        {Start(fun() -> [{'$initial_call', {m, f, shared(60)}}, {'$process_label', {a, <<"b">>, #{c => "d"}}}] end), <<"{a,<<\"b\">>,#{c => \"d\"}}">>},
        {Start(fun() -> [Call | [{N, lists:seq(1, 100)} || N <- lists:seq(1, 5000)]] end), <<"m:f/1">>}
    ],
    Tracer = attach("erlang:work:f:function-entry | counter by=task"),
    [Pid ! go || {Pid, _} <- Named],
    check:eventually(fun() -> {ok, Rows} = tracetap:read(Tracer), length(Rows) =:= length(Named) end),
    #{rows := Rows} = detach(Tracer),
    [Pid ! stop || {Pid, _} <- Named],
    ?assertEqual(lists:sort([{text(Pid), Name} || {Pid, Name} <- Named]), lists:sort([{Task, Name} || #{key := #{task := Task}, names := #{task := Name}} <- Rows])).
