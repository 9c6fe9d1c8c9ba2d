%% @private
%% @doc The host's one process. It does for the native library what only Erlang can do: list code,
%% arm the VM, and print. It fires no probes.
%%
%% It starts on first use and belongs to no application, so that it works where it has been injected,
%% and outlives whatever started it.
-module(tracetap_server).

-export([ensure_started/0, folder/0]).
-export([init/1, loop/1, understudy/1]).

-record(state, {
    %% Each tracer's group leader, and the monitors of those whose end detaches it.
    tracers = #{} :: #{pos_integer() => {pid(), [reference()]}}
}).

-spec ensure_started() -> ok | {error, binary()}.
ensure_started() ->
    case whereis(?MODULE) of
        undefined -> start();
        _ -> ok
    end.

-spec start() -> ok | {error, binary()}.
start() ->
    {Server, Monitor} = spawn_opt(?MODULE, init, [self()], [monitor, {priority, high}]),
    receive
        {started, Server} ->
            demonitor(Monitor, [flush]),
            ok;
        {'DOWN', Monitor, process, _, normal} ->
            ensure_started();
        {'DOWN', Monitor, process, _, _} ->
            {error, <<"cannot load tracetap's native library; the log says why">>}
    end.

%% @doc The folder of the application's modules.
-spec folder() -> file:filename().
folder() ->
    filename:dirname(code:which(?MODULE)).

-spec init(pid()) -> ok.
init(Starter) ->
    true = group_leader(whereis(init), self()),
    %% Loading them later would be work that a tracer could see.
    Files = filelib:wildcard("tracetap*.beam", folder()),
    Names = [filename:basename(File, ".beam") || File <- Files],
    _ = [code:load_abs(filename:join(folder(), Name)) || Name <- Names, not erlang:module_loaded(list_to_atom(Name))],
    {module, _} = code:ensure_loaded(tracetap_nif),
    take_office(fun() -> Starter ! {started, self()} end).

%% Waits in the wings. If the server is killed, this clears what it left armed, and takes over.
-spec understudy(pid()) -> ok.
understudy(Server) ->
    Monitor = monitor(process, Server),
    receive
        {'DOWN', Monitor, process, _, _} ->
            %% While `init' is killing every process it does not answer, so it is not kept at it.
            _ = init:get_status(),
            take_office(fun tracetap_vm:clear_leftovers/0)
    end.

-spec take_office(fun(() -> term())) -> ok.
take_office(First) ->
    try register(?MODULE, self()) of
        true ->
            ok = tracetap_layout:prove(),
            ok = tracetap_nif:serve(node()),
            %% If this fails, no understudy tries it again.
            _ = First(),
            Understudy = spawn_opt(?MODULE, understudy, [self()], [{priority, high}]),
            ok = tracetap_nif:hide(Understudy),
            ok = tracetap_vm:open(),
            ok = tracetap_counts:open(Understudy),
            loop(#state{})
    catch
        %% Another was quicker.
        error:badarg -> ok
    end.

-spec loop(#state{}) -> no_return().
loop(State) ->
    receive
        Message -> ?MODULE:loop(handle(Message, State))
    end.

-spec handle(term(), #state{}) -> #state{}.
handle({ask, Number, Question}, State) ->
    {Answer, Next} = answer(Question, State),
    ok = tracetap_nif:serve(node()),
    ok = tracetap_nif:answer(Number, Answer),
    Next;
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
handle({replacing, Module}, State) ->
    ok = tracetap_counts:replacing(Module),
    State;
handle(quit, State) ->
    ok = init:stop(),
    State;
handle(_, State) ->
    State.

-spec answer(term(), #state{}) -> {term(), #state{}}.
answer({apply, Module, Function, Arguments}, State) ->
    {apply(Module, Function, Arguments), State};
answer(loaded, State) ->
    {erlang:loaded(), State};
answer(available, State) ->
    {[Name || {Name, _, _} <- code:all_available()], State};
answer({functions, Modules}, State) ->
    {lists:flatmap(fun tracetap_code:functions/1, Modules), State};
answer({open, Tracer, Leader}, #state{tracers = Tracers} = State) ->
    {ok, State#state{tracers = Tracers#{Tracer => {Leader, []}}}};
answer({close, Tracer}, #state{tracers = Tracers} = State) ->
    {_, Monitors} = maps:get(Tracer, Tracers, {none, []}),
    [demonitor(Monitor, [flush]) || Monitor <- Monitors],
    {ok, State#state{tracers = maps:remove(Tracer, Tracers)}}.
