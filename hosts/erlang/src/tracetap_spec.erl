%% @private
%% @doc Writes the one match spec that serves all of a function's tracers.
%%
%% Its message tells the library whether the VM has pushed a frame for the call's return, and gives
%% the caller, the stack, and which of the users' clauses the call has matched.
-module(tracetap_spec).

-export([match_spec/1]).
-export_type([spec/0]).

%% A user's clause has a number, and is in the external format. A test is of a whole number among the arguments.
-type condition() ::
    always
    | {Number :: non_neg_integer(), binary()}
    | {arity(), Place :: non_neg_integer(), Divisor :: integer(), First :: integer(), Last :: integer()}.

%% Two binaries, which are equal while the library has the switch off.
-type switch() :: {binary(), binary()}.

%% The VM makes an event of a call that meets any condition, and traces its return if it meets one of `returns'.
-type spec() ::
    off
    | #{
        number := non_neg_integer(),
        entries := [condition()],
        returns := [condition()],
        withheld := [pid()],
        caller := boolean(),
        stacks := none | always | switch()
    }.

-spec match_spec(spec()) -> boolean() | [tuple()].
match_spec(off) ->
    false;
match_spec(#{entries := Entries, returns := Returns, withheld := Withheld} = Spec) ->
    IsHeld = {is_map_key, {self}, {const, maps:from_keys(Withheld, [])}},
    Kinds =
        [{Returns, [IsHeld], held} || Withheld =/= []] ++
            [{Returns, [], returns}] ++ [{Entries, [], false} || not lists:member(always, Returns)],
    Clauses = [
        {Head, Guard ++ Guards ++ Due, body(Spec, Verdict, Stack)}
     || {Conditions, Guards, Verdict} <- Kinds, {Due, Stack} <- stacks(Spec), {Head, Guard} <- choices(Conditions)
    ],
    Clauses =:= [{'_', [], []}] orelse Clauses.

%% The guards under which each way of taking the stack is used.
-spec stacks(spec()) -> [{[term()], term()}].
stacks(#{stacks := none}) ->
    [{[], false}];
stacks(#{stacks := always}) ->
    [{[], {current_stacktrace}}];
stacks(#{stacks := {Due, Off}}) ->
    [{[{'=/=', {const, Due}, {const, Off}}], {current_stacktrace}}, {[], false}].

%% A head and guards for each condition.
-spec choices([condition()]) -> [{term(), [term()]}].
choices(Conditions) ->
    case lists:member(always, Conditions) of
        true -> [{'_', []}];
        false -> lists:map(fun choice/1, Conditions)
    end.

-spec choice(condition()) -> {term(), [term()]}.
choice({_, Clause}) ->
    {'_', [binary_to_term(Clause)]};
choice({Arity, Place, Divisor, First, Last}) ->
    Argument = '$1',
    Head = lists:duplicate(Place, '_') ++ [Argument | lists:duplicate(Arity - Place - 1, '_')],
    Number =
        case Divisor of
            0 -> Argument;
            _ -> {'rem', Argument, Divisor}
        end,
    Join =
        case First =< Last of
            true -> 'andalso';
            false -> 'orelse'
        end,
    IsNone = [{'not', {is_integer, Argument}}, {'<', Argument, -(1 bsl 63)}, {'>=', Argument, 1 bsl 63}],
    {Head, [list_to_tuple(['orelse' | IsNone] ++ [{Join, {'>=', Number, First}, {'=<', Number, Last}}])]}.

-spec body(spec(), returns | held | false, term()) -> [term()].
body(#{number := Number, entries := Entries, returns := Returns, caller := HasCaller}, Verdict, Stack) ->
    Matches = [{{Its, binary_to_term(Clause)}} || {Its, Clause} <- lists:usort(Entries ++ Returns)],
    Caller = HasCaller andalso {caller_line},
    Message =
        case {Verdict, Caller, Stack, Matches} of
            {false, false, false, []} -> [];
            {_, false, false, []} -> [{message, Verdict}];
            _ -> [{message, {{Number, Verdict, Caller, Stack, Matches =/= [] andalso {list_to_tuple(Matches)}}}}]
        end,
    Message ++ [{exception_trace} || Verdict =:= returns].
