%% @private
%% @doc What the profiler needs done in Erlang: to visit the schedulers, to run calls that it knows, and,
%% on the public route, to ask for stacks.
-module(tracetap_profile).

-export([setting/0, start_survey/0, outer/1, start_asker/0]).
-export([survey/1, asker/1]).

-define(HERE, {?FUNCTION_NAME, ?FILE, ?LINE}).
%% The option that binds a process to a scheduler is in no spec, so dialyzer is kept from seeing it.
-define(BIND, list_to_existing_atom("scheduler")).

-type work() :: spin | bif | compare.
%% Each function of the chain, outermost first, and where it calls the next.
-type chain() :: [{atom(), string(), pos_integer()}].
-type frame() :: {module(), atom(), arity(), File :: string(), Line :: pos_integer() | unknown}.

-spec setting() -> string().
setting() ->
    case os:getenv("TRACETAP_PROFILER") of
        false -> "";
        Setting -> Setting
    end.

%% It starts on the server's own scheduler, so that it is hidden before it can run.
-spec start(atom(), term()) -> pid().
start(Function, Argument) ->
    Here = {?BIND, erlang:system_info(scheduler_id)},
    Pid = spawn_opt(?MODULE, Function, [Argument], [Here, {priority, high}, {min_heap_size, 2000}]),
    ok = tracetap_nif:hide(Pid),
    Pid ! go,
    Pid.

%% 0 unbinds.
-spec bind(non_neg_integer()) -> true.
bind(Scheduler) ->
    _ = process_flag(?BIND, Scheduler),
    erlang:yield().

%%% The signal route's proof

%% @doc Returns how many times `tracetap_nif:calibrate/1' will be called.
-spec start_survey() -> pos_integer() | no_jit.
start_survey() ->
    case erlang:system_info(emu_flavor) of
        jit ->
            Online = erlang:system_info(schedulers_online),
            _ = start(survey, Online),
            Online + 1;
        _ ->
            no_jit
    end.

%% The first visit is to where it is, which is sure not to be stuck.
-spec survey(pos_integer()) -> ok.
survey(Online) ->
    receive
        go -> visit(Online)
    end.

-spec visit(non_neg_integer()) -> ok.
visit(Next) ->
    %% After a collection there is room enough for no other to change the heap before the NIF sees it.
    true = erlang:garbage_collect(),
    {heap_size, Size} = process_info(self(), heap_size),
    ok = tracetap_nif:calibrate(Size),
    case Next of
        0 -> ok;
        _ -> bind(Next), visit(Next - 1)
    end.

%% @doc Works for a few hundred microseconds at the end of a chain of calls.
-spec outer(work()) -> chain().
outer(Work) -> [?HERE | middle(Work)].

-spec middle(work()) -> chain().
middle(Work) -> [?HERE | inner(Work)].

-spec inner(work()) -> chain().
inner(Work) -> ok = work(Work), [?HERE].

-spec work(work()) -> ok.
work(spin) -> spin(200000);
work(bif) -> sum(200, list(400, []));
work(compare) -> compare(400, list(400, []), list(400, [])).

-spec list(non_neg_integer(), [byte()]) -> [byte()].
list(0, List) -> List;
list(N, List) -> list(N - 1, [N band 255 | List]).

-spec spin(non_neg_integer()) -> ok.
spin(0) -> ok;
spin(N) -> spin(N - 1).

-spec sum(non_neg_integer(), [byte()]) -> ok.
sum(0, _) -> ok;
sum(N, List) -> true = erlang:adler32(List) > 0, sum(N - 1, List).

-spec compare(non_neg_integer(), [byte()], [byte()]) -> ok.
compare(N, A, B) when N > 0, A =< B -> compare(N - 1, A, B);
compare(_, _, _) -> ok.

%%% The public route

-spec start_asker() -> pid().
start_asker() ->
    start(asker, self()).

-spec asker(Server :: pid()) -> ok.
asker(Server) ->
    receive
        go -> bind(0), ask(monitor(process, Server))
    end.

-spec ask(reference()) -> ok.
ask(Monitor) ->
    receive
        {Time, Pids} ->
            ok = tracetap_nif:sampled({Time, [stack(Pid) || Pid <- Pids]}),
            ask(Monitor);
        {'DOWN', Monitor, process, _, _} ->
            ok;
        stop ->
            ok
    end.

-spec stack(pid()) -> [frame()] | ended.
stack(Pid) ->
    case process_info(Pid, current_stacktrace) of
        {current_stacktrace, Frames} -> [frame(Frame) || Frame <- Frames];
        undefined -> ended
    end.

-spec frame({module(), atom(), arity(), list()}) -> frame().
frame({Module, Name, Arity, [{file, File}, {line, Line} | _]}) -> {Module, Name, Arity, File, Line};
frame({Module, Name, Arity, _}) -> {Module, Name, Arity, "", unknown}.
