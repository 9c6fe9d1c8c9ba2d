%% @private
%% @doc Finds how deep a stack a match spec can take. It runs in the server.
-module(tracetap_stack).

-export([depth/0]).

%% The most that `backtrace_depth' can be.
-define(MAX_DEPTH, 64).

%% @doc It is 0 on OTP 25, where a match spec can take none.
-spec depth() -> non_neg_integer().
depth() ->
    case erlang:system_info(otp_release) of
        "25" -> 0;
        _ -> max(1, depth(?MAX_DEPTH))
    end.

%% The VM tells its depth only to one who sets it, so this measures a deep stack. The frames alternate,
%% since equal ones count once.
-spec depth(non_neg_integer()) -> non_neg_integer().
depth(0) ->
    {current_stacktrace, Frames} = process_info(self(), current_stacktrace),
    length(Frames);
depth(Calls) when Calls rem 2 =:= 0 ->
    min(?MAX_DEPTH, depth(Calls - 1));
depth(Calls) ->
    abs(depth(Calls - 1)).
