%% Counts what has been taken from each shelf, and keeps the display up to date.
-module(shop_stock).
-behaviour(gen_server).

-export([start_link/0, take/1, init/1, handle_call/3, handle_cast/2]).

-define(SHELVES, 200).

-type taken() :: #{Shelf :: pos_integer() => non_neg_integer()}.

-spec start_link() -> gen_server:start_ret().
start_link() ->
    gen_server:start_link({local, ?MODULE}, ?MODULE, [], []).

-spec take(shop_orders:basket()) -> ok.
take(Basket) ->
    gen_server:call(?MODULE, {take, Basket}, infinity).

-spec init([]) -> {ok, taken()}.
init([]) ->
    {ok, maps:from_keys(lists:seq(1, ?SHELVES), 0)}.

-spec handle_call({take, shop_orders:basket()}, gen_server:from(), taken()) -> {reply, ok, taken()}.
handle_call({take, Basket}, _From, Before) ->
    Taken = lists:foldl(fun take/2, Before, Basket),
    announce(maps:to_list(Taken)),
    {reply, ok, Taken}.

-spec handle_cast(term(), taken()) -> {noreply, taken()}.
handle_cast(_Request, Taken) ->
    {noreply, Taken}.

take(Item, Taken) ->
    maps:update_with(1 + erlang:phash2(Item, ?SHELVES), fun(Count) -> Count + 1 end, Taken).

announce([]) ->
    ok;
announce([{Shelf, Count} | Rest]) ->
    shop_display:show(Shelf, Count),
    announce(Rest).
