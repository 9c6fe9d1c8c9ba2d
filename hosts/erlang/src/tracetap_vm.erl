%% @private
%% @doc Arms and disarms the VM's tracing of calls. It runs in the server, and keeps what it has armed
%% in the server's dictionary.
%%
%% From OTP 27 that is done in trace sessions, which no other tool shares. Before, there is one set
%% of patterns and one tracer for each process: what another tool holds is left alone, and said.
-module(tracetap_vm).

-export([prepare/0, open/0, session/0, session/1, holder/3, has_global_pattern/1, arm/1, was_cleared/0, armed_on_load/0]).
-export([set_function/3, displaced/1]).
-export_type([session/0]).

%% The module `trace' came with OTP 27, and this is compiled on 25.
-dialyzer({nowarn_function, [open/0, is_armed/1, set_function/3]}).
%% OTP 25's spec of `trace_info/2' has a tracer module in another form than the function gives.
-dialyzer({no_match, holder/3}).

%% It is armed for as long as there is any tracer.
-define(WITNESS, {erlang, halt, 2}).

-type functions() :: mfa() | {module(), '_', '_'}.
%% Ports have a tracer state of their own. From OTP 27 that takes a session.
-type channel() :: call | port.
%% `only' disarms all of a module's functions but some.
-type change() :: {functions(), tracetap_spec:spec()} | {only, module(), [mfa()]}.
-type plan() :: #{calls := [change()], on_load := tracetap_spec:spec()}.
-type session() :: shared | {session, term()}.

%% @doc Loads what the server would otherwise have to wait for later.
-spec prepare() -> ok.
prepare() ->
    _ = code:ensure_modules_loaded([io_lib, io_lib_format, net_kernel, seq_trace] ++ [trace || has_sessions()]),
    ok.

-spec has_sessions() -> boolean().
has_sessions() ->
    list_to_integer(erlang:system_info(otp_release)) >= 27.

-spec open() -> ok.
open() ->
    _ = [
        put({session, Channel}, {session, trace:session_create(Name, {tracetap_nif, state(Channel)}, [])})
     || has_sessions(), {Channel, Name} <- [{call, tracetap},  {port, tracetap_ports}]
    ],
    ok.

-spec state(channel()) -> [] | port.
state(call) -> [];
state(Channel) -> Channel.

%% @doc The server's session, for the code that it runs.
-spec session() -> session().
session() ->
    session(call).

-spec session(channel()) -> session().
session(Channel) ->
    case get({session, Channel}) of
        undefined -> shared;
        Session -> Session
    end.

%% @doc Returns what was to be armed, and is another tool's.
-spec arm(plan()) -> [mfa() | on_load].
arm(#{calls := Calls, on_load := OnLoad}) ->
    WasCleared = was_cleared(),
    %% First, so that no module can be loaded unseen between the two.
    Loading = [arm_on_load(OnLoad) || OnLoad =/= armed_for_new_code()],
    Taken = lists:append(Loading ++ lists:map(fun change/1, Calls)),
    put(witness, case holder(session(), ?WITNESS, meta) of us -> armed; _ when WasCleared -> cleared; _ -> off end),
    Taken.

%% @doc Whether another tool has cleared every meta pattern since ours were set.
-spec was_cleared() -> boolean().
was_cleared() ->
    case get(witness) of
        armed -> holder(session(), ?WITNESS, meta) =:= nobody;
        Witness -> Witness =:= cleared
    end.

-spec armed_for_new_code() -> tracetap_spec:spec().
armed_for_new_code() ->
    case get(on_load) of
        undefined -> off;
        Spec -> Spec
    end.

%% @doc The modules that may still be armed whole, as they were when they were loaded.
-spec armed_on_load() -> [module()].
armed_on_load() ->
    [Module || Module <- erlang:loaded(), is_armed({Module, module_info, 0}), not is_as_planned(Module)].

%% `module_info/0' shows a module's having been armed on load, unless it is armed on purpose. A module
%% that is so as a whole has nothing to be trimmed.
-spec is_as_planned(module()) -> boolean().
is_as_planned(Module) ->
    get({whole, Module}) =:= erlang:get_module_info(Module, md5).

-spec arm_on_load(tracetap_spec:spec()) -> [mfa() | on_load].
arm_on_load(off) ->
    put(on_load, off),
    _ = [set_function(session(), on_load, off) || holder(session(), on_load, meta) =:= us],
    %% A module that was armed as it was loaded, and never called, is not known to be armed. Those
    %% that hold the library's hooks are known.
    Unknown = erlang:loaded() -- [erlang, erts_internal, init, proc_lib, application_master],
    lists:append([change({{Module, '_', '_'}, off}) || Module <- Unknown, is_armed({Module, module_info, 0})]);
arm_on_load(Spec) ->
    case is_taken(on_load) of
        true -> [on_load];
        false -> put(on_load, Spec), set_function(session(), on_load, Spec), []
    end.

-spec is_armed(mfa()) -> boolean().
is_armed(Function) ->
    case session() of
        %% The VM keeps a pattern, with no tracer, if that has fired while the library was not loaded.
        shared -> is_list(element(2, erlang:trace_info(Function, meta_match_spec))) andalso holder(shared, Function, meta) =/= another;
        {session, Session} -> not lists:member(trace:info(Session, Function, meta), [{meta, false}, {meta, undefined}])
    end.

-spec change(change()) -> [mfa()].
change({only, Module, Kept}) ->
    erase({whole, Module}),
    lists:append([change({Function, off}) || Function <- tracetap_code:loaded_functions(Module) -- Kept, is_armed(Function)]);
change({{Module, '_', '_'} = All, Spec}) ->
    erase({whole, Module}),
    _ = [put({whole, Module}, try erlang:get_module_info(Module, md5) catch error:badarg -> unloaded end) || Spec =/= off],
    Functions = [Function || session() =:= shared, Function <- tracetap_code:loaded_functions(Module)],
    case lists:any(fun(Function) -> would_disturb(Function, Spec) end, Functions) of
        true -> lists:append([change({Function, Spec}) || Function <- Functions]);
        false -> set_function(session(), All, Spec), []
    end;
change({{Module, _, _} = Function, Spec}) ->
    _ = [erase({whole, Module}) || Spec =:= off],
    case would_disturb(Function, Spec) of
        true ->
            [Function || Spec =/= off];
        false ->
            set_function(session(), Function, Spec),
            []
    end.

-spec would_disturb(mfa(), tracetap_spec:spec()) -> boolean().
would_disturb(Function, off) -> holder(session(), Function, meta) =:= another;
would_disturb(Function, _) -> is_taken(Function).

-spec is_taken(mfa() | on_load) -> boolean().
is_taken(What) ->
    holder(session(), What, meta) =:= another orelse has_global_pattern(What).

%% @doc Whether another tool has a global pattern here, as `dbg:tp/2' and `recon_trace' set. Before OTP 27
%% the VM erases that when a pattern of any other kind is set.
-spec has_global_pattern(mfa() | on_load) -> boolean().
has_global_pattern(What) ->
    session() =:= shared andalso erlang:trace_info(What, traced) =:= {traced, global}.

-spec set_function(session(), functions() | on_load, tracetap_spec:spec()) -> term().
set_function(shared, Functions, off) ->
    erlang:trace_pattern(Functions, false, [meta]);
set_function(shared, Functions, Spec) ->
    erlang:trace_pattern(Functions, tracetap_spec:match_spec(Spec), [{meta, tracetap_nif, []}]);
set_function({session, Session}, Functions, Spec) ->
    trace:function(Session, Functions, tracetap_spec:match_spec(Spec), [meta]).

%% @doc Those of these functions that are loaded and no longer ours, and `on_load' if that pattern is not.
-spec displaced([mfa()]) -> [mfa() | on_load].
displaced(Functions) ->
    IsLost = fun(What) -> erlang:trace_info(What, meta) =/= {meta, undefined} andalso holder(session(), What, meta) =/= us end,
    OnLoad = [on_load || armed_for_new_code() =/= off, IsLost(on_load)],
    _ = [put(on_load, off) || OnLoad =/= []],
    OnLoad ++ lists:filter(IsLost, Functions).

%% @doc Whose tracer a function, a process or a port has.
-spec holder(session(), functions() | on_load | pid() | port() | new_processes | new_ports, meta | tracer) -> us | nobody | another.
holder({session, _}, _, _) ->
    us;
holder(shared, What, Item) ->
    case erlang:trace_info(What, Item) of
        {Item, {tracetap_nif, State}} when not is_integer(State) -> us;
        {Item, None} when None =:= false; None =:= []; None =:= undefined -> nobody;
        undefined -> nobody;
        _ -> another
    end.
