%% `match=': each tracer's own first filter.
-module(match_tests).
-include_lib("eunit/include/eunit.hrl").
-import(check, [attach/1, detach/1, total/1, counts/1]).

matching(Probe, Spec, Backend) ->
    Text = if is_binary(Spec) -> Spec; true -> io_lib:format("~w", [Spec]) end,
    attach(["erlang:", Probe, " match=\"", Text, "\" | ", Backend]).

pick(Choices) -> lists:nth(rand:uniform(length(Choices)), Choices).

value(0) -> pick([0, 1, 2, 1.0, a, 'EXIT', true, false, [], <<"b">>]);
value(Depth) -> pick([value(0), value(0), {value(Depth - 1), value(Depth - 1)}, [value(Depth - 1)], #{a => value(Depth - 1)}]).

head(0) -> pick(['_', '_', '$1', '$2', '$1', value(0)]);
head(Depth) -> pick([head(0), head(0), head(0), {head(Depth - 1), head(Depth - 1)}, [head(Depth - 1) | '_'], #{a => head(Depth - 1)}]).

guard(0) -> pick(['$1', '$1', '$2', {const, value(0)}]);
guard(Depth) ->
    [A, B] = [guard(rand:uniform(Depth) - 1) || _ <- [a, b]],
    Binary = ['=:=', '=/=', '/=', '<', '>=', '+', 'div', 'andalso', 'orelse', 'orelse', 'and', element, map_get],
    pick([{pick(Binary), A, B}, {pick(['=/=', '>']), A, B}, {pick(['not', is_atom, is_tuple, hd, length]), A}, {{A, B}}]).

spec() ->
    Spec = [{[head(1), head(1)], [guard(3) || rand:uniform(4) > 1], pick([[], [], [], [{message, false}]])} || _ <- lists:seq(1, rand:uniform(3))],
    case erlang:match_spec_test([], Spec, trace) of
        {ok, _, _, _} -> Spec;
        _ -> spec()
    end.

tracers_on_one_function_each_get_what_the_vm_would_match_test() ->
    rand:seed(exsss, 7),
    [
        begin
            Specs = [spec() || _ <- lists:seq(1, 12)],
            Calls = [[value(1), value(1)] || _ <- lists:seq(1, 300)],
            Tracers = [matching("callers:pair:function-entry", Spec, "counter") || Spec <- Specs],
            [callers:pair(A, B) || [A, B] <- Calls],
            Matches = fun(Spec) -> length([Call || Call <- Calls, element(2, erlang:match_spec_test(Call, Spec, trace)) =/= false]) end,
            [?assertEqual({Spec, Matches(Spec)}, {Spec, total(detach(Tracer))}) || {Spec, Tracer} <- lists:zip(Specs, Tracers)]
        end
     || _ <- lists:seq(1, 8)
    ].

a_return_is_offered_exactly_when_its_entry_matched_test() ->
    Small = matching("work:down:function-*", <<"fun([N]) when N < 3 -> true end">>, "counter by=args.value"),
    Even = matching("work:down:function-return", [{['$1'], [{'=:=', {'rem', '$1', 2}, 0}], [{return_trace}]}], "counter by=args.value"),
    All = attach("erlang:work:down:function-entry | counter by=task"),
    work:down(5),
    ?assertEqual(#{[undefined] => 3, [0] => 1, [1] => 1, [2] => 1}, counts(detach(Small))),
    ?assertEqual(#{[0] => 1, [2] => 1, [4] => 1}, counts(detach(Even))),
    ?assertEqual(6, total(detach(All))),
    ?assertEqual([], check:leftovers()).

it_holds_for_code_that_is_loaded_later_and_can_name_its_functions_test() ->
    Load = check:load(later_match, ["a(X) -> put(x, X).", "b(X) -> put(x, X)."]),
    Tracer = matching("later_m*::function-entry", [{{later_match, a}, [1], [], []}, {{later_match, b}, [2], [], []}], "counter by=args.args"),
    [begin Load(), [later_match:Name(X) || Name <- [a, b], X <- [1, 2, 3]] end || _ <- [first, again]],
    ?assertEqual(#{[<<"[1]">>] => 2, [<<"[2]">>] => 2}, counts(detach(Tracer))).

a_bad_one_is_refused_with_its_cause_test() ->
    Nested = lists:foldl(fun(_, Guard) -> ["{'not',", Guard, "}"] end, "'$1'", lists:seq(1, 2000)),
    [
        ?assertMatch({Cause, {_, _}}, {Cause, binary:match(element(2, tracetap:attach([Probe, " match=\"", Spec, "\""])), Cause)})
     || {Probe, Spec, Cause} <- [
            {"work:f:", "[{[1], [], []", <<"syntax error">>},
            {"work:f:", "[{['_'], [{'>', '$1', 1}], []}]", <<"$1">>},
            {"work:f:", "[{'_', [], [{set_tcw, 1}]}]", <<"cannot have {set_tcw,1}">>},
            {"work:f:", "fun([X]) when foo(X) -> true end", <<"foo">>},
            {"work:f:", "42", <<"expected a match spec">>},
            {"work:f:", ["[{['$1'], [", Nested, "], []}]"], <<"too large">>},
            {"message-send", "[]", <<"no function-entry">>}
        ]
    ].
