%% @private
%% @doc Undoes all that a server had armed, once that server has ended or has been given up on.
%%
%% By then `init:restart/0' or a purge may have taken every process and module of tracetap's. So this
%% module calls none of the others, and is not loaded with them. The native library keeps its code, and
%% has a process of the kernel's load and run it; `nif/src/vm/cleanup.rs' is that half.
-module(tracetap_cleanup).

-export([run/1]).

-include("tracetap_guest.hrl").

%% @doc The library follows its progress by its registered name.
-spec run(Server :: pid()) -> term().
run(Server) ->
    true = group_leader(whereis(init), self()),
    _ = process_flag(priority, high),
    true = register(tracetap_cleaning, self()),
    %% Its trace sessions, its helpers and their system monitor go with it.
    Monitor = monitor(process, Server),
    true = exit(Server, kill),
    receive
        {'DOWN', Monitor, process, _, _} -> ok
    after 5000 -> ok
    end,
    _ = [clear_shared() || list_to_integer(erlang:system_info(otp_release)) < 27],
    _ = [persistent_term:put(Switch, false) || {{tracetap_probe, Switch}, _} <- persistent_term:get(), persistent_term:get(Switch, false)],
    true = unregister(tracetap_cleaning),
    true = register(tracetap_cleaned, self()),
    receive
        seen -> ok
    after 60_000 -> ok
    end,
    true = unregister(tracetap_cleaned),
    _ = process_flag(priority, normal),
    leave().

%%% Before OTP 27, where tools share one set of patterns and flags

-spec clear_shared() -> ok.
clear_shared() ->
    _ = [erlang:trace_pattern(on_load, false, [meta]) || is_ours(on_load)],
    lists:foreach(fun clear_flags/1, [new_processes, new_ports]),
    _ = [erlang:trace_pattern(Event, true, []) || Event <- [send, 'receive'], has_our_spec(Event)],
    lists:foreach(fun clear_module/1, erlang:loaded()),
    _ = process_flag(priority, normal),
    lists:foreach(fun clear_flags/1, erlang:ports() ++ processes()).

%% Each change pauses the VM a little, so a module is cleared at once unless another tool has a part of it.
-spec clear_module(module()) -> ok.
clear_module(Module) ->
    Traced = [Function || Function <- functions(Module), is_meta_traced(Function)],
    Patterns =
        case lists:partition(fun is_ours/1, Traced) of
            {[_ | _], []} -> [{Module, '_', '_'}];
            {Ours, _} -> Ours
        end,
    lists:foreach(fun(Pattern) -> erlang:trace_pattern(Pattern, false, [meta]) end, Patterns).

-spec functions(module()) -> [mfa()].
functions(Module) ->
    try
        [{Module, Name, Arity} || Kind <- [functions, exports], {Name, Arity} <- erlang:get_module_info(Module, Kind)]
    catch
        %% It has just been deleted.
        error:badarg -> []
    end.

-spec is_meta_traced(mfa() | on_load) -> boolean().
is_meta_traced(What) ->
    is_list(element(2, erlang:trace_info(What, meta_match_spec))).

%% A pattern whose tracer has gone is of no use to anyone, and still slows each call.
-dialyzer({no_match, [is_ours/1, clear_flags/1]}).
-spec is_ours(mfa() | on_load) -> boolean().
is_ours(What) ->
    case erlang:trace_info(What, meta) of
        {meta, {tracetap_nif, State}} -> not is_integer(State);
        {meta, []} -> true;
        _ -> false
    end.

%% See `tracetap_probes:spec/2'.
-spec has_our_spec(send | 'receive') -> boolean().
has_our_spec(Event) ->
    case erlang:trace_info(Event, match_spec) of
        {match_spec, [_ | _] = Spec} -> lists:last(Spec) =:= {'_', [], [{message, tracetap}]};
        _ -> false
    end.

%% A tracer whose state is a number is one that the user has given to the VM. Being asked makes the VM drop
%% a tracer whose module has gone.
-spec clear_flags(pid() | port() | new_processes | new_ports) -> term().
clear_flags(Task) ->
    try
        [erlang:trace(Task, false, [all]) || {tracer, {tracetap_nif, State}} <- [erlang:trace_info(Task, tracer)], not is_integer(State)]
    catch
        %% It has just ended.
        error:badarg -> []
    end.

%%% On every release

%% It ends in a tail call, since a process that is in a purged module is killed.
-spec leave() -> term().
leave() ->
    Others =
        case [Module || {Module, ?GUEST ++ _} <- code:all_loaded()] of
            [] -> [{tracetap_server, ensure_started, []} || erlang:module_loaded(tracetap_nif), erlang:module_loaded(tracetap_server)];
            Guests -> [{code, Step, [Module]} || is_deserted(), Module <- Guests, Step <- [purge, delete, purge]]
        end,
    %% There is old code if the module was loaded already, as it is in an embedded release.
    Own = [{erlang, delete_module, [?MODULE]} || not erlang:check_old_code(?MODULE)] ++ [{erlang, purge_module, [?MODULE]}],
    {Modules, Functions, Arguments} = lists:unzip3(Own ++ Others),
    lists:zipwith3(fun erlang:apply/3, Modules, Functions, Arguments).

%% A relay that still runs removes the guests itself. Its name is the lock on doing that.
-spec is_deserted() -> boolean().
is_deserted() ->
    try
        whereis(tracetap_server) =:= undefined andalso register(tracetap_remote, self())
    catch
        error:badarg -> false
    end.
