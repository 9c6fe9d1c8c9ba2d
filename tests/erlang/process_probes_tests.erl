%% Processes, files and code, held against the VM's own trace messages or a known workload.
-module(process_probes_tests).
-include_lib("eunit/include/eunit.hrl").
-import(seen, [during/2, during/3, count/2]).

-export([doze/1, init/1, handle_call/3, handle_cast/2]).

links_and_names_are_seen_test() ->
    Test = self(),
    Work = fun() -> work:exits_after(fun() -> link(Test), register('имя', self()), unregister('имя'), unlink(Test) end) end,
    Probes = [{"process-link", [task, other]}, {"process-unlink", [task, other]}, {"process-register", [task, name]}, {"process-unregister", [task, name]}],
    {Pid, All} = during(Probes, Work),
    ?assertEqual([#{[seen:text(Pid), seen:text(What)] => 1} || What <- [Test, Test, 'имя', 'имя']], All).

an_exit_signal_is_seen_unless_it_cannot_be_sent_test() ->
    {Victim, Monitor} = spawn_monitor(timer, sleep, [infinity]),
    Signal = fun() -> ?assertError(badarg, exit(list_to_atom("no_pid"), why)), exit(Victim, {because, 1}) end,
    {true, Counts} = during("process-exit_signal", [sender, receiver, reason], Signal),
    receive {'DOWN', Monitor, _, _, {because, 1}} -> ok end,
    ?assertEqual(#{lists:map(fun seen:text/1, [self(), Victim, {because, 1}]) => 1}, Counts).

%% The trace messages of a run that the VM alone watches.
traced(Flag, Fun) ->
    {Pid, Monitor} = spawn_monitor(fun() -> receive go -> Fun() end end),
    1 = erlang:trace(Pid, true, [Flag]),
    Pid ! go,
    receive {'DOWN', Monitor, _, _, normal} -> ok end,
    Delivered = erlang:trace_delivered(Pid),
    receive {trace_delivered, _, Delivered} -> ok end,
    (fun Collect() -> receive {trace, Pid, Tag, Info} -> [{Tag, Info} | Collect()] after 0 -> [] end end)().

%% The same run, for tracetap.
untraced(Fun) ->
    {Pid, Monitor} = spawn_monitor(fun() -> receive go -> Fun() end end),
    Pid ! go,
    receive {'DOWN', Monitor, _, _, normal} -> Pid end.

yields(0) -> ok;
yields(N) -> erlang:yield(), yields(N - 1).

a_process_is_scheduled_in_as_often_as_out_and_where_the_vm_says_test() ->
    Work = fun() -> yields(100) end,
    [{Module, Name, Arity} | _] = lists:reverse([Where || {in, Where} <- traced(running, Work)]),
    {Pid, [In, Out]} = during([{"process-scheduled", [task, mfa]}, {"process-unscheduled", [task]}], fun() -> untraced(Work) end),
    ?assert(count([Pid, iolist_to_binary(io_lib:format("~w:~w/~w", [Module, Name, Arity]))], In) >= 100),
    ?assertEqual(count([Pid, '_'], In) - 1, count([Pid], Out)).

collections_and_the_heap_s_changes_are_those_that_the_vm_reports_test() ->
    Work = fun() -> garbage_collect(), work:f(lists:seq(1, 30000)), garbage_collect(), garbage_collect(self(), [{type, minor}]) end,
    Events = traced(garbage_collection, Work),
    Sizes = [proplists:get_value(heap_block_size, Info) || {_, Info} <- Events],
    Changes = (fun Pair([Old, New | Rest]) -> [[Old, New] | Pair(Rest)]; Pair([]) -> [] end)(Sizes),
    Probes = [{"gc_minor-start", [task, need]}, {"gc_minor-end", [task, reclaimed]}, {"gc_major-start", [task, need]}, {"gc_major-end", [task, reclaimed]},
        {"process-heap_grow", [task, old, new]}, {"process-heap_shrink", [task, old, new]}],
    {Pid, All} = during(Probes, fun() -> untraced(Work) end),
    Seen = [lists:sort([Rest || {[Task | Rest], Count} <- maps:to_list(Counts), Task =:= seen:text(Pid), _ <- lists:seq(1, Count)]) || Counts <- All],
    Words = [[[proplists:get_value(wordsize, Info)] || {Its, Info} <- Events, Its =:= Tag] || Tag <- [gc_minor_start, gc_minor_end, gc_major_start, gc_major_end]],
    Expected = Words ++ [[Change || [Old, New] = Change <- Changes, New > Old], [Change || [Old, New] = Change <- Changes, New < Old]],
    ?assertNot(lists:member([], Expected)),
    ?assertEqual(lists:map(fun lists:sort/1, Expected), Seen).

doze(Test) ->
    receive wake -> Test ! awake end,
    erlang:hibernate(?MODULE, doze, [Test]).

init([]) -> {ok, none}.
handle_call(doze, _, State) -> {reply, ok, State, hibernate}.
handle_cast(_, State) -> {noreply, State}.

await_waiting(Pid) ->
    check:eventually(fun() -> process_info(Pid, status) =:= {status, waiting} end).

each_hibernation_fires_once_test() ->
    Direct = spawn(?MODULE, doze, [self()]),
    {ok, Server} = gen_server:start(?MODULE, [], []),
    Doze = fun(_) ->
        Direct ! wake,
        receive awake -> ok end,
        ok = gen_server:call(Server, doze),
        %% A collection has a process scheduled without waking it.
        [begin await_waiting(Pid), garbage_collect(Pid), await_waiting(Pid) end || Pid <- [Direct, Server]]
    end,
    {ok, Counts} = during("process-hibernate", [task, mfa], fun() -> lists:foreach(Doze, lists:seq(1, 10)) end),
    [exit(Pid, kill) || Pid <- [Direct, Server]],
    Resumes = case seen:otp() >= 28 of true -> <<"gen_server:loop_hibernate/4">>; false -> <<"gen_server:wake_hib/6">> end,
    ?assertEqual([10, 10, 10], [count([Direct, '_'], Counts), count([Server, '_'], Counts), count([Server, Resumes], Counts)]).

file_operations_have_their_paths_sizes_and_errors_test() ->
    Name = "fïle one",
    Path = unicode:characters_to_binary(Name),
    Work = fun() ->
        {ok, File} = file:open(Name, [raw, read, write, binary]),
        ok = file:write(File, [<<"abc">>, binary:copy(<<"d">>, 100)]),
        {ok, <<"bc">>} = file:pread(File, 1, 2),
        ok = file:datasync(File),
        ok = file:close(File),
        {ok, _} = file:read_link_info(Name, [raw]),
        ok = prim_file:rename(Name, "other"),
        ok = file:delete("other", [raw]),
        {error, enoent} = file:read_file_info(Name, [raw])
    end,
    Work(),
    Probes = [{"efile_drv-entry", [operation, command, path, new_path, offset, size, tag]}, {"efile_drv-return", [operation, success, errno, tag]}],
    {_, [Entries, Returns]} = during(Probes, Work),
    [Tag] = [Tag || [<<"fdatasync">> | _] = Key <- maps:keys(Entries), Tag <- [lists:last(Key)]],
    U = undefined,
    Expected = [
        [<<"open">>, 1, Path, U, U, U], [<<"write">>, 4, U, U, U, 103], [<<"preadv">>, 25, U, U, 1, 2], [<<"fdatasync">>, 30, U, U, U, U],
        [<<"close">>, 23, U, U, U, U], [<<"lstat">>, 19, Path, U, U, U], [<<"rename">>, 12, Path, <<"other">>, U, U],
        [<<"delete">>, 11, <<"other">>, U, U, U]
    ],
    [?assertEqual({Key, 1, 1}, {Key, count(Key ++ [Tag], Entries), count([hd(Key), 1, 0, Tag], Returns)}) || Key <- Expected],
    ?assertEqual(1, count([<<"fstat">>, 0, 2, Tag], Returns)),
    ?assertEqual(check:total([#{count => N} || N <- maps:values(Entries)]), lists:sum(maps:values(Returns))).

compiled(Module, Source) ->
    File = atom_to_list(Module) ++ ".erl",
    ok = file:write_file(File, ["-module(", atom_to_list(Module), ").\n", Source]),
    {ok, Module, Beam} = compile:file(File, [binary]),
    {Module, File, Beam}.

modules_are_seen_to_be_loaded_and_purged_but_not_to_fail_test() ->
    [Plain, Twin, Starter] = [compiled(plain, ""), compiled(twin, ""), compiled(starter, "-on_load(go/0). go() -> ok.")],
    Load = fun({Module, File, Beam}) -> code:load_binary(Module, File, Beam) end,
    Work = fun() ->
        [{module, _} = Load(Code) || Code <- [Plain, Starter]],
        ok = code:atomic_load([Plain, Twin]),
        {error, not_purged} = erlang:load_module(plain, element(3, Plain)),
        {error, badfile} = erlang:load_module(broken, <<"no code">>),
        [code:purge(Module) || Module <- [plain, plain, twin]]
    end,
    {_, [Loads, Purges]} = during([{"module-load", [module]}, {"module-purge", [module]}], Work),
    ?assertEqual([[2, 1, 1, 0], [1, 0, 0, 0]], [[count([Module], Counts) || Module <- [plain, twin, starter, broken]] || Counts <- [Loads, Purges]]).

dyntrace_s_probes_fire_from_its_first_call_test() ->
    false = erlang:module_loaded(dyntrace),
    Work = fun() ->
        dyntrace:p(1, 2, "one", [<<"t">>, "wo"]),
        dyntrace:pn(950, 7, <<"ж"/utf8>>),
        dyntrace:pn(3),
        try dyntrace:user_trace_s1("alone") catch error:nif_not_loaded -> ok end
    end,
    Arguments = [task, user_tag, i1, i2, i3, s1, s2, s3],
    {_, All} = during([{"user_trace-i4s4", Arguments}, {"user_trace-n950", Arguments}, {"user_trace-s1", [message]}], Work),
    {Self, U} = {seen:text(self()), undefined},
    ?assertEqual([#{[Self, U, 1, 2, 0, <<"one">>, <<"two">>, U] => 1}, #{[Self, U, 7, 0, 0, <<"ж"/utf8>>, U, U] => 1}, #{[<<"alone">>] => 1}], All).

an_unavailable_probe_warns_by_name_and_the_rest_fire_test() ->
    Exit = fun() -> work:exits_after(fun() -> ok end) end,
    {_, #{warnings := [Warning], offered := Offered}} = seen:warned("erlang:::copy-struct, erlang:::process-exit | counter", Exit),
    ?assertMatch({{_, _}, true}, {binary:match(Warning, <<"copy-struct">>), Offered >= 1}).
