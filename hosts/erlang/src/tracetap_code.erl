%% @private
%% @doc Lists a module's functions, without loading it.
-module(tracetap_code).

-export([functions/1]).

%% The module, whether these are all of its functions, and the functions.
-type listing() :: {module(), Whole :: boolean(), [{atom(), arity()}]}.

%% @doc Nothing, if the module is neither loaded nor on the code path.
-spec functions(Name :: binary()) -> [listing()].
functions(Name) ->
    try binary_to_atom(Name) of
        Module ->
            case erlang:module_loaded(Module) of
                true -> loaded(Module);
                false -> on_path(Module)
            end
    catch
        error:system_limit -> []
    end.

-spec loaded(module()) -> [listing()].
loaded(Module) ->
    try
        Functions = erlang:get_module_info(Module, functions) ++ erlang:get_module_info(Module, exports),
        [{Module, true, lists:usort(Functions)}]
    catch
        %% It has just been deleted.
        error:badarg -> on_path(Module)
    end.

-spec on_path(module()) -> [listing()].
on_path(Module) ->
    case code:get_object_code(Module) of
        {Module, Beam, _} ->
            case beam_lib:chunks(Beam, [exports, locals]) of
                {ok, {_, [{exports, Exports}, {locals, Locals}]}} -> [{Module, true, Exports ++ Locals}];
                %% A stripped file does not name its local functions.
                {error, beam_lib, _} -> [{Module, false, []}]
            end;
        error ->
            []
    end.
