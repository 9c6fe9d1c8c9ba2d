%% @private
%% @doc Starts the permanent tracers of the application's environment and of the VM's, and logs what they
%% say. It fires no probes.
-module(tracetap_permanent).

-behaviour(gen_server).

-export([start_link/0]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2, terminate/2]).

-spec start_link() -> gen_server:start_ret().
start_link() ->
    gen_server:start_link(?MODULE, [], []).

%% The tracers are armed before the next application starts. A node that has none is left as it was.
-spec init([]) -> {ok, running} | ignore.
init([]) ->
    process_flag(trap_exit, true),
    Tracers = application:get_env(tracetap, tracers, []),
    IsAsked = Tracers =/= [] orelse lists:any(fun may_be_tracer/1, os:env()),
    case IsAsked andalso tracetap_server:ensure_started() of
        false ->
            ignore;
        ok ->
            ok = tracetap_nif:hide(self()),
            _ = tracetap_nif:call({start_permanent, Tracers}),
            log_waiting(),
            {ok, running};
        {error, Why} ->
            log(error, ["tracetap: no permanent tracer is started: ", Why]),
            ignore
    end.

-spec may_be_tracer({string(), string()}) -> boolean().
may_be_tracer({Name, _}) ->
    lists:prefix("TRACETAP_TRACER", Name) orelse lists:prefix("TRACETAP_ERLANG_TRACER", Name).

-spec handle_call(term(), gen_server:from(), running) -> {reply, ok, running}.
handle_call(_, _, State) ->
    {reply, ok, State}.

-spec handle_cast(term(), running) -> {noreply, running}.
handle_cast(_, State) ->
    {noreply, State}.

-spec handle_info(term(), running) -> {noreply, running}.
handle_info({log, Level, Line}, State) ->
    log(Level, Line),
    {noreply, State};
handle_info(_, State) ->
    {noreply, State}.

-spec terminate(term(), running) -> ok.
terminate(_, _) ->
    _ = tracetap_nif:call({stop_permanent}),
    log_waiting().

-spec log_waiting() -> ok.
log_waiting() ->
    receive
        {log, Level, Line} ->
            log(Level, Line),
            log_waiting()
    after 0 -> ok
    end.

%% OTP's default handler drops events of any domain but its own, so these have none.
-spec log(logger:level(), unicode:chardata()) -> ok.
log(Level, Line) ->
    logger:log(Level, "~ts", [Line], #{application => tracetap}).
