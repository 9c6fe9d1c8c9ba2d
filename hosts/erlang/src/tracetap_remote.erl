%% @private
%% @doc The relay: one process that carries each `--node' client's conversation with the native library,
%% over distribution. It fires no probes, and never waits for a client.
%%
%% On a node that has never heard of tracetap this module comes first, and loads the others as guests.
%% They leave with the last client.
%%
%% The client may be of another release. So `enter/3', the messages `{client, Pid, Bytes | taken | eof}' and
%% the answers `{tracetap, Bytes | closed}' never change.
-module(tracetap_remote).

-export([enter/3, library/0]).
-export([init/1, loop/1]).

-include_lib("kernel/include/file.hrl").

-include("tracetap_guest.hrl").

-built_on(?OTP_RELEASE).

%% A purge visits every process, and so does the end of a trace session. With more processes than this,
%% the guests and their server stay, and do nothing.
-define(CROWD, 20_000).
%% In milliseconds: how long a relay may stand still while a client waits to come in.
-define(PATIENCE, 15_000).
-define(BUSY_RETRY, 10).
-define(IDLE_CHECK, 500).
%% A client's lease is three seconds. They are counted in ticks, and not timed, so that a node which has stood
%% still does not take its own delay for the client's silence.
-define(TICK, 500).
-define(LEASE_TICKS, 6).

%% The modules, the native library, and the folder that the user has chosen for it, if any.
-type kit() :: {[{module(), binary()}], binary(), [binary()]}.
%% Why the library did not load, and whether another folder might do.
-type trouble() :: {here | anywhere, unicode:chardata()}.

-record(client, {
    %% In the library.
    number :: pos_integer(),
    monitor :: reference(),
    %% What distribution has yet to take for it.
    unsent = [] :: [binary() | closed],
    silent_ticks = 0 :: non_neg_integer()
}).
-type clients() :: #{pid() => #client{}}.

%% @doc Opens a conversation. `Build' names the client's kit, which it sends only when asked to.
-spec enter(pid(), string(), kit() | none) -> ok | send_kit | retry | {error, binary()}.
enter(Client, Build, Kit) ->
    Relay =
        case whereis(?MODULE) of
            undefined -> spawn(?MODULE, init, [{self(), Build, Kit}]);
            Running -> Running
        end,
    Monitor = monitor(process, Relay),
    Relay ! {open, self(), Client},
    await_entry(Relay, Monitor, none).

-spec await_entry(pid(), reference(), Reductions :: term()) -> ok | send_kit | retry | {error, binary()}.
await_entry(Relay, Monitor, Before) ->
    receive
        {?MODULE, Answer} -> Answer;
        {'DOWN', Monitor, process, _, _} -> retry
    after
        case Before of none -> ?TICK; _ -> ?PATIENCE end ->
        case process_info(Relay, reductions) of
            Before -> {error, <<"its process tracetap_remote has not answered for 15s; that is suspended, or waits for the code_server or a file">>};
            Now -> await_entry(Relay, Monitor, Now)
        end
    end.

%% The name is the lock on loading and on leaving.
-spec init({pid(), string(), kit() | none}) -> term().
init({Caller, Build, Kit}) ->
    true = group_leader(whereis(init), self()),
    try register(?MODULE, self()) of
        true ->
            case prepare(Build, Kit) of
                ok ->
                    ok = tracetap_nif:hide(self()),
                    process_flag(priority, high),
                    put(is_guest, is_guest(tracetap_server)),
                    loop(#{});
                stale -> evict();
                send_kit -> Caller ! {?MODULE, send_kit};
                {error, Why} -> Caller ! {?MODULE, {error, unicode:characters_to_binary(Why)}}, leave()
            end
    catch
        error:badarg -> ok
    end.

%%% Arriving

-spec prepare(string(), kit() | none) -> ok | stale | send_kit | {error, unicode:chardata()}.
prepare(Build, Kit) ->
    Folder = ?GUEST ++ Build,
    Stale = [Module || {Module, File} <- guests(), filename:dirname(File) =/= Folder],
    IsAtHome = code:ensure_loaded(tracetap_server) =:= {module, tracetap_server} andalso not is_guest(tracetap_server),
    case IsAtHome orelse erlang:module_loaded(tracetap_nif) of
        _ when Stale =/= [] -> stale;
        true -> tracetap_server:ensure_started();
        false when Kit =:= none -> send_kit;
        false ->
            %% The kit has come through `rex', which is often idle, and would hold its megabytes for good.
            _ = [garbage_collect(Rex) || Rex <- [whereis(rex)], is_pid(Rex), Rex =/= self()],
            unpack(Folder, Build, Kit)
    end.

-spec guests() -> [{module(), string()}].
guests() ->
    [Guest || {_, ?GUEST ++ _} = Guest <- code:all_loaded()].

-spec is_guest(module()) -> boolean().
is_guest(Module) ->
    lists:keymember(Module, 1, guests()).

-spec unpack(string(), string(), kit()) -> ok | {error, unicode:chardata()}.
unpack(Folder, Build, {Modules, Library, Chosen}) ->
    Files = [{Module, lists:concat([Folder, "/", Module, ".beam"]), Beam} || {Module, Beam} <- Modules],
    {value, Nif, Rest} = lists:keytake(tracetap_nif, 1, Files),
    {value, {_, _, Cleanup}, Others} = lists:keytake(tracetap_cleanup, 1, Rest),
    Places =
        case Chosen of
            [] -> [Place || Place <- [os:getenv("TMPDIR", ""), "/tmp", "/var/tmp", "/dev/shm"], Place =/= ""];
            [Place] -> [unicode:characters_to_list(Place)]
        end,
    Load = fun(In) ->
        case load_library(filename:absname(private_name(Build), In), Chosen =/= [], Library, Nif) of
            ok -> tracetap_nif:keep_cleanup(Cleanup);
            Trouble -> Trouble
        end
    end,
    case code:atomic_load(lacking(Others)) of
        ok -> try_places(Places, Load, []);
        {error, Failures} -> {error, io_lib:format("it cannot load tracetap's modules: ~p", [Failures])}
    end.

%% The path is listed once. A search of it for each module takes a busy node tens of seconds.
-spec lacking([{module(), string(), binary()}]) -> [{module(), string(), binary()}].
lacking(Files) ->
    OnPath = [Name || Folder <- code:get_path(), {ok, Names} <- [erl_prim_loader:list_dir(Folder)], "tracetap" ++ _ = Name <- Names],
    Has = fun(Module, File) ->
        erlang:module_loaded(Module) orelse
            (lists:member(filename:basename(File), OnPath) andalso code:ensure_loaded(Module) =:= {module, Module})
    end,
    [Entry || {Module, File, _} = Entry <- Files, not Has(Module, File)].

%% The same each time in one VM, so that the dynamic loader reuses the library that it has; and not
%% to be guessed by another user.
-spec private_name(string()) -> string().
private_name(Build) ->
    Secret = erlang:md5(term_to_binary({Build, os:getpid(), file:read_file("/proc/self/auxv")})),
    "tracetap-" ++ binary_to_list(binary:encode_hex(Secret)).

-spec try_places([string()], fun((string()) -> ok | trouble()), unicode:chardata()) ->
    ok | {error, unicode:chardata()}.
try_places([], _, Failures) ->
    {error, [
        "it cannot load tracetap's library from any temporary folder:", Failures,
        "\nset TRACETAP_NODE_TMPDIR to a folder of the node's that it may write to, and that is not mounted noexec"
    ]};
try_places([Place | Places], Load, Failures) ->
    case Load(Place) of
        ok -> tracetap_server:ensure_started();
        {here, Why} -> try_places(Places, Load, [Failures, "\n  ", Place, ": ", Why]);
        {anywhere, Why} -> {error, Why}
    end.

%% The file lasts only until it has been mapped. The user answers for a place that they have chosen.
-spec load_library(file:filename_all(), boolean(), binary(), {module(), string(), binary()}) -> ok | trouble().
load_library(Folder, IsChosen, Library, {Module, File, Beam}) ->
    Path = filename:join(Folder, "libtracetap_erlang"),
    case file:make_dir(Folder) of
        ok ->
            put(library, Path),
            try
                ok = file:change_mode(Folder, 8#700),
                _ = IsChosen orelse (ok = check_guarded(Folder)),
                ok = file:write_file(Path ++ ".so", Library, [exclusive, raw]),
                {module, _} = code:load_binary(Module, File, Beam),
                ok
            catch
                error:{badmatch, {error, Reason}} -> trouble(Reason)
            after
                file:del_dir_r(Folder)
            end;
        {error, Reason} ->
            trouble(Reason)
    end.

%% Nobody else may be able to move our folder aside, and put one of their own in its place.
-spec check_guarded(file:filename_all()) -> ok | {error, unguarded}.
check_guarded(Folder) ->
    {ok, #file_info{uid = Us}} = file:read_link_info(Folder),
    {ok, #file_info{uid = Owner, mode = Mode}} = file:read_file_info(filename:dirname(Folder)),
    IsSticky = Mode band 8#1000 =/= 0,
    case lists:member(Owner, [0, Us]) andalso (IsSticky orelse Mode band 8#022 =:= 0) of
        true -> ok;
        false -> {error, unguarded}
    end.

-spec trouble(term()) -> trouble().
trouble(unguarded) ->
    {here, "another user could replace a file in it"};
trouble(Reason) ->
    receive
        {load_failed, Text} ->
            case {string:find(Text, "failed to map segment"), string:find(Text, "GLIBC_")} of
                {nomatch, nomatch} -> {here, Text};
                {nomatch, Version} -> {anywhere, too_old(string:slice(hd(string:split(Version, "'")), 6))};
                _ -> {here, "it is mounted noexec"}
            end
    after 0 -> {here, file:format_error(Reason)}
    end.

-spec too_old(unicode:chardata()) -> unicode:chardata().
too_old(Version) ->
    [
        "its C library is older than glibc ", Version, ", which this tracetap needs; the one from make dist needs ",
        "only 2.28, and for an older system it must be built there"
    ].

%% @doc For `tracetap_nif': where the relay has put the library, while it is loading a guest.
-spec library() -> {pid(), file:filename()} | none.
library() ->
    Relay = whereis(?MODULE),
    case is_pid(Relay) andalso process_info(Relay, dictionary) of
        {dictionary, [{library, Path}]} -> {Relay, Path};
        _ -> none
    end.

%%% Relaying

-spec loop(clients()) -> term().
loop(Clients) ->
    try step(Clients) of
        idle -> leave();
        Next -> ?MODULE:loop(maps:fold(fun forward/3, #{}, Next))
    catch
        %% One of tracetap's modules has been purged.
        error:undef ->
            _ = [erlang:send(Client, {tracetap, closed}, [nosuspend, noconnect]) || Client <- maps:keys(Clients)],
            evict()
    end.

-spec step(clients()) -> clients() | idle.
step(Clients) ->
    Patience =
        case [busy || #client{unsent = [_ | _]} <- maps:values(Clients)] of
            [_ | _] -> ?BUSY_RETRY;
            [] when map_size(Clients) > 0 -> infinity;
            [] -> ?IDLE_CHECK
        end,
    receive
        Message -> handle(Message, Clients)
    after Patience ->
        case map_size(Clients) =:= 0 andalso tracetap_nif:remote(is_idle) of
            true -> idle;
            false -> Clients
        end
    end.

-spec handle(term(), clients()) -> clients().
handle({open, Caller, Client}, Clients) ->
    case open() of
        {error, _} = Error ->
            Caller ! {?MODULE, Error},
            Clients;
        Number ->
            Caller ! {?MODULE, ok},
            _ = erlang:send_after(?TICK, self(), {tick, Client}),
            Clients#{Client => #client{number = Number, monitor = monitor(process, Client)}}
    end;
handle({client, Client, What}, Clients) when is_map_key(Client, Clients) ->
    #{Client := #client{number = Number} = Entry} = Clients,
    ok = tracetap_nif:remote({Number, What}),
    Clients#{Client := Entry#client{silent_ticks = 0}};
handle({tick, Client}, Clients) when is_map_key(Client, Clients) ->
    case Clients of
        #{Client := #client{number = Number, silent_ticks = ?LEASE_TICKS}} ->
            handle({silent, Number}, Clients);
        #{Client := #client{silent_ticks = Ticks} = Entry} ->
            _ = erlang:send_after(?TICK, self(), {tick, Client}),
            Clients#{Client := Entry#client{silent_ticks = Ticks + 1}}
    end;
handle({'DOWN', _, process, Client, _}, Clients) ->
    maps:remove(Client, handle({client, Client, eof}, Clients));
handle({output, Number, Output}, Clients) ->
    Add = fun
        (_, #client{number = Its, unsent = Unsent} = Entry) when Its =:= Number -> Entry#client{unsent = Unsent ++ [Output]};
        (_, Other) -> Other
    end,
    maps:map(Add, Clients);
handle({silent, Number}, Clients) ->
    %% Distribution would keep a dead connection for a minute, and then log it.
    Silent = [Client || {Client, #client{number = Its}} <- maps:to_list(Clients), Its =:= Number],
    _ = [spawn(erlang, disconnect_node, [node(Client)]) || Client <- Silent],
    ok = tracetap_nif:remote({Number, eof}),
    Clients;
handle(_, Clients) ->
    Clients.

%% The server may have been killed since the last client came.
-spec open() -> pos_integer() | {error, binary()}.
open() ->
    case tracetap_server:ensure_started() of
        ok ->
            _ = [Server ! {guest_of, self()} || get(is_guest), Server <- [whereis(tracetap_server)], is_pid(Server)],
            case tracetap_nif:remote(open) of
                error -> {error, <<"it has run out of threads or file descriptors">>};
                Number -> Number
            end;
        {error, _} = Error ->
            Error
    end.

-spec forward(pid(), #client{}, clients()) -> clients().
forward(Client, #client{monitor = Monitor, unsent = [Output | Unsent]} = Entry, Clients) ->
    case erlang:send(Client, {tracetap, Output}, [nosuspend, noconnect]) of
        nosuspend -> Clients#{Client => Entry};
        _ when Output =:= closed -> demonitor(Monitor, [flush]), Clients;
        _ -> forward(Client, Entry#client{unsent = Unsent}, Clients)
    end;
forward(Client, Entry, Clients) ->
    Clients#{Client => Entry}.

%%% Leaving

-spec leave() -> term().
leave() ->
    erlang:system_info(process_count) > ?CROWD orelse evict().

%% Its helpers go with it.
-spec stop(pid()) -> ok.
stop(Server) ->
    _ = erlang:module_loaded(tracetap_nif) andalso tracetap_nif:remote(leave),
    Monitor = monitor(process, Server),
    exit(Server, kill),
    receive
        {'DOWN', Monitor, process, _, _} -> ok
    after ?PATIENCE -> ok
    end.

%% It must be reached by tail calls, and it ends in one: a process that is in a purged module is killed.
-spec evict() -> term().
evict() ->
    _ = [stop(Server) || is_guest(tracetap_server), Server <- [whereis(tracetap_server)], is_pid(Server)],
    Guests = [Module || {Module, _} <- guests()],
    Last = [?MODULE || lists:member(?MODULE, Guests)],
    Steps = [{Step, [Module]} || Module <- (Guests -- Last) ++ Last, Step <- [fun code:purge/1, fun code:delete/1, fun code:purge/1]],
    {Functions, Arguments} = lists:unzip(Steps),
    %% If the node is ending, the code server may go meanwhile. rpc catches that, from outside this module.
    rpc:call(node(), lists, zipwith, [fun erlang:apply/2, Functions, Arguments]).
