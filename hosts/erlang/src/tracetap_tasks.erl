%% @private
%% @doc Finds the processes that a `tasks=' selects, and the names of processes. It runs in a reader,
%% and sends no process a request, since any may be too busy to answer.
-module(tracetap_tasks).

-export([check/2, find/1, all/0, names/1, describe/1, describe/2, registries/0, registrations/0]).

-define(FORMS, "write a pid, a registered name, app:NAME, sup:NAME, kind:MODULE, label:GLOB, new or existing; commas join them, and +children follows any").
-define(LONGEST_NAME, 60).

-type kind() :: {pid, pid()} | {name | application, atom()} | new | existing.
-type part() :: {kind(), Text :: string(), WithChildren :: boolean()}.
-type root() :: {name | application, atom(), Text :: string(), WithChildren :: boolean(), Exists :: boolean()}.

%% @doc Whether it selects new tasks, existing ones, and any children; and the names that it has.
-spec check(binary(), Waits :: boolean()) -> {ok, {boolean(), boolean(), boolean(), [root()]}} | {error, unicode:chardata()}.
check(Text, Waits) ->
    try
        Parts = parse(Text),
        _ = [throw(missing(Kind)) || {Kind, _, _} <- Parts, is_tuple(Kind), roots(Kind) =:= [], not Waits orelse element(1, Kind) =:= pid],
        New = lists:keymember(new, 1, Parts) orelse lists:any(fun({Kind, _, Children}) -> Kind =:= existing andalso Children end, Parts),
        Follows = lists:any(fun({Kind, _, Children}) -> is_tuple(Kind) andalso Children end, Parts),
        Roots = [{Sort, Name, Its, Children, roots(Kind) =/= []} || {{Sort, Name} = Kind, Its, Children} <- Parts, Sort =/= pid],
        {ok, {New, lists:keymember(existing, 1, Parts), Follows, Roots}}
    catch
        throw:Why -> {error, Why};
        error:_ -> {error, ?FORMS}
    end.

%% @doc The members whose children are not members, and those whose children are.
-spec find(binary()) -> {[pid()], [pid()]}.
find(Text) ->
    Found = [{Pid, Children} || {Kind, _, Children} <- parse(Text), is_tuple(Kind), Pid <- members(Kind)],
    {[Pid || {Pid, false} <- Found], descendants([Pid || {Pid, true} <- Found])}.

-spec all() -> [pid() | port()].
all() ->
    erlang:ports() ++ tracetap_flags:everyone().

-spec parse(binary()) -> [part(), ...].
parse(Text) ->
    [_ | _] = [part(string:trim(Part)) || Part <- string:split(unicode:characters_to_list(Text), ",", all)].

-spec part(string()) -> part().
part(Text) ->
    case string:split(Text, "+children", trailing) of
        [Rest, ""] -> setelement(3, part(string:trim(Rest)), true);
        _ -> selector(Text)
    end.

-spec selector(string()) -> part().
selector("new") -> {new, "new", false};
selector("existing") -> {existing, "existing", false};
selector("all") -> {existing, "all", true};
selector("#PID" ++ Pid) -> selector(Pid);
selector("<" ++ _ = Pid) -> {{pid, list_to_pid(Pid)}, Pid, false};
selector(Text) ->
    case string:split(Text, ":") of
        [Word, Name] when Word =:= "app"; Word =:= "application" -> {{application, atom(Name)}, Text, true};
        [Word, Name] when Word =:= "sup"; Word =:= "supervisor" -> {{name, atom(Name)}, Text, true};
        ["name", Name] -> {{name, atom(Name)}, Text, false};
        _ -> {{name, atom(Text)}, Text, false}
    end.

%% A name is written as in Erlang or in Elixir.
-spec atom(string()) -> atom().
atom([$' | Quoted]) ->
    list_to_atom(string:trim(Quoted, trailing, "'"));
atom([$: | Name]) ->
    list_to_atom(Name);
atom([First | _] = Name) ->
    case First >= $A andalso First =< $Z andalso not lists:prefix("Elixir.", Name) andalso whereis(list_to_atom(Name)) of
        undefined -> list_to_atom("Elixir." ++ Name);
        _ -> list_to_atom(Name)
    end.

-spec missing(kind()) -> unicode:chardata().
missing({pid, Pid}) ->
    io_lib:format("~w is no living process of this node; a node writes its own as <0.N.N>", [Pid]);
missing({application, Name}) ->
    io_lib:format("no application ~tw is running processes here; -Z waits for it", [Name]);
missing({name, Name}) ->
    Hint = [io_lib:format("for the application, write app:~tw; ", [Name]) || roots({application, Name}) =/= []],
    io_lib:format("no process is registered as ~tw; ~ts-Z waits for one", [Name, Hint]).

-spec roots(kind()) -> [pid()].
roots({pid, Pid}) -> [Pid || node(Pid) =:= node(), is_process_alive(Pid)];
roots({name, Name}) -> [Pid || Pid <- [whereis(Name)], is_pid(Pid)];
roots({application, Name}) ->
    try
        [Pid || Pid <- [application_controller:get_master(Name)], is_pid(Pid)]
    catch
        _:_ -> []
    end.

-spec members(kind()) -> [pid()].
members({application, _} = Kind) ->
    [Pid || Master <- roots(Kind), Pid <- tracetap_flags:everyone(), Pid =:= Master orelse process_info(Pid, group_leader) =:= {group_leader, Master}];
members(Kind) ->
    roots(Kind).

-spec descendants([pid()]) -> [pid()].
descendants([]) ->
    [];
descendants(Roots) ->
    Parents = [{Parent, Pid} || Pid <- tracetap_flags:everyone(), {parent, Parent} <- [process_info(Pid, parent)]],
    descend(Roots, maps:groups_from_list(fun({Parent, _}) -> Parent end, fun({_, Pid}) -> Pid end, Parents), []).

-spec descend([pid()], #{term() => [pid()]}, [pid()]) -> [pid()].
descend([], _, Found) -> Found;
descend([Pid | Rest], Children, Found) -> descend(maps:get(Pid, Children, []) ++ Rest, maps:remove(Pid, Children), [Pid | Found]).

-spec registrations() -> [{pid() | port(), atom()}].
registrations() ->
    [{Task, Name} || Name <- registered(), Task <- [whereis(Name)], Task =/= undefined].

%% @doc For each task its registered name, label or initial call; or `[]' if it has ended.
-spec names([pid() | port()]) -> [unicode:chardata()].
names(Tasks) ->
    Registries = registries(),
    [string:slice(name(Task, Registries), 0, ?LONGEST_NAME) || Task <- Tasks].

-spec name(pid() | port(), [ets:table()]) -> unicode:chardata().
name(Port, _) when is_port(Port) ->
    [Name || {name, Name} <- [erlang:port_info(Port, name)]];
name(Pid, Registries) ->
    case describe(Pid, Registries) of
        {[], {Module, Name, Arity}} -> io_lib:format("~tW:~tW/~tW", [Module, 2, Name, 2, Arity, 2]);
        {Name, _} -> Name
    end.

-spec describe([pid()]) -> [{unicode:chardata(), mfa() | unknown}].
describe(Pids) ->
    Registries = registries(),
    [describe(Pid, Registries) || Pid <- Pids].

%% @doc A process's name or label, or `[]'; and what it was started as.
-spec describe(pid(), [ets:table()]) -> {unicode:chardata(), mfa() | unknown}.
describe(Pid, Registries) ->
    case process_info(Pid, [registered_name, initial_call]) of
        [{_, Registered}, {_, Call}] ->
            [Label, Told] = tracetap_dictionary:get(Pid, ['$process_label', '$initial_call']),
            {given_name(Pid, Registered, Label, Registries), kind(case Told of {_, _, _} -> Told; _ -> Call end)};
        undefined ->
            {[], unknown}
    end.

%% @doc The tables that have names by pid: those of `global', of `gproc', and of the partitions of Elixir's `Registry'.
-spec registries() -> [ets:table()].
registries() ->
    Partitions = [whereis(Name) || erlang:module_loaded('Elixir.Registry'), Name <- registered(), string:find(atom_to_binary(Name), ".PIDPartition") =/= nomatch],
    [Table || Table <- [global_pid_names, gproc], ets:info(Table, size) > 0, ets:whereis(Table) =/= undefined] ++
        [Table || Partitions =/= [], Table <- ets:all(), ets:info(Table, type) =:= duplicate_bag, lists:member(ets:info(Table, owner), Partitions)].

-spec given_name(pid(), atom() | [], term(), [ets:table()]) -> unicode:chardata().
given_name(Pid, [], Label, Registries) ->
    case [Name || Table <- Registries, Name <- try names_in(Table, Pid) catch error:_ -> [] end] ++ [Label] of
        [undefined] -> [];
        [Name | _] -> io_lib:format("~0tP", [Name, 20], [{chars_limit, ?LONGEST_NAME}])
    end;
given_name(_, Name, _, _) ->
    atom_to_list(Name).

%% A key in a `Registry' that takes duplicates is a topic, and no name.
-spec names_in(ets:table(), pid()) -> [term()].
names_in(global_pid_names, Pid) ->
    [Name || {_, Name} <- ets:lookup(global_pid_names, Pid)];
names_in(gproc, Pid) ->
    [Name || {[Name], _} <- [ets:select(gproc, [{{{Pid, {n, '_', '$1'}}, '_'}, [], ['$1']}], 1)]];
names_in(Table, Pid) ->
    [Name || {[{Name, Keys}], _} <- [ets:select(Table, [{{Pid, '$1', '$2', '_'}, [], [{{'$1', '$2'}}]}], 1)], ets:info(Keys, type) =:= set].

%% The initial call of a spawned fun says nothing.
-spec kind(tuple()) -> mfa() | unknown.
kind({erlang, apply, 2}) -> unknown;
kind({Module, Name, Arity} = Call) when is_atom(Module), is_atom(Name), is_integer(Arity) -> Call;
kind(_) -> unknown.
