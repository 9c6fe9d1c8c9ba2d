%% @private
%% @doc Arms what the probes of messages and ports need, beyond flags on processes. It runs in the
%% server. On OTP 25 and 26 the match specs and a port's tracer are shared with other tools, and
%% what one of them holds is left alone.
-module(tracetap_probes).

-export([messages/2, ports/0, trace_ports/1, calibrate/0, clear_leftovers/0]).

%% The module `trace' came with OTP 27, and this is compiled on 25.
-dialyzer({nowarn_function, [set_spec/3, set_flags/4]}).

-define(PORT_FLAGS, [ports, 'receive']).

%%% Messages

%% @doc Sets or clears our match spec on sends or on receives.
-spec messages(send | 'receive', boolean()) -> ok | another.
messages(Event, On) ->
    messages(tracetap_vm:session(), Event, On).

-spec messages(tracetap_vm:session(), send | 'receive', boolean()) -> ok | another.
messages(Session, Event, On) ->
    Ours = spec(Event),
    case Session =/= shared orelse lists:member(erlang:trace_info(Event, match_spec), [{match_spec, true}, {match_spec, Ours}]) of
        true when On -> _ = set_spec(Session, Event, Ours), ok;
        true -> _ = set_spec(Session, Event, true), ok;
        false -> another
    end.

%% A send to another node says `{Peer, Node, Token}', one with a token says the token, and the rest
%% say nothing. A receive says who sent it, or else the node or the part of the VM that did.
-spec spec(send | 'receive') -> [tuple()].
spec(send) ->
    Remote = fun(Peer) -> [{message, {{Peer, {node}, {get_seq_token}}}}] end,
    [
        {['$1', '_'], [{'=/=', {node, '$1'}, {node}}], Remote({node, '$1'})},
        {[{'_', '$1'}, '_'], [{'=/=', '$1', {node}}], Remote('$1')},
        {'_', [{is_seq_trace}], [{message, {get_seq_token}}]},
        {'_', [], []}
    ];
spec('receive') ->
    [{['$1', undefined, '_'], [], [{message, '$1'}]}, {['_', '$1', '_'], [], [{message, '$1'}]}].

-spec set_spec(tracetap_vm:session(), send | 'receive', true | [tuple()]) -> term().
set_spec(shared, Event, Spec) -> erlang:trace_pattern(Event, Spec, []);
set_spec({session, Session}, send, Spec) -> trace:send(Session, Spec, []);
set_spec({session, Session}, 'receive', Spec) -> trace:recv(Session, Spec, []).

%% @doc Has a process receive messages that each say what their token is and how long they make
%% its queue, so that the library can find where the VM keeps those.
-spec calibrate() -> ok | another.
calibrate() ->
    {Pid, Monitor} = spawn_opt(fun() -> receive go -> fill_queue(); stop -> ok end end, [monitor, {priority, high}]),
    Outcome = flag(tracetap_vm:session(), Pid, true, ['receive']),
    Pid ! case Outcome of ok -> go; another -> stop end,
    receive
        {'DOWN', Monitor, process, _, _} -> Outcome
    end.

%% The length goes down as well as up, which no count of arrivals does. A message to an alias takes
%% another way through the VM. In a burst, only the head of the list of signals leads to them all.
-spec fill_queue() -> ok.
fill_queue() ->
    _ = [queue(self(), Length) || Length <- [1, 2, 3, 4, 5]],
    _ = [receive {tracetap_nif, queued, Length} -> ok end || Length <- [1, 3, 4]],
    _ = [queue(To, Length) || {To, Length} <- [{self(), 3}, {alias(), 4}, {self(), 5}]],
    _ = [send(To, burst, Label) || {Label, To} <- lists:zip([6, 7, 8, 9, 10, 11], [self(), self(), alias(), self(), alias(), self()])],
    take_in().

-spec queue(pid() | reference(), pos_integer()) -> ok.
queue(To, Length) ->
    send(To, queued, Length),
    take_in().

-spec send(pid() | reference(), queued | burst, pos_integer()) -> ok.
send(To, Kind, Label) ->
    _ = seq_trace:set_token(label, Label),
    To ! {tracetap_nif, Kind, Label},
    ok.

-spec take_in() -> ok.
take_in() ->
    receive
        nothing -> ok
    after 0 -> ok
    end.

%%% Ports

%% @doc Each port with its name and owner. The VM's own events name a port by an atom.
-spec ports() -> [{port(), atom(), pid()}].
ports() ->
    [
        {Port, list_to_atom(lists:sublist(Name, 255)), Owner}
     || Port <- erlang:ports(), {name, Name} <- [erlang:port_info(Port, name)], {connected, Owner} <- [erlang:port_info(Port, connected)]
    ].

%% @doc Returns how many ports another tool traces, counting the new ones as one.
-spec trace_ports(boolean()) -> non_neg_integer().
trace_ports(On) ->
    trace_ports(tracetap_vm:session(), On).

-spec trace_ports(tracetap_vm:session(), boolean()) -> non_neg_integer().
trace_ports(Session, On) ->
    New = flag(Session, new_ports, On, ?PORT_FLAGS),
    Own = [Port || On, {Peer, Port} <- erlang:system_info(dist_ctrl), tracetap_system:is_command(Peer)],
    length([another || another <- [New | [flag(Session, Port, On, ?PORT_FLAGS) || Port <- erlang:ports() -- Own]]]).

-spec flag(tracetap_vm:session(), pid() | port() | new_ports, boolean(), [atom()]) -> ok | another.
flag(Session, Task, On, Flags) ->
    try
        case tracetap_vm:holder(Session, Task, tracer) of
            another -> another;
            nobody when not On -> ok;
            _ -> _ = set_flags(Session, Task, On, Flags), ok
        end
    catch
        %% It has just ended.
        error:badarg -> ok
    end.

-spec set_flags(tracetap_vm:session(), pid() | port() | new_ports, boolean(), [atom()]) -> term().
set_flags(shared, Task, true, Flags) -> erlang:trace(Task, true, [{tracer, tracetap_nif, []} | Flags]);
set_flags(shared, Task, false, Flags) -> erlang:trace(Task, false, Flags);
set_flags({session, Session}, new_ports, On, Flags) -> trace:port(Session, new, On, Flags);
set_flags({session, Session}, Port, On, Flags) when is_port(Port) -> trace:port(Session, Port, On, Flags);
set_flags({session, Session}, Pid, On, Flags) -> trace:process(Session, Pid, On, Flags).

%% @doc Disarms what a killed server left armed. A session goes by itself, and so does the watcher.
-spec clear_leftovers() -> ok.
clear_leftovers() ->
    _ = [messages(shared, Event, false) || Event <- [send, 'receive']],
    _ = trace_ports(shared, false),
    ok.
