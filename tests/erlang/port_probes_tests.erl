%% Ports and drivers, the system monitor, and leaving the VM as it was.
-module(port_probes_tests).
-include_lib("eunit/include/eunit.hrl").
-import(seen, [during/2, during/3, count/2]).

open() ->
    ok = erl_ddll:load(".", idle_drv),
    open_port({spawn_driver, "idle_drv"}, []).

each_callback_of_a_driver_is_seen_test() ->
    Heir = spawn(timer, sleep, [infinity]),
    Work = fun() ->
        Port = open(),
        true = port_command(Port, ["abc", <<"de">>]),
        receive {Port, {data, "timeout"}} -> ok end,
        [] = port_control(Port, 41, "1234"),
        Given = erlang:port_call(Port, 42, {a, term}),
        true = port_connect(Port, Heir),
        true = port_close(Port),
        {Port, Given}
    end,
    More = [{"port-open", []}, {"driver-start", []}, {"port-command", [type]}, {"driver-output", [bytes]}, {"driver-timeout", []},
        {"port-control", [command]}, {"driver-control", [command, bytes]}, {"driver-call", [command, bytes]},
        {"port-connect", [new_process]}, {"port-exit", [reason]}, {"driver-stop", []}],
    {{Port, Given}, All} = during([{Probe, [port, name, process | Arguments]} || {Probe, Arguments} <- More], Work),
    exit(Heir, kill),
    Me = self(),
    Expected = [[Me], [Me], [Me, <<"command">>], [Me, 5], [Me], [Me, 41], [Me, 41, 4], [Me, 42, Given], [Me, Heir], [Me, normal], [Heir]],
    [?assertEqual({Probe, 1, 1}, {Probe, count([Port, idle_drv | Values], Counts), count([Port | ['_' || _ <- [name, process | Arguments]]], Counts)})
     || {{Probe, Arguments}, Values, Counts} <- lists:zip3(More, Expected, All)].

a_port_keeps_its_variables_for_as_long_as_it_is_open_test() ->
    Port = open(),
    Tracer = check:attach("| script text='erlang:::port-control /args.command == 77/ { self->calls++; @[self->calls] = count(); }'"),
    %% Each reading has the keeper look for tasks that have ended, unless it has just done so.
    Call = fun(_) -> port_control(Port, 77, ""), timer:sleep(25), tracetap:read(Tracer) end,
    {ok, Rows} = lists:last(lists:map(Call, lists:seq(1, 5))),
    check:detach(Tracer),
    port_close(Port),
    ?assertEqual(#{[1] => 1, [2] => 1, [3] => 1, [4] => 1, [5] => 1}, check:counts(#{rows => Rows})).

a_socket_that_was_open_before_has_its_name_and_its_bytes_add_up_test() ->
    {ok, Listener} = gen_tcp:listen(0, [{ip, loopback}, {active, false}]),
    {ok, Number} = inet:port(Listener),
    {ok, Socket} = gen_tcp:connect({127, 0, 0, 1}, Number, [{active, false}]),
    Written = fun() -> element(2, erlang:port_info(Socket, output)) end,
    Before = Written(),
    Send = fun() -> [ok = gen_tcp:send(Socket, [binary:copy(<<1>>, 100 * N), "tail"]) || N <- lists:seq(1, 5)] end,
    {_, Counts} = during("driver-output", [port, name, bytes], Send),
    Bytes = [Bytes * Count || {[Port, <<"tcp_inet">>, Bytes], Count} <- maps:to_list(Counts), Port =:= seen:text(Socket)],
    ?assertEqual({5, Written() - Before}, {length(Bytes), lists:sum(Bytes)}),
    [ok = gen_tcp:close(Each) || Each <- [Socket, Listener]].

an_accepted_socket_has_its_name_and_owner_test() ->
    {ok, Listener} = gen_tcp:listen(0, [{ip, loopback}, {active, false}]),
    {ok, Number} = inet:port(Listener),
    Accept = fun() ->
        {ok, Client} = gen_tcp:connect({127, 0, 0, 1}, Number, []),
        {ok, Socket} = gen_tcp:accept(Listener),
        [ok = gen_tcp:close(Each) || Each <- [Socket, Client, Listener]],
        Socket
    end,
    {Socket, [Controls, Stops]} = during([{Probe, [port, name, process]} || Probe <- ["port-control", "driver-stop"]], Accept),
    ?assertEqual({0, 1}, {count([Socket, undefined, '_'], Controls), count([Socket, tcp_inet, self()], Stops)}).

a_port_whose_driver_fails_to_start_is_not_opened_test() ->
    Open = fun() -> ?assertError(enoent, open_port({spawn_executable, "/nonesuch"}, [])) end,
    {_, All} = during([{"driver-start", [name]}, {"port-open", [name]}], Open),
    ?assertEqual([#{[<<"'/nonesuch'">>] => 1}, #{}], All).

a_port_that_ends_by_itself_is_its_own_closer_test() ->
    Work = fun() -> Port = open_port({spawn, "true"}, []), Monitor = monitor(port, Port), receive {'DOWN', Monitor, _, _, _} -> Port end end,
    {Port, Counts} = during("port-exit", [process, port, reason], Work),
    ?assertEqual(1, count([Port, Port, normal], Counts)).

a_busy_port_blocks_a_process_until_it_is_read_test() ->
    Port = open_port({spawn, "cat >/dev/null"}, [out]),
    {os_pid, OsPid} = erlang:port_info(Port, os_pid),
    [Busy, Unblocked] = [seen:start("port-busy", [port, process]), seen:start("process-port_unblocked", [port, task])],
    Block = fun() ->
        Sender = seen:fills(fun(Data) -> port_command(Port, Data) end, Busy),
        ?assertEqual({ok, []}, tracetap:read(element(1, Unblocked))),
        Sender
    end,
    Sender = seen:stopped(integer_to_list(OsPid), Block),
    seen:await(Unblocked),
    [?assert(count([Port, Sender], seen:stop(Started)) >= 1) || Started <- [Busy, Unblocked]],
    ?assertEqual(undefined, erlang:system_monitor()),
    check:eventually(fun() -> not is_process_alive(Sender) end),
    port_close(Port).

%% The warnings of a tracer of busy ports, and the system monitor that is left.
beside_a_monitor(Before, During) ->
    Before(),
    {_, #{warnings := Warnings}} = seen:warned("erlang:::port-busy | counter", During),
    {[binary:match(Warning, <<"system monitor">>) =/= nomatch || Warning <- Warnings], erlang:system_monitor(undefined)}.

another_tool_s_system_monitor_is_never_taken_test() ->
    Take = fun() -> erlang:system_monitor(self(), [{long_gc, 100000}]) end,
    ?assertEqual({[true || seen:otp() < 28], {self(), [{long_gc, 100000}]}}, beside_a_monitor(Take, fun() -> ok end)).

a_system_monitor_that_comes_later_is_left_in_place_test() ->
    Take = fun() -> erlang:system_monitor(self(), [{long_gc, 100000}]) end,
    ?assertMatch({_, {_, [{long_gc, 100000}]}}, beside_a_monitor(fun() -> ok end, Take)).

%% The server is kept from helping.
ports_make_a_thousand_atoms_at_most_and_their_tracer_stops_test() ->
    Open = fun(N) -> port_close(open_port({spawn_driver, "idle_drv " ++ integer_to_list(N)}, [])) end,
    ok = erl_ddll:load(".", idle_drv),
    Tracer = check:attach("erlang:::port-open | counter by=probe"),
    true = erlang:suspend_process(whereis(tracetap_server)),
    Before = erlang:system_info(atom_count),
    lists:foreach(Open, lists:seq(1, 20000)),
    Made = erlang:system_info(atom_count) - Before,
    true = erlang:resume_process(whereis(tracetap_server)),
    ?assertMatch(_ when Made < 1100, Made),
    check:eventually(fun() -> leftovers() =:= [] end),
    ?assertMatch(#{stopped := failed}, check:detach(Tracer)),
    each_callback_of_a_driver_is_seen_test().

ports_that_were_open_make_a_thousand_atoms_at_most_test() ->
    ok = erl_ddll:load(".", idle_drv),
    Ports = [open_port({spawn_driver, "idle_drv open " ++ integer_to_list(N)}, []) || N <- lists:seq(1, 3000)],
    Before = erlang:system_info(atom_count),
    check:detach(check:attach("erlang:::port-exit | counter")),
    ?assertMatch(Made when Made < 1500, erlang:system_info(atom_count) - Before),
    lists:foreach(fun erlang:port_close/1, Ports).

%% What `check:leftovers/0' does not look at.
leftovers() ->
    Ports = [new_ports | erlang:ports()],
    Traced =
        case seen:otp() >= 27 of
            true -> [What || What <- Ports, [_ | _] <- [trace:session_info(What)]];
            false -> [What || What <- Ports, {flags, [_ | _]} <- [erlang:trace_info(What, flags)]]
        end,
    Traced ++
        [{Event, Spec} || Event <- [send, 'receive'], {match_spec, [_ | _] = Spec} <- [erlang:trace_info(Event, match_spec)]] ++
        watchers() ++
        [Monitor || {_, _} = Monitor <- [erlang:system_monitor()]].

attach_all() ->
    Families = ["message", "process", "gc_*", "port", "dist", "driver", "efile_drv", "module", "user_trace"],
    Tracer = check:attach([lists:join(",", [["erlang:::", Family, "-*"] || Family <- Families]), " | counter"]),
    ?assertNotEqual([], leftovers()),
    Tracer.

detaching_leaves_nothing_armed_test() ->
    ?assertMatch(#{errors := 0}, check:detach(attach_all())),
    ?assertEqual([], leftovers() ++ check:leftovers()).

a_killed_server_or_watcher_stops_the_tracers_and_leaves_nothing_armed_test() ->
    lists:foreach(fun kill/1, [fun() -> whereis(tracetap_server) end, fun() -> hd(watchers()) end]).

watchers() ->
    [Pid || Pid <- processes(), process_info(Pid, initial_call) =:= {initial_call, {tracetap_system, init, 1}}].

kill(Victim) ->
    Tracer = attach_all(),
    exit(Victim(), kill),
    check:eventually(fun() -> leftovers() =:= [] andalso check:leftovers() =:= [] end),
    ?assertMatch(#{stopped := failed}, check:detach(Tracer)),
    each_callback_of_a_driver_is_seen_test().
