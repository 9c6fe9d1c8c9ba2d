%% Prices a basket from the price list. For what is not on the list, it asks the supplier.
-module(shop_prices).
-behaviour(gen_server).

-export([start_link/0, quote/1, init/1, handle_call/3, handle_cast/2]).

-type prices() :: #{atom() => pos_integer()}.

-spec start_link() -> gen_server:start_ret().
start_link() ->
    gen_server:start_link({local, ?MODULE}, ?MODULE, [], []).

-spec quote(shop_orders:basket()) -> shop_orders:bill().
quote(Basket) ->
    gen_server:call(?MODULE, {quote, Basket}, infinity).

-spec init([]) -> {ok, prices()}.
init([]) ->
    {ok, #{bread => 250, butter => 320, cheese => 540, coffee => 690, eggs => 310, flour => 120,
           honey => 580, milk => 110, rice => 190, safron => 900, salt => 60, tea => 280}}.

-spec handle_call({quote, shop_orders:basket()}, gen_server:from(), prices()) ->
    {reply, shop_orders:bill(), prices()}.
handle_call({quote, Basket}, _From, Prices) ->
    {reply, [{Item, price(Item, Prices)} || Item <- Basket], Prices}.

-spec handle_cast(term(), prices()) -> {noreply, prices()}.
handle_cast(_Request, Prices) ->
    {noreply, Prices}.

price(Item, Prices) ->
    case Prices of
        #{Item := Cents} -> Cents;
        #{} -> ask_supplier()
    end.

%% It stands for a request over the network.
ask_supplier() ->
    timer:sleep(150),
    900.
