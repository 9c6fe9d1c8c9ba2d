%% Keeps an archive of earlier sales, and the latest bill as text.
-module(shop_ledger).
-behaviour(gen_server).

-export([start_link/0, record/1, init/1, handle_call/3, handle_cast/2]).

-define(ARCHIVED, 50000).

-record(ledger, {archive :: [{Number :: pos_integer(), Cents :: pos_integer()}], latest = [] :: iodata()}).

-spec start_link() -> gen_server:start_ret().
start_link() ->
    gen_server:start_link({local, ?MODULE}, ?MODULE, [], []).

-spec record(shop_orders:bill()) -> ok.
record(Bill) ->
    gen_server:call(?MODULE, {record, Bill}, infinity).

-spec init([]) -> {ok, #ledger{}}.
init([]) ->
    {ok, #ledger{archive = [{Number, 100} || Number <- lists:seq(1, ?ARCHIVED)]}}.

-spec handle_call({record, shop_orders:bill()}, gen_server:from(), #ledger{}) -> {reply, ok, #ledger{}}.
handle_call({record, Bill}, _From, Ledger) ->
    {reply, ok, Ledger#ledger{latest = [line(Item, Cents) || {Item, Cents} <- Bill]}}.

-spec handle_cast(term(), #ledger{}) -> {noreply, #ledger{}}.
handle_cast(_Request, Ledger) ->
    {noreply, Ledger}.

line(Item, Cents) ->
    Line = iolist_to_binary(io_lib:format("~-10s ~6.2f~n", [Item, Cents / 100])),
    %% Formatting leaves garbage behind.
    erlang:garbage_collect(),
    Line.
