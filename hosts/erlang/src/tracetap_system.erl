%% @private
%% @doc The watcher: a process that hears of what the VM tells only to a process, which is busy
%% ports and nodes that come and go, and fires those probes. It lives only while they are wanted,
%% and is linked to the server, so that its tracers do not go on without it.
%%
%% Before OTP 28 a node has one system monitor. The watcher takes it only if it is free, and says
%% so if it is not, or if another tool takes it later.
-module(tracetap_system).

-export([watch/1, is_command/1]).
-export([init/1]).

%% `trace:system/3' came with OTP 28, and this is compiled on 25.
-dialyzer({nowarn_function, [take_monitor/2, release_monitor/1]}).

%% In milliseconds: how often it checks on the system monitor.
-define(PATROL, 250).

-type subject() :: busy_port | busy_dist_port | nodes.
-type monitor() :: none | shared | {session, term()}.

-record(state, {
    server :: pid(),
    subjects = [] :: [subject()],
    monitor = none :: monitor(),
    %% The processes that a busy port has suspended.
    blocked = #{} :: #{pid() => port()}
}).

%% @doc Watches these and nothing else. It runs in the server, and returns when that is so.
-spec watch([subject()]) -> ok.
watch(Subjects) ->
    Watcher =
        case get(?MODULE) of
            undefined -> spawn_opt(?MODULE, init, [self()], [link, {priority, high}]);
            Known -> Known
        end,
    ok = tracetap_nif:hide(Watcher),
    _ = put(?MODULE, Watcher),
    Monitor = monitor(process, Watcher),
    Watcher ! {watch, Subjects},
    receive
        {watching, Watcher} ->
            demonitor(Monitor, [flush]),
            ok;
        {'DOWN', Monitor, process, _, _} ->
            _ = erase(?MODULE),
            ok
    end.

%% @doc Whether this is the node that a `tracetap' command connects as.
-spec is_command(node()) -> boolean().
is_command(Node) ->
    lists:prefix("tracetap_", atom_to_list(Node)).

-spec init(pid()) -> ok.
init(Server) ->
    _ = erlang:send_after(?PATROL, self(), patrol),
    try
        loop(#state{server = Server})
    catch
        %% One of tracetap's modules has been purged. An exit, unlike an error, is not logged.
        error:undef -> exit(unloaded)
    end.

-spec loop(#state{}) -> ok.
loop(#state{server = Server} = State) ->
    receive
        {watch, []} ->
            #state{} = change([], State),
            ok;
        {watch, Subjects} ->
            Next = change(Subjects, State),
            Server ! {watching, self()},
            loop(Next);
        Message ->
            loop(handle(Message, State))
    end.

%%% What is watched

-spec change([subject()], #state{}) -> #state{}.
change(Subjects, #state{subjects = Old} = State) ->
    Started = lists:foldl(fun start/2, check_monitor(State), Subjects -- Old),
    Stopped = lists:foldl(fun stop/2, Started, Old -- Subjects),
    Monitor =
        case [Busy || Busy <- [busy_port, busy_dist_port], lists:member(Busy, Subjects)] of
            [] -> release_monitor(Stopped#state.monitor), none;
            Wanted -> take_monitor(Stopped#state.monitor, Wanted)
        end,
    Stopped#state{subjects = Subjects, monitor = Monitor}.

-spec start(subject(), #state{}) -> #state{}.
start(nodes, State) ->
    _ = net_kernel:monitor_nodes(true, [{node_type, all}, nodedown_reason]),
    [observe({connection, Peer, Controller}) || {Peer, Controller} <- erlang:system_info(dist_ctrl)],
    State;
start(_, State) ->
    State.

-spec stop(subject(), #state{}) -> #state{}.
stop(nodes, State) ->
    _ = net_kernel:monitor_nodes(false, [{node_type, all}, nodedown_reason]),
    State;
stop(_, State) ->
    State.

%%% The system monitor

-spec take_monitor(monitor(), [busy_port | busy_dist_port]) -> monitor().
take_monitor({session, Session} = Monitor, Wanted) ->
    [ok = trace:system(Session, Busy, lists:member(Busy, Wanted)) || Busy <- [busy_port, busy_dist_port]],
    Monitor;
take_monitor(_, Wanted) ->
    case list_to_integer(erlang:system_info(otp_release)) >= 28 orelse erlang:system_monitor() of
        true ->
            take_monitor({session, trace:session_create(tracetap, self(), [])}, Wanted);
        {Owner, _} when Owner =/= self() ->
            lack_monitor("~w is the node's one system monitor, so the probes of busy ports do not fire", [Owner]);
        _ ->
            _ = erlang:system_monitor(self(), Wanted),
            shared
    end.

-spec release_monitor(monitor()) -> ok.
release_monitor({session, Session}) ->
    _ = trace:session_destroy(Session),
    ok;
release_monitor(_) ->
    _ = has_monitor() andalso erlang:system_monitor(undefined),
    ok.

-spec has_monitor() -> boolean().
has_monitor() ->
    case erlang:system_monitor() of
        {Owner, _} -> Owner =:= self();
        undefined -> false
    end.

-spec check_monitor(#state{}) -> #state{}.
check_monitor(#state{monitor = Monitor} = State) ->
    case Monitor =/= shared orelse has_monitor() of
        true -> State;
        false -> State#state{monitor = lack_monitor("another tool has taken the system monitor, so the probes of busy ports stopped firing", [])}
    end.

-spec lack_monitor(string(), [term()]) -> none.
lack_monitor(Format, Arguments) ->
    observe({no_monitor, io_lib:format(Format, Arguments)}),
    none.

%%% What it hears

-spec handle(term(), #state{}) -> #state{}.
handle({monitor, Pid, busy_port, Port}, #state{blocked = Blocked} = State) ->
    [unblock(Pid, Earlier) || #{Pid := Earlier} <- [Blocked]],
    ok = tracetap_nif:observed(Pid, {'port-busy', Port, Pid}),
    _ = [erlang:send_after(1, self(), look) || Blocked =:= #{}],
    State#state{blocked = Blocked#{Pid => Port}};
handle(look, #state{blocked = Blocked} = State) ->
    Still = maps:filter(fun is_blocked/2, Blocked),
    %% The more there are, the more seldom, so that looking takes a bounded share of a scheduler.
    _ = [erlang:send_after(1 + map_size(Still) div 10, self(), look) || Still =/= #{}],
    State#state{blocked = Still};
handle({monitor, Pid, busy_dist_port, Port}, State) ->
    Peer = hd([Peer || {Peer, Its} <- erlang:system_info(dist_ctrl), Its =:= Port] ++ [undefined]),
    _ = is_command(Peer) orelse tracetap_nif:observed(Pid, {'dist-port_busy', node(), Port, Peer, Pid}),
    State;
handle({What, Peer, Info}, State) when What =:= nodeup; What =:= nodedown ->
    Controller = proplists:get_value(Peer, erlang:system_info(dist_ctrl)),
    [Type, Reason] = [proplists:get_value(Key, Info) || Key <- [node_type, nodedown_reason]],
    _ = is_command(Peer) orelse [observe(Event) || Event <- [{connection, Peer, Controller}, {'dist-monitor', node(), What, Peer, Type, Reason}]],
    State;
handle(patrol, State) ->
    _ = erlang:send_after(?PATROL, self(), patrol),
    check_monitor(State);
handle(_, State) ->
    State.

-spec is_blocked(pid(), port()) -> boolean().
is_blocked(Pid, Port) ->
    process_info(Pid, status) =:= {status, suspended} orelse unblock(Pid, Port) =/= ok.

-spec unblock(pid(), port()) -> ok.
unblock(Pid, Port) ->
    tracetap_nif:observed(Pid, {'process-port_unblocked', Pid, Port}).

%% What concerns the whole node happens in no process of its own, and is put down to `init'.
-spec observe(tuple()) -> ok.
observe(What) ->
    tracetap_nif:observed(whereis(init), What).
