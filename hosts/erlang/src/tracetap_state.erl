%% @private
%% @doc What processes and tables are like now, for `task-state', `table-state' and `wall-N'. It runs in a reader.
%%
%% It asks for nothing whose size the program's data decides: no mailbox, dictionary or state.
-module(tracetap_state).

-compile({no_auto_import, [processes/0]}).

-export([processes/0, tasks/2, sizes/1, describe/1, prepare_peek/1, tables/0]).

%% The VM visits each message to find a process's memory, and may search all of a stack for its frames. Past these, in
%% messages and in words, they are left unknown.
-define(LONGEST_QUEUE, 1000000).
-define(DEEPEST_STACK, 1000000).
%% A caller that watches more processes than this is not said to wait on any.
-define(MAX_CANDIDATES, 8).
%% So many of a process's links, and of its monitors, are named.
-define(MAX_NAMED, 10).

-type size() :: non_neg_integer() | unknown.
-type frame() :: {module(), atom(), arity(), list()}.
%% Its sizes, its name, what it was started as, and whom it waits on.
-type details() :: {[size()], unicode:chardata(), mfa() | unknown, [unicode:chardata()]}.
-type task() :: {pid(), State :: atom(), [frame()] | unknown, details() | unknown}.

-spec processes() -> [pid()].
processes() ->
    tracetap_flags:everyone().

%% @doc Those that have ended are left out.
-spec tasks([pid()], WithDetails :: boolean()) -> [task()].
%% A sample is of few processes, and must not wait for those that are busy.
tasks(Pids, false) ->
    [Task || Pid <- Pids, Task <- task(Pid, false)];
tasks(Pids, true) ->
    Priority = process_flag(priority, normal),
    Registries = tracetap_tasks:registries(),
    Tasks = [Task || Pid <- Pids, Task <- task(Pid, Registries)],
    normal = process_flag(priority, Priority),
    Tasks.

-spec task(pid(), false | [ets:table()]) -> [task()].
task(Pid, Registries) ->
    case process_info(Pid, [status, stack_size]) of
        [{_, State}, {_, Words}] ->
            Frames = frames(Words =< ?DEEPEST_STACK andalso process_info(Pid, current_stacktrace)),
            [{Pid, State, Frames, case Registries of false -> unknown; _ -> details(Pid, Frames, Registries) end}];
        undefined ->
            []
    end.

-spec frames(term()) -> [frame()] | unknown.
frames({current_stacktrace, Frames}) -> Frames;
frames(_) -> unknown.

-spec details(pid(), [frame()] | unknown, [ets:table()]) -> details().
details(Pid, Frames, Registries) ->
    {Name, Kind} = tracetap_tasks:describe(Pid, Registries),
    {sizes(Pid), Name, Kind, waits_on(Pid, Frames)}.

%% @doc Its queue's length, its bytes, the bytes of the large binaries that it refers to, and its reductions.
-spec sizes(pid()) -> [size()].
sizes(Pid) ->
    case process_info(Pid, [message_queue_len, reductions, garbage_collection_info]) of
        [{_, Queue}, {_, Reductions}, {_, Heaps}] ->
            Words = lists:sum([Size || {Heap, Size} <- Heaps, Heap =:= bin_vheap_size orelse Heap =:= bin_old_vheap_size]),
            Memory = case Queue =< ?LONGEST_QUEUE andalso process_info(Pid, memory) of {memory, Bytes} -> Bytes; _ -> unknown end,
            [Queue, Memory, Words * erlang:system_info(wordsize), Reductions];
        undefined ->
            []
    end.

%% A caller monitors its server for the length of the call.
-spec waits_on(pid(), [frame()] | unknown) -> [unicode:chardata()].
waits_on(Pid, [{Module, Name, _, _} | _]) when
    {Module, Name} =:= {gen, do_call}; {Module, Name} =:= {code_server, call}; {Module, Name} =:= {'Elixir.Task', await_receive}
->
    Watched = lists:usort([Other || {monitors, All} <- [process_info(Pid, monitors)], {process, Other} <- All]),
    [written(Other) || length(Watched) =< ?MAX_CANDIDATES, Other <- Watched];
waits_on(_, _) ->
    [].

%% Another node's process is written as that node writes it, and then the node.
-spec written(pid() | {atom(), node()}) -> unicode:chardata().
written({Name, Node}) ->
    case Node =:= node() andalso whereis(Name) of
        Pid when is_pid(Pid) -> written(Pid);
        _ -> [atom_to_list(Name), " on ", atom_to_list(Node)]
    end;
written(Pid) when node(Pid) =:= node() ->
    pid_to_list(Pid);
written(Pid) ->
    ["<0", lists:dropwhile(fun(Character) -> Character =/= $. end, pid_to_list(Pid)), " on ", atom_to_list(node(Pid))].

%% @doc One process, for a person: rows of a heading and a text. There are none if it has ended.
-spec describe(binary()) -> [[term()]].
describe(Text) ->
    [
        Row
     || Pid <- pid(Text),
        {_, State, Frames, {[Queue, Memory, Binaries, Reductions], Name, Kind, WaitsOn}} <- task(Pid, tracetap_tasks:registries()),
        Row <-
            [[name, Name] || Name =/= []] ++
                [[kind, frame({Module, Function, Arity, []})] || {Module, Function, Arity} <- [Kind]] ++
                [[state, State], [queue_length, Queue], [memory, Memory], [binaries, Binaries], [reductions, Reductions]] ++
                [[waits_on, Other] || Other <- WaitsOn] ++
                [[stack, frame(Frame)] || is_list(Frames), Frame <- Frames] ++
                [Related || Item <- [links, monitors, monitored_by], {_, All} <- [process_info(Pid, Item)], Related <- related(Item, All)]
    ].

-spec pid(binary()) -> [pid()].
pid(Text) ->
    try [list_to_pid(binary_to_list(Text))] catch error:badarg -> [] end.

-spec frame(frame()) -> unicode:chardata().
frame({Module, Name, Arity, Place}) ->
    [io_lib:format("~tw:~tw/~tW", [Module, Name, Arity, 2]) | [io_lib:format(" (~ts:~w)", [File, Line]) || {file, File} <- Place, {line, Line} <- Place]].

-spec related(atom(), [term()]) -> [[term()]].
related(Heading, All) ->
    Write = fun
        Write({Sort, Other}) when Sort =:= process; Sort =:= port -> Write(Other);
        Write(Pid) when is_pid(Pid), node(Pid) =:= node() -> [pid_to_list(Pid) | [[" (", Name, ")"] || [_ | _] = Name <- tracetap_tasks:names([Pid])]];
        Write(Other) -> io_lib:format("~0tP", [Other, 5])
    end,
    [[Heading, Write(Other)] || Other <- lists:sublist(All, ?MAX_NAMED)] ++
        [[Heading, io_lib:format("and ~w more", [length(All) - ?MAX_NAMED])] || length(All) > ?MAX_NAMED].

%% @doc Asking for the queue's length has the process take in its messages.
-spec prepare_peek(binary()) -> {pid(), non_neg_integer(), pos_integer()} | unknown.
prepare_peek(Text) ->
    {Sample, Monitor} = spawn_opt(fun() -> receive go -> exit(show_parts(erlang:unique_integer([positive]) + (1 bsl 50))) end end, [monitor]),
    ok = tracetap_nif:hide(Sample),
    Sample ! go,
    case receive {'DOWN', Monitor, _, _, Found} -> {Found, [{Pid, process_info(Pid, [message_queue_len, stack_size])} || Pid <- pid(Text)]} end of
        {true, [{Pid, [_, {_, Words}]}]} -> {Pid, Words, erlang:system_info(atom_count)};
        _ -> unknown
    end.

-spec show_parts(pos_integer()) -> boolean().
show_parts(Number) ->
    _ = [self() ! Number + More || More <- [2, 3]],
    {_, Length} = process_info(self(), message_queue_len),
    receive go -> ok after 1 -> ok end,
    Arguments = [erlang:system_info(process_limit), Number, {binary:copy(<<Length>>), #{Length => Length}}],
    Held = erlang:max(Number + 1, Length),
    apply(tracetap_nif, find_task_parts, Arguments) andalso Held > Length.

%% @doc Each one's name, owner, objects and bytes.
-spec tables() -> [{atom(), pid(), non_neg_integer(), non_neg_integer()}].
tables() ->
    [
        {Name, Owner, Size, Words * erlang:system_info(wordsize)}
     || Table <- ets:all(),
        [Name, Owner, Size, Words] <- [[ets:info(Table, Item) || Item <- [name, owner, size, memory]]],
        is_integer(Words)
    ].
