-module(shop).

-export([main/0]).

%% The first release's macros, as they are in the modules that were compiled with it.
-include("../include/tracetap.hrl").

main() ->
    ok = tracetap_probe:declare(shop, #{sold => [{item, text}, {price, integer}]}),
    false = ?TRACETAP_ENABLED(shop, sold),
    Options = #{duration => 600_000, max_events => 100, max_overhead => 100, owner => self(), bufsize => "1m"},
    {ok, Tracer} = tracetap:attach("shop:::sold | counter by=args.item", Options),
    true = tracetap_probe:enabled(shop, sold),
    ok = ?TRACETAP_FIRE(shop, sold, [<<"tea">>, 3]),
    ok = tracetap_probe:fire(shop, sold, [<<"tea">>, 4]),
    {ok, [#{table := Table, key := Key, count := Count}]} = tracetap:read(Tracer, #{reset => true}),
    [io:format("~s ~s=~s ~b~n", [Table, Name, Item, Count]) || {Name, Item} <- maps:to_list(Key)],
    {ok, #{warnings := [], rows := []} = Summary} = tracetap:detach(Tracer),
    Account = [map_get(Name, Summary) || Name <- [offered, dropped, errors, stopped]],
    io:format("~b offered, ~b dropped, ~b errors, ~s~n", Account),
    {error, <<_/binary>>} = tracetap:attach("shop:::sold | no_such_backend"),
    halt().
