%% The board in the stockroom, which shows how much has been taken from each shelf.
-module(shop_display).
-behaviour(gen_server).

-export([start_link/0, show/2, init/1, handle_call/3, handle_cast/2]).

-type board() :: #{Shelf :: pos_integer() => non_neg_integer()}.

-spec start_link() -> gen_server:start_ret().
start_link() ->
    gen_server:start_link({local, ?MODULE}, ?MODULE, [], []).

-spec show(pos_integer(), non_neg_integer()) -> ok.
show(Shelf, Count) ->
    gen_server:cast(?MODULE, {shelf, Shelf, Count}).

-spec init([]) -> {ok, board()}.
init([]) ->
    {ok, #{}}.

-spec handle_call(read, gen_server:from(), board()) -> {reply, board(), board()}.
handle_call(read, _From, Board) ->
    {reply, Board, Board}.

-spec handle_cast({shelf, pos_integer(), non_neg_integer()}, board()) -> {noreply, board()}.
handle_cast({shelf, Shelf, Count}, Board) ->
    {noreply, Board#{Shelf => Count}}.
