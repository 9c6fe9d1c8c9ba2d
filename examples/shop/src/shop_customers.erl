%% The load: one order after another, each of a few items taken at random.
-module(shop_customers).
-behaviour(gen_server).

-export([start_link/0, init/1, handle_call/3, handle_cast/2, handle_info/2]).

-define(PAUSE_MS, 20).
-define(ITEMS, [bread, butter, cheese, coffee, eggs, flour, honey, milk, rice, saffron, salt, tea]).

-spec start_link() -> gen_server:start_ret().
start_link() ->
    gen_server:start_link({local, ?MODULE}, ?MODULE, [], []).

-spec init([]) -> {ok, []}.
init([]) ->
    self() ! next,
    {ok, []}.

-spec handle_info(next, []) -> {noreply, []}.
handle_info(next, State) ->
    shop_orders:place([Item || Item <- ?ITEMS, rand:uniform(4) =:= 1]),
    erlang:send_after(?PAUSE_MS, self(), next),
    {noreply, State}.

-spec handle_call(term(), gen_server:from(), []) -> {reply, ignored, []}.
handle_call(_Request, _From, State) ->
    {reply, ignored, State}.

-spec handle_cast(term(), []) -> {noreply, []}.
handle_cast(_Request, State) ->
    {noreply, State}.
