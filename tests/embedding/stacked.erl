-module(stacked).
-export([branch/0]).

-spec branch() -> [ok].
branch() -> [leaf(), leaf(), leaf()].

-spec leaf() -> ok.
leaf() -> timer:sleep(0).
