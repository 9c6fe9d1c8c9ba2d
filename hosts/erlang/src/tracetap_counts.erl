%% @private
%% @doc Starts, reads and clears the VM's call counters. It runs in the server.
%%
%% Before OTP 27 a counter does not say whose it is, so the ones that are ours are listed in a table,
%% which the next server inherits if this one is killed.
-module(tracetap_counts).

-export([open/1, start/1, read/1, stop/1, replacing/1, clear_leftovers/0]).

%% The module `trace' came with OTP 27, and this is compiled on 25.
-dialyzer({nowarn_function, [set/2, count/1]}).

-type count() :: non_neg_integer() | none.

%% @doc `Heir' is the process that would be the next server.
-spec open(pid()) -> ok.
open(Heir) ->
    put(?MODULE, ets:new(?MODULE, [bag, private, {heir, Heir, ?MODULE}])),
    ok.

%% @doc Starts the counters that would give a tracer's own count, and returns 0 for each of those.
-spec start([mfa()]) -> [count()].
start(Functions) ->
    %% A counter cannot tell tracetap's own calls from the program's.
    Libraries = [Modules || Name <- [kernel, stdlib], {ok, Modules} <- [application:get_key(Name, modules)]],
    Own = maps:from_keys(lists:append([erlang:pre_loaded() | Libraries]), []),
    Start = fun({Module, _, _} = Function) ->
        case not is_map_key(Module, Own) andalso count(Function) =:= none andalso set(Function, true) of
            1 -> true = ets:insert(get(?MODULE), Function), 0;
            _ -> none
        end
    end,
    lists:map(Start, Functions).

-spec read([mfa()]) -> [count()].
read(Functions) ->
    lists:map(fun count/1, Functions).

-spec stop([mfa()]) -> [].
stop(Functions) ->
    _ = [{set(Function, false), ets:delete_object(get(?MODULE), Function)} || Function <- Functions],
    [].

%% @doc The module is about to be replaced, and the process that does it is waiting.
-spec replacing(term()) -> ok.
replacing(Module) ->
    Functions = ets:lookup(get(?MODULE), Module),
    ok = tracetap_nif:last_counts([erlang:append_element(Function, count(Function)) || Function <- Functions]),
    [] = stop(Functions),
    ok.

-spec clear_leftovers() -> ok.
clear_leftovers() ->
    receive
        {'ETS-TRANSFER', Table, _, ?MODULE} ->
            _ = [set(Function, false) || list_to_integer(erlang:system_info(otp_release)) < 27, Function <- ets:tab2list(Table)],
            true = ets:delete(Table),
            ok
    after 0 -> ok
    end.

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
