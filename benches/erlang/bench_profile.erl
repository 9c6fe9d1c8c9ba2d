%% What a profile costs, and how true it is. Each result is a line: a name, a tab, a number.
-module(bench_profile).

-export([speed/0, accuracy/0]).

-define(ROUNDS, 40).
-define(TURNS, 3).
-define(PROFILE, "profile-997 | script text='profile-997 { @[ustack()] = count(); }'").
-define(ROUTES, ["perf", "timer", "public"]).

speed() ->
    io:format("OTP\t~s~n", [erlang:system_info(otp_release)]),
    Works = [{"CPU-bound", fun serve/0}, {"ping-pong", fun ping_pong/0}],
    [io:format("~s, ~s\t~f~n", [Route, Name, ratio(Route, Work)]) || _ <- lists:seq(1, ?ROUNDS), {Name, Work} <- Works, Route <- ["none" | ?ROUTES]].

%% A few percent is less than a machine's speed drifts, so each time is held against those on either side.
ratio(Route, Work) ->
    [Before, Time, After] = [time(Each, Work) || Each <- ["none", Route, "none"]],
    2 * Time / (Before + After).

%% A turn lasts some ten ticks: long enough to pay for them, and short enough that some go undisturbed.
time("none", Work) ->
    {Pid, Monitor} = spawn_monitor(fun() -> exit(lists:min([element(1, timer:tc(Work)) || _ <- lists:seq(1, ?TURNS)])) end),
    receive {'DOWN', Monitor, _, Pid, Time} -> Time end;
time(Route, Work) ->
    {Time, #{offered := Samples}} = profiled(Route, ?PROFILE, fun() -> time("none", Work) end),
    true = Samples > 0,
    Time.

profiled(Route, Pipeline, Fun) ->
    true = os:putenv("TRACETAP_PROFILER", Route),
    %% A script prints as it ends, and no line of that has a tab.
    {ok, Tracer} = tracetap:attach(Pipeline, #{max_overhead => 100}),
    Result = Fun(),
    {ok, #{warnings := Warnings} = Summary} = tracetap:detach(Tracer),
    [[] = Warnings || Route =:= "perf"],
    {Result, Summary}.

%% Ordinary work, a dozen functions deep, as a server's is.
serve() -> {route()}.
route() -> {authorise()}.
authorise() -> {decode()}.
decode() -> {handle()}.
handle() -> {compute()}.

compute() ->
    List = [N * 7919 rem 1009 || N <- lists:seq(1, 1000)],
    lists:foreach(fun(_) -> maps:from_list([{N, N} || N <- lists:sort(List)]) end, lists:seq(1, 50)).

ping_pong() ->
    Self = self(),
    Other = spawn_link(fun Echo() -> receive N -> Self ! N, Echo() end end),
    ping(Other, 10000).

ping(Other, 0) -> unlink(Other), exit(Other, kill);
ping(Other, N) -> Other ! N, receive N -> ping(Other, N - 1) end.

%%% Accuracy

%% The parts do unlike work, so each is first sized to take its share of 2 ms of CPU.
accuracy() ->
    Parts = [{sixty, fun sixty/1, 60}, {thirty, fun thirty/1, 30}, {ten, fun ten/1, 10}],
    Sized = [{Part, round(Share * 20 / cost(Part))} || {_, Part, Share} <- Parts],
    [begin
         Work = fun() -> lists:foldl(fun(_, Times) -> turn(Sized, Times) end, [0, 0, 0], lists:seq(1, 1000)) end,
         {Times, #{rows := Rows}} = profiled(Route, "profile-997 | counter by=stack", Work),
         Samples = [samples(Name, Rows) || {Name, _, _} <- Parts],
         [io:format("~s, ~w (timed at ~.1f)\t~f~n", [Route, Name, Timed, Sampled - Timed])
          || {{Name, _, _}, Timed, Sampled} <- lists:zip3(Parts, shares(Times), shares(Samples))]
     end
     || Route <- ?ROUTES].

cost(Part) -> lists:min([element(1, timer:tc(Part, [500])) || _ <- lists:seq(1, 50)]) / 500.

turn(Sized, Times) -> [Time + element(1, timer:tc(Part, [Size])) || {{Part, Size}, Time} <- lists:zip(Sized, Times)].

shares(Numbers) -> [100 * Number / lists:sum(Numbers) || Number <- Numbers].

samples(Name, Rows) ->
    Frame = lists:concat([?MODULE, ":", Name, "/1"]),
    lists:sum([maps:get(estimate, Row, Count) || #{key := #{stack := Stack}, count := Count} = Row <- Rows, string:find(Stack, Frame) =/= nomatch]).

sixty(N) -> {spin(N * 500)}.
thirty(N) -> {hash(N, lists:seq(1, 100))}.
ten(N) -> {build(N, #{})}.

spin(0) -> ok;
spin(N) -> spin(N - 1).

hash(0, _) -> ok;
hash(N, List) -> true = erlang:phash2(List) >= 0, hash(N - 1, List).

build(0, Map) -> Map;
build(N, Map) -> build(N - 1, Map#{N rem 16 => lists:seq(1, 30)}).
