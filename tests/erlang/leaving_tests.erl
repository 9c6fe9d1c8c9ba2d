%% A node that has the application: what tracetap does when it, or the node, is in trouble.
-module(leaving_tests).
-include_lib("eunit/include/eunit.hrl").
-include_lib("tracetap.hrl").
-import(check, [attach/1, attach/2, detach/1, total/1]).

-define(F, "erlang:work:f:function-entry").

arm_all() ->
    work:f(loaded),
    ok = tracetap_probe:declare(shop, #{sold => []}),
    Pipelines = [?F " | counter", "erlang:work:down:function-entry | counter by=stack", "message-*, port-*, shop:::sold, profile-97 | counter"],
    [attach(Pipeline, #{ustackframes => 30}) || Pipeline <- Pipelines].

await_disarmed() ->
    check:eventually(fun() -> not ?TRACETAP_ENABLED(shop, sold) andalso remains:armed() =:= [] end).

counts_again() ->
    Tracer = attach(?F " | counter by=task"),
    work:f(x),
    ?assertEqual(1, total(detach(Tracer))).

all_is_disarmed_when_every_process_is_killed_or_every_module_is_purged_test() ->
    [
        begin
            Tracers = arm_all(),
            End(),
            await_disarmed(),
            [?assertMatch(#{stopped := failed}, detach(Tracer)) || Tracer <- Tracers],
            counts_again()
        end
     || End <- [fun() -> remains:kill(remains:processes()) end, fun() -> remains:purge(remains:modules()) end]
    ].

stopping_the_application_stops_its_tracers_even_if_their_process_was_killed_test() ->
    ok = application:set_env(tracetap, tracers, [?F " | counter"], [{persistent, true}]),
    ok = application:start(tracetap),
    ?assertNotEqual([], remains:armed()),
    remains:kill([Pid || Pid <- processes(), {tracetap_permanent, _, _} <- [proc_lib:initial_call(Pid)]]),
    ok = application:stop(tracetap),
    ?assertEqual([], remains:armed()).
