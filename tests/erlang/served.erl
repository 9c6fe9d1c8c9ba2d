%% A node for the command to attach to. The test talks to it on standard input, not over distribution.
-module(served).

-export([main/0, watch/0, work/1, f/1, g/1, other/1, every/2, spin/0, is_armed/0, state/0, count/1]).

%% Evaluates each line, and ends with its input.
main() ->
    [io:format("=> restarted~n") || file:delete("restarting") =:= ok],
    serve().

serve() ->
    case io:get_line("") of
        eof ->
            halt();
        Line ->
            {ok, Tokens, _} = erl_scan:string(Line ++ "."),
            {ok, Expressions} = erl_parse:parse_exprs(Tokens),
            {value, Value, _} = erl_eval:exprs(Expressions, []),
            io:format("=> ~w~n", [Value]),
            serve()
    end.

%% For a node that no test can talk to: sends itself a large binary, and says when it is armed and disarmed.
watch() ->
    watch(false).

watch(WasArmed) ->
    self() ! {f(1), binary:copy(<<0>>, 5000)},
    receive
        _ -> timer:sleep(10)
    end,
    IsArmed = is_armed(),
    [io:format("armed: ~w~n", [IsArmed]) || IsArmed =/= WasArmed],
    watch(IsArmed).

f(X) -> X.
g(X) -> X.
other(X) -> X.

work(Calls) ->
    lists:foreach(fun ?MODULE:f/1, lists:seq(1, Calls)).

every(Milliseconds, Fun) ->
    spawn(fun Loop() ->
        Fun(),
        timer:sleep(Milliseconds),
        Loop()
    end).

spin() ->
    spawn(fun Loop() ->
        ?MODULE:f(1),
        Loop()
    end).

%% Starts a tracer process that counts the trace messages with this tag.
count(Tag) ->
    spawn(fun() -> count(Tag, 0) end).

count(Tag, Count) ->
    receive
        {total, From} -> From ! {total, Count}, count(Tag, Count);
        Message when element(3, Message) =:= Tag -> count(Tag, Count + 1);
        _ -> count(Tag, Count)
    end.

sessions(What) ->
    case erlang:module_loaded(trace) orelse code:ensure_loaded(trace) =:= {module, trace} of
        true -> trace:session_info(What);
        false -> []
    end.

is_armed() ->
    case sessions({?MODULE, f, 1}) of
        [] -> erlang:trace_info({?MODULE, f, 1}, meta) =/= {meta, false};
        _ -> true
    end.

%% All that tracing could have changed.
state() ->
    Functions = [{?MODULE, f, 1}, {erlang, halt, 2}, {erlang, hibernate, 3}, {init, stop, 0}, on_load],
    IsOurs = fun(Name) -> lists:prefix("tracetap", atom_to_list(Name)) end,
    {
        [erlang:trace_info(Function, all) || Function <- Functions],
        [erlang:trace_info(Event, match_spec) || Event <- [send, 'receive']],
        lists:usort([erlang:trace_info(Process, flags) || Process <- [new_processes | processes()]]) -- [undefined],
        length(sessions(all)),
        {erlang:system_monitor(), erlang:system_profile()},
        lists:filter(IsOurs, erlang:loaded() ++ registered()),
        nodes(hidden)
    }.
