%% @private
%% @doc Makes the calls by which the library proves the direct route; `nif/src/arm/proof.rs' says how. It runs
%% in the server.
-module(tracetap_direct).

-export([arm/1, run/1]).
-export([prover/2, sample/1]).

-type step() :: sites | layout | check.

%% From OTP 27 a second session shows how the VM lists a function's breakpoints.
-spec arm(boolean()) -> ok.
arm(On) ->
    Sample = {?MODULE, sample, 1},
    Specs = if On -> [{call, direct}, {port, {0, false, false, false}}]; true -> [{call, off}, {port, off}] end,
    _ = [erlang:trace_pattern(Sample, false, [local, call_count, call_time]) || On],
    _ = [
        tracetap_vm:set_function(tracetap_vm:session(Channel), Sample, Spec)
     || {Channel, Spec} <- Specs, Channel =:= call orelse tracetap_vm:session(Channel) =/= shared
    ],
    ok.

%% @doc Each step has a new process. Returns the size of its heap, and a stack trace if the step takes one.
-spec run(step()) -> {non_neg_integer(), [tuple()]}.
run(Step) ->
    Prover = tracetap_hidden:start(?MODULE, prover, [Step, self()]),
    receive
        {Prover, Result} -> Result
    end.

-spec prover(step(), pid()) -> term().
prover(Step, Server) ->
    ok = tracetap_nif:prover(self()),
    put(trace, []),
    _ = step(Step),
    {heap_size, Words} = process_info(self(), heap_size),
    Server ! {self(), {Words, get(trace)}}.

-spec step(step()) -> [term()].
step(sites) ->
    [try ?MODULE:sample(How) catch throw:sample -> thrown end || How <- [0, 102]];
step(layout) ->
    7 = ?MODULE:sample(3),
    [{process_flag(sensitive, On), ?MODULE:sample(On)} || On <- [false, true, false, true, true, false]];
step(check) ->
    7 = ?MODULE:sample(0),
    [try ?MODULE:sample(How) catch throw:sample -> thrown end || How <- [101, 102, 103]].

%% @doc The library knows these numbers.
-spec sample(integer() | boolean()) -> 7.
sample(102) ->
    throw(sample);
sample(103) ->
    {current_stacktrace, Trace} = process_info(self(), current_stacktrace),
    put(trace, Trace),
    7;
sample(Calls) when is_integer(Calls), Calls > 0, Calls < 100 ->
    7 = ?MODULE:sample(Calls - 1),
    7;
sample(_) ->
    7.
