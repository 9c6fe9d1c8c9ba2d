%% @private
%% @doc Arms and disarms the VM's own tracing.
%%
%% From OTP 27 that is done in a trace session, which no other tool shares. Before, there is one set
%% of patterns and one tracer for each process: what another tool holds is left alone, and said.
-module(tracetap_vm).

-export([open/0, session/0, holder/3, arm/2, clear_leftovers/0]).
-export_type([vm/0, session/0]).

%% The module `trace' came with OTP 27, and this is compiled on 25.
-dialyzer({nowarn_function, [open/0, is_armed/2, set_function/3, set_process/4]}).
%% OTP 25's spec of `trace_info/2' has a tracer module in another form than the function gives.
-dialyzer({no_match, holder/3}).

-define(TRACER, {tracetap_nif, []}).


%% `returns' lists the processes whose returns are withheld.
-type mode() :: off | entries | {returns, [pid()]}.
-type functions() :: mfa() | {module(), '_', '_'}.
-type flag() :: send | 'receive' | procs | running | garbage_collection.

%% `calls' has only what has changed.
-type plan() :: #{calls := [{functions(), mode()}], on_load := mode(), flags := [flag()]}.
-type warning() :: {calls | flags, unicode:chardata()}.
-type session() :: shared | {session, term()}.

-record(vm, {session :: session(), on_load = off :: mode(), flags = [] :: [flag()]}).
-opaque vm() :: #vm{}.

-spec open() -> vm().
open() ->
    case list_to_integer(erlang:system_info(otp_release)) >= 27 of
        true ->
            put(session, {session, trace:session_create(tracetap, ?TRACER, [])}),
            #vm{session = session()};
        false ->
            #vm{session = shared}
    end.

%% @doc The server's session, for the code that it runs.
-spec session() -> session().
session() ->
    case get(session) of
        undefined -> shared;
        Session -> Session
    end.

-spec arm(plan(), vm()) -> {[warning()], vm()}.
arm(#{calls := Calls, on_load := OnLoad, flags := Flags}, #vm{session = Session} = Vm) ->
    %% First, so that no module can be loaded unseen between the two.
    Loading = [arm_on_load(Session, OnLoad) || OnLoad =/= Vm#vm.on_load],
    Calling = [arm_functions(Session, Functions, Mode) || {Functions, Mode} <- Calls],
    Changes = [{true, Flags -- Vm#vm.flags}, {false, Vm#vm.flags -- Flags}],
    Flagging = [arm_processes(Session, On, Changed) || {On, [_ | _] = Changed} <- Changes],
    {lists:flatten([Loading, Calling, Flagging]), Vm#vm{on_load = OnLoad, flags = Flags}}.

%% @doc Disarms what a killed server left armed. A session goes by itself.
-spec clear_leftovers() -> ok.
clear_leftovers() ->
    Calls = [{{Module, '_', '_'}, off} || Module <- erlang:loaded(), has_our_pattern(Module)],
    Unknown = #vm{session = shared, on_load = entries, flags = [send, 'receive', procs, running, garbage_collection]},
    _ = arm(#{calls => Calls, on_load => off, flags => []}, Unknown),
    tracetap_probes:clear_leftovers().

-spec has_our_pattern(module()) -> boolean().
has_our_pattern(Module) ->
    lists:any(fun(Function) -> holder(shared, Function, meta) =:= us end, loaded_functions(Module)).

-spec loaded_functions(module()) -> [mfa()].
loaded_functions(Module) ->
    Listings = [Listed || erlang:module_loaded(Module), {_, _, Listed} <- tracetap_code:functions(atom_to_binary(Module))],
    [{Module, Name, Arity} || Listed <- Listings, {Name, Arity} <- Listed].

%%% Calls

-spec arm_on_load(session(), mode()) -> [warning()].
arm_on_load(Session, off) ->
    [set_function(Session, on_load, off) || holder(Session, on_load, meta) =:= us],
    disarm_loaded(Session),
    [];
arm_on_load(Session, Mode) ->
    case holder(Session, on_load, meta) of
        another -> [{calls, "another tool traces code as it is loaded, so code that is loaded from now on is not traced"}];
        _ -> set_function(Session, on_load, Mode), []
    end.

%% A module that was armed as it was loaded, and never called, is not known to be armed. The three
%% that are always loaded are known, and hold the library's hooks.
-spec disarm_loaded(session()) -> ok.
disarm_loaded(Session) ->
    IsOurs = fun(Module) -> is_armed(Session, {Module, module_info, 0}) end,
    lists:foreach(fun(Module) -> arm_functions(Session, {Module, '_', '_'}, off) end, lists:filter(IsOurs, erlang:loaded() -- [erlang, init, proc_lib])).

-spec is_armed(session(), mfa()) -> boolean().
is_armed(shared, Function) ->
    holder(shared, Function, meta) =:= us;
is_armed({session, Session}, Function) ->
    not lists:member(trace:info(Session, Function, meta), [{meta, false}, {meta, undefined}]).

-spec arm_functions(session(), functions(), mode()) -> [warning()].
arm_functions(shared, {Module, '_', '_'} = All, Mode) ->
    Functions = loaded_functions(Module),
    case lists:any(fun(Function) -> holder(shared, Function, meta) =:= another end, Functions) of
        true -> lists:flatmap(fun(Function) -> arm_functions(shared, Function, Mode) end, Functions);
        false -> set_function(shared, All, Mode), []
    end;
arm_functions(Session, {Module, Name, Arity} = Functions, Mode) ->
    case holder(Session, Functions, meta) of
        another -> [{calls, io_lib:format("another tool meta-traces ~tw:~tw/~w, so its probes do not fire", [Module, Name, Arity])} || Mode =/= off];
        _ -> set_function(Session, Functions, Mode), []
    end.

-spec set_function(session(), functions() | on_load, mode()) -> term().
set_function(shared, Functions, off) -> erlang:trace_pattern(Functions, false, [meta]);
set_function(shared, Functions, Mode) -> erlang:trace_pattern(Functions, match_spec(Mode), [{meta, tracetap_nif, []}]);
set_function({session, Session}, Functions, Mode) -> trace:function(Session, Functions, match_spec(Mode), [meta]).

%% The message tells the library whether the VM has pushed a frame for the call's return.
-spec match_spec(mode()) -> boolean() | [tuple()].
match_spec(off) ->
    false;
match_spec(entries) ->
    true;
match_spec({returns, Withheld}) ->
    Held = [{'_', [{is_map_key, {self}, {const, maps:from_keys(Withheld, [])}}], [{message, held}]} || Withheld =/= []],
    Held ++ [{'_', [], [{message, returns}, {exception_trace}]}].

%%% Processes

%% One process at a time, since `all' stops the whole VM for as long as it takes.
-spec arm_processes(session(), boolean(), [flag()]) -> [warning()].
arm_processes(Session, On, Flags) ->
    New = arm_process(Session, new_processes, On, Flags),
    Lacking = [Pid || Pid <- processes(), Pid =/= self() orelse not On, arm_process(Session, Pid, On, Flags) =:= another],
    [{flags, "another tool traces new processes, so only their calls are seen"} || On, New =:= another] ++
        [
            {flags, io_lib:format("another tool traces ~w of the processes, so only their calls are seen: ~W", [length(Lacking), Lacking, 10])}
         || On, Lacking =/= []
        ].

-spec arm_process(session(), pid() | new_processes, boolean(), [flag()]) -> ok | another.
arm_process(Session, Process, On, Flags) ->
    try
        case holder(Session, Process, tracer) of
            another -> another;
            nobody when not On -> ok;
            _ -> set_process(Session, Process, On, Flags), ok
        end
    catch
        %% It has just ended.
        error:badarg -> ok
    end.

-spec set_process(session(), pid() | new_processes, boolean(), [flag()]) -> term().
set_process(shared, Process, true, Flags) -> erlang:trace(Process, true, [{tracer, tracetap_nif, []} | Flags]);
set_process(shared, Process, false, Flags) -> erlang:trace(Process, false, Flags);
set_process({session, Session}, new_processes, On, Flags) -> trace:process(Session, new, On, Flags);
set_process({session, Session}, Pid, On, Flags) -> trace:process(Session, Pid, On, Flags).

%% Whose tracer a function or a process has.
-spec holder(session(), functions() | on_load | pid() | new_processes, meta | tracer) -> us | nobody | another.
holder({session, _}, _, _) ->
    us;
holder(shared, What, Item) ->
    case erlang:trace_info(What, Item) of
        {Item, ?TRACER} -> us;
        {Item, None} when None =:= false; None =:= []; None =:= undefined -> nobody;
        undefined -> nobody;
        _ -> another
    end.
