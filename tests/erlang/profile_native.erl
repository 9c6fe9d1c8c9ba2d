%% See profile_native.c.
-module(profile_native).

-export([spin/0, dirty_spin/0, nap/0, dirty_nap/0]).
-export([take_sigurg/0, drop_signal_stack/0, refuse_perf/0, punish_perf/0, refuse_reading/0]).

-on_load(load/0).

load() -> erlang:load_nif(filename:rootname(code:which(?MODULE)), 0).

spin() -> erlang:nif_error(not_loaded).
dirty_spin() -> erlang:nif_error(not_loaded).
nap() -> erlang:nif_error(not_loaded).
dirty_nap() -> erlang:nif_error(not_loaded).
take_sigurg() -> erlang:nif_error(not_loaded).
drop_signal_stack() -> erlang:nif_error(not_loaded).
refuse_perf() -> erlang:nif_error(not_loaded).
punish_perf() -> erlang:nif_error(not_loaded).
refuse_reading() -> erlang:nif_error(not_loaded).
