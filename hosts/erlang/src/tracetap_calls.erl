%% @private
%% @doc The node's side of `calls' and `top': what they ask of its code and its processes.
-module(tracetap_calls).

-export([start/2, answer/1]).

%% The module `records' came with OTP 29, and this is compiled on 25.
-dialyzer({nowarn_function, definition/2}).

%% Each cell is an atom, an integer or a string.
-type row() :: [atom() | integer() | unicode:chardata()].

%% @doc As `tracetap:calls/2', but a mistake is only returned.
-spec start(unicode:chardata() | [unicode:chardata()], map()) -> {ok, tracetap:tracer()} | {error, binary()}.
start(Patterns, Options) when is_map(Options) ->
    case tracetap_server:ensure_started() of
        ok -> tracetap_nif:call({calls, Patterns, Options, group_leader()});
        {error, _} = Error -> Error
    end.

%% @doc Runs in a reader, which for this does not go before the program's own processes.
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
        {modules, _} -> [tracetap_code:available()];
        {functions, [Module]} -> functions(tracetap_code:functions(Module));
        {records, [Module]} -> records(binary_to_atom(Module));
        {native_record, [Module, Name]} -> native_record(binary_to_atom(Module), binary_to_atom(Name));
        {struct, [Module]} -> struct(binary_to_atom(Module));
        {memory, _} -> [[Kind, Bytes] || {Kind, Bytes} <- memory()] ++ [[run_queue, erlang:statistics(total_run_queue_lengths)]];
        {task, [Pid]} -> tracetap_state:describe(Pid);
        {binaries, Pids} -> [[Pid, Binaries] || [Pid, _, _, Binaries, _] <- lists:flatmap(fun process/1, Pids)];
        {processes, Pids} -> [[Pid, Queue, Memory, Name] || [Pid, Queue, Memory, _, Name] <- lists:flatmap(fun process/1, Pids)]
    end.

-spec functions([{module(), boolean(), [{atom(), arity(), atom()}]}]) -> [row()].
functions([]) -> [];
functions([{_, Whole, Functions}]) -> [[Whole] | [[Name, Arity] || {Name, Arity, _} <- Functions]].

-spec records(module()) -> [row()].
records(Module) ->
    [[Name | lists:map(fun field/1, Fields)] || {record, {Name, Fields}} <- attributes(Module)].

%% The module that defines a native record of this name, which this one may have imported; then its
%% fields, if they are known.
-spec native_record(module(), atom()) -> [row()].
native_record(Module, Name) ->
    case definition(Module, Name) of
        [] -> [Row || {import_record, {Owner, Names}} <- attributes(Module), lists:member(Name, Names), Row <- [[Owner] | definition(Owner, Name)]];
        Fields -> [[Module] | Fields]
    end.

-spec definition(module(), atom()) -> [row()].
definition(Module, Name) ->
    try records:get_definition(Module, Name) of
        {_, Fields} -> [[case Field of {Key, _} -> Key; Key -> Key end || Field <- Fields]]
    catch
        error:_ -> [lists:map(fun field/1, Fields) || {native_record, {Its, Fields}} <- attributes(Module), Its =:= Name]
    end.

%% A file that has been built again since it was loaded may have other records, and is not believed.
-spec attributes(module()) -> [{atom(), term()}].
attributes(Module) ->
    IsLoaded = fun(Beam) -> not erlang:module_loaded(Module) orelse beam_lib:md5(Beam) =:= {ok, {Module, erlang:get_module_info(Module, md5)}} end,
    Attributes =
        case lists:search(IsLoaded, beams(Module)) of
            {value, Beam} -> [{Name, Value} || {attribute, _, Name, Value} <- forms(Beam), lists:member(Name, [record, native_record, import_record])];
            false -> []
        end,
    true = garbage_collect(),
    Attributes.

%% Whoever loads a module may name any file for it, or none. So it may also be on the code path, or beside its source.
-spec beams(module()) -> [binary()].
beams(Module) ->
    Name = atom_to_list(Module) ++ ".beam",
    Compiled = [Fact || erlang:module_loaded(Module), Fact <- erlang:get_module_info(Module, compile)],
    Folders = [filename:dirname(Source) || {source, [_ | _] = Source} <- Compiled],
    Files = [code:which(Module), code:where_is_file(Name) | [filename:join([Folder, Beside, Name]) || Folder <- Folders, Beside <- [".", "../ebin"]]],
    [Beam || [_ | _] = File <- lists:uniq(Files), {ok, Beam, _} <- [erl_prim_loader:get_file(File)]].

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
        [[Text, Queue, Memory, Binaries | tracetap_tasks:names([Pid])] || [Queue, Memory, Binaries, _] <- [tracetap_state:sizes(Pid)]]
    catch
        error:badarg -> []
    end.

%% A node that was started with an allocator turned off cannot say.
-spec memory() -> [{atom(), non_neg_integer()}].
memory() ->
    try
        erlang:memory([total, processes, binary, ets])
    catch
        error:notsup -> []
    end.
