%% The functions whose calls the tests of `calls' watch.
-module(watched).

-export([one/1, two/2, outer/1, nap/2, nest/2, fail/2, user/1]).
-compile(debug_info).

-record(user, {id :: integer(), name = <<>>, tags}).

one(Value) -> Value.

two(First, Second) -> {First, Second}.

outer(Value) -> [inner(Each) || Each <- [Value]].

inner(Value) -> {inner, Value}.

nap(Milliseconds, Result) -> receive after Milliseconds -> Result end.

nest(0, _) -> nap(100, 0);
nest(Depth, Load) -> 1 + nest(Depth - 1, Load).

fail(Class, Reason) -> erlang:raise(Class, Reason, []).

user(Id) -> #user{id = Id, name = <<"Ann">>}.
