%% @private
%% @doc Turns a tracer's `match=' into guards for the library to test. A clause's head becomes guards too.
-module(tracetap_match).

-export([compile/1]).

-define(MAX_BYTES, 65536).
%% A variable's path is written wherever the variable is, so the result has a limit of its own.
-define(MAX_PARTS, 20000).

-type expression() :: term().
-type bindings() :: #{atom() => expression()}.
%% The module and the name that it is for, or `'_''; its arity; its guards; and whether a call that matches fires.
-type clause() :: {module(), atom(), arity() | any, [expression()], boolean()}.

-spec compile(binary()) -> {ok, [clause()]} | {error, unicode:chardata()}.
compile(Text) when byte_size(Text) > ?MAX_BYTES ->
    {error, "it is longer than 64 KB"};
compile(Text) ->
    try
        put(?MODULE, ?MAX_PARTS),
        {ok, lists:map(fun clause/1, read(unicode:characters_to_list(Text)))}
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

-spec clause(tuple()) -> clause().
clause({Head, Guards, Body}) ->
    clause({{'_', '_'}, Head, Guards, Body});
clause({{Module, Name}, Head, Guards, Body}) when is_atom(Module), is_atom(Name) ->
    ok = check({Head, lists:map(fun stand_in/1, Guards), []}),
    {Arity, {Reversed, Bindings}} = head(Head),
    All = lists:reverse(Reversed, [bind(Guard, Bindings) || Guard <- Guards]),
    ok = spend(All),
    {Module, Name, Arity, All, lists:all(fun fires/1, Body)}.

-spec head(term()) -> {arity() | any, {[expression()], bindings()}}.
head(Patterns) when length(Patterns) >= 0 ->
    Argument = fun({Place, Pattern}, Found) -> pattern(Pattern, {argument, Place - 1}, Found) end,
    {length(Patterns), lists:foldl(Argument, {[], #{}}, lists:enumerate(Patterns))};
head(Pattern) ->
    {any, pattern(Pattern, '$_', {[], #{}})}.

%% For the VM's check, puts functions that it has in the place of those that only the library has.
-spec stand_in(expression()) -> expression().
stand_in({record_get, Field, Record}) -> stand_in({map_get, Field, Record});
stand_in({is_record, Term}) -> stand_in({is_map, Term});
stand_in(Expression) -> map_operands(fun stand_in/1, Expression).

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

-spec is_variable(term()) -> boolean().
is_variable(Atom) when is_atom(Atom) ->
    case atom_to_list(Atom) of
        [$$ | [_ | _] = Digits] -> lists:all(fun(Digit) -> Digit >= $0 andalso Digit =< $9 end, Digits);
        _ -> false
    end;
is_variable(_) ->
    false.

%% Adds, last first, the tests that what is at `Path' matches.
-spec pattern(term(), expression(), {[expression()], bindings()}) -> {[expression()], bindings()}.
pattern('_', _, Found) ->
    Found;
pattern([Head | Tail], Path, {Tests, Bindings}) ->
    IsCell = [{'=/=', Path, []}, {is_list, Path}],
    pattern(Tail, {tl, Path}, pattern(Head, {hd, Path}, {IsCell ++ Tests, Bindings}));
pattern(Tuple, Path, {Tests, Bindings}) when is_tuple(Tuple) ->
    Element = fun(Place, Found) -> pattern(element(Place, Tuple), {element, Place, Path}, Found) end,
    IsTuple = [{'=:=', {tuple_size, Path}, tuple_size(Tuple)}],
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

%% Puts its path in the place of each variable.
-spec bind(expression(), bindings()) -> expression().
bind('$$', Bindings) ->
    [Path || {_, Path} <- lists:sort([{list_to_integer(tl(atom_to_list(Name))), Path} || {Name, Path} <- maps:to_list(Bindings)])];
bind(Atom, Bindings) when is_map_key(Atom, Bindings) ->
    map_get(Atom, Bindings);
bind({node}, _) ->
    {node, {self}};
bind(Expression, Bindings) ->
    map_operands(fun(Operand) -> bind(Operand, Bindings) end, Expression).

-spec map_operands(fun((expression()) -> expression()), expression()) -> expression().
map_operands(_, {const, _} = Constant) -> Constant;
map_operands(Map, {Tuple}) when is_tuple(Tuple) -> {list_to_tuple(lists:map(Map, tuple_to_list(Tuple)))};
map_operands(Map, Call) when is_tuple(Call) -> list_to_tuple([element(1, Call) | lists:map(Map, tl(tuple_to_list(Call)))]);
map_operands(Map, [Head | Tail]) -> [Map(Head) | Map(Tail)];
map_operands(Map, #{} = Members) -> maps:from_list([{Map(Key), Map(Value)} || {Key, Value} <- maps:to_list(Members)]);
map_operands(_, Constant) -> Constant.
