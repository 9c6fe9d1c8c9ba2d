%% @private
%% @doc Sets and clears the trace flags of processes. It runs in the server.
%%
%% That is done one process at a time, since `all' stops the whole VM for as long as it takes.
-module(tracetap_flags).

-export([arm/1, everyone/0, lost/0]).

%% The module `trace' came with OTP 27, and this is compiled on 25.
-dialyzer({nowarn_function, set/4}).

-define(BATCH, 1000).
-define(NOTHING, #{everyone => [], new => [], chosen => []}).

-type flag() :: send | 'receive' | procs | running | garbage_collection | set_on_spawn.
-type plan() :: #{everyone := [flag()], new := [flag()], chosen := [{[flag()], [pid() | port()]}]}.

%% @doc Returns warnings.
-spec arm(plan()) -> [unicode:chardata()].
arm(#{everyone := Everyone} = Plan) ->
    #{everyone := WasEveryone} =
        Old =
        case put(?MODULE, Plan) of
            undefined -> ?NOTHING;
            Armed -> Armed
        end,
    New = change(new_processes, of_new(Plan) -- of_new(Old), of_new(Old) -- of_new(Plan)),
    {Chosen, WasChosen, Spreading} = {chosen(Plan), chosen(Old), spreading(Plan)},
    {Added, Stale} = {Everyone -- WasEveryone, spreading(Old) -- Spreading},
    Change = fun(Pid) ->
        {Its, Was} = {maps:get(Pid, Chosen, []), maps:get(Pid, WasChosen, [])},
        change(Pid, lists:usort(Added ++ (Its -- Was)), lists:usort(Stale ++ (Was -- Spreading)) -- Its)
    end,
    Pids =
        case {Added, Stale} of
            {[], []} -> maps:keys(maps:merge(Chosen, WasChosen));
            _ -> everyone()
        end,
    Lacking = gently(fun(Pid) -> is_pid(Pid) andalso Change(Pid) =:= another end, Pids),
    put(lacking, case Everyone of [] -> Lacking; _ -> lists:usort(Lacking ++ lacking()) end),
    ["another tool traces new processes, so only their calls are seen" || New =:= another] ++
        [
            io_lib:format("another tool traces ~w of the processes, so only their calls are seen: ~W", [length(Lacking), Lacking, 10])
         || Lacking =/= []
        ].

%% @doc Every process. Listing very many takes long, and at the server's priority nothing else would run
%% on its scheduler meanwhile.
-spec everyone() -> [pid()].
everyone() ->
    Priority = process_flag(priority, normal),
    Pids = processes(),
    normal = process_flag(priority, Priority),
    Pids.

%% Filters, and rests now and then so that ordinary processes run. A lower priority would do that too,
%% but then the busier a node were, the longer it would take to disarm.
-spec gently(fun((Task) -> boolean()), [Task]) -> [Task].
gently(Test, Tasks) ->
    Step = fun(Task, {Count, Kept}) ->
        _ = [receive after 1 -> ok end || Count rem ?BATCH =:= 0],
        {Count + 1, [Task || Test(Task)] ++ Kept}
    end,
    lists:reverse(element(2, lists:foldl(Step, {1, []}, Tasks))).

-spec lacking() -> [pid()].
lacking() ->
    case get(lacking) of
        undefined -> [];
        Pids -> Pids
    end.

%% @doc The processes whose flags another tool has cleared or taken since they were set. Only before
%% OTP 27 can that be.
-spec lost() -> [pid()].
lost() ->
    Pids =
        case tracetap_vm:session() =:= shared andalso get(?MODULE) of
            #{everyone := [_ | _]} -> everyone();
            #{} = Plan -> maps:keys(chosen(Plan));
            _ -> []
        end,
    [Pid || Pid <- Pids, is_pid(Pid), tracetap_vm:holder(shared, Pid, tracer) =/= us, is_process_alive(Pid)] -- [self() | lacking()].

-spec of_new(plan()) -> [flag()].
of_new(#{everyone := Everyone, new := New}) ->
    lists:usort(Everyone ++ New).

%% The flags that a process may have without being listed; a child inherits all of its parent's.
%% Such a process may have just become a member, so these are cleared only when no tracer needs them.
-spec spreading(plan()) -> [flag()].
spreading(#{chosen := Groups} = Plan) ->
    Inherits = lists:any(fun({Flags, _}) -> lists:member(set_on_spawn, Flags) end, Groups),
    lists:usort(of_new(Plan) ++ [Flag || Inherits, {Flags, _} <- Groups, Flag <- Flags]).

-spec chosen(plan()) -> #{pid() | port() => [flag()]}.
chosen(#{chosen := Groups}) ->
    Add = fun({Flags, Pids}, All) ->
        maps:merge_with(fun(_, Some, More) -> lists:usort(Some ++ More) end, All, maps:from_keys(Pids, Flags))
    end,
    lists:foldl(Add, #{}, Groups).

-spec change(pid() | new_processes, On :: [flag()], Off :: [flag()]) -> ok | another.
change(_, [], []) ->
    ok;
change(Process, On, Off) ->
    Session = tracetap_vm:session(),
    try
        case tracetap_vm:holder(Session, Process, tracer) of
            another when On =/= [] ->
                another;
            another ->
                ok;
            Holder ->
                _ = [set(Session, Process, false, Off) || Off =/= [], Holder =:= us],
                _ = [set(Session, Process, true, On) || On =/= [], Process =/= self()],
                ok
        end
    catch
        %% It has just ended.
        error:badarg -> ok
    end.

-spec set(tracetap_vm:session(), pid() | new_processes, boolean(), [flag()]) -> term().
set(shared, Process, true, Flags) -> erlang:trace(Process, true, [{tracer, tracetap_nif, []} | Flags]);
set(shared, Process, false, Flags) -> erlang:trace(Process, false, Flags);
set({session, Session}, new_processes, On, Flags) -> trace:process(Session, new, On, Flags);
set({session, Session}, Pid, On, Flags) -> trace:process(Session, Pid, On, Flags).
