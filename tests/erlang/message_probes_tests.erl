%% Messages on one node and between two, and the probes of the distribution.
-module(message_probes_tests).
-include_lib("eunit/include/eunit.hrl").
-import(seen, [during/2, during/3, count/2]).

%% Field case 19.
a_send_is_seen_however_its_receiver_is_named_test() ->
    Alias = alias(),
    register(named, self()),
    Receivers = [self(), named, {named, node()}, Alias],
    Send = fun() -> work:exits_after(fun() -> [Receiver ! hello || Receiver <- Receivers] end) end,
    {Sender, [Sent, Queued, Remote]} =
        during([{Probe, [sender, receiver, message]} || Probe <- ["message-send", "message-queued", "message-send-remote"]], Send),
    unregister(named),
    [receive hello -> ok end || _ <- Receivers],
    ?assertEqual([1, 1, 1, 1], [count([Sender, Receiver, hello], Sent) || Receiver <- Receivers]),
    ?assertEqual({4, #{}}, {count([Sender, self(), hello], Queued), Remote}).

%% Field case 19.
a_thousand_replies_are_one_pair_test() ->
    {ok, Server} = gen_server:start(work, [], []),
    Call = fun() -> work:exits_after(fun() -> [gen_server:call(Server, count) || _ <- lists:seq(1, 1000)] end) end,
    {Client, Pairs} = during("message-queued", [sender, receiver], Call),
    gen_server:stop(Server),
    ?assertEqual([{seen:text(Client), 1000}], [{To, Count} || {[From, To], Count} <- maps:to_list(Pairs), From =:= seen:text(Server)]),
    ?assertEqual(1000, count([Client, Server], Pairs)).

one_event_passes_for_each_thousand_messages_of_a_pair_test() ->
    {ok, Server} = gen_server:start(work, [], []),
    Call = fun() -> work:exits_after(fun() -> [gen_server:call(Server, count) || _ <- lists:seq(1, 2500)] end) end,
    Lines = check:printed("erlang:::message-queued | counter by=args.sender,args.receiver every=1000", Call),
    gen_server:stop(Server),
    Counts = [Count || Line <- Lines, {match, [Count]} <- [re:run(Line, "count=(\\d+)", [{capture, [1], list}])]],
    ?assertEqual(["1000", "1000", "2000", "2000"], lists:sort(Counts)).

an_arrival_has_the_size_and_the_queue_s_length_that_the_vm_reports_test() ->
    Arrive = fun(N) ->
        Message = lists:seq(1, N),
        case N rem 3 of
            0 -> self() ! Message;
            1 -> alias() ! Message;
            2 -> work:exits_after(fun() -> ok end), self() ! Message
        end,
        receive nothing -> ok after 0 -> ok end,
        put(N, {erts_debug:flat_size(Message), process_info(self(), message_queue_len)})
    end,
    Test = self(),
    Fill = fun() -> work:exits_after(fun() -> lists:foreach(Arrive, lists:seq(1, 30)), Test ! {truth, get()} end) end,
    {Receiver, Both} = during([{Probe, [receiver, sender, size, queue_length]} || Probe <- ["message-queued", "message-receive"]], Fill),
    Truth = receive {truth, Pairs} -> [{Size, Length} || {_, {Size, {message_queue_len, Length}}} <- Pairs] end,
    [?assertEqual(lists:duplicate(30, 1), [count([Receiver, Receiver, Size, Length], Counts) || {Size, Length} <- Truth]) || Counts <- Both].

%% Before OTP 27, the VM counts messages that it takes in together before it reports the first.
burst(Place) ->
    Burst = fun() ->
        Receivers = [self(), self(), alias(), self(), alias(), alias(), self()],
        [Receiver ! N || {N, Receiver} <- lists:enumerate(Receivers)],
        receive 7 -> ok end
    end,
    Run = fun() -> {Pid, Monitor} = spawn_opt(Burst, [monitor, {message_queue_data, Place}]), receive {'DOWN', Monitor, _, _, _} -> Pid end end,
    {Receiver, Counts} = during("message-queued", [receiver, message, queue_length], Run),
    Lengths = lists:sort([{N, Length} || [Pid, N, Length] <- maps:keys(Counts), Pid =:= seen:text(Receiver)]),
    Most = fun(N) -> case seen:otp() >= 27 of true -> N; false -> 7 end end,
    ?assertEqual({Lengths, lists:seq(1, 7)}, {Lengths, [N || {N, Length} <- Lengths, Length >= N, Length =< Most(N)]}).

a_burst_fills_the_queue_test() ->
    lists:foreach(fun burst/1, [on_heap, off_heap]).

a_message_that_the_vm_makes_names_its_cause_and_counts_in_the_queue_test() ->
    Test = self(),
    Wait = fun() ->
        self() ! first,
        receive nothing -> ok after 0 -> ok end,
        Test ! {child, work:exits_after(fun() -> ok end)},
        erlang:send_after(1, self(), ring),
        receive ring -> ok end
    end,
    {Receiver, Counts} = during("message-queued", [receiver, sender, queue_length, token_label], fun() -> work:exits_after(Wait) end),
    receive {child, Child} -> ?assertEqual([1, 1], [count([Receiver, Cause, 2, 0], Counts) || Cause <- [Child, clock_service]]) end.

an_arrival_has_the_token_that_the_vm_s_own_tracer_reports_test() ->
    Sink = spawn(fun() -> receive never -> ok end end),
    false = seq_trace:set_system_tracer(self()),
    Send = fun() ->
        Sink ! {plain},
        seq_trace:set_token(label, 7),
        seq_trace:set_token(send, true),
        [Sink ! {N} || N <- lists:seq(1, 20)],
        seq_trace:set_token([]),
        check:eventually(fun() -> length(element(2, process_info(Sink, messages))) =:= 21 end)
    end,
    {_, Counts} = during("message-queued", [receiver, message, token_label, token_previous, token_current], fun() -> work:exits_after(Send) end),
    Sent = [receive {seq_trace, 7, {send, {Previous, Current}, _, Sink, {N}}} -> [{N}, 7, Previous, Current] end || N <- lists:seq(1, 20)],
    seq_trace:set_system_tracer(false),
    exit(Sink, kill),
    ?assertEqual(lists:duplicate(21, 1), [count([Sink | Arrival], Counts) || Arrival <- [[{plain}, 0, 0, 0] | Sent]]).

the_tokens_of_messages_that_cannot_be_told_apart_are_unknown_test() ->
    Send = fun() -> self() ! same, seq_trace:set_token(label, 7), self() ! same, seq_trace:set_token([]), receive same -> ok end end,
    {Pid, Counts} = during("message-queued", [receiver, message, token_label], fun() -> work:exits_after(Send) end),
    %% They may also have been taken in one at a time.
    ?assert(lists:member([count([Pid, same, Label], Counts) || Label <- [undefined, 0, 7]], [[2, 0, 0], [0, 1, 1]])).

signals_of_every_kind_may_lie_among_the_messages_whose_tokens_are_read_test() ->
    Sink = spawn_opt(fun Drain() -> receive _ -> Drain() end end, [{message_queue_data, off_heap}]),
    Pester = fun(N) -> link(Sink), Sink ! {N}, unlink(Sink), demonitor(monitor(process, Sink)), exit(Sink, normal), N rem 50 =:= 0 andalso process_info(Sink, messages) end,
    Work = fun() -> work:in_parallel(4, fun() -> lists:foreach(Pester, lists:seq(1, 2000)) end), Pester(0) end,
    {_, Counts} = during("message-queued", [receiver, token_label], Work),
    exit(Sink, kill),
    ?assertMatch({8001, Known} when Known > 0, {count([Sink, 0], Counts) + count([Sink, undefined], Counts), count([Sink, 0], Counts)}).

a_timeout_is_received_and_never_queued_test() ->
    Wait = fun() -> work:exits_after(fun() -> receive after 1 -> ok end end) end,
    {Pid, Both} = during([{Probe, [receiver, message]} || Probe <- ["message-queued", "message-receive"]], Wait),
    ?assertEqual([0, 1], [count([Pid, timeout], Counts) || Counts <- Both]).

tracetap_s_own_processes_and_messages_never_show_test() ->
    Before = processes(),
    Probes = [{"message-send", [sender, receiver, message]}, {"message-queued", [sender, receiver, message]}, {"process-scheduled", [task, mfa]},
        {"process-spawn", [task, mfa]}, {"process-exit", [task]}],
    Use = fun() ->
        Tracer = check:attach("erlang:::port-*, erlang:::dist-* | counter"),
        Own = [Pid || Pid <- processes(), {initial_call, {Module, _, _}} <- [process_info(Pid, initial_call)], lists:prefix("tracetap", atom_to_list(Module))],
        {ok, _} = tracetap:read(Tracer),
        check:detach(Tracer),
        Own
    end,
    {Own, All} = during(Probes, Use),
    ?assertMatch({Count, [_ | _]} when Count >= 3, {length(Own), Own -- Before}),
    Shown = iolist_to_binary([Value || Counts <- All, Key <- maps:keys(Counts), Value <- Key, is_binary(Value)]),
    ?assertEqual(nomatch, binary:match(Shown, [<<"tracetap">> | lists:map(fun seen:text/1, Own)])).

another_tool_s_match_spec_is_kept_test() ->
    Theirs = [{'_', [], [{message, theirs}]}],
    [erlang:trace_pattern(Event, Theirs, []) || Event <- [send, 'receive']],
    Send = fun() -> work:exits_after(fun() -> self() ! hello, receive hello -> ok end end) end,
    {Sender, #{warnings := Warnings} = Summary} = seen:warned("erlang:::message-send, erlang:::message-queued | counter by=args.sender,args.message", Send),
    Kept = [erlang:trace_info(Event, match_spec) || Event <- [send, 'receive']],
    [erlang:trace_pattern(Event, true, []) || Event <- [send, 'receive']],
    ?assertEqual([{match_spec, Theirs}, {match_spec, Theirs}], Kept),
    Seen = [count([hello, Who], check:counts(Summary)) || Who <- [Sender, undefined]],
    ?assertEqual(case seen:otp() >= 27 of true -> {[2, 0], 0}; false -> {[1, 1], 2} end, {Seen, length(Warnings)}).

%%% Two nodes

two_nodes_test() ->
    {Peer, Far} = loopback:start(),
    [Check(Far) || Check <- [fun comes/1, fun sends/1, fun tokens/1, fun thousands/1, fun signals/1, fun fills/1]],
    Monitor = seen:start("dist-monitor", [node, what, peer, type, reason]),
    loopback:stop(Peer),
    seen:await(Monitor),
    ?assertEqual(1, count([node(), nodedown, Far, visible, connection_closed], seen:stop(Monitor))).

messages_to_and_from_the_command_s_node_never_show_test() ->
    {Peer, Command} = loopback:start("tracetap_1"),
    {Echo, _} = echo(Command),
    Send = fun() -> work:exits_after(fun() -> Echo ! {self(), hello}, receive hello -> ok end end) end,
    {Pid, All} = during([{"message-send-remote", [sender]}, {"message-send", [sender]}, {"message-queued", [receiver]}], Send),
    loopback:stop(Peer),
    ?assertEqual([0, 0, 0], [count([Pid], Counts) || Counts <- All]).

comes(Far) ->
    Monitor = seen:start("dist-monitor", [node, what, peer, type, reason]),
    true = net_kernel:connect_node(Far),
    seen:await(Monitor),
    ?assertEqual(1, count([node(), nodeup, Far, visible, undefined], seen:stop(Monitor))),
    ok = global:sync().

%% A process on the other node that sends back what it gets, and an alias of it.
echo(Far) ->
    Test = self(),
    Loop = fun Loop() -> receive {From, Message} -> From ! Message, Loop() end end,
    Echo = spawn(Far, fun() -> Test ! {alias, alias()}, Loop() end),
    receive {alias, Alias} -> {Echo, Alias} end.

sends(Far) ->
    {Echo, Alias} = echo(Far),
    true = erpc:call(Far, erlang, register, [echo, Echo]),
    Data = lists:seq(1, 50),
    Send = fun() -> work:exits_after(fun() -> [begin To ! {self(), Data}, receive Data -> ok end end || To <- [Echo, {echo, Far}, Alias]] end) end,
    Probes = [{"message-send-remote", [sender, peer, receiver, size, token_label]}, {"message-send", [sender]},
        {"message-queued", [receiver, sender, size, queue_length]}, {"dist-output", [node, port, peer, bytes]}],
    {Sender, [Remote, Local, Queued, Output]} = during(Probes, Send),
    ?assertEqual([1, 1, 1], [count([Sender, Far, To, erts_debug:flat_size({Sender, Data}), 0], Remote) || To <- [Echo, echo, Alias]]),
    ?assertEqual(0, count([Sender], Local)),
    ?assertEqual(3, count([Sender, Far, erts_debug:flat_size(Data), 1], Queued)),
    {Far, Port} = lists:keyfind(Far, 1, erlang:system_info(dist_ctrl)),
    ?assertEqual(3, count([node(), Port, Far, byte_size(term_to_binary({Sender, Data}))], Output)).

tokens(Far) ->
    {Echo, _} = echo(Far),
    false = seq_trace:set_system_tracer(self()),
    Send = fun() ->
        seq_trace:set_token(label, 7),
        seq_trace:set_token(send, true),
        [begin Echo ! {self(), N}, receive N -> ok end end || N <- [1, 2]],
        seq_trace:set_token([])
    end,
    {Sender, Counts} = during("message-send-remote", [sender, token_label, token_previous, token_current], fun() -> work:exits_after(Send) end),
    Serials = [receive {seq_trace, 7, {send, Serial, Sender, _, _}} -> Serial end || _ <- [1, 2]],
    seq_trace:set_system_tracer(false),
    ?assertEqual([1, 1], [count([Sender, 7, Previous, Current], Counts) || {Previous, Current} <- Serials]).

thousands(Far) ->
    Lines = check:printed("erlang:::message-send-remote | counter by=args.peer every=1000", fun() -> [{nobody, Far} ! N || N <- lists:seq(1, 2500)] end),
    Pattern = ["peer=", seen:text(Far), ".* count=(\\d+)"],
    ?assertEqual([{match, ["1000"]}, {match, ["2000"]}], [re:run(Line, Pattern, [{capture, [1], list}]) || Line <- Lines]).

signals(Far) ->
    {Echo, _} = echo(Far),
    Monitor = monitor(process, Echo),
    {true, [Remote, Local]} = during([{"process-exit_signal-remote", [sender, peer, receiver, reason]}, {"process-exit_signal", [receiver]}], fun() -> exit(Echo, begone) end),
    receive {'DOWN', Monitor, _, _, begone} -> ok end,
    ?assertEqual({1, 0}, {count([self(), Far, Echo, begone], Remote), count([Echo], Local)}).

fills(Far) ->
    Busy = seen:start("dist-port_busy", [node, port, peer, process]),
    Sender = seen:stopped(erpc:call(Far, os, getpid, []), fun() -> seen:fills(fun(Data) -> {nobody, Far} ! Data end, Busy) end),
    {Far, Port} = lists:keyfind(Far, 1, erlang:system_info(dist_ctrl)),
    ?assert(count([node(), Port, Far, Sender], seen:stop(Busy)) >= 1),
    check:eventually(fun() -> not is_process_alive(Sender) end),
    pong = net_adm:ping(Far).
