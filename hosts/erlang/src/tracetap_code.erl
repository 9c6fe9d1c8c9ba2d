%% @private
%% @doc Lists a module's functions, without loading it.
-module(tracetap_code).

-export([available/0, listings/1, functions/1, loaded_functions/1, code/1]).

%% The module, whether these are all of its functions, and the functions.
-type listing() :: {module(), Whole :: boolean(), [{atom(), arity(), local | exported | bif | nif}]}.

%% @doc The names of the modules that are loaded or on the code path.
-spec available() -> [string()].
available() ->
    [Name || {Name, _, _} <- code:all_available()].

-spec listings(Names :: [binary()]) -> [listing()].
listings(Names) ->
    lists:flatmap(fun functions/1, Names).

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

%% @doc Nothing, if the module is not loaded.
-spec loaded_functions(module()) -> [mfa()].
loaded_functions(Module) ->
    try
        Functions = erlang:get_module_info(Module, functions) ++ erlang:get_module_info(Module, exports),
        [{Module, Name, Arity} || {Name, Arity} <- lists:usort(Functions)]
    catch
        error:badarg -> []
    end.

-spec loaded(module()) -> [listing()].
loaded(Module) ->
    try erlang:get_module_info(Module, nifs) of
        Nifs -> [{Module, true, [{Name, Arity, kind(Function, Nifs)} || {_, Name, Arity} = Function <- loaded_functions(Module)]}]
    catch
        %% It has just been deleted.
        error:badarg -> on_path(Module)
    end.

-spec kind(mfa(), [{atom(), arity()}]) -> local | exported | bif | nif.
kind({Module, Name, Arity}, Nifs) ->
    case {erlang:is_builtin(Module, Name, Arity), lists:member({Name, Arity}, Nifs), erlang:function_exported(Module, Name, Arity)} of
        {true, _, _} -> bif;
        {_, true, _} -> nif;
        {_, _, true} -> exported;
        _ -> local
    end.

-spec on_path(module()) -> [listing()].
on_path(Module) ->
    case code:get_object_code(Module) of
        {Module, Beam, _} ->
            case beam_lib:chunks(Beam, [exports, locals]) of
                {ok, {_, [{exports, Exports}, {locals, Locals}]}} ->
                    [{Module, true, [{Name, Arity, Kind} || {Kind, Listed} <- [{exported, Exports}, {local, Locals}], {Name, Arity} <- Listed]}];
                %% A stripped file does not name its local functions.
                {error, beam_lib, _} -> [{Module, false, []}]
            end;
        error ->
            []
    end.

%% @doc The chunk `Code' of a module as it is loaded, or would be; the numbers of its imports that are BIFs which
%% call no code; and its atoms.
-spec code(module()) -> {binary(), [non_neg_integer()], [atom()]} | none.
code(Module) ->
    try
        {Module, Beam, _} = code:get_object_code(Module),
        {ok, {_, Checksum}} = beam_lib:md5(Beam),
        true = not erlang:module_loaded(Module) orelse erlang:get_module_info(Module, md5) =:= Checksum,
        {ok, {_, [{_, Code}, {_, Imports}, {_, Atoms}]}} = beam_lib:chunks(Beam, ["Code", indexed_imports, atoms]),
        Returning = [Number - 1 || {Number, Its, Name, Arity} <- Imports, Name =/= apply, erlang:is_builtin(Its, Name, Arity)],
        {Code, Returning, [Atom || {_, Atom} <- lists:sort(Atoms)]}
    catch
        error:_ -> none
    end.
