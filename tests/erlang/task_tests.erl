%% `tasks=', and the names of tasks.
-module(task_tests).
-include_lib("eunit/include/eunit.hrl").
-import(check, [attach/1, attach/2, detach/1, total/1, counts/1]).
-export([init/1, start/2, stop/1, start_link/1, agent/0]).

%% A process that runs what it is sent.
agent() -> receive {run, Fun, From} -> From ! {self(), Fun()}, agent() end.
run(Agent, Fun) -> Agent ! {run, Fun, self()}, receive {Agent, Result} -> Result end.
new() -> spawn(?MODULE, agent, []).
child_of(Agent) -> run(Agent, fun new/0).
named(Name) -> Agent = new(), true = register(Name, Agent), Agent.

start(_, _) -> supervisor:start_link({local, shop_sup}, ?MODULE, []).
stop(_) -> ok.
init([]) -> {ok, {#{}, [#{id => till, start => {?MODULE, start_link, [till]}}]}}.
start_link(Name) -> Agent = named(Name), link(Agent), {ok, Agent}.

text(Pid) -> list_to_binary(pid_to_list(Pid)).

selecting(Selector) ->
    [attach([Probe, " tasks=", Selector, " | counter by=task"], #{zdefs => true}) || Probe <- ["erlang:work:f:function-entry", "erlang:::gc_major-start"]].

%% Those of the agents whose call and whose collection the tracers saw.
seen(Tracers, Agents) ->
    [run(Agent, fun() -> work:f(garbage_collect()) end) || Agent <- Agents],
    [Calling, Collecting] = [[Agent || Agent <- Agents, is_map_key([text(Agent)], Counts)] || Tracer <- Tracers, Counts <- [counts(detach(Tracer))]],
    ?assertEqual(Calling, Collecting),
    Calling.

each_tracer_has_its_own_tasks_test() ->
    [A, B, C] = [new(), named(bee), new()],
    OldChild = child_of(A),
    Selectors = [text(A), "bee", [text(A), "+children"], ["bee,", text(C)], "new", "existing"],
    Tracers = lists:map(fun selecting/1, Selectors),
    [NewChild, Stranger] = [child_of(OldChild), child_of(B)],
    Agents = [A, B, C, OldChild, NewChild, Stranger],
    Expected = [[A], [B], [A, OldChild, NewChild], [B, C], [NewChild, Stranger], [A, B, C, OldChild]],
    ?assertEqual(Expected, [seen(Its, Agents) || Its <- Tracers]),
    ?assertEqual([], check:leftovers()).

only_the_selected_have_flags_test() ->
    Agent = new(),
    Tracer = attach("erlang:::message-send | counter", #{tasks => Agent}),
    ?assertEqual([Agent], [Pid || Pid <- check:leftovers(), is_pid(Pid) orelse Pid =:= new_processes]),
    [run(Its, fun() -> ok end) || Its <- [Agent, new()]],
    ?assertEqual(1, total(detach(Tracer))).

a_child_keeps_no_flag_that_it_has_inherited_test() ->
    Agent = new(),
    Tracers = [attach(["erlang:::", Name, " tasks=", text(Agent), More, " | counter"]) || {Name, More} <- [{"gc_*", ""}, {"message-send", "+children"}]],
    child_of(Agent),
    lists:foreach(fun check:detach/1, Tracers),
    ?assertEqual([], check:leftovers()).

an_application_and_a_supervisor_are_waited_for_and_followed_test() ->
    ok = application:load({application, shop, [{mod, {?MODULE, []}}]}),
    Early = [selecting(Selector) || Selector <- ["app:shop", "sup:shop_sup", "till"]],
    ok = application:start(shop),
    Late = [selecting(Selector) || Selector <- ["app:shop", "sup:shop_sup"]],
    First = whereis(till),
    exit(First, kill),
    check:eventually(fun() -> not lists:member(whereis(till), [First, undefined]) end),
    [Till, Helper, _] = Agents = [whereis(till), child_of(whereis(till)), new()],
    ?assertEqual([[Till, Helper], [Till, Helper], [Till], [Till, Helper], [Till, Helper]], [seen(Its, Agents) || Its <- Early ++ Late]),
    ok = application:stop(shop).

a_name_s_next_holder_is_traced_test() ->
    First = named(office),
    Tracer = attach("erlang:work:f:function-entry tasks=office | counter"),
    true = unregister(office),
    catch register(init, new()),
    [run(Agent, fun() -> work:f(x) end) || Agent <- [named(office), new()]],
    ?assertEqual(1, total(detach(Tracer))),
    exit(First, kill).

a_short_lived_child_is_seen_from_its_first_call_test() ->
    Parent = new(),
    Tracer = attach(["erlang:work:f:function-entry tasks=", text(Parent), "+children | counter"]),
    run(Parent, fun() -> work:calls(5000, 1) end),
    work:calls(10, 1),
    ?assertEqual(5000, total(detach(Tracer))).

a_selector_that_names_nothing_is_refused_test() ->
    [
        ?assertEqual({error, iolist_to_binary(["tasks=", Selector, ": ", Why])}, tracetap:attach("erlang:work:f: tasks=" ++ Selector))
     || {Selector, Why} <- [
            {"nobody", "no process is registered as nobody; -Z waits for one"},
            {"kernel", "no process is registered as kernel; for the application, write app:kernel; -Z waits for one"},
            {"app:none", "no application none is running processes here; -Z waits for it"},
            {"<0.30000.0>", "<0.30000.0> is no living process of this node; a node writes its own as <0.N.N>"}
        ]
    ].

a_task_is_shown_with_its_name_label_or_initial_call_test() ->
    [Named, Labelled, Plain] = Agents = [named('Elixir.My.Repo'), new(), new()],
    run(Labelled, fun() -> put('$process_label', {worker, 7}) end),
    Tracer = attach("erlang:work:f:function-entry | counter by=task"),
    Elixir = attach("erlang:work:f:function-entry tasks=My.Repo | counter"),
    [run(Agent, fun() -> work:f(x) end) || Agent <- Agents],
    #{rows := Rows} = detach(Tracer),
    Expected = #{text(Named) => <<"Elixir.My.Repo">>, text(Labelled) => <<"{worker,7}">>, text(Plain) => <<"task_tests:agent/0">>},
    ?assertEqual(Expected, maps:from_list([{Task, Name} || #{key := #{task := Task}, names := #{task := Name}} <- Rows])),
    ?assertEqual(1, total(detach(Elixir))).
