%% The cost that the limit on overhead reports, beside the time that tracing has really added. Each case runs until a
%% limit of 15% stops it. Each result is a line: a name, a tab, and the reported cost as a multiple of the measured.
-module(overhead).

-export([compare/0, traced/1]).

-define(BATCH, 2000).
-define(ENTRY, "erlang:overhead:traced:function-entry ").

traced(X) -> X.

cases() ->
    Call = fun() -> ?MODULE:traced(1) end,
    [
        {"a call that is only counted", ?ENTRY "| counter", #{}, Call},
        {"a call", ?ENTRY "| counter by=task", #{}, Call},
        {"a call, -x nodirect", ?ENTRY "| counter by=task", #{nodirect => true}, Call},
        {"a pattern that does not match", ?ENTRY "match='fun([X]) when X < 0 -> true end' | print", #{}, Call},
        {"a return", "erlang:overhead:traced:function-return | counter by=task", #{}, Call},
        {"a message", "message-send | counter", #{}, fun() -> self() ! tick, receive tick -> ok end end},
        {"a spawn", "process-spawn | counter", #{}, fun() -> {_, M} = spawn_monitor(fun() -> ok end), receive {_, M, _, _, _} -> ok end end},
        {"a collection", "gc_major-start | counter", #{}, fun erlang:garbage_collect/0}
    ].

compare() ->
    [io:format("~s\t~f~n", [Name, ratio(Pipeline, Options, Work)]) || _ <- lists:seq(1, 7), {Name, Pipeline, Options, Work} <- cases()].

ratio(Pipeline, Options, Work) ->
    {_, Monitor} = spawn_monitor(fun() ->
        Before = untraced(Work),
        %% The group leader is told when a tracer stops.
        group_leader(self(), self()),
        {ok, Tracer} = tracetap:attach(Pipeline, Options#{max_overhead => 15}),
        Traced = until_stopped(Work, [], erlang:monotonic_time(second) + 5),
        {ok, #{warnings := Warnings}} = tracetap:detach(Tracer),
        Added = lists:sum(Traced) - length(Traced) * min(Before, untraced(Work)),
        case re:run(Warnings, "took (\\d+)%", [{capture, all_but_first, list}]) of
            {match, [Percent]} -> exit(list_to_integer(Percent) * 1.0e7 / max(Added, 1));
            nomatch -> exit(0.0)
        end
    end),
    receive {'DOWN', Monitor, _, _, Ratio} -> Ratio end.

untraced(Work) -> median([batch(Work) || _ <- lists:seq(1, 100)]).

median(Times) -> lists:nth(length(Times) div 2 + 1, lists:sort(Times)).

until_stopped(Work, Times, Deadline) ->
    receive
        {io_request, From, Reply, _} -> From ! {io_reply, Reply, ok}, Times
    after 0 ->
        case erlang:monotonic_time(second) < Deadline of
            true -> until_stopped(Work, [batch(Work) | Times], Deadline);
            false -> Times
        end
    end.

batch(Work) ->
    Start = erlang:monotonic_time(nanosecond),
    repeat(Work, ?BATCH),
    erlang:monotonic_time(nanosecond) - Start.

repeat(_, 0) -> ok;
repeat(Work, Times) -> Work(), repeat(Work, Times - 1).
