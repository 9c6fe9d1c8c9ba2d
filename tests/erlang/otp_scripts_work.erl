%% A workload for each of the D scripts that OTP ships. Each prints what the script should, on lines
%% that begin with `expect', where `*' stands for anything.
-module(otp_scripts_work).

-export([dist/0, driver1/0, 'function-calls'/0, 'garbage-collection'/0, memory1/0, messages/0, port1/0]).
-export(['process-scheduling'/0, 'spawn-exit'/0, 'user-probe'/0, 'user-probe-n'/0, outer/1]).

expect(Format, Arguments) -> io:format("expect " ++ Format ++ "~n", Arguments).

%% The watcher's probes fire a moment later; a second tracer shows when they have.
dist() ->
    {Peer, Far} = loopback:start(),
    [Up, Busy] = [seen:start("dist-monitor", [peer]), seen:start("dist-port_busy", [peer])],
    OsPid = erpc:call(Far, os, getpid, []),
    {Far, Port} = lists:keyfind(Far, 1, erlang:system_info(dist_ctrl)),
    check:eventually(fun() -> check:total(element(2, tracetap:read(element(1, Up)))) >= 1 end),
    {nobody, Far} ! hello,
    Sender = seen:stopped(OsPid, fun() -> seen:fills(fun(Data) -> {nobody, Far} ! Data end, Busy) end),
    check:eventually(fun() -> not is_process_alive(Sender) end),
    loopback:stop(Peer),
    expect("monitor: pid ~s, who ~s, what nodeup, node ~s, type visible, reason ", [os:getpid(), node(), Far]),
    expect("dist output: node ~s, port ~w, remote_node ~s bytes ~w", [node(), Port, Far, byte_size(term_to_binary(hello))]),
    expect("dist port_busy: node ~s, port ~w, remote_node ~s, blocked pid ~w", [node(), Port, Far, Sender]),
    expect("blocked pid ~w scheduled now, waited * microseconds", [Sender]).

use_port() ->
    Port = open_port({spawn, "cat"}, []),
    true = port_command(Port, "hello"),
    receive {Port, {data, _}} -> port_close(Port) end,
    Port.

driver1() ->
    Port = use_port(),
    expect("driver start pid ~w driver name cat port ~w", [self(), Port]),
    expect("driver output pid ~w port ~w port name cat bytes 5", [self(), Port]),
    expect("driver stop pid ~w driver name cat port ~w", [self(), Port]).

port1() ->
    Port = use_port(),
    {ok, Socket} = gen_udp:open(0, [{ip, loopback}]),
    expect("port open pid ~w port name cat port ~w", [self(), Port]),
    expect("port command pid ~w port ~w port name cat command type command", [self(), Port]),
    expect("port exit pid ~w port ~w port name cat reason normal", [self(), Port]),
    expect("port control pid ~w port ~w port name udp_inet command * unknown", [self(), Socket]).

outer(X) -> {inner(X)}.
inner(X) -> {erlang:phash2(X), prim_file:get_cwd()}.

'function-calls'() ->
    Pid = work:exits_after(fun() -> ?MODULE:outer(1) end),
    expect("pid ~w enter (global)  otp_scripts_work:outer/1 depth *", [Pid]),
    expect("pid ~w enter (local)  otp_scripts_work:inner/1 depth *", [Pid]),
    expect("pid ~w return otp_scripts_work:inner/1 depth *", [Pid]),
    [expect("pid ~w ~s mfa ~s", [Pid, What, Function]) || {Whats, Function} <- [{["BIF entry ", "BIF return"], "erlang:phash2/1"},
        {["NIF entry ", "NIF return"], "prim_file:get_cwd_nif/0"}], What <- Whats].

'garbage-collection'() ->
    Pid = work:exits_after(fun() -> garbage_collect(), work:f(lists:seq(1, 20)), garbage_collect(), garbage_collect(self(), [{type, minor}]) end),
    expect("GC major start pid ~w need 0 words", [Pid]),
    expect("GC major end pid ~w reclaimed * words", [Pid]),
    expect("GC minor start pid ~w need 0 words", [Pid]).

memory1() ->
    Heap = fun() -> element(2, process_info(self(), heap_size)) end,
    work:exits_after(fun() ->
        Small = Heap(),
        work:f(lists:seq(1, 30000)),
        Large = Heap(),
        garbage_collect(),
        Shrunk = Heap(),
        expect("proc heap grow pid ~w ~w -> * bytes", [self(), Small]),
        expect("proc heap shrink pid ~w ~w -> ~w bytes", [self(), Large, Shrunk])
    end).

messages() ->
    Message = {hello, lists:seq(1, 10)},
    Pid = work:exits_after(fun() -> self() ! Message, receive Message -> ok end, seq_trace:set_token(label, 7), self() ! labelled, seq_trace:set_token([]) end),
    Size = erts_debug:flat_size(Message),
    expect("send:   ~w -> ~w: ~w words", [Pid, Pid, Size]),
    expect("send:   ~w label 7 token {*} -> ~w: 0 words", [Pid, Pid]),
    [expect("~s: ~w: ~w words, queue len 1", [What, Pid, Size]) || What <- [queued, 'receive']].

'process-scheduling'() ->
    Pid = proc_lib:spawn(work, naps, [1]),
    check:eventually(fun() -> not is_process_alive(Pid) end),
    expect("  Schedule pid ~w mfa proc_lib:init_p/5", [Pid]),
    expect("Unschedule pid ~w", [self()]),
    expect("  Hibernate pid ~w resume mfa work:naps/1", [Pid]).

'spawn-exit'() ->
    {Pid, Monitor} = spawn_monitor(timer, sleep, [infinity]),
    exit(Pid, {because, 1}),
    receive {'DOWN', Monitor, _, _, _} -> ok end,
    expect("pid ~w mfa timer:sleep/1", [Pid]),
    expect("sender ~w -> pid ~w reason {because,1}", [self(), Pid]),
    expect("pid ~w reason {because,1}", [Pid]).

'user-probe'() ->
    dyntrace:p(1, 2, "one"),
    expect("~w  1 2 0 0 'one' '' '' ''", [self()]).

'user-probe-n'() ->
    dyntrace:pn(0, 5),
    dyntrace:pn(1, "one", "two"),
    expect("probe n0: ~w  5 0 0 0 '' '' '' ''", [self()]),
    expect("probe n1: ~w  0 0 0 0 'one' 'two' '' ''", [self()]).
