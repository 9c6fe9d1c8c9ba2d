%% A program in which a different process leads each column of `tracetap top'.
-module(bustle).

-export([run/0]).

run() ->
    Start = fun(Name, Fun) -> register(Name, spawn(Fun)) end,
    Start(listener, fun Listen() -> receive Message -> watched:one(Message), Listen() end end),
    Start(ticker, fun() -> every(10, fun() -> [listener ! tick || _ <- lists:seq(1, 20)] end) end),
    Start(spinner, fun() -> every(10, fun() -> spin(10000000) end) end),
    Start(collector, fun() -> Load = lists:seq(1, 100000), every(100, fun() -> garbage_collect(), watched:two(Load, []) end) end),
    Start(hoarder, fun() -> receive never -> ok end end),
    [hoarder ! more || _ <- lists:seq(1, 5000)],
    receive after infinity -> ok end.

every(Milliseconds, Fun) ->
    Fun(),
    receive after Milliseconds -> every(Milliseconds, Fun) end.

spin(0) -> ok;
spin(N) -> spin(N - 1).
