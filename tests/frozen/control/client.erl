%% A command of another release, as a node's relay sees it. It says what the file `asked' holds, which ends
%% in `Status', and writes what it is told to the file `told'. Its record and its struct are there to be asked about.
-module(client).

-export([main/0, '__struct__'/0]).

-record(order, {item, count = 1}).

main() ->
    ok = tracetap_remote:enter(self(), "0000000000000000", none),
    {ok, Asked} = file:read_file("asked"),
    tell(Asked),
    ok = file:write_file("told", listen(<<>>)),
    halt().

listen(Told) ->
    _ = [tell(eof) || binary:match(Told, <<"Standings">>) =/= nomatch],
    receive
        {tracetap, closed} -> Told;
        {tracetap, Bytes} -> tell(taken), listen(<<Told/binary, Bytes/binary>>)
    end.

tell(What) -> tracetap_remote ! {client, self(), What}.

'__struct__'() -> #{last => #order{}}.
