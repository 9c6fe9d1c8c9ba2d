%% @private
%% @doc Turns a tracer's `match=' into conditions that can share a match spec with other tracers'.
%%
%% The VM stops at the first clause that matches, so each tracer's answer must come from an expression
%% in one body. A head therefore becomes tests of `$_'. In a body an operation that fails gives `'EXIT''
%% where a guard would fail, so each one is put behind a test that it will succeed.
%%
%% A match spec cannot read a native record's field, and would compare two shared terms for ever. The
%% guards that do either are left for the library to test.
-module(tracetap_match).

-export([compile/1]).

-define(MOST_BYTES, 65536).
%% Guarding each operation can double an expression, so the result has a limit of its own.
-define(MOST_PARTS, 20000).

-type expression() :: term().
%% What the library tests: guards that must all hold, and for each earlier refusal guards that must not all.
-type left() :: {[expression()], [[expression()]]}.
-type bindings() :: #{atom() => expression()}.

%% @doc Each condition comes with the module and the name that it is for, or `'_''.
-spec compile(binary()) -> {ok, [{module(), atom(), binary(), left()}]} | {error, unicode:chardata()}.
compile(Text) when byte_size(Text) > ?MOST_BYTES ->
    {error, "it is longer than 64 KB"};
compile(Text) ->
    try
        put(?MODULE, ?MOST_PARTS),
        {ok, conditions(read(unicode:characters_to_list(Text)), {[], []})}
    catch
        throw:{Format, Arguments} -> {error, io_lib:format(Format, Arguments)};
        error:_ -> {error, "expected a match spec such as [{['$1', '_'], [{'>', '$1', 5}], []}], or a fun such as fun([X, _]) when X > 5 -> true end"}
    end.

-spec read(string()) -> term().
read(Text) ->
    Tokens = understood(erl_scan:string(string:trim(string:trim(Text), trailing, ".") ++ " .")),
    case understood(erl_parse:parse_exprs(Tokens)) of
        [{'fun', _, {clauses, Clauses}}] ->
            case ms_transform:transform_from_shell(dbg, Clauses, []) of
                {error, [{_, [{_, Module, Why} | _]} | _], _} -> throw({"~ts", [Module:format_error(Why)]});
                Spec -> Spec
            end;
        [Term] ->
            erl_parse:normalise(Term)
    end.

-spec understood(tuple()) -> term().
understood(Result) when element(1, Result) =:= ok ->
    element(2, Result);
understood(Result) ->
    {_, Module, Why} = element(2, Result),
    throw({"~ts", [Module:format_error(Why)]}).

%% `Refusals' are the earlier clauses that turn a call away, by `{message, false}': the conditions of
%% those that the VM tests, and the guards of the others.
-spec conditions([tuple()], {[expression()], [[expression()]]}) -> [{module(), atom(), binary(), left()}].
conditions([], _) ->
    [];
conditions([{Head, Guards, Body} | Rest], Refusals) ->
    conditions([{{'_', '_'}, Head, Guards, Body} | Rest], Refusals);
conditions([{{Module, Name}, Head, Guards, Body} | Rest], {Refusals, LeftRefusals} = Earlier) when is_atom(Module), is_atom(Name) ->
    ok = check({Head, lists:map(fun stand_in/1, Guards), []}),
    {Reversed, Bindings} = pattern(Head, '$_', {[], #{}}),
    {Tests, Bound} = {lists:reverse(Reversed), [bind(Guard, Bindings) || Guard <- Guards]},
    {LeftTests, VmTests} = lists:partition(fun is_left/1, Tests),
    {LeftGuards, VmGuards} = lists:partition(fun is_left/1, Bound),
    Condition = all(VmTests ++ lists:flatmap(fun holds/1, VmGuards)),
    Left = LeftTests ++ lists:map(fun unbind/1, LeftGuards),
    ok = spend(Left),
    case lists:all(fun fires/1, Body) of
        true ->
            Whole = all([{'not', Refusal} || Refusal <- Refusals] ++ [Condition]),
            ok = spend(Whole),
            ok = check({'_', [Whole], [{message, {{{{{{0, Whole}}}}}}}]}),
            [{Module, Name, term_to_binary(Whole), {Left, LeftRefusals}} | conditions(Rest, Earlier)];
        false when Left =:= [] ->
            conditions(Rest, {[Condition | Refusals], LeftRefusals});
        false ->
            conditions(Rest, {Refusals, [Tests ++ lists:map(fun unbind/1, Bound) | LeftRefusals]})
    end.

%% For the VM's check, puts functions that it has in the place of those that only the library has.
-spec stand_in(expression()) -> expression().
stand_in({record_get, Field, Record}) -> stand_in({map_get, Field, Record});
stand_in({is_record, Term}) -> stand_in({is_map, Term});
stand_in(Expression) -> map_operands(fun stand_in/1, Expression).

%% Whether a guard is left for the library.
-spec is_left(expression()) -> boolean().
is_left({record_get, _, _}) ->
    true;
is_left({is_record, _}) ->
    true;
is_left(Expression) ->
    Compared =
        case Expression of
            {Name, Key, _} when Name =:= map_get; Name =:= is_map_key -> [[Key]];
            {Name, A, B} -> [[A, B] || lists:member(Name, ['==', '/=', '=:=', '=/=', '<', '>', '=<', '>=', min, max])];
            #{} -> [[Key] || Key <- maps:keys(Expression)];
            _ -> []
        end,
    lists:any(fun(Terms) -> lists:all(fun may_be_large/1, Terms) end, Compared) orelse lists:any(fun is_left/1, operands(Expression)).

%% Whether its value may be a term of the program's that has parts, or may hold one.
-spec may_be_large(expression()) -> boolean().
may_be_large('$_') -> true;
may_be_large({bound, _}) -> true;
may_be_large({Name, _} = Call) when Name =:= hd; Name =:= tl -> lists:any(fun may_be_large/1, operands(Call));
may_be_large({Name, _, Whole}) when Name =:= element; Name =:= map_get -> may_be_large(Whole);
may_be_large({Name, A, B}) when Name =:= min; Name =:= max -> may_be_large([A, B]);
may_be_large(Call) when is_atom(element(1, Call)) -> Call =:= {get_seq_token};
may_be_large(Expression) -> lists:any(fun may_be_large/1, operands(Expression)).

-spec operands(expression()) -> [expression()].
operands({Kind, _}) when Kind =:= bound; Kind =:= const -> [];
operands({Tuple}) when is_tuple(Tuple) -> tuple_to_list(Tuple);
operands(Call) when is_tuple(Call) -> tl(tuple_to_list(Call));
operands([Head | Tail]) -> [Head, Tail];
operands(#{} = Members) -> maps:keys(Members) ++ maps:values(Members);
operands(_) -> [].

-spec check(tuple()) -> ok.
check(Clause) ->
    case erlang:match_spec_test([], [Clause], trace) of
        {ok, _, _, _} -> ok;
        {error, [{_, Why} | _]} -> throw({"~ts", [Why]})
    end.

%% Returns are chosen by the tracer's probes.
-spec fires(term()) -> boolean().
fires({message, Fires}) when is_boolean(Fires) -> Fires;
fires(Action) when is_atom(Action); Action =:= {return_trace}; Action =:= {exception_trace} -> true;
fires(Action) -> throw({"it only chooses calls, so its body cannot have ~0tP; a backend or a script can read the caller and the stack", [Action, 10]}).

%% Counts an expression's parts against the limit.
-spec spend(expression()) -> ok.
spend(Expression) ->
    _ = put(?MODULE, get(?MODULE) - 1) > 0 orelse throw({"it is too large or too deeply nested", []}),
    case Expression of
        {const, _} -> ok;
        _ when is_tuple(Expression) -> lists:foreach(fun spend/1, tuple_to_list(Expression));
        [Head | Tail] -> spend(Head), spend(Tail);
        #{} -> spend(maps:values(Expression));
        _ -> ok
    end.

-spec all([expression()]) -> expression().
all([]) -> true;
all([Only]) -> Only;
all(Tests) -> list_to_tuple(['andalso' | Tests]).

-spec is_variable(term()) -> boolean().
is_variable(Atom) when is_atom(Atom) ->
    case atom_to_list(Atom) of
        [$$ | [_ | _] = Digits] -> lists:all(fun(Digit) -> Digit >= $0 andalso Digit =< $9 end, Digits);
        _ -> false
    end;
is_variable(_) ->
    false.

%% Adds, last first, the tests that what is at `Path' matches; none of them can fail after those before it.
-spec pattern(term(), expression(), {[expression()], bindings()}) -> {[expression()], bindings()}.
pattern('_', _, Found) ->
    Found;
pattern([Head | Tail], Path, {Tests, Bindings}) ->
    IsCell = [{'=/=', Path, []}, {is_list, Path}],
    pattern(Tail, {tl, Path}, pattern(Head, {hd, Path}, {IsCell ++ Tests, Bindings}));
pattern(Tuple, Path, {Tests, Bindings}) when is_tuple(Tuple) ->
    Element = fun(Place, Found) -> pattern(element(Place, Tuple), {element, Place, Path}, Found) end,
    IsTuple = [{'=:=', {size, Path}, tuple_size(Tuple)}, {is_tuple, Path}],
    lists:foldl(Element, {IsTuple ++ Tests, Bindings}, lists:seq(1, tuple_size(Tuple)));
pattern(#{} = Map, Path, {Tests, Bindings}) ->
    Member = fun(Key, Value, {Earlier, Bound}) ->
        pattern(Value, {map_get, {const, Key}, Path}, {[{is_map_key, {const, Key}, Path} | Earlier], Bound})
    end,
    maps:fold(Member, {[{is_map, Path} | Tests], Bindings}, Map);
pattern(Term, Path, {Tests, Bindings}) ->
    case {is_variable(Term), Bindings} of
        {true, #{Term := Earlier}} -> {[{'=:=', Path, Earlier} | Tests], Bindings};
        {true, _} -> {Tests, Bindings#{Term => Path}};
        {false, _} -> {[{'=:=', Path, {const, Term}} | Tests], Bindings}
    end.

%% Puts `{bound, Path}' in the place of each variable.
-spec bind(expression(), bindings()) -> expression().
bind('$$', Bindings) ->
    [{bound, Path} || {_, Path} <- lists:sort([{list_to_integer(tl(atom_to_list(Name))), Path} || {Name, Path} <- maps:to_list(Bindings)])];
bind(Atom, Bindings) when is_map_key(Atom, Bindings) ->
    {bound, map_get(Atom, Bindings)};
bind(Expression, Bindings) ->
    map_operands(fun(Operand) -> bind(Operand, Bindings) end, Expression).

-spec unbind(expression()) -> expression().
unbind({bound, Path}) -> Path;
unbind(Expression) -> map_operands(fun unbind/1, Expression).

-spec map_operands(fun((expression()) -> expression()), expression()) -> expression().
map_operands(_, {const, _} = Constant) -> Constant;
map_operands(Map, {Tuple}) when is_tuple(Tuple) -> {list_to_tuple(lists:map(Map, tuple_to_list(Tuple)))};
map_operands(Map, Call) when is_tuple(Call) -> list_to_tuple([element(1, Call) | lists:map(Map, tl(tuple_to_list(Call)))]);
map_operands(Map, [Head | Tail]) -> [Map(Head) | Map(Tail)];
map_operands(Map, #{} = Members) -> maps:from_list([{Map(Key), Map(Value)} || {Key, Value} <- maps:to_list(Members)]);
map_operands(_, Constant) -> Constant.

%% The tests that a guard succeeds, and is true.
-spec holds(expression()) -> [expression()].
holds(Guard) ->
    succeeds(Guard) ++ [{'=:=', unbind(Guard), true}].

%% The tests, in order, that an expression does not fail.
-spec succeeds(expression()) -> [expression()].
succeeds(Expression) ->
    ok = spend([]),
    case Expression of
        {Kind, _} when Kind =:= bound; Kind =:= const -> [];
        {Tuple} when is_tuple(Tuple) -> lists:flatmap(fun succeeds/1, tuple_to_list(Tuple));
        _ when is_tuple(Expression) -> call_succeeds(tuple_to_list(Expression), unbind(Expression));
        [Head | Tail] -> succeeds(Head) ++ succeeds(Tail);
        #{} -> succeeds(maps:keys(Expression) ++ maps:values(Expression));
        _ -> []
    end.

-spec call_succeeds([expression()], expression()) -> [expression()].
call_succeeds([Name, Last], _) when Name =:= 'andalso'; Name =:= 'orelse' ->
    succeeds(Last);
call_succeeds([Name, First | Rest], _) when Name =:= 'andalso'; Name =:= 'orelse' ->
    Decides = {'=:=', unbind(First), Name =:= 'orelse'},
    Otherwise = [{'=:=', unbind(First), Name =:= 'andalso'} | call_succeeds([Name | Rest], none)],
    succeeds(First) ++ [{'orelse', Decides, all(Otherwise)}];
call_succeeds([Name | Operands], Call) ->
    lists:flatmap(fun succeeds/1, Operands) ++ precondition(Name, lists:map(fun unbind/1, Operands), Call).

%% Only the operations that select a part can rightly give `'EXIT''.
-spec precondition(atom(), [expression()], expression()) -> [expression()].
precondition(element, [Place, Tuple], _) ->
    [{is_tuple, Tuple}, {is_integer, Place}, {'>=', Place, 1}, {'=<', Place, {size, Tuple}}];
precondition(Name, [List], _) when Name =:= hd; Name =:= tl ->
    [{is_list, List}, {'=/=', List, []}];
precondition(map_get, [Key, Map], _) ->
    [{is_map, Map}, {is_map_key, Key, Map}];
precondition(Name, _, Call) ->
    Total = [min, max, self, '==', '/=', '=:=', '=/=', '<', '>', '=<', '>=', is_atom, is_binary, is_float, is_integer, is_list, is_map, is_number, is_pid, is_tuple],
    [{'=/=', Call, 'EXIT'} || not lists:member(Name, Total)].
