%% `tracetap:calls/2', with patterns in Erlang's syntax.
-module(calls_tests).

-include_lib("eunit/include/eunit.hrl").

-export([shown/3]).

%% What is printed while `Fun' runs: tracetap's remarks, and the other lines without their times and tasks.
shown(Patterns, Options, Fun) ->
    {Leader, Terminal} = {group_leader(), spawn_link(fun() -> terminal([]) end)},
    group_leader(Terminal, self()),
    Started = tracetap:calls(Patterns, maps:merge(#{duration => 200000}, Options)),
    group_leader(Leader, self()),
    {ok, Tracer} = Started,
    Fun(),
    #{dropped := 0} = check:detach(Tracer),
    Terminal ! {contents, self()},
    Lines = receive {Terminal, Text} -> string:lexemes(Text, "\n") end,
    {Remarks, Others} = lists:partition(fun(Line) -> lists:prefix("tracetap: ", Line) end, Lines),
    Bare = fun(Line) -> re:replace(Line, "^ *([0-9.]+ (#PID)?<[0-9.]+> (\\(.*?\\) )?)?", "", [unicode, {return, list}]) end,
    {[Remark || "tracetap: " ++ Remark <- Remarks], lists:map(Bare, Others)}.

terminal(Text) ->
    receive
        {io_request, From, Tag, {put_chars, unicode, More}} -> From ! {io_reply, Tag, ok}, terminal([Text, More]);
        {contents, From} -> From ! {self(), unicode:characters_to_list(Text)}
    end.

lines(Patterns, Fun) -> lines(Patterns, #{}, Fun).

lines(Patterns, Options, Fun) -> element(2, shown(Patterns, Options, Fun)).

untimed(Lines) -> [re:replace(Line, "[0-9.]+ [num]?s\\b", "T", [global, {return, list}]) || Line <- Lines].

refusal(Pattern) ->
    {error, Message} = tracetap_calls:start(Pattern, #{}),
    string:split(unicode:characters_to_list(Message), "\n", all).

terms() ->
    [0, 1, 1.0, -1, 6, 97, 1 bsl 70, a, '_', '$1', 'é ü', true, false, self(), fun lists:sum/1, [], [1], [1, 2], [1 | 2], [a, b, c],
     "abc", "ab", "a\n", <<>>, <<"GET /">>, <<"GE">>, <<"GET">>, <<1, 2>>, <<1:3>>, <<"é"/utf8>>, {}, {a}, {a, 1}, {1, 1}, {1, 1.0}, {const, 1},
     {ok, [1]}, {ok, {ok, 7}}, #{}, #{id => 5}, #{id => 6, more => x}, #{id => x}, #{<<"k">> => {1, 2}}, #{{a, 1} => []}].

a_pattern_chooses_the_calls_that_the_same_clause_would_test() ->
    Clauses = [
        "(1)", "(1.0)", "(-1)", "($a)", "(16#61)", "(1180591620717411303424)", "('_')", "('$1')", "('é ü')", "([])", "([_])", "([_ | _])",
        "([1 | T]) when not is_list(T)", "(\"abc\")", "(\"ab\" ++ _)", "(\"a\\n\")", "(\"\\x61\\142\")", "(<<>>)", "(<<1, 2>>)", "(<<\"é\"/utf8>>)",
        "(<<\"GET\", _/binary>>)", "(<<\"GET\", Rest/binary>>) when byte_size(Rest) > 0", "({})", "({_})", "({X, X})", "({X, Y}) when X == Y",
        "({const, _})", "({ok, {ok, N}}) when N rem 2 =:= 1", "(W = {_, 1}) when element(1, W) =/= a", "(#{})", "(#{id := Id}) when Id > 5",
        "(#{<<\"k\">> := {_, _}})", "(#{{a, 1} := []})", "(X) when is_integer(X), X > 0; is_atom(X)", "(X) when X", "(X) when is_boolean(X)",
        "(X) when tuple_size(X) =:= 2", "(X) when size(X) =:= 2", "(X) when length(X) >= 2 orelse X =:= a", "(X) when X =:= self()",
        "(X) when is_function(X)", "(X) when 1 + X * 2 =:= 13", "(X) when -X =:= 1", "(X) when X band 1 =:= 1 andalso X =< 6",
        "({A, B}) when {B, A} =:= {1, a}", "([A, B]) when [B, A] > [1]", "(X) when is_map_key(id, X), map_size(X) =:= 2", "(X) when X =:= #{id => 5}"
    ],
    Numbered = lists:zip(lists:seq(1, length(terms())), terms()),
    lists:foreach(
        fun("(" ++ Rest = Clause) ->
            {ok, Tokens, _} = erl_scan:string("fun" ++ Clause ++ " -> true; (_) -> false end."),
            {ok, [Expression]} = erl_parse:parse_exprs(Tokens),
            {value, Matches, _} = erl_eval:expr(Expression, []),
            Lines = lines("watched:two(_, " ++ Rest, fun() -> [watched:two(Number, Term) || {Number, Term} <- Numbered] end),
            Chosen = [element(1, string:to_integer(Arguments)) || "watched:two(" ++ Arguments <- Lines],
            ?assertMatch({_, [_ | _]}, {Clause, Chosen}),
            ?assertEqual({Clause, [Number || {Number, Term} <- Numbered, Matches(Term)]}, {Clause, Chosen})
        end,
        Clauses
    ).

several_patterns_keep_their_own_arguments_and_one_order_test() ->
    Work = fun() -> [{watched:one(N), watched:outer(N)} || N <- [1, 2]] end,
    ?assertEqual(
        {["matched 3 functions; stopping after 100 events or 3m 20s", "stopped: detached"],
         ["watched:one(1)", "watched:outer(2)", "watched:inner(2)", "watched:outer/1 -> [{inner,2}]"]},
        shown(["watched:one(1)", <<"watched:outer(2) -> return">>, "watched:inner(X) when X > 1"], #{}, Work)
    ).

returns_times_and_exceptions_are_shown_test() ->
    Work = fun() -> watched:two(a, "b"), catch watched:fail(throw, {no, 1}), watched:one(1) end,
    ?assertEqual(
        ["watched:two(a, \"b\")", "watched:two/2 took T -> {a,\"b\"}", "watched:fail(throw, {no,1})", "watched:fail/2 ** throw:{no,1}",
         "watched:one(1)", "watched:one/1 took T"],
        untimed(lines(["watched:two -> return; time", "watched:fail/2 -> return.", "watched:one -> time"], Work))
    ).

a_stack_follows_its_call_test() ->
    ["watched:inner(1)" | Frames] = lines("watched:inner -> stack", fun() -> {watched:outer(1)} end),
    ?assertMatch(["watched:'-outer/1-lc$^0/1-0-'/1 (watched.erl:13)", "calls_tests:" ++ _ | _], Frames).

counted_calls_are_not_shown_and_use_up_no_limit_test() ->
    Work = fun() -> [{watched:one(N), watched:two(N, N)} || N <- lists:seq(1, 1000)] end,
    Lines = lines(["watched:one(N) when N > 300 -> count", "watched:two -> count, time"], #{max_events => 1}, Work),
    ?assertEqual(
        [["function", "calls", "time", "mean"], ["watched:one/1", "700"], ["watched:two/2", "1000", "T", "T"]],
        [string:lexemes(Line, " ") || Line <- untimed(Lines)]
    ).

a_count_alone_is_exact_test() ->
    {[Greeting | _], [_ | Lines]} = shown("watched -> count", #{}, fun() -> [{watched:one(N), watched:module_info()} || N <- lists:seq(1, 1000)] end),
    ?assertEqual({"matched 8 functions; stopping after 3m 20s", [["watched:one/1", "1000"]]}, {Greeting, [string:lexemes(Line, " ") || Line <- Lines]}).

rows_name_their_processes_test() ->
    register(a_caller, self()),
    Tracer = check:attach("erlang:watched:one:function-entry | counter by=task"),
    watched:one(1),
    ?assertMatch(#{rows := [#{names := #{task := <<"a_caller">>}}]}, check:detach(Tracer)).

only_slow_calls_are_shown_with_their_arguments_test() ->
    Quick = fun() -> [watched:nap(0, quick) || _ <- lists:seq(1, 500)] end,
    ?assertMatch({["matched" ++ _, "stopped: detached"], []}, shown("watched:nap", #{slower_than => 100000, max_events => 1}, Quick)),
    Lines = lines("watched:nap -> return", #{slower_than => 99.5}, fun() -> Quick(), watched:nap(100, slow), Quick() end),
    ?assert(lists:member("took T in watched:nap(100, slow) -> slow", untimed(Lines))),
    ?assert(length(Lines) < 50).

slow_calls_nested_past_the_room_for_arguments_are_still_shown_test() ->
    Lines = untimed(lines("watched:nest", #{slower_than => 50}, fun() -> watched:nest(40, lists:duplicate(200, $x)) end)),
    ?assertEqual({41, "took T in watched:nest/2"}, {length(Lines), hd(Lines)}),
    ?assertEqual("took T in watched:nest(40, \"" ++ lists:duplicate(200, $x) ++ "\")", lists:last(Lines)).

it_says_which_limit_stopped_it_test() ->
    {Remarks, Lines} = shown("watched:one", #{}, fun() -> [watched:one(N) || N <- lists:seq(1, 1000)] end),
    ?assertEqual({100, "stopped after 100 events; the option max_events allows more"}, {length(Lines), lists:last(Remarks)}).

records_are_matched_and_written_by_name_test() ->
    Work = fun() -> [watched:one(Term) || Term <- [watched:user(1), watched:user(2), {user, 2}, {other, 2, 3, 4}]] end,
    Second = ["watched:one(#user{id = 2,name = <<\"Ann\">>,tags = undefined})"],
    ?assertEqual(Second, lines("watched:one(#user{id = 2})", Work)),
    ?assertEqual(Second, lines("watched:one(U) when U#user.id > 1", Work)),
    ?assertMatch([_, _], lines("watched:one(U) when is_record(U, user)", Work)),
    ?assertEqual(["watched:one({user,2})"], lines("watched:one({_, _})", Work)).

terms_are_cut_and_escaped_test() ->
    Long = lists:seq(1000, 1000000),
    ?assertEqual(
        ["watched:two({[1000,1001,1002,1003,...],after_it}, [[{...}]])", "watched:two(\"\\e[2J\", '\\233\\007')"],
        lines("watched:two", #{depth => 2, width => 64}, fun() -> watched:two({Long, after_it}, [[{deep}]]), watched:two("\e[2J", '\233\007') end)
    ),
    [Line] = lines("watched:two", fun() -> watched:two(binary:copy(<<"é"/utf8>>, 1000000), last) end),
    ?assert(length(Line) < 1100 andalso lists:suffix("..., last)", Line)).

a_mistake_is_pointed_at_test() ->
    ?assertEqual(["no module 'wached'; did you mean 'watched'?", "    wached:one", "    ^"], refusal("wached:one")),
    ?assertEqual(["function watched:one/2 is undefined; there is one/1", "    watched:one(_, _)", "            ^"], refusal("watched:one(_, _)")),
    ?assertMatch(["function watched:outre is undefined; did you mean 'outer'?" | _], refusal("watched:outre")),
    ?assertMatch(["field nmae undefined in record user; did you mean 'name'?" | _], refusal("watched:one(#user{nmae = _})")),
    ?assertMatch(["record usr undefined in module watched; did you mean 'user'?" | _], refusal("watched:one(#usr{})")),
    ?assertMatch(["variable 'Y' is unbound" | _], refusal("watched:one(X) when Y > 1")),
    ?assertMatch(["this cannot be matched" ++ _ | _], refusal("watched:one(X + 1)")),
    Doubling = lists:foldl(fun(_, Inner) -> "is_boolean(" ++ Inner ++ ")" end, "X", lists:seq(1, 50)),
    ?assertMatch(["this guard is too large" ++ _ | _], refusal("watched:one(X) when " ++ Doubling)),
    ?assertMatch(["a pattern must be a string" ++ _], refusal({watched, one, 1})),
    ?assertEqual([], check:leftovers()).

a_module_that_is_loaded_later_is_waited_for_test() ->
    Load = check:load(latecomer, ["f(X) -> X."]),
    {[Greeting | _], Lines} = shown("latecomer:f(2)", #{zdefs => true}, fun() -> Load(), latecomer:f(1), latecomer:f(2) end),
    ?assertMatch({"matched 0 functions so far, waiting for latecomer to be loaded" ++ _, ["latecomer:f(2)"]}, {Greeting, Lines}).

tasks_are_given_as_terms_test() ->
    Serve = fun Serve() -> receive {From, Name} -> From ! watched:one(Name), Serve() end end,
    Pids = [First, Second, _] = [spawn_link(Serve) || _ <- [1, 2, 3]],
    register(second_server, Second),
    Work = fun() -> [begin Pid ! {self(), N}, receive N -> ok end end || {N, Pid} <- lists:zip([1, 2, 3], Pids)] end,
    ?assertEqual(["watched:one(1)"], lines("watched:one", #{tasks => First}, Work)),
    ?assertEqual(["watched:one(2)"], lines("watched:one", #{tasks => "second_server"}, Work)),
    ?assertEqual(["watched:one(1)", "watched:one(2)"], lines("watched:one", #{tasks => [First, second_server]}, Work)),
    ?assertEqual([], lines("watched:one", #{tasks => [new, {application, kernel}, {supervisor, kernel_sup}]}, Work)),
    {error, Message} = tracetap:attach("erlang:::process-exit | counter", #{tasks => {what, 1}}),
    ?assertMatch("tasks must be" ++ _, binary_to_list(Message)).

explain_prints_the_plan_test() ->
    ?assertMatch({[_, _, _ | _], []}, shown("watched:one", #{explain => true}, fun() -> ok end)).
