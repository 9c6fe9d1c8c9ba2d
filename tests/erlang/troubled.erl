%% A Cowboy service with a pool of servers, and with faults planted in it.
%%
%% Order N goes to a worker, which asks `rates', which asks `db'. One in a hundred is slow for each of three reasons: 11
%% finds its worker busy, 22 has a server collect a large heap, and 33 finds `db' slow. Order 999 of each thousand crashes.
-module(troubled).

-export([start/2, start_db/0, plant/0, init/2, init/1, handle_call/3, handle_cast/2, hoard/1, ignore/0, share/2]).
-export([start_split/0]).

-define(POOL, 4).

start(Port, DbNode) ->
    {ok, _} = application:ensure_all_started(cowboy),
    Workers = [element(2, gen_server:start(?MODULE, worker, [])) || _ <- lists:seq(1, ?POOL)],
    persistent_term:put(?MODULE, {list_to_tuple(Workers), {db, DbNode}}),
    {ok, _} = gen_server:start({local, rates}, ?MODULE, rates, []),
    {ok, _} = gen_server:start({global, {catalogue, 1}}, ?MODULE, catalogue, []),
    Routes = cowboy_router:compile([{'_', [{"/order/:id", ?MODULE, []}]}]),
    {ok, _} = cowboy:start_clear(http, [{ip, loopback}, {port, Port}], #{env => #{dispatch => Routes}, max_keepalive => infinity}),
    ok.

start_db() ->
    {ok, _} = gen_server:start({local, db}, ?MODULE, db, []),
    ok.

%% A leak of binaries, a table that grows, a full and quiet mailbox, and a deadlock.
plant() ->
    register(uploads, spawn(fun() -> ets:new(sessions, [named_table]), hoard([]) end)),
    register(audit, spawn(?MODULE, ignore, [])),
    [audit ! {entry, N, <<"sold">>} || N <- lists:seq(1, 100000)],
    [{ok, _} = gen_server:start({local, Name}, ?MODULE, Name, []) || Name <- [stock, ledger]],
    gen_server:cast(stock, {ask, ledger}),
    gen_server:cast(ledger, {ask, stock}).

hoard(Kept) when length(Kept) < 600 ->
    ets:insert(sessions, [{make_ref(), lists:seq(1, 50)} || _ <- lists:seq(1, 100)]),
    timer:sleep(100),
    hoard([binary:copy(<<0>>, 500000) | Kept]);
hoard(Kept) ->
    ignore(),
    Kept.

ignore() ->
    receive
        never -> ok
    end.

init(Request, State) ->
    Id = binary_to_integer(cowboy_req:binding(id, Request)),
    Worker = element(1 + Id rem ?POOL, element(1, persistent_term:get(?MODULE))),
    _ = [gen_server:cast(Worker, {nap, Id}) || Id rem 100 =:= 11],
    _ = [gen_server:call({global, {catalogue, 1}}, {collect, Id}) || Id rem 100 =:= 22],
    Price = ?MODULE:share(gen_server:call(Worker, {price, Id}), 999 - Id rem 1000),
    {ok, cowboy_req:reply(200, #{}, integer_to_binary(Price), Request), State}.

share(Price, Parts) ->
    Price div Parts.

init(catalogue) -> {ok, lists:seq(1, 3000000)};
init(Role) -> {ok, #{role => Role}}.

handle_call({price, Id}, _, State) -> {reply, 2 * gen_server:call(rates, {rate, Id}), State};
handle_call({rate, Id}, _, State) -> {reply, gen_server:call(element(2, persistent_term:get(?MODULE)), {get, Id}), State};
handle_call({get, Id}, _, State) -> [timer:sleep(60) || Id rem 100 =:= 33], {reply, Id, State};
handle_call(pause, _, State) -> {reply, timer:sleep(12), State};
handle_call({collect, _}, _, State) -> {reply, [garbage_collect() || _ <- [1, 2, 3]], State}.

handle_cast({nap, _}, State) -> timer:sleep(60), {noreply, State};
handle_cast({ask, Other}, State) -> timer:sleep(50), {noreply, gen_server:call(Other, balance, infinity), State}.

%% A process that sleeps, calls a server and computes, in about 60, 30 and 10 of a hundred.
start_split() ->
    ok = start_db(),
    register(split, spawn(fun Split() -> put(last, [sleeping(), calling(), computing()]), Split() end)).

sleeping() -> [timer:sleep(25)].
calling() -> [gen_server:call(db, pause)].
computing() -> [lists:sum(lists:seq(1, 300000))].
