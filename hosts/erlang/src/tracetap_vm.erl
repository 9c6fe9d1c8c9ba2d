%% @private
%% @doc Arms and disarms the VM's tracing of calls. It runs in the server, and keeps what it has armed
%% in the server's dictionary.
%%
%% From OTP 27 that is done in trace sessions, which no other tool shares. Before, there is one set
%% of patterns and one tracer for each process: what another tool holds is left alone, and said.
-module(tracetap_vm).

-export([open/0, session/0, holder/3, arm/1, armed_on_load/0, clear_leftovers/0]).
-export_type([session/0]).

%% The module `trace' came with OTP 27, and this is compiled on 25.
-dialyzer({nowarn_function, [open/0, is_armed/1, set_function/4]}).
%% OTP 25's spec of `trace_info/2' has a tracer module in another form than the function gives.
-dialyzer({no_match, holder/3}).

-type functions() :: mfa() | {module(), '_', '_'}.
%% The library's hooks have a tracer state of their own, which from OTP 27 takes a session of their own.
-type channel() :: call | hook.
%% `only' disarms all of a module's functions but some.
-type change() :: {channel(), functions(), tracetap_spec:spec()} | {only, module(), [mfa()]}.
-type plan() :: #{calls := [change()], on_load := tracetap_spec:spec()}.
-type session() :: shared | {session, term()}.

-spec open() -> ok.
open() ->
    _ = [
        put({session, Channel}, {session, trace:session_create(Name, {tracetap_nif, state(Channel)}, [])})
     || list_to_integer(erlang:system_info(otp_release)) >= 27, {Channel, Name} <- [{call, tracetap}, {hook, tracetap_hooks}]
    ],
    ok.

-spec state(channel()) -> [] | hook.
state(call) -> [];
state(hook) -> hook.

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

%% @doc Returns warnings.
-spec arm(plan()) -> [unicode:chardata()].
arm(#{calls := Calls, on_load := OnLoad}) ->
    %% First, so that no module can be loaded unseen between the two.
    Loading = [arm_on_load(OnLoad) || OnLoad =/= armed_for_new_code()],
    put(on_load, OnLoad),
    lists:append(Loading ++ lists:map(fun change/1, Calls)).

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

%% @doc Disarms what a killed server left armed. A session goes by itself.
-spec clear_leftovers() -> ok.
clear_leftovers() ->
    IsOurs = fun(Function) -> holder(shared, Function, meta) =:= us end,
    Calls = [{call, {Module, '_', '_'}, off} || Module <- erlang:loaded(), lists:any(IsOurs, tracetap_code:loaded_functions(Module))],
    put(on_load, unknown),
    _ = arm(#{calls => Calls, on_load => off}),
    _ = tracetap_stack:arm(0),
    ok = tracetap_counts:clear_leftovers(),
    ok = tracetap_flags:clear_leftovers(),
    tracetap_probes:clear_leftovers().

-spec arm_on_load(tracetap_spec:spec()) -> [unicode:chardata()].
arm_on_load(off) ->
    _ = [set_function(session(), call, on_load, off) || holder(session(), on_load, meta) =:= us],
    %% A module that was armed as it was loaded, and never called, is not known to be armed. Those
    %% that hold the library's hooks are known.
    Unknown = erlang:loaded() -- [erlang, init, proc_lib, code, application_master],
    lists:append([change({call, {Module, '_', '_'}, off}) || Module <- Unknown, is_armed({Module, module_info, 0})]);
arm_on_load(Spec) ->
    case holder(session(), on_load, meta) of
        another -> ["another tool traces code as it is loaded, so code that is loaded from now on is not traced"];
        _ -> set_function(session(), call, on_load, Spec), []
    end.

-spec is_armed(mfa()) -> boolean().
is_armed(Function) ->
    case session() of
        shared -> holder(shared, Function, meta) =:= us;
        {session, Session} -> not lists:member(trace:info(Session, Function, meta), [{meta, false}, {meta, undefined}])
    end.

-spec change(change()) -> [unicode:chardata()].
change({only, Module, Kept}) ->
    erase({whole, Module}),
    lists:append([change({call, Function, off}) || Function <- tracetap_code:loaded_functions(Module) -- Kept, is_armed(Function)]);
change({call, {Module, '_', '_'} = All, Spec}) ->
    erase({whole, Module}),
    _ = [put({whole, Module}, try erlang:get_module_info(Module, md5) catch error:badarg -> unloaded end) || Spec =/= off],
    Functions = [Function || session() =:= shared, Function <- tracetap_code:loaded_functions(Module)],
    case lists:any(fun(Function) -> holder(shared, Function, meta) =:= another end, Functions) of
        true -> lists:append([change({call, Function, Spec}) || Function <- Functions]);
        false -> set_function(session(), call, All, Spec), []
    end;
change({Channel, {Module, Name, Arity} = Function, Spec}) ->
    _ = [erase({whole, Module}) || Spec =:= off],
    case holder(session(), Function, meta) of
        another ->
            [io_lib:format("another tool meta-traces ~tw:~tw/~w, so its probes do not fire", [Module, Name, Arity]) || Spec =/= off];
        _ ->
            set_function(session(Channel), Channel, Function, Spec),
            _ = [set_function(session(), call, Function, off) || session(Channel) =/= session(), is_armed(Function)],
            []
    end.

-spec set_function(session(), channel(), functions() | on_load, tracetap_spec:spec()) -> term().
set_function(shared, _, Functions, off) ->
    erlang:trace_pattern(Functions, false, [meta]);
set_function(shared, Channel, Functions, Spec) ->
    erlang:trace_pattern(Functions, tracetap_spec:match_spec(Spec), [{meta, tracetap_nif, state(Channel)}]);
set_function({session, Session}, _, Functions, Spec) ->
    trace:function(Session, Functions, tracetap_spec:match_spec(Spec), [meta]).

%% @doc Whose tracer a function, a process or a port has.
-spec holder(session(), functions() | on_load | pid() | port() | new_processes | new_ports, meta | tracer) -> us | nobody | another.
holder({session, _}, _, _) ->
    us;
holder(shared, What, Item) ->
    case erlang:trace_info(What, Item) of
        {Item, {tracetap_nif, State}} when State =:= []; State =:= hook -> us;
        {Item, None} when None =:= false; None =:= []; None =:= undefined -> nobody;
        undefined -> nobody;
        _ -> another
    end.
