%% @private
%% @doc Starts, reads and clears the VM's call counters. It runs in the server, whose dictionary has each
%% counter that is ours, with its last reading.
%%
%% Before OTP 27 a counter does not say whose it is. One that another tool has is not started, and one that
%% another tool has started again since is left to that tool.
-module(tracetap_counts).

-export([start/1, read/1, stop/1, replacing/1]).

%% The module `trace' came with OTP 27, and this is compiled on 25.
-dialyzer({nowarn_function, [set/2, count/1]}).

-type count() :: non_neg_integer() | none.

%% @doc Starts the counters that would give a tracer's own count, and returns 0 for each of those.
-spec start([mfa()]) -> [count()].
start(Functions) ->
    %% A counter cannot tell tracetap's own calls from the program's.
    Libraries = [Modules || Name <- [kernel, stdlib], {ok, Modules} <- [application:get_key(Name, modules)]],
    Own = maps:from_keys(lists:append([erlang:pre_loaded() | Libraries]), []),
    Free = [Function || {Module, _, _} = Function <- Functions, not is_map_key(Module, Own), is_free(Function)],
    %% They are noted first, in case the server is killed as it starts them.
    ok = note(maps:merge(ours(), maps:from_keys(Free, 0))),
    ok = note(maps:without([Function || Function <- Free, set(Function, true) =/= 1], ours())),
    [maps:get(Function, ours(), none) || Function <- Functions].

-spec is_free(mfa()) -> boolean().
is_free(Function) ->
    count(Function) =:= none andalso not is_counted_whole(Function) andalso not tracetap_vm:has_global_pattern(Function).

-spec read([mfa()]) -> [count()].
read(Functions) ->
    Counts = [{Function, own_count(Function)} || Function <- Functions],
    put(?MODULE, maps:merge(ours(), maps:from_list(Counts))),
    _ = [note(maps:without(Lost, ours())) || [_ | _] = Lost <- [[Function || {Function, none} <- Counts]]],
    [Count || {_, Count} <- Counts].

%% A tool that starts a counter sets it back to 0.
-spec own_count(mfa()) -> count().
own_count(Function) ->
    case {ours(), is_counted_whole(Function) orelse count(Function)} of
        {#{Function := Last}, Count} when is_integer(Count), Count >= Last -> Count;
        _ -> none
    end.

%% Whether another tool counts all of the function's module, as `cprof' usually does.
-spec is_counted_whole(mfa()) -> boolean().
is_counted_whole({Module, _, _}) ->
    Witness = {Module, module_info, 0},
    tracetap_vm:session() =:= shared andalso not is_map_key(Witness, ours()) andalso count(Witness) =/= none.

-spec stop([mfa()]) -> [].
stop(Functions) ->
    _ = [set(Function, false) || Function <- [Its || Its <- Functions, own_count(Its) =/= none]],
    ok = note(maps:without(Functions, ours())),
    [].

%% @doc The module is about to be replaced, which erases its counters.
-spec replacing(term()) -> ok.
replacing(Module) ->
    Functions = [Function || {Its, _, _} = Function <- maps:keys(ours()), Its =:= Module],
    ok = tracetap_nif:last_counts([erlang:append_element(Function, own_count(Function)) || Function <- Functions]),
    [] = stop(Functions),
    ok.

-spec ours() -> #{mfa() => count()}.
ours() ->
    case get(?MODULE) of
        undefined -> #{};
        Ours -> Ours
    end.

-spec note(#{mfa() => count()}) -> ok.
note(Ours) ->
    put(?MODULE, Ours),
    tracetap_nif:note(counters, maps:keys(Ours)).

-spec set(mfa(), boolean()) -> non_neg_integer().
set(Function, On) ->
    case tracetap_vm:session() of
        shared -> erlang:trace_pattern(Function, On, [call_count]);
        {session, Session} -> trace:function(Session, Function, On, [call_count])
    end.

-spec count(mfa()) -> count().
count(Function) ->
    {call_count, Count} =
        case tracetap_vm:session() of
            shared -> erlang:trace_info(Function, call_count);
            {session, Session} -> trace:info(Session, Function, call_count)
        end,
    if
        is_integer(Count) -> Count;
        true -> none
    end.
