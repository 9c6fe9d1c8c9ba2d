%% Work with known totals, for the ready scripts.
-module(ready_work).
-export([run/0, nap/1, fail/1, sink/1]).

run() ->
    [?MODULE:nap(2) || _ <- lists:seq(1, 5)],
    [try ?MODULE:fail(Kind) catch _:_ -> ok end || Kind <- [tuple, tuple, struct, throw, none]],
    [await(spawn_monitor(erlang, exit, [Reason])) || Reason <- [{{lost, 1}, []}, {lost, 2}, lost]],
    {Sink, _} = Watched = spawn_monitor(?MODULE, sink, [500]),
    io:format("pair ~p ~p~n", [self(), Sink]),
    [wake(Sink) || _ <- lists:seq(1, 500)],
    await(Watched),
    [ok = file:write_file("ledger", "tea") || _ <- lists:seq(1, 70)],
    [{error, enoent} = file:make_link("nonesuch", "link") || _ <- lists:seq(1, 4)].

%% Three calls, one within the other, which last at least 10, 20 and 30 ms.
nap(Depth) ->
    _ = Depth > 0 andalso ?MODULE:nap(Depth - 1),
    timer:sleep(10).

fail(tuple) -> error({refused, make_ref()});
fail(struct) -> error(#{'__struct__' => 'Elixir.KeyError', key => tea});
fail(throw) -> throw(done);
fail(none) -> ok.

sink(0) -> ok;
sink(Left) -> receive wake -> erlang:garbage_collect(), sink(Left - 1) end.

wake(Sink) ->
    case process_info(Sink, [status, message_queue_len]) of
        [{status, waiting}, {message_queue_len, 0}] -> Sink ! wake;
        _ -> erlang:yield(), wake(Sink)
    end.

await({_, Monitor}) ->
    receive {'DOWN', Monitor, process, _, _} -> ok end.
