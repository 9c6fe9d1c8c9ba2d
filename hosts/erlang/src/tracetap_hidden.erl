%% @private
%% @doc Starts the server's helpers, which fire no probes from their first instant to their last.
-module(tracetap_hidden).

-export([start/3, bind/1]).
-export([init/3]).

%% The option that binds a process to a scheduler is in no spec, so dialyzer is kept from seeing it.
-define(BIND, list_to_existing_atom("scheduler")).

%% @doc The helper starts on the server's own scheduler, so that it is hidden before it can run, and
%% stays there until it calls `bind/1'. It is linked to the server: neither goes on without the other.
-spec start(module(), atom(), [term()]) -> pid().
start(Module, Function, Arguments) ->
    Here = {?BIND, erlang:system_info(scheduler_id)},
    Pid = spawn_opt(?MODULE, init, [Module, Function, Arguments], [Here, link, {priority, high}, {min_heap_size, 2000}]),
    ok = tracetap_nif:hide(Pid),
    Pid ! go,
    Pid.

-spec init(module(), atom(), [term()]) -> term().
init(Module, Function, Arguments) ->
    receive
        go ->
            try
                apply(Module, Function, Arguments)
            catch
                %% One of tracetap's modules has been purged. An exit, unlike an error, is not logged.
                error:undef -> exit(unloaded)
            end
    end.

%% @doc Moves the caller to a scheduler. With 0 it may run on any.
-spec bind(non_neg_integer()) -> true.
bind(Scheduler) ->
    _ = process_flag(?BIND, Scheduler),
    erlang:yield().
