%% All that tracetap could leave behind in a node, and the ways to end its processes and modules.
-module(remains).

-export([list/0, armed/0, processes/0, modules/0, kill/1, purge/1]).

%% The idle thread that holds the files of loaded libraries open, for debuggers. It stays with them.
-define(HOLDER, "tracetap-files").

%% It is the same before an attach as after it.
list() ->
    [
        {armed, armed()},
        {sessions, [Name || otp() >= 27, {Name, _} <- trace:session_info(all)]},
        {processes, length(?MODULE:processes())},
        {modules, modules()},
        {terms, [Key || {Key, _} <- persistent_term:get(), is_ours(Key)]},
        {threads, [list_to_atom(Name) || "tracetap" ++ _ = Name <- read_all("/proc/self/task/*/comm"), Name =/= ?HOLDER]},
        {descriptors, length(filelib:wildcard("/proc/self/fd/*"))},
        {files, length(filelib:wildcard("tracetap*", os:getenv("TMPDIR", ".")))}
    ].

%% What makes the program slower, or makes it behave otherwise.
armed() ->
    Functions = [{Module, Name, Arity} || Module <- erlang:loaded(), {Name, Arity} <- functions(Module)],
    Tasks = [new_processes, new_ports | erlang:ports() ++ erlang:processes()],
    Found = [
        {functions, lists:sublist(lists:filter(fun is_traced/1, [on_load | Functions]), 5)},
        {tasks, lists:sublist(lists:filter(fun has_flags/1, Tasks), 5)},
        {specs, [Event || Event <- [send, 'receive'], erlang:trace_info(Event, match_spec) =/= {match_spec, true}]},
        {monitors, [erlang:system_monitor(), erlang:system_profile()] -- [undefined, undefined]},
        {depth, [erlang:system_flag(backtrace_depth, Depth) || Depth <- [erlang:system_flag(backtrace_depth, 8)], Depth =/= 8]},
        {clocks, [perf || File <- filelib:wildcard("/proc/self/fd/*"), {ok, "anon_inode:[perf" ++ _} <- [file:read_link(File)]]},
        {timers, [timer || [_ | _] <- read_all("/proc/self/timers")]},
        {signals, [sigurg || handles(23)]}
    ],
    [Kind || {_, [_ | _]} = Kind <- Found].

otp() -> list_to_integer(erlang:system_info(otp_release)).

functions(Module) ->
    try erlang:get_module_info(Module, functions) catch error:badarg -> [] end.

is_traced(What) ->
    case otp() >= 27 of
        true -> is_in_session(What);
        false -> lists:any(fun(Item) -> not is_atom(element(2, erlang:trace_info(What, Item))) end, [meta_match_spec, call_count])
    end.

has_flags(Task) ->
    case otp() >= 27 of
        true -> is_in_session(Task);
        false -> not lists:member(erlang:trace_info(Task, flags), [{flags, []}, undefined])
    end.

is_in_session(What) -> not lists:member(trace:session_info(What), [[], undefined]).

handles(Signal) ->
    {match, [Mask]} = re:run(read_all("/proc/self/status"), "SigCgt:\\s*(\\w+)", [{capture, all_but_first, list}]),
    list_to_integer(Mask, 16) band (1 bsl (Signal - 1)) =/= 0.

read_all(Pattern) ->
    [string:trim(binary_to_list(Text)) || File <- filelib:wildcard(Pattern), {ok, Text} <- [file:read_file(File)]].

is_ours(Term) -> string:find(io_lib:format("~w", [Term]), "tracetap") =/= nomatch.

processes() ->
    [Pid || Pid <- erlang:processes(), is_ours(process_info(Pid, [initial_call, registered_name]))].

modules() -> lists:filter(fun is_ours/1, erlang:loaded()).

%% None of them runs between the first kill and the last.
kill(Pids) ->
    _ = [try erlang:suspend_process(Pid) catch error:_ -> ended end || Pid <- Pids],
    lists:foreach(fun(Pid) -> exit(Pid, kill) end, Pids).

purge(Modules) ->
    lists:foreach(fun(Module) -> code:purge(Module), code:delete(Module), code:purge(Module) end, Modules).
