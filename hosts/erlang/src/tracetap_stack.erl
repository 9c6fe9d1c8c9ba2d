%% @private
%% @doc Gets the VM ready to give the stacks of calls. It runs in the server.
-module(tracetap_stack).

-export([arm/1]).

%% The most that `backtrace_depth' can be.
-define(DEEPEST, 64).

%% @doc Returns the depth at which a match spec's stack is cut; or 0 on OTP 25, where it can take none.
-spec arm(Frames :: non_neg_integer()) -> non_neg_integer().
arm(Frames) ->
    case erlang:system_info(otp_release) of
        "25" -> prove_walk(), 0;
        _ -> max(1, set_depth(min(Frames, ?DEEPEST)))
    end.

-spec prove_walk() -> term().
prove_walk() ->
    {current_stacktrace, Frames} = process_info(self(), current_stacktrace),
    %% The first is this function, at another line.
    [tracetap_nif:prove_walk(tl(Frames)) || length(Frames) > 1].

%% The depth also cuts the stacks of the program's own exceptions, so it is only ever raised, and only
%% on request. What it was is in the server's dictionary, and is noted for `tracetap_cleanup'.
-spec set_depth(non_neg_integer()) -> non_neg_integer().
set_depth(Frames) ->
    Now = depth(?DEEPEST),
    Own =
        case get(?MODULE) of
            {Before, Now} -> Before;
            _ -> Now
        end,
    Depth = max(Own, Frames),
    put(?MODULE, {Own, Depth}),
    _ = [tracetap_nif:note(depth, {Own, Depth}) || Depth =/= Own],
    _ = [erlang:system_flag(backtrace_depth, Depth) || Depth =/= Now],
    _ = [tracetap_nif:note(depth, none) || Depth =:= Own],
    Depth.

%% The VM tells its depth only to one who sets it, so this measures a deep stack. The frames alternate,
%% since equal ones count once.
-spec depth(non_neg_integer()) -> non_neg_integer().
depth(0) ->
    {current_stacktrace, Frames} = process_info(self(), current_stacktrace),
    length(Frames);
depth(Calls) when Calls rem 2 =:= 0 ->
    min(?DEEPEST, depth(Calls - 1));
depth(Calls) ->
    abs(depth(Calls - 1)).
