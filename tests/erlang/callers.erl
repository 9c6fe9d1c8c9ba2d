%% Call chains whose lines the tests know: keep each function on its line.
-module(callers).
-export([leaf/1, left/1, right/1, outer/1, by_tail/0, around_tail/0, deep/1, holding/1, pair/2]).

leaf(X) -> X.
left(N) -> repeat(N, fun() -> {?MODULE:leaf(left)} end).
right(X) -> {leaf(X)}.
outer(X) -> [right(X)].
by_tail() -> leaf(tail).
around_tail() -> {by_tail()}.
deep(0) -> {leaf(deep)};
deep(N) when N rem 2 =:= 0 -> {deep(N - 1)};
deep(N) -> [deep(N - 1)].
holding(Secret) -> {right(x), Secret}.
pair(A, B) -> {A, B}.

repeat(0, _) -> ok;
repeat(N, Fun) -> Fun(), repeat(N - 1, Fun).
