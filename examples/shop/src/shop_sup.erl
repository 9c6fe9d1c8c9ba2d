%% Starts the shop's servers, each registered under its module's name, and then lets the customers in.
-module(shop_sup).
-behaviour(supervisor).

-export([start_link/0, init/1]).

-spec start_link() -> supervisor:startlink_ret().
start_link() ->
    supervisor:start_link({local, ?MODULE}, ?MODULE, []).

-spec init([]) -> {ok, {supervisor:sup_flags(), [supervisor:child_spec()]}}.
init([]) ->
    Servers = [shop_display, shop_ledger, shop_prices, shop_stock, shop_customers],
    {ok, {#{strategy => one_for_one}, [#{id => Server, start => {Server, start_link, []}} || Server <- Servers]}}.
