%% Traces itself as it starts, says what it found, and then keeps calling `price/1'.
-module(shop).

-behaviour(application).

-export([start/2, stop/1, price/1]).

-include_lib("tracetap/include/tracetap.hrl").

start(_, _) ->
    ok = tracetap_probe:declare(shop, #{sold => [{item, integer}]}),
    {ok, Tracer} = tracetap:attach("erlang:shop:price:function-entry, shop:::sold | counter"),
    _ = [?MODULE:price(Item) || Item <- [1, 2, 3]],
    {ok, Rows} = tracetap:read(Tracer),
    {ok, _} = tracetap:detach(Tracer),
    io:format("~s ~w counted ~w~n", [os:getpid(), code:get_mode(), [Count || #{count := Count} <- Rows]]),
    {ok, spawn_link(fun sell/0)}.

stop(_) -> ok.

price(Item) -> ?TRACETAP_FIRE(shop, sold, [Item]).

sell() ->
    ?MODULE:price(1),
    timer:sleep(20),
    sell().
