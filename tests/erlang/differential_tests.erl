%% Generated programs have the same results untraced and on each route, and the same events as the VM's own tracing
%% gives. `SEEDS=N' in the environment runs more of them.
-module(differential_tests).
-include_lib("eunit/include/eunit.hrl").

-define(MODULES, [made_a, made_b]).
-define(PROBES, "erlang:made_*:f?:function-*").

collector() ->
    Collect = fun Collect(Events) ->
        receive
            {take, From} -> From ! {self(), lists:reverse(Events)};
            Event -> Collect([Event | Events])
        end
    end,
    spawn(fun() -> Collect([]) end).

%% The events of each process.
take(Collector, Processes) ->
    Delivered = erlang:trace_delivered(all),
    receive {trace_delivered, _, Delivered} -> Collector ! {take, self()} end,
    receive
        {Collector, Events} -> [[erlang:delete_element(2, Event) || Event <- Events, element(2, Event) =:= Pid] || {Pid, _} <- Processes]
    end.

reasons(Processes) -> [Reason || {_, Reason} <- Processes].

%% Each of these returns the reasons for which the processes ended, and their events.
by_the_vm() ->
    Collector = collector(),
    Patterns = fun(Spec) -> [erlang:trace_pattern({Module, '_', '_'}, Spec, [local]) || Module <- ?MODULES] end,
    Patterns([{'_', [], [{exception_trace}]}]),
    Processes = generated:run(made_a, [], fun(Pid) -> erlang:trace(Pid, true, [call, {tracer, Collector}]) end),
    Patterns(false),
    {Processes, take(Collector, Processes)}.

by_tracetap(Options, Run) ->
    Collector = collector(),
    Tracer = check:attach([?PROBES, " | process limit=1000000 to=", pid_to_list(Collector)], Options),
    Processes = Run(),
    Summary = check:detach(Tracer),
    {reasons(Processes), take(Collector, Processes), Summary}.

run(Reloaded) -> fun() -> generated:run(made_a, Reloaded, fun(_) -> ok end) end.

%% Other tracers come and go while it runs.
amid_others(Run) ->
    Others = [?PROBES " | counter by=stack,args.depth", "erlang:made_b::function-return | counter", "erlang:lists:seq: | counter by=caller"],
    Churn = fun Churn([Next | Rest]) ->
        check:detach(check:attach(Next)),
        receive stop -> ok after 0 -> Churn(Rest ++ [Next]) end
    end,
    fun() ->
        {Pid, Monitor} = spawn_monitor(fun() -> Churn(Others) end),
        Processes = Run(),
        Pid ! stop,
        receive {'DOWN', Monitor, _, _, Reason} -> normal = Reason, Processes end
    end.

function({trace, call, {Module, Name, _}}) -> {Module, Name};
function({trace, _, {Module, Name, _}, _}) -> {Module, Name}.

is_part([], _) -> true;
is_part(_, []) -> false;
is_part([Same | Part], [Same | Whole]) -> is_part(Part, Whole);
is_part(Part, [_ | Whole]) -> is_part(Part, Whole).

pair({trace, call, _} = Call, Open) -> [function(Call) | Open];
pair(End, [Function | Open]) -> Function = function(End), Open.

callers(Options) ->
    Tracer = check:attach("erlang:made_*:f?:function-entry | counter by=probe,caller", Options),
    (run([]))(),
    check:counts(check:detach(Tracer)).

%% Shows only the first difference.
same(_, Same, Same) -> ok;
same(Case, [Same | Expected], [Same | Found]) -> same(Case, Expected, Found);
same(Case, [[_ | _] = Expected | _], [[_ | _] = Found | _]) -> same(Case, Expected, Found);
same(Case, Expected, Found) -> error(lists:flatten(io_lib:format("~0p", [{Case, lists:sublist(Expected, 1), lists:sublist(Found, 1)}]))).

compare(Seed, Folder) ->
    rand:seed(exsss, Seed),
    generated:compile(?MODULES, Folder),
    Reasons = reasons((run([]))()),
    {_, Events} = by_the_vm(),
    Beside = fun() -> {Processes, Its} = by_the_vm(), same({Seed, the_vm_s_own}, Events, Its), Processes end,
    [
        begin
            {ItsReasons, ItsEvents, #{dropped := 0}} = by_tracetap(#{}, Run),
            same({Seed, How}, [Reasons | Events], [ItsReasons | ItsEvents])
        end
     || {How, Run} <- [{alone, run([])}, {amid_others, amid_others(fun() -> generated:reload(?MODULES), (run([]))() end)}, {beside_the_vm, Beside}]
    ],
    %% The VM disarms a module's old code, so a reload hides some calls. Each of the others still has its end.
    {ReloadedReasons, ReloadedEvents, #{dropped := 0}} = by_tracetap(#{}, amid_others(run(?MODULES))),
    %% A stack trace shows a call once if it repeats, but not if it does so in the old code and in the new.
    Outcomes = fun(All) -> [case Reason of {Error, [_ | _]} when is_integer(Error) -> Error; {{nocatch, _} = Error, _} -> Error; _ -> Reason end || Reason <- All] end,
    same({Seed, reloading}, Outcomes(Reasons), Outcomes(ReloadedReasons)),
    [?assertEqual({Seed, true, []}, {Seed, is_part(Its, All), lists:foldl(fun pair/2, [], Its)}) || {Its, All} <- lists:zip(ReloadedEvents, Events)],
    %% The public route gives up the ends of some functions, and before OTP 27 sees no exception that ends a process.
    {PublicReasons, PublicEvents, _} = by_tracetap(#{nodirect => true}, run([])),
    Ended = [function(Event) || Its <- PublicEvents, {trace, _, _, _} = Event <- Its],
    Kept = fun(Event) -> element(2, Event) =:= call orelse lists:member(function(Event), Ended) end,
    ?assertEqual({Seed, Reasons}, {Seed, PublicReasons}),
    [
        ?assert(Public =:= Expected orelse check:otp() < 27 andalso lists:prefix(Public, Expected))
     || {Public, All} <- lists:zip(PublicEvents, Events), Expected <- [lists:filter(Kept, All)]
    ],
    ?assertEqual({Seed, callers(#{nodirect => true})}, {Seed, callers(#{})}),
    length(lists:append(Events)).

both_routes_give_what_the_vm_gives_test() ->
    logger:set_primary_config(level, none),
    Folder = string:trim(os:cmd("mktemp -d")),
    code:add_patha(Folder),
    Events = [compare(Seed, Folder) || Seed <- lists:seq(1, list_to_integer(os:getenv("SEEDS", "6")))],
    ok = file:del_dir_r(Folder),
    ?assert(lists:sum(Events) > 1000),
    ?assertEqual([], check:leftovers()).
