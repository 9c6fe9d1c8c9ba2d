%% The program that `make soak' traces. It obeys lines of standard input: `load' starts work that checks
%% its own results, `rest' ends that, and a number is how many times to call `counted/1'.
-module(soaked).

-export([main/0, counted/1, busy/1]).

main() ->
    {ok, churned, Beam} = compile:forms([{attribute, 1, module, churned}, form("twice(N) -> 2 * N.")], [export_all]),
    reload(Beam),
    serve(Beam, []).

form(Text) ->
    {ok, Tokens, _} = erl_scan:string(Text),
    {ok, Form} = erl_parse:parse_form(Tokens),
    Form.

serve(Beam, Workers) ->
    Running =
        case io:get_line("") of
            eof -> halt();
            "load\n" -> [start(Work) || Work <- [fun churn/0, fun churn/0, fun() -> reload(Beam), timer:sleep(200) end]];
            "rest\n" -> lists:foreach(fun stop/1, Workers), [garbage_collect(Process) || Process <- processes()], [];
            Line -> share(list_to_integer(string:trim(Line))), Workers
        end,
    io:format("done ~w~n", [erlang:system_info(atom_count)]),
    serve(Beam, Running).

start(Work) ->
    spawn_link(fun Loop() ->
        Work(),
        receive
            stop -> ok
        after 0 -> Loop()
        end
    end).

stop(Worker) ->
    Monitor = monitor(process, Worker),
    Worker ! stop,
    await({Worker, Monitor}).

await({Process, Monitor}) ->
    receive
        {'DOWN', Monitor, process, Process, Reason} -> normal = Reason
    end.

share(Calls) ->
    Part = fun(First) -> spawn_monitor(fun() -> [N = ?MODULE:counted(N) || N <- lists:seq(First, Calls, 4)] end) end,
    lists:foreach(fun await/1, lists:map(Part, [1, 2, 3, 4])).

reload(Beam) ->
    code:soft_purge(churned) andalso ({module, churned} = code:load_binary(churned, "nowhere", Beam)).

churn() ->
    Self = self(),
    {Child, _} = Started = spawn_monitor(fun() -> Self ! {self(), lists:sum([?MODULE:busy(N) || N <- lists:seq(1, 100)])} end),
    receive
        {Child, Sum} -> 10100 = Sum
    end,
    await(Started).

busy(N) ->
    try
        N rem 10 =:= 0 andalso refuse(#{number => N, text => binary:copy(<<"x">>, N)}),
        churned:twice(N)
    catch
        #{number := Thrown} -> 2 * Thrown
    end.

refuse(#{number := N} = What) ->
    N > 0 andalso throw(What).

counted(N) -> N.
