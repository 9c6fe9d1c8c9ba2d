%% A shop on three nodes. A request goes from a client on `web' to `orders', from there to `stock' by a
%% worker, and back. On its way it is addressed in each way that Erlang has.
-module(trade).
-behaviour(gen_server).

-export([start/1, buy/1, crowd/2, parcels/0, rally/1, marked/0, init/1, handle_call/3, handle_cast/2]).

start(Name) ->
    {ok, _} = gen_server:start({local, Name}, ?MODULE, Name, []),
    ok.

%% Clients that each make some requests, all at once.
crowd(Clients, Requests) ->
    Shop = fun(Client) -> [buy({item, Client, Request}) || Request <- lists:seq(1, Requests)] end,
    Monitors = [element(2, spawn_monitor(fun() -> Shop(Client) end)) || Client <- lists:seq(1, Clients)],
    [receive {'DOWN', Monitor, _, _, normal} -> ok end || Monitor <- Monitors],
    ok.

%% Messages that a trace holds differently at their two ends: their keys are in each node's own order,
%% and they are cut at other places.
parcels() ->
    Parcels = [#{zebra => self(), ok => 1, apple => 2}, lists:duplicate(2000, self()), {binary:copy(<<"x">>, 9000), self()}],
    [gen_server:cast({stock, stock@localhost}, {parcel, Parcel}) || Parcel <- Parcels],
    sys:get_state({stock, stock@localhost}).

%% On one node: two processes send each other the same message.
rally(Rounds) ->
    {Self, Turns} = {self(), lists:seq(1, Rounds)},
    Other = spawn(fun() -> [receive ball -> Self ! ball end || _ <- Turns] end),
    [begin Other ! ball, receive ball -> ok end end || _ <- Turns].

%% On one node: the text of the file `text' is a process's name, and a message to it.
marked() ->
    {ok, Text} = file:read_file("text"),
    Name = binary_to_atom(Text),
    {Pid, Monitor} = spawn_monitor(fun() -> receive Name -> price(1), garbage_collect() end end),
    register(Name, Pid),
    Name ! Name,
    receive
        {'DOWN', Monitor, _, _, normal} -> ok
    end.

buy(Item) ->
    render(gen_server:call({orders, orders@localhost}, {buy, Item}, infinity)).

render({sold, Item, Price}) ->
    iolist_to_binary([io_lib:format("~w: ~w", [Item, Price]) || _ <- lists:seq(1, 20)]).

init(Name) ->
    {ok, Name}.

handle_call({buy, Item}, From, orders) ->
    spawn(fun() -> gen_server:reply(From, fulfil(Item)) end),
    {noreply, orders}.

handle_cast({parcel, _}, stock) ->
    {noreply, stock};
handle_cast({reserve, Item, Worker}, stock) ->
    Worker ! {reserved, Item, look_up(Item)},
    {noreply, stock}.

fulfil(Item) ->
    gen_server:cast({stock, stock@localhost}, {reserve, Item, self()}),
    receive
        {reserved, Item, Cost} -> {sold, Item, price(Cost)}
    end.

look_up(Item) ->
    lists:max([erlang:phash2({Item, Shelf}, 100) || Shelf <- lists:seq(1, 1500)]).

price(Cost) ->
    Cost + length(lists:usort([Cost * Rule rem 7 || Rule <- lists:seq(1, 1000)])).
