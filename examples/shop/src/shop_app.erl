%% A shop that keeps itself busy. It has three faults on purpose, which the tutorial finds.
-module(shop_app).
-behaviour(application).

-export([start/2, stop/1]).

-spec start(application:start_type(), []) -> {ok, pid()}.
start(_Type, []) ->
    {ok, _} = shop_sup:start_link().

-spec stop([]) -> ok.
stop([]) ->
    ok.
