%% What the commands of an incident cost a node. Each prints its cases and their figures, round by round.
-module(incident).

-export([top/0, dump/0, wall/0, split/0, follow/0, idle/0]).
-export([init/1, init/2, handle_call/3, handle_cast/2]).

-define(ROUNDS, 3).

top() ->
    spawn_link(fun() -> churn(erlang:monotonic_time(millisecond)) end),
    added("top, at 4,000 spawns a second", ["top"]).

wall() ->
    crowd(10_000),
    added("profile --wall, of 10,000 processes", ["profile", "--wall"]).

%% How many points the samples' shares are from those that a process has timed for itself.
split() ->
    {ok, _} = gen_server:start({local, c}, ?MODULE, none, []),
    Parts = lists:enumerate([fun sleeping/0, fun calling/0, fun computing/0]),
    Times = counters:new(3, []),
    Turn = fun Turn() -> [counters:add(Times, Place, element(1, timer:tc(Part))) || {Place, Part} <- Parts], Turn() end,
    register(split, spawn(Turn)),
    finish(start(["profile", "--wall", "--tasks", "split", "--duration", "30s", "-o", "split.folded"])),
    {ok, Folded} = file:read_file("split.folded"),
    Samples = fun(Name) ->
        Found = re:run(Folded, [Name, ".* (\\d+)$"], [global, multiline, {capture, [1], list}]),
        lists:sum([list_to_integer(Count) || {match, All} <- [Found], [Count] <- All])
    end,
    Whole = lists:sum([counters:get(Times, Place) || {Place, _} <- Parts]),
    Errors = [abs(Samples(Name) / Samples("^") - counters:get(Times, Place) / Whole) || {Place, Name} <- lists:enumerate([":sleeping", ":calling", ":computing"])],
    io:format("profile --wall, its worst error in a 60/30/10 split\t~.2f~n", [100 * lists:max(Errors)]).

sleeping() -> [timer:sleep(25)].
calling() -> [gen_server:call(c, pause)].
computing() -> [spin(erlang:monotonic_time(microsecond) + 4300)].

spin(Until) -> erlang:monotonic_time(microsecond) > Until orelse spin(Until).

dump() ->
    crowd(200_000),
    Dump = fun() -> put(took, element(1, timer:tc(fun() -> finish(start(["dump"])) end))) end,
    Round = fun(_) ->
        io:format("its longest pause\t~.2f~n", [attach:longest_pause(Dump)]),
        io:format("dump of 200,000 processes\t~.2f~n", [get(took) / 1000])
    end,
    lists:foreach(Round, lists:seq(1, ?ROUNDS)).

%% The clients are another VM's, so that this one's CPU is all the service's.
follow() ->
    {ok, _} = application:ensure_all_started(cowboy),
    [{ok, _} = gen_server:start({local, Name}, ?MODULE, Next, []) || {Name, Next} <- [{a, b}, {b, c}, {c, none}]],
    persistent_term:put(served, counters:new(1, [])),
    Routes = cowboy_router:compile([{'_', [{"/", ?MODULE, []}]}]),
    {ok, _} = cowboy:start_clear(http, [{ip, loopback}], #{env => #{dispatch => Routes}, max_keepalive => infinity}),
    Client = io_lib:format(
        "{ok, S} = gen_tcp:connect({127,0,0,1}, ~b, [binary, {active, false}]), (fun F() -> "
        "gen_tcp:send(S, <<\"GET / HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n\">>), case gen_tcp:recv(S, 0) of {ok, _} -> F(); _ -> halt() end end)().",
        [ranch:get_port(http)]
    ),
    open_port({spawn_executable, os:find_executable("erl")}, [{args, ["+S", "1", "+sbwt", "none", "-noinput", "-eval", Client]}]),
    timer:sleep(1000),
    Served = fun() -> counters:get(persistent_term:get(served), 1) end,
    Follow = ["follow", "incident:init/2", "--slower-than", "1s", "--max-overhead", "off"],
    Round = fun({Case, Arguments}) ->
        {Bare, Traced} = around(Arguments, fun() -> cpu_for_each(Served) end),
        io:format("~s\t~.2f~n", [Case, 100 * (Traced / Bare - 1)])
    end,
    Cases = [{"follow, every request of three hops", Follow}, {"follow --every 100", Follow ++ ["--every", "100"]}],
    lists:foreach(Round, lists:append(lists:duplicate(?ROUNDS, Cases))).

init(Next) -> {ok, Next}.

init(Request, State) ->
    counters:add(persistent_term:get(served), 1, 1),
    {ok, cowboy_req:reply(200, #{}, gen_server:call(a, price), Request), State}.

handle_call(pause, _, none) -> {reply, timer:sleep(12), none};
handle_call(_, _, none) -> {reply, <<"12">>, none};
handle_call(Asked, _, Next) -> {reply, gen_server:call(Next, Asked), Next}.

handle_cast(_, Next) -> {noreply, Next}.

idle() ->
    receive
        stop -> ok
    end.

crowd(Size) ->
    [spawn(?MODULE, idle, []) || _ <- lists:seq(1, Size)],
    garbage_collect().

%% Each process does a little work, and answers.
churn(Due) ->
    Self = self(),
    [spawn(fun() -> Self ! {done, lists:sum(lists:seq(1, 200))} end) || _ <- lists:seq(1, 40)],
    [receive {done, _} -> ok end || _ <- lists:seq(1, 40)],
    timer:sleep(max(Due + 10 - erlang:monotonic_time(millisecond), 0)),
    churn(Due + 10).

added(Case, Arguments) ->
    Clock = fun() -> erlang:monotonic_time(millisecond) end,
    Round = fun(_) ->
        {Bare, Traced} = around(Arguments, fun() -> cpu_for_each(Clock) end),
        io:format("~s\t~.2f~n", [Case, 100 * (Traced - Bare)])
    end,
    lists:foreach(Round, lists:seq(1, ?ROUNDS)).

%% A measure before a command, and while it runs.
around(Arguments, Measure) ->
    Bare = Measure(),
    Port = start(Arguments ++ ["--duration", "3500ms"]),
    timer:sleep(1200),
    Traced = Measure(),
    finish(Port),
    {Bare, Traced}.

%% Milliseconds of the whole VM's CPU, the kernel's included, for each step of a count.
cpu_for_each(Count) ->
    Read = fun() ->
        Threads = [file:read_file(Path) || Path <- filelib:wildcard("/proc/self/task/*/schedstat")],
        {lists:sum([element(1, string:to_integer(Text)) || {ok, Text} <- Threads]) / 1.0e6, Count()}
    end,
    {Cpu, Steps} = Read(),
    timer:sleep(2000),
    {MoreCpu, MoreSteps} = Read(),
    (MoreCpu - Cpu) / (MoreSteps - Steps).

start(Arguments) ->
    open_port({spawn_executable, "../tracetap"}, [{args, Arguments ++ ["--node", os:getenv("BENCH_NODE")]}, exit_status, stderr_to_stdout]).

finish(Port) ->
    receive
        {Port, {data, _}} -> finish(Port);
        {Port, {exit_status, Status}} -> 0 = Status
    end,
    Monitor = monitor(process, tracetap_remote),
    receive
        {'DOWN', Monitor, process, _, _} -> ok
    end.
