%% The native records of OTP 29. This is compiled on 25, so it compiles what uses them.
-module(native_record_tests).
-include_lib("eunit/include/eunit.hrl").
-import(check, [attach/1, detach/1, counts/1]).

point(X, Y) -> records:create(shapes, point, [{y, Y}, {x, X}], #{is_exported => true}).

load() ->
    (check:load(shapes, ["-export_record([point]).", "-record #point{y = 0, x = 0}.", "f(Term) -> put(term, Term)."]))().

lines(Pattern, Terms) ->
    element(2, calls_tests:shown(Pattern, #{}, fun() -> lists:foreach(fun shapes:f/1, Terms) end)).

refusal(Pattern) ->
    {error, Message} = tracetap_calls:start(Pattern, #{}),
    hd(string:split(unicode:characters_to_list(Message), "\n")).

one_is_printed_as_erlang_prints_it_test() ->
    Terms = [point(1, "a"), [point(point(a, {}), #{k => <<"v">>})], records:create('Odd', 'odd one', [], #{is_exported => false})],
    Lines = check:printed("erlang:work:f:function-return", fun() -> lists:foreach(fun work:f/1, Terms) end),
    ?assertEqual([iolist_to_binary(io_lib:format("~0tp", [Term])) || Term <- Terms], [lists:last(string:split(Line, "value=")) || Line <- Lines]).

calls_prints_one_in_both_languages_test() ->
    load(),
    Terms = [point("a", [{k, nil}]), records:create('Elixir.My.Shapes', dot, [], #{is_exported => false})],
    ?assertEqual(["shapes:f(#shapes:point{y = [{k,nil}],x = \"a\"})", "shapes:f(#'Elixir.My.Shapes':dot{})"], lines("shapes:f", Terms)),
    ?assertEqual([":shapes.f(#shapes:point{y: [k: nil], x: ~c\"a\"})", ":shapes.f(#My.Shapes:dot{})"], lines(":shapes.f", Terms)).

its_fields_are_read_by_name_test() ->
    Counter = attach("erlang:work:f:function-return | counter by=args.value.x.y,args.value.z"),
    Script = attach("| script text='erlang:work:f:function-return { @[args.value[0], args.value[1], args.value.x.y] = count(); }'"),
    work:f(point(point(1, 2), 3)),
    ?assertEqual(#{[2, undefined] => 1}, counts(detach(Counter))),
    ?assertEqual([[2, <<"point">>, <<"shapes">>]], [lists:sort(Key) || Key <- maps:keys(counts(detach(Script)))]),
    Wide = attach("erlang:work:f:function-return | counter by=args.value.f77"),
    work:f(records:create(m, wide, [{list_to_atom([$f | integer_to_list(N)]), N} || N <- lists:seq(1, 100)], #{is_exported => false})),
    ?assertEqual(#{[77] => 1}, counts(detach(Wide))).

a_pattern_chooses_the_calls_that_the_same_clause_would_test() ->
    load(),
    Other = records:create(other, point, [{x, 1}], #{is_exported => true}),
    Lacking = records:create(shapes, point, [{y, 1}], #{is_exported => true}),
    Terms = [point(1, 2), point(2, 2), point(7, {ok, <<"GET /">>}), point(point(1, 1), [a]), point(1.0, #{k => 1}), Other, Lacking, {point, 2, 1}, {point(1, 5)}, a],
    Clauses = [
        "(#point{})", "(#shapes:point{})", "(#other:point{x = 1})", "(#point{x = 1})", "(#point{x = _})", "(#point{x = X, y = X})", "(#_{x = 1})",
        "(#point{x = X}) when X + 1 > 2, is_integer(X)", "(#point{y = {ok, <<\"GET\", Rest/binary>>}}) when byte_size(Rest) =:= 2",
        "(#point{x = #point{y = 1}, y = [_]})", "(#point{y = #{k := 1}})", "({#point{y = 5}})", "(P) when P#point.x =:= 2",
        "(P) when P#shapes:point.y == 2; P =:= a", "(P) when is_record(P)", "(P) when is_record(P, point)", "(P) when is_record(P, other, point)"
    ],
    [
        begin
            Own = string:replace(string:replace(Clause, "#point", "#shapes:point", all), "(P, point)", "(P, shapes, point)"),
            (check:load(clause, [lists:flatten(["matches", Own, " -> true; matches(_) -> false."])]))(),
            Expected = lines("shapes:f", lists:filter(fun clause:matches/1, Terms)),
            ?assertMatch({_, [_ | _]}, {Clause, Expected}),
            ?assertEqual({Clause, Expected}, {Clause, lines("shapes:f" ++ Clause, Terms)})
        end
     || Clause <- Clauses
    ].

only_a_call_that_matches_has_its_return_shown_test() ->
    load(),
    ?assertEqual(["shapes:f(#shapes:point{y = 0,x = 2})", "shapes:f/1 -> a"], lines("shapes:f(#point{x = 2}) -> return", [point(1, 0), a, point(2, 0), point(3, 0)])).

a_field_or_a_record_that_does_not_exist_is_refused_test() ->
    load(),
    ?assertMatch("field xx undefined in record point" ++ _, refusal("shapes:f(#point{xx = 1})")),
    ?assertMatch("field z undefined in record point" ++ _, refusal("work:f(#shapes:point{z = 1})")),
    ?assertMatch("record dot undefined in module shapes" ++ _, refusal("shapes:f(#dot{})")).
