%% Probes that the program declares.
-module(user_probes_tests).
-include_lib("eunit/include/eunit.hrl").
-include("tracetap.hrl").
-import(seen, [during/3]).

%% It comes first, while nothing has attached.
a_probe_needs_no_native_code_until_it_is_traced_test() ->
    ok = tracetap_probe:declare(early, #{bird => [{worms, integer}]}),
    ok = ?TRACETAP_FIRE(early, bird, [1]),
    ?assertEqual({false, undefined}, {erlang:module_loaded(tracetap_nif), whereis(tracetap_server)}),
    ?assertEqual({ok, #{[2] => 1}}, during("early:::bird", [worms], fun() -> ?TRACETAP_FIRE(early, bird, [2]) end)).

arguments_are_computed_only_while_the_probe_is_wanted_test() ->
    ok = tracetap_probe:declare(lazy, #{wanted => [{n, integer}], other => [{n, integer}]}),
    Fire = fun() ->
        put(computed, 0),
        ?TRACETAP_FIRE(lazy, wanted, [put(computed, get(computed) + 1)]),
        ?TRACETAP_FIRE(lazy, other, [put(computed, get(computed) + 10)]),
        {get(computed), ?TRACETAP_ENABLED(lazy, wanted), tracetap_probe:enabled(lazy, wanted)}
    end,
    ?assertEqual({0, false, false}, Fire()),
    ?assertEqual({{1, true, true}, #{[0] => 1}}, during("lazy:::wanted", [n], Fire)),
    ?assertEqual({0, false, false}, Fire()).

an_argument_is_of_its_type_or_unknown_test() ->
    ok = tracetap_probe:declare('лавка', #{sold => [{item, text}, {cents, integer}, {basket, any}]}),
    Lists = [[<<"чай"/utf8>>, -5, {a, [1]}], ["чай", -5, {a, [1]}], ['чай', -5, {a, [1]}], [["ч", <<"ай"/utf8>>], -5, {a, [1]}, more],
        [{no, text}, 1.5], not_a_list, [lists:duplicate(100000, $x), 1 bsl 63, 1]],
    {_, Counts} = during("лавка:::sold", [item, cents, basket], fun() -> [ok = tracetap_probe:fire('лавка', sold, List) || List <- Lists] end),
    ?assertEqual([4, 2, 1], [seen:count(Key, Counts) || Key <- [[<<"чай"/utf8>>, -5, {a, [1]}], [undefined, undefined, undefined], ['_', 1 bsl 63, 1]]]).

every_firing_of_many_processes_is_counted_though_they_all_declare_it_late_test() ->
    Work = fun() ->
        ok = tracetap_probe:declare(late, #{step => [{n, integer}]}),
        [?TRACETAP_FIRE(late, step, [N rem 2]) || N <- lists:seq(1, 10000)]
    end,
    ?assertEqual({ok, #{[0] => 40000, [1] => 40000}}, during("late:::step", [n], fun() -> work:in_parallel(8, Work) end)).

a_probe_that_is_declared_anew_has_its_new_arguments_test() ->
    Work = fun() ->
        [begin tracetap_probe:declare(upgraded, #{step => Arguments}), ?TRACETAP_FIRE(upgraded, step, [1, 2]) end
         || Arguments <- [[{n, integer}], [{first, integer}, {n, integer}], [{n, integer}]]]
    end,
    ?assertMatch({_, #{[1] := 2, [2] := 1}}, during("upgraded:::step", [n], Work)).

a_probe_that_was_never_declared_is_off_and_is_reported_test() ->
    Tracer = check:attach("absent:::step | counter"),
    ok = ?TRACETAP_FIRE(absent, step, [error(computed)]),
    ?assertMatch(#{offered := 0, warnings := [_]}, check:detach(Tracer)),
    {error, Message} = tracetap:attach("erlnag:::message-send | counter"),
    ?assertMatch({_, _}, binary:match(Message, <<"did you mean 'erlang'">>)).

a_bad_declaration_is_refused_test() ->
    Bad = [{erlang, #{}}, {'a:b', #{}}, {"shop", #{}}, {shop, #{'' => []}}, {shop, #{p => [n]}}, {shop, #{p => [{n, float}]}},
        {shop, #{p => [{n, any}, {n, any}]}}, {shop, #{p => none}}, {shop, #{p => [{list_to_atom([N]), any} || N <- lists:seq($a, $m)]}}],
    [?assertError({bad_probe, _, [_ | _]}, tracetap_probe:declare(Provider, Probes)) || {Provider, Probes} <- Bad].

a_killed_server_turns_the_probes_off_test() ->
    ok = tracetap_probe:declare(orphan, #{step => []}),
    check:attach("orphan:::step | counter"),
    true = ?TRACETAP_ENABLED(orphan, step),
    exit(whereis(tracetap_server), kill),
    check:eventually(fun() -> not ?TRACETAP_ENABLED(orphan, step) end).
