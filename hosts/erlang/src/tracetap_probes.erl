%% @private
%% @doc Arms what the probes of messages and ports need, beyond flags on processes. It runs in the
%% server. On OTP 25 and 26 the match specs and a port's tracer are shared with other tools, and
%% what one of them holds is left alone.
-module(tracetap_probes).

-export([messages/2, ports/1, trace_ports/1, calibrate/0]).

%% The module `trace' came with OTP 27, and this is compiled on 25.
-dialyzer({nowarn_function, [set_spec/3, set_flags/5]}).

-define(PORT_FLAGS, [ports, 'receive']).
%% The last clause of our match specs. No event reaches it, and it tells them from another tool's.
-define(SIGNATURE, {'_', [], [{message, tracetap}]}).

%%% Messages

%% @doc Sets or clears our match spec on sends or on receives. It is `another' if a tool has a spec there, or
%% traces those events in processes that cannot be listed.
-spec messages(send | 'receive', boolean()) -> ok | another.
messages(Event, On) ->
    case tracetap_vm:session() of
        shared -> share(Event, On, erlang:trace_info(Event, match_spec));
        Session -> set_spec(Session, Event, not On orelse spec(Event))
    end.

-spec share(send | 'receive', boolean(), {match_spec, term()}) -> ok | another.
share(Event, On, {match_spec, Now}) ->
    IsFree = Now =:= true orelse (is_list(Now) andalso lists:suffix([?SIGNATURE], Now)),
    case IsFree andalso On andalso traced_by_others(Event) of
        _ when not IsFree -> another;
        false -> set_spec(shared, Event, true);
        unlisted -> ok = set_spec(shared, Event, true), another;
        Theirs -> set_spec(shared, Event, spec(Event, Theirs))
    end.

-spec traced_by_others(send | 'receive') -> [pid()] | unlisted.
traced_by_others(Event) ->
    Theirs = [
        {Process, Flags}
     || Process <- [new_processes | tracetap_flags:everyone()],
        tracetap_vm:holder(shared, Process, tracer) =:= another,
        {flags, Flags} <- [erlang:trace_info(Process, flags)],
        lists:member(Event, Flags)
    ],
    Inherited = [set_on_spawn, set_on_first_spawn, set_on_link, set_on_first_link],
    case lists:any(fun({Process, Flags}) -> Process =:= new_processes orelse Flags -- Inherited =/= Flags end, Theirs) of
        true -> unlisted;
        false -> [Pid || {Pid, _} <- Theirs]
    end.

%% What a spec says is added to the trace message, for whichever tool gets that. So it says nothing in the
%% processes of other tools.
-spec spec(send | 'receive', Theirs :: [pid()]) -> [tuple()].
spec(Event, Theirs) ->
    [{'_', [{is_map_key, {self}, {const, maps:from_keys(Theirs, [])}}], []} || Theirs =/= []] ++ spec(Event) ++ [?SIGNATURE].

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

-spec set_spec(tracetap_vm:session(), send | 'receive', true | [tuple()]) -> ok.
set_spec(shared, Event, Spec) -> _ = erlang:trace_pattern(Event, Spec, []), ok;
set_spec({session, Session}, send, Spec) -> _ = trace:send(Session, Spec, []), ok;
set_spec({session, Session}, 'receive', Spec) -> _ = trace:recv(Session, Spec, []), ok.

%% @doc Has a process receive messages that each say what their token is and how long they make
%% its queue, so that the library can find where the VM keeps those.
-spec calibrate() -> ok | another.
calibrate() ->
    {Pid, Monitor} = spawn_opt(fun() -> receive go -> fill_queue(); stop -> ok end end, [link, monitor, {priority, high}]),
    Outcome = flag(tracetap_vm:session(), [], Pid, true, ['receive']),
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

%% @doc Each port with its name and owner. The VM's own events name a port by an atom. Only so many new
%% atoms are made for that, and any more names are `[]'.
-spec ports(MostAtoms :: non_neg_integer()) -> [{port(), atom() | [], pid()}].
ports(MostAtoms) ->
    Limit = erlang:system_info(atom_count) + MostAtoms,
    [
        {Port, port_name(lists:sublist(Name, 255), Limit), Owner}
     || Port <- erlang:ports(), {name, Name} <- [erlang:port_info(Port, name)], {connected, Owner} <- [erlang:port_info(Port, connected)]
    ].

-spec port_name(string(), Limit :: non_neg_integer()) -> atom() | [].
port_name(Name, Limit) ->
    try
        case erlang:system_info(atom_count) < Limit of
            true -> list_to_atom(Name);
            false -> list_to_existing_atom(Name)
        end
    catch
        error:badarg -> []
    end.

%% @doc Returns how many ports another tool traces, counting the new ones as one.
-spec trace_ports(boolean()) -> non_neg_integer().
trace_ports(On) ->
    Session = tracetap_vm:session(port),
    New = flag(Session, port, new_ports, On, ?PORT_FLAGS),
    Own = [Port || On, {Peer, Port} <- erlang:system_info(dist_ctrl), tracetap_system:is_command(Peer)],
    length([another || another <- [New | [flag(Session, port, Port, On, ?PORT_FLAGS) || Port <- erlang:ports() -- Own]]]).

-spec flag(tracetap_vm:session(), State :: [] | port, pid() | port() | new_ports, boolean(), [atom()]) -> ok | another.
flag(Session, State, Task, On, Flags) ->
    try
        case tracetap_vm:holder(Session, Task, tracer) of
            another -> another;
            nobody when not On -> ok;
            _ -> _ = set_flags(Session, State, Task, On, Flags), ok
        end
    catch
        %% It has just ended.
        error:badarg -> ok
    end.

-spec set_flags(tracetap_vm:session(), [] | port, pid() | port() | new_ports, boolean(), [atom()]) -> term().
set_flags(shared, State, Task, true, Flags) -> erlang:trace(Task, true, [{tracer, tracetap_nif, State} | Flags]);
set_flags(shared, _, Task, false, Flags) -> erlang:trace(Task, false, Flags);
set_flags({session, Session}, _, new_ports, On, Flags) -> trace:port(Session, new, On, Flags);
set_flags({session, Session}, _, Port, On, Flags) when is_port(Port) -> trace:port(Session, Port, On, Flags);
set_flags({session, Session}, _, Pid, On, Flags) -> trace:process(Session, Pid, On, Flags).
