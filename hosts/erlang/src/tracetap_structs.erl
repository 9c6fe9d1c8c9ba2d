%% @private
%% @doc Finds the fields that an Elixir struct hides from `inspect'. It has the struct's own `Inspect' write one whose
%% fields are marks, and sees which marks are missing. So it is right for a derived implementation and for any other.
-module(tracetap_structs).

-export([has_elixir/0, implementations/2, hidden_fields/1, fields_to_mask/1]).
-export([examine/2]).

%% What the program's code may take to write one struct: milliseconds, and words.
-define(PATIENCE, 3000).
-define(MAX_HEAP, 1_000_000).

-spec has_elixir() -> boolean().
has_elixir() ->
    elixir_folder() =/= none.

-spec elixir_folder() -> file:filename() | none.
elixir_folder() ->
    IsIt = fun(Folder) -> hd(string:split(filename:basename(filename:dirname(Folder)), "-")) =:= "elixir" end,
    case {code:is_loaded(elixir), lists:filter(IsIt, code:get_path())} of
        {{file, [_ | _] = File}, _} -> filename:dirname(File);
        {_, [Folder | _]} -> Folder;
        _ -> none
    end.

%% @doc The code path is searched only if its hash is not the one given. The structs that are known are in the
%% answer too, since the version of each changes as it is loaded.
-spec implementations(integer(), [module()]) -> {integer(), [{module(), Version :: non_neg_integer(), IsElixirs :: boolean()}]}.
implementations(Searched, Known) ->
    {Path, Elixir} = {code:get_path(), elixir_folder()},
    Hash = erlang:phash2(Path) + 1,
    Loaded = [Name || Module <- erlang:loaded(), "Elixir.Inspect." ++ Name <- [atom_to_list(Module)]],
    Files = [Name || Hash =/= Searched, Folder <- Path, Name <- names_in(Folder)],
    Old = [Name || Struct <- Known, "Elixir." ++ Name <- [atom_to_list(Struct)]],
    Own = [Name || Elixir =/= none, Name <- names_in(Elixir)],
    {Hash, [{list_to_atom("Elixir." ++ Name), version(Name), lists:member(Name, Own)} || Name <- lists:usort(Loaded ++ Files ++ Old)]}.

-spec names_in(file:filename()) -> [string()].
names_in(Folder) ->
    [filename:rootname(Name) || {ok, Files} <- [erl_prim_loader:list_dir(Folder)], "Elixir.Inspect." ++ Name <- Files].

-spec version(string()) -> non_neg_integer().
version(Name) ->
    case [md5(list_to_atom(Prefix ++ Name)) || Prefix <- ["Elixir.", "Elixir.Inspect."]] of
        [none, none] -> 0;
        Sums -> erlang:phash2(Sums) + 1
    end.

-spec md5(module()) -> binary() | none.
md5(Module) ->
    try erlang:get_module_info(Module, md5) catch error:badarg -> none end.

%% @doc A struct with no `Inspect' of its own hides nothing.
-spec fields_to_mask(binary()) -> [atom()] | unknown.
fields_to_mask(<<"Elixir.", Name/binary>> = Struct) ->
    case code:which(binary_to_atom(<<"Elixir.Inspect.", Name/binary>>)) of
        non_existing -> [];
        _ -> hidden_fields(binary_to_atom(Struct))
    end;
fields_to_mask(_) ->
    [].

%% @doc The program's code runs in a process of its own, which is killed if it takes too much.
-spec hidden_fields(module()) -> [atom()] | unknown.
hidden_fields(Struct) ->
    Limit = {max_heap_size, #{size => ?MAX_HEAP, kill => true, error_logger => false}},
    {Pid, Monitor} = spawn_opt(?MODULE, examine, [self(), Struct], [monitor, Limit]),
    ok = tracetap_nif:hide(Pid),
    Pid ! go,
    receive
        {'DOWN', Monitor, process, _, {hidden, Fields}} -> Fields;
        {'DOWN', Monitor, process, _, _} -> unknown
    after ?PATIENCE ->
        true = exit(Pid, kill),
        true = demonitor(Monitor, [flush]),
        unknown
    end.

%% An exit, unlike an error, is not logged.
-spec examine(pid(), module()) -> no_return().
examine(Asker, Struct) ->
    Monitor = monitor(process, Asker),
    receive
        go -> exit(try {hidden, find_hidden(Struct)} catch _:_ -> unknown end);
        {'DOWN', Monitor, _, _, _} -> exit(unknown)
    end.

%% An implementation that fails on a mark has a use for that field, so it does not hide it.
-spec find_hidden(module()) -> [atom()].
find_hidden(Struct) ->
    "Elixir." ++ Name = atom_to_list(Struct),
    {module, Implementation} = code:ensure_loaded(list_to_atom("Elixir.Inspect." ++ Name)),
    Options = erlang:apply(list_to_atom("Elixir.Inspect.Opts"), '__struct__', [[{limit, infinity}]]),
    Default = Struct:'__struct__'(),
    Fields = maps:keys(Default) -- ['__struct__', '__exception__'],
    Missing = fun(Marked) ->
        Marks = maps:from_list([{Field, iolist_to_binary(["mark", integer_to_list(erlang:phash2(Field)), "z"])} || Field <- Marked]),
        try term_to_binary(Implementation:inspect(maps:merge(Default, Marks), Options)) of
            Written -> [Field || Field <- Marked, binary:match(Written, map_get(Field, Marks)) =:= nomatch]
        catch
            _:_ -> failed
        end
    end,
    case Missing(Fields) of
        failed -> [Field || Field <- Fields, Missing([Field]) =:= [Field]];
        Hidden -> Hidden
    end.
