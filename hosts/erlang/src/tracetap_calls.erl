%% @private
%% @doc The node's side of `calls' and `top': what they ask of its code and its processes.
-module(tracetap_calls).

-export([start/2, answer/1]).

%% Each cell is an atom, an integer or a string.
-type row() :: [atom() | integer() | unicode:chardata()].

%% @doc As `tracetap:calls/2', but a mistake is only returned.
-spec start(unicode:chardata() | [unicode:chardata()], map()) -> {ok, tracetap:tracer()} | {error, binary()}.
start(Patterns, Options) when is_map(Options) ->
    case tracetap_server:ensure_started() of
        ok -> tracetap_nif:call({calls, Patterns, Options, group_leader()});
        {error, _} = Error -> Error
    end.

%% @doc Runs in the server, which for this does not go before the program's own processes.
-spec answer([binary()]) -> [row()] | {error, unicode:chardata()}.
answer(Question) ->
    Priority = process_flag(priority, normal),
    try
        rows(Question)
    catch
        Class:Reason -> {error, io_lib:format("the node cannot answer ~0tP: ~w:~0tP", [Question, 10, Class, Reason, 10])}
    after
        process_flag(priority, Priority)
    end.

-spec rows([binary()]) -> [row()].
rows([Topic | Subjects]) ->
    case {binary_to_existing_atom(Topic), Subjects} of
        {modules, _} -> [[Name || {Name, _, _} <- code:all_available()]];
        {functions, [Module]} -> functions(tracetap_code:functions(Module));
        {records, [Module]} -> records(binary_to_atom(Module));
        {struct, [Module]} -> struct(binary_to_atom(Module));
        {processes, Pids} -> lists:flatmap(fun process/1, Pids)
    end.

-spec functions([{module(), boolean(), [{atom(), arity(), atom()}]}]) -> [row()].
functions([]) -> [];
functions([{_, Whole, Functions}]) -> [[Whole] | [[Name, Arity] || {Name, Arity, _} <- Functions]].

%% A file that has been built again since it was loaded may have other records, and is not believed.
-spec records(module()) -> [row()].
records(Module) ->
    case beam(Module) of
        {ok, Beam} ->
            IsLoaded = not erlang:module_loaded(Module) orelse beam_lib:md5(Beam) =:= {ok, {Module, erlang:get_module_info(Module, md5)}},
            Records = [[Name | lists:map(fun field/1, Fields)] || IsLoaded, {attribute, _, record, {Name, Fields}} <- forms(Beam)],
            true = garbage_collect(),
            Records;
        _ ->
            []
    end.

-spec beam(module()) -> {ok, binary()} | error.
beam(Module) ->
    case code:which(Module) of
        [_ | _] = File ->
            case erl_prim_loader:get_file(File) of
                {ok, Beam, _} -> {ok, Beam};
                error -> error
            end;
        _ ->
            error
    end.

-spec forms(binary()) -> [erl_parse:abstract_form()].
forms(Beam) ->
    case beam_lib:chunks(Beam, ["Dbgi"]) of
        {ok, {_, [{_, Chunk}]}} ->
            try binary_to_term(Chunk) of
                {debug_info_v1, erl_abstract_code, {Forms, _}} when is_list(Forms) -> Forms;
                _ -> []
            catch
                %% It is encrypted.
                error:badarg -> []
            end;
        {error, beam_lib, _} ->
            []
    end.

-spec field(tuple()) -> atom().
field({typed_record_field, Field, _}) -> field(Field);
field({record_field, _, {atom, _, Name}}) -> Name;
field({record_field, _, {atom, _, Name}, _}) -> Name.

%% A module is not loaded for being named.
-spec struct(module()) -> [row()].
struct(Module) ->
    [maps:keys(Module:'__struct__'()) || erlang:function_exported(Module, '__struct__', 0)].

%% Nothing, for a port or a process that has ended or is another node's.
-spec process(binary()) -> [row()].
process(Text) ->
    try
        Pid = list_to_pid(binary_to_list(Text)),
        [[Text, Queue, Memory | tracetap_tasks:names([Pid])] || [{_, Queue}, {_, Memory}] <- [process_info(Pid, [message_queue_len, memory])]]
    catch
        error:badarg -> []
    end.
