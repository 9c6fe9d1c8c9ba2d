%% @private
%% @doc What the profiler needs done in Erlang: to visit the schedulers, to run calls that it knows, and,
%% on the public route, to ask for stacks.
-module(tracetap_profile).

-export([setting/0, start_survey/0, outer/1, start_asker/0]).
-export([visit/1, asker/0]).

-define(HERE, {?FUNCTION_NAME, ?FILE, ?LINE}).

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

%%% The signal route's proof

%% @doc Returns how many times `tracetap_nif:calibrate/1' will be called.
-spec start_survey() -> pos_integer() | no_jit.
start_survey() ->
    case erlang:system_info(emu_flavor) of
        jit ->
            Online = erlang:system_info(schedulers_online),
            _ = tracetap_hidden:start(?MODULE, visit, [Online]),
            Online + 1;
        _ ->
            no_jit
    end.

%% The first visit is to where it is, which is sure not to be stuck.
-spec visit(non_neg_integer()) -> ok.
visit(Next) ->
    %% After a collection there is room enough for no other to change the heap before the NIF sees it.
    true = erlang:garbage_collect(),
    {heap_size, Size} = process_info(self(), heap_size),
    ok = tracetap_nif:calibrate(Size),
    case Next of
        0 -> ok;
        _ -> tracetap_hidden:bind(Next), visit(Next - 1)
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
    tracetap_hidden:start(?MODULE, asker, []).

-spec asker() -> ok.
asker() ->
    true = tracetap_hidden:bind(0),
    ask().

-spec ask() -> ok.
ask() ->
    receive
        {Time, Pids} ->
            ok = tracetap_nif:sampled({Time, [stack(Pid) || Pid <- Pids]}),
            ask();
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
