%% An order's way through the shop.
-module(shop_orders).

-export([place/1]).
-export_type([basket/0, bill/0]).

-type basket() :: [Item :: atom()].
-type bill() :: [{Item :: atom(), Cents :: pos_integer()}].

-spec place(basket()) -> bill().
place(Basket) ->
    Bill = shop_prices:quote(Basket),
    ok = shop_stock:take(Basket),
    ok = shop_ledger:record(Bill),
    Bill.
