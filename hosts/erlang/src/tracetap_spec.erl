%% @private
%% @doc Writes the one match spec that serves all of a function's tracers.
-module(tracetap_spec).

-export([match_spec/1]).
-export_type([spec/0]).

%% On the direct route it runs only when the library wants the VM to push a frame for the return. On the public
%% route its message tells the library whether there is such a frame, and gives the caller and the stack.
-type spec() :: off | direct | {Number :: non_neg_integer(), Returns :: boolean(), Caller :: boolean(), Stack :: boolean()}.

-spec match_spec(spec()) -> boolean() | [tuple()].
match_spec(off) ->
    false;
match_spec(direct) ->
    [{'_', [], [{message, false}, {exception_trace}]}];
match_spec({0, _, _, _}) ->
    true;
match_spec({Number, Returns, Caller, Stack}) ->
    Message = {{Number, Returns, Caller andalso {caller_line}, Stack andalso {current_stacktrace}}},
    [{'_', [], [{message, Message} | [{exception_trace} || Returns]]}].
