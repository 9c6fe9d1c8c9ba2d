%% The module of floor.c.
-module(floor).

-export([enabled/3, trace/5]).
-on_load(load/0).

load() -> erlang:load_nif("./floor", 0).

enabled(_, _, _) -> erlang:nif_error(not_loaded).
trace(_, _, _, _, _) -> erlang:nif_error(not_loaded).
