%% Workloads for the tests of the D language.
-module(script_work).
-export([migrate/0, keys/0, requests/0, values/0, short_lives/0, steps/1]).
-export([timed/2, step/1, handle/1]).

%% Prints, for each call of timed/2, the nanoseconds that it took as seen from inside and outside.
migrate() ->
    Times = in_parallel(fun(Worker) -> [time_call(Worker + N) || N <- lists:seq(1, 10)] end, 20),
    [io:format("call ~b ~b~n", [Inside, Outside]) || {Inside, Outside} <- lists:append(Times)].

time_call(N) ->
    move_to(1 + N rem 2),
    Start = now_ns(),
    Inside = ?MODULE:timed(2 - N rem 2, 1 bsl (N rem 5)),
    {Inside, now_ns() - Start}.

timed(Scheduler, Milliseconds) ->
    Start = now_ns(),
    move_to(Scheduler),
    timer:sleep(Milliseconds),
    now_ns() - Start.

move_to(Scheduler) ->
    process_flag(scheduler, Scheduler),
    erlang:yield(),
    Scheduler = erlang:system_info(scheduler_id).

now_ns() -> erlang:monotonic_time(nanosecond).

%% Calls step/1 with ten million different numbers, and prints how much the VM grew meanwhile.
keys() ->
    Before = peak_kilobytes(),
    steps(10000000),
    io:format("grew ~b~n", [peak_kilobytes() - Before]).

steps(0) -> ok;
steps(N) -> ?MODULE:step(N), steps(N - 1).

step(Value) -> Value.

peak_kilobytes() ->
    {ok, Status} = file:read_file("/proc/self/status"),
    {match, [Peak]} = re:run(Status, "VmHWM:\\s*(\\d+)", [{capture, [1], binary}]),
    binary_to_integer(Peak).

%% Forty requests at once, of which every tenth fails.
requests() ->
    in_parallel(fun(N) -> catch ?MODULE:handle(N) end, 40).

handle(N) ->
    ?MODULE:step({N, parse}),
    erlang:yield(),
    ?MODULE:step({N, store}),
    N rem 10 =/= 0 orelse error(refused).

values() ->
    [?MODULE:step(Value) || Value <- [
        #{id => 7, <<"name">> => <<"tea"/utf8>>, 3 => [a, 'B c', "chars"]},
        {call, <<"\e[2J">>},
        'Elixir.Shop',
        <<"чай"/utf8>>,
        lists:seq(1, 2000000),
        -5
    ]].

%% Processes without end, but few at a time.
short_lives() ->
    in_parallel(fun ?MODULE:step/1, 20),
    timer:sleep(1),
    short_lives().

in_parallel(Work, Count) ->
    Monitors = [spawn_monitor(fun() -> exit({done, Work(N)}) end) || N <- lists:seq(1, Count)],
    [receive {'DOWN', Monitor, process, _, {done, Result}} -> Result end || {_, Monitor} <- Monitors].
