%% @private
%% @doc Measures what this VM, on this machine, spends on an event. It runs in the server.
-module(tracetap_remote_cost).

-export([measure/0, specimen/0]).

-define(CALLS, 200).
-define(ROUNDS, 15).

%% @doc The nanoseconds for a call whose event the library declines, as it does all of the server's.
-spec measure() -> non_neg_integer().
measure() ->
    Specimen = {?MODULE, specimen, 0},
    Bare = quickest(),
    _ = erlang:trace_pattern(Specimen, true, [{meta, tracetap_nif, []}]),
    Traced = quickest(),
    _ = erlang:trace_pattern(Specimen, false, [meta]),
    max(0, Traced - Bare) div ?CALLS.

-spec specimen() -> ok.
specimen() ->
    ok.

-spec quickest() -> integer().
quickest() ->
    lists:min([round_time() || _ <- lists:seq(1, ?ROUNDS)]).

-spec round_time() -> integer().
round_time() ->
    Start = erlang:monotonic_time(nanosecond),
    repeat(?CALLS),
    erlang:monotonic_time(nanosecond) - Start.

-spec repeat(non_neg_integer()) -> ok.
repeat(0) ->
    ok;
repeat(Calls) ->
    ok = ?MODULE:specimen(),
    repeat(Calls - 1).
