%% How long a node of 500,000 processes stands still as it is attached to, and detached from.
-module(attach).

-export([pauses/0, idle/0, specimen/0, longest_pause/1]).

-define(PROCESSES, 500_000).
-define(ROUNDS, 3).

%% Prints each case and its longest pause in milliseconds, round by round.
pauses() ->
    [spawn(?MODULE, idle, []) || _ <- lists:seq(1, ?PROCESSES)],
    garbage_collect(),
    Cases = [
        {"nothing", fun() -> timer:sleep(2000) end},
        {"calls", fun() -> tracetap("erlang:attach:specimen:function-entry | counter by=task") end},
        {"calls and returns of a module", fun() -> tracetap("erlang:lists::function-* | counter by=task") end},
        {"messages of every process", fun() -> tracetap("erlang:::message-send | counter") end},
        {"erlang:trace(all, ...)", fun trace_all/0}
    ],
    First = {"the first attach, which loads the host", fun() -> tracetap("BEGIN | counter") end},
    Rounds = lists:append(lists:duplicate(?ROUNDS, Cases)),
    [io:format("~s\t~.2f~n", [Name, longest_pause(Work)]) || {Name, Work} <- [First | Rounds]].

idle() ->
    receive
        stop -> ok
    end.

specimen() ->
    ok.

%% Until the relay has ended, which is the last thing to happen.
tracetap(Pipeline) ->
    Arguments = ["-q", "--node", os:getenv("BENCH_NODE"), "--duration", "100ms", "-o", "/dev/null", "-t", Pipeline],
    Port = open_port({spawn_executable, "../tracetap"}, [{args, Arguments}, exit_status]),
    receive
        {Port, {exit_status, Status}} -> 0 = Status
    end,
    Monitor = monitor(process, tracetap_remote),
    receive
        {'DOWN', Monitor, process, _, _} -> ok
    end.

trace_all() ->
    Tracer = spawn(?MODULE, idle, []),
    erlang:trace(all, true, [send, {tracer, Tracer}]),
    erlang:trace(all, false, [send]),
    Tracer ! stop.

%% An ordinary process on each scheduler sleeps a millisecond at a time, and notes how late it wakes.
longest_pause(Work) ->
    Self = self(),
    Start = fun(Scheduler) -> spawn_opt(fun() -> tick(Self, now_us(), 0) end, [{scheduler, Scheduler}]) end,
    Tickers = lists:map(Start, lists:seq(1, erlang:system_info(schedulers_online))),
    timer:sleep(10),
    Work(),
    [Ticker ! stop || Ticker <- Tickers],
    lists:max([receive {Ticker, Longest} -> Longest end || Ticker <- Tickers]) / 1000.

tick(Owner, Last, Longest) ->
    receive
        stop -> Owner ! {self(), max(Longest, now_us() - Last - 1000)}
    after 1 ->
        Now = now_us(),
        tick(Owner, Now, max(Longest, Now - Last - 1000))
    end.

now_us() ->
    erlang:monotonic_time(microsecond).
