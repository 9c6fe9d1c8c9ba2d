%% A wait for the node has an end, and does not hold up the other tracers.
-module(waiting_tests).
-include_lib("eunit/include/eunit.hrl").

a_suspended_code_server_is_named_and_other_tracers_come_and_go_meanwhile_test() ->
    Round = fun() ->
        Tracer = check:attach("erlang:work:f:function-entry | counter by=task"),
        work:f(x),
        check:total(check:detach(Tracer))
    end,
    1 = Round(),
    true = erlang:suspend_process(whereis(code_server)),
    {_, Monitor} = spawn_monitor(fun() -> exit(tracetap:attach("erlang:digraph_utils::function-entry")) end),
    Meanwhile = Round(),
    {error, Refusal} = receive {'DOWN', Monitor, process, _, Reason} -> Reason end,
    true = erlang:resume_process(whereis(code_server)),
    ?assertMatch({1, "the node's code_server has not answered for 10s" ++ _}, {Meanwhile, binary_to_list(Refusal)}),
    check:detach(check:attach("erlang:digraph_utils::function-entry")).
