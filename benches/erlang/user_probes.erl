%% The cost of a user-defined probe. Each result is a line: a name, a tab, a number.
-module(user_probes).

-export([speed/0, traced/2]).
-include("tracetap.hrl").

-define(EVENTS, 5000).
-define(ROUNDS, 300).
-define(FUNCTION, {?MODULE, traced, 2}).

traced(_, _) -> ok.

idle(0) -> ok;
idle(N) -> idle(N - 1).

call(0) -> ok;
call(N) -> ?MODULE:traced(<<"tea">>, N), call(N - 1).

fire(0) -> ok;
fire(N) -> ?TRACETAP_FIRE(bench, sold, [<<"tea">>, N]), fire(N - 1).

%% A case arms the VM, and returns a fun that disarms it and checks what was seen.
cases() ->
    Nothing = fun() -> fun() -> ok end end,
    [
        {"no probe", fun idle/1, Nothing},
        {"floor", fun call/1, fun floor/0},
        {"off", fun fire/1, Nothing},
        {"counter", fun fire/1, tracetap("counter")},
        {"counter by=args.item", fun fire/1, tracetap("counter by=args.item")}
    ].

speed() ->
    {module, floor} = code:ensure_loaded(floor),
    ok = tracetap_probe:declare(bench, #{sold => [{item, text}, {cents, integer}]}),
    io:format("OTP\t~s~n", [erlang:system_info(otp_release)]),
    [io:format("~s\t~f~n", [Name, time(Loop, Arm)]) || _ <- lists:seq(1, ?ROUNDS), {Name, Loop, Arm} <- cases()].

time(Loop, Arm) ->
    Disarm = Arm(),
    {_, Monitor} = spawn_monitor(fun() ->
        Start = erlang:monotonic_time(nanosecond),
        Loop(?EVENTS),
        exit(erlang:monotonic_time(nanosecond) - Start)
    end),
    receive {'DOWN', Monitor, _, _, Time} -> Disarm(), Time / ?EVENTS end.

floor() ->
    1 = erlang:trace_pattern(?FUNCTION, true, [{meta, floor, []}]),
    fun() -> erlang:trace_pattern(?FUNCTION, false, [meta]) end.

tracetap(Backend) ->
    fun() ->
        {ok, Tracer} = tracetap:attach("bench:::sold | " ++ Backend, #{max_overhead => 100}),
        fun() -> {ok, #{rows := [#{count := ?EVENTS}], dropped := 0}} = tracetap:detach(Tracer) end
    end.
