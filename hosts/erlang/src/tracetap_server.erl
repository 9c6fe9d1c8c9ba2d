%% @private
%% @doc The host's main process. It does for the native library what only Erlang can do: list code,
%% arm the VM, and print. It fires no probes.
%%
%% It starts on first use and belongs to no application, so that it works where it has been injected,
%% and outlives whatever started it. However it ends, `tracetap_cleanup' undoes what it had armed.
-module(tracetap_server).

-export([ensure_started/0, folder/0]).
-export([init/1, loop/1, pulse/1]).

%% In milliseconds: how long a server that is starting may stand still.
-define(PATIENCE, 10_000).
%% The server's name while it loads modules. Only one may: a second load leaves old code, and a third logs an error.
-define(STARTING, tracetap_starting).

-record(state, {
    pulse :: pid(),
    readers = #{} :: tracetap_readers:pool(),
    %% Each tracer's group leader, and the monitors of those whose end detaches it.
    tracers = #{} :: #{pos_integer() => {pid(), [reference()]}}
}).

-spec ensure_started() -> ok | {error, binary()}.
ensure_started() ->
    case {whereis(?MODULE), whereis(?STARTING)} of
        {undefined, undefined} ->
            await_start(spawn_opt(?MODULE, init, [self()], [monitor, {priority, high}]), none);
        {undefined, Server} ->
            Monitor = monitor(process, Server),
            Server ! {starter, self()},
            await_start({Server, Monitor}, none);
        _ ->
            ok
    end.

-spec await_start({pid(), reference()}, Reductions :: term()) -> ok | {error, binary()}.
await_start({Server, Monitor}, Before) ->
    receive
        {started, Server} ->
            demonitor(Monitor, [flush]),
            ok;
        {'DOWN', Monitor, process, _, normal} ->
            ensure_started();
        {'DOWN', Monitor, process, _, _} ->
            {error, <<"cannot load tracetap's native library; the log says why">>}
    after
        case Before of none -> ?PATIENCE div 20; _ -> ?PATIENCE end ->
        case process_info(Server, reductions) of
            Before ->
                exit(Server, kill),
                demonitor(Monitor, [flush]),
                {error, <<"cannot load tracetap's modules: the node's code_server or file_server_2 has not answered for 10s">>};
            Now ->
                await_start({Server, Monitor}, Now)
        end
    end.

%% @doc The folder of the application's modules.
-spec folder() -> file:filename().
folder() ->
    filename:dirname(code:which(?MODULE)).

-spec init(pid()) -> no_return().
init(Starter) ->
    true = group_leader(whereis(init), self()),
    take_name(?STARTING),
    ok = load(),
    true = unregister(?STARTING),
    take_name(?MODULE),
    ok = tracetap_layout:prove(),
    Pulse = tracetap_hidden:start(?MODULE, pulse, [self()]),
    ok = tracetap_nif:serve(node(), Pulse),
    ok = tracetap_vm:open(),
    Starter ! {started, self()},
    loop(#state{pulse = Pulse}).

%% Gives way to another that was quicker.
-spec take_name(atom()) -> true.
take_name(Name) ->
    try
        register(Name, self())
    catch
        error:badarg -> exit(normal)
    end.

%% Loading them later would be work that a tracer could see.
-spec load() -> ok.
load() ->
    Files = filelib:wildcard("tracetap*.beam", folder()),
    %% If the program can load the library's module too, the code server must be left to do that once.
    OnDemand = ["tracetap_nif" || code:get_mode() =:= interactive, lists:member(folder(), code:get_path())],
    Names = [filename:basename(File, ".beam") || File <- Files] -- ["tracetap_cleanup" | OnDemand],
    _ = [code:load_abs(filename:join(folder(), Name)) || Name <- Names, not erlang:module_loaded(list_to_atom(Name))],
    {module, _} = code:ensure_loaded(tracetap_nif),
    %% A guest has no such file, and its relay has given the library the code.
    _ = [tracetap_nif:keep_cleanup(Beam) || {ok, Beam, _} <- [erl_prim_loader:get_file(filename:join(folder(), "tracetap_cleanup.beam"))]],
    tracetap_vm:prepare().

%% @doc A helper that tells the library how much work the server has done, so that the library can wait
%% for a long answer on a large node, and give up on a server that is stuck.
-spec pulse(Server :: pid()) -> no_return().
pulse(Server) ->
    true = tracetap_hidden:bind(0),
    receive
        _ -> _ = [tracetap_nif:progress(Work) || {reductions, Work} <- [process_info(Server, reductions)]]
    end,
    pulse(Server).

-spec loop(#state{}) -> no_return().
loop(State) ->
    receive
        Message ->
            try handle(Message, State) of
                Next -> ?MODULE:loop(Next)
            catch
                %% One of tracetap's modules has been purged. An exit, unlike an error, is not logged.
                error:undef -> exit(unloaded)
            end
    end.

-spec handle(term(), #state{}) -> #state{}.
handle({ask, Number, {apply, Module, Function, Arguments}}, #state{readers = Readers} = State) when
    Module =:= tracetap_calls; Module =:= tracetap_code; Module =:= tracetap_structs; Module =:= tracetap_tasks;
    Module =:= tracetap_state; Module =:= tracetap_tracer
->
    ok = tracetap_nif:serve(node(), State#state.pulse),
    State#state{readers = tracetap_readers:ask(Number, {Module, Function, Arguments}, Readers)};
handle({ask, Number, Question}, State) ->
    ok = tracetap_nif:serve(node(), State#state.pulse),
    {Answer, Next} = answer(Question, State),
    ok = tracetap_nif:answer(Number, Answer),
    Next;
handle({tracetap_readers, Message}, #state{readers = Readers} = State) ->
    State#state{readers = tracetap_readers:handle(Message, Readers)};
handle({starter, Starter}, State) ->
    Starter ! {started, self()},
    State;
handle({guest_of, Relay}, State) ->
    _ = monitor(process, Relay, [{tag, relay}]),
    State;
%% Only its relay would ever remove a guest, so a guest goes with a relay that is killed.
handle({relay, _, process, _, Reason}, _) when Reason =/= normal ->
    exit(relay_ended);
handle({watch, Tracer, Pids}, #state{tracers = Tracers} = State) when is_map_key(Tracer, Tracers) ->
    #{Tracer := {Leader, _}} = Tracers,
    Monitors = [monitor(process, Pid, [{tag, {ended, Tracer}}]) || Pid <- Pids],
    State#state{tracers = Tracers#{Tracer := {Leader, Monitors}}};
handle({{ended, Tracer}, _, process, _, _}, State) ->
    _ = tracetap_nif:request({detach, Tracer}),
    State;
handle({print, Tracer, Text}, #state{tracers = Tracers} = State) when is_map_key(Tracer, Tracers) ->
    #{Tracer := {Leader, _}} = Tracers,
    Leader ! {io_request, self(), Tracer, {put_chars, unicode, Text}},
    State;
handle({io_reply, Tracer, _}, State) ->
    ok = tracetap_nif:printed(Tracer),
    State;
%% A hidden node may be a C program, which would take the message for its own.
handle({origins, Node, Notes}, State) ->
    _ = lists:member(Node, nodes()) andalso erlang:send({?MODULE, Node}, {origins, Notes}, [noconnect, nosuspend]),
    State;
handle({origins, Notes}, State) ->
    ok = tracetap_nif:learn_origins(Notes),
    State;
handle(quit, State) ->
    ok = init:stop(),
    State;
handle(_, State) ->
    State.

-spec answer(term(), #state{}) -> {term(), #state{}}.
answer({apply, Module, Function, Arguments}, State) ->
    {apply(Module, Function, Arguments), State};
answer({open, Tracer, Leader}, #state{tracers = Tracers} = State) ->
    {ok, State#state{tracers = Tracers#{Tracer => {Leader, []}}}};
answer({close, Tracer}, #state{tracers = Tracers} = State) ->
    {_, Monitors} = maps:get(Tracer, Tracers, {none, []}),
    [demonitor(Monitor, [flush]) || Monitor <- Monitors],
    {ok, State#state{tracers = maps:remove(Tracer, Tracers)}}.
