%% Whole programs under each of the tools. Each result is a line: a name, a tab, a number.
-module(programs).

-export([compiler/0, rabbitmq/0]).

-define(ROUNDS, 5).
-define(MESSAGES, 10000).
%% How many messages are on their way at once.
-define(WINDOW, 100).
-define(MARK, "a message").

timed(Work) ->
    Start = erlang:monotonic_time(microsecond),
    Result = Work(),
    {(erlang:monotonic_time(microsecond) - Start) / 1000, Result}.

rounds() ->
    [Name || _ <- lists:seq(1, ?ROUNDS), Name <- tools:names()].

%% Milliseconds to compile a module of OTP's.
compiler() ->
    Compile = fun() -> compile:file(filename:join(code:lib_dir(stdlib), "src/queue.erl"), [binary]) end,
    {ok, _, _} = Expected = Compile(),
    [
        begin
            {Time, Expected} = tools:during(Name, node(), ["beam_", "v3_", "sys_core", "cerl", "erl_lint"], fun() -> timed(Compile) end),
            io:format("~s\t~f~n", [Name, Time])
        end
     || Name <- rounds()
    ].

%% Milliseconds to pass all the messages through a queue, and the 99th percentile of one's.
rabbitmq() ->
    Node = rabbit@localhost,
    {ok, Here} = file:get_cwd(),
    ok = erpc:call(Node, code, add_pathsz, [[Here, filename:dirname(code:which(tracetap))]]),
    Socket = connect(list_to_integer(os:getenv("AMQP_PORT"))),
    Pass = fun() -> timed(fun() -> lists:append([window(Socket) || _ <- lists:seq(1, ?MESSAGES div ?WINDOW)]) end) end,
    Pass(),
    [
        begin
            {Time, Latencies} = tools:during(Name, Node, ["rabbit_"], Pass),
            io:format("~s\t~f~np99 ~s\t~f~n", [Name, Time, Name, lists:nth(?MESSAGES * 99 div 100, lists:sort(Latencies))])
        end
     || Name <- rounds()
    ].

%%% As little of AMQP 0-9-1 as will do, so that the client takes little of the machine.

frame(Type, Channel, Payload) -> <<Type, Channel:16, (byte_size(Payload)):32, Payload/binary, 206>>.

method(Channel, Class, Method, Arguments) -> frame(1, Channel, <<Class:16, Method:16, Arguments/binary>>).

connect(Port) ->
    {ok, Socket} = gen_tcp:connect({127, 0, 0, 1}, Port, [binary, {active, false}, {nodelay, true}, {buffer, 65536}]),
    Steps = [
        {<<"AMQP", 0, 0, 9, 1>>, {10, 10}},
        {method(0, 10, 11, <<0:32, 5, "PLAIN", 12:32, 0, "guest", 0, "guest", 5, "en_US">>), {10, 30}},
        {[method(0, 10, 31, <<1:16, 131072:32, 0:16>>), method(0, 10, 40, <<1, "/", 0, 0>>)], {10, 41}},
        {method(1, 20, 10, <<0>>), {20, 11}},
        {method(1, 50, 10, <<0:16, 1, "q", 0, 0:32>>), {50, 11}},
        {method(1, 60, 20, <<0:16, 1, "q", 0, 2, 0:32>>), {60, 21}}
    ],
    [
        begin
            ok = gen_tcp:send(Socket, Request),
            {ok, <<1, _:16, Size:32>>} = gen_tcp:recv(Socket, 7),
            {ok, <<Class:16, Method:16, _/binary>>} = gen_tcp:recv(Socket, Size + 1)
        end
     || {Request, {Class, Method}} <- Steps
    ],
    Socket.

window(Socket) ->
    Publish = [method(1, 60, 40, <<0:16, 0, 1, "q", 0>>), frame(2, 1, <<60:16, 0:16, (length(?MARK)):64, 0:16>>), frame(3, 1, <<?MARK>>)],
    Start = erlang:monotonic_time(microsecond),
    ok = gen_tcp:send(Socket, lists:duplicate(?WINDOW, Publish)),
    deliveries(Socket, <<>>, ?WINDOW, Start).

deliveries(_, <<>>, 0, _) ->
    [];
deliveries(Socket, <<3, 1:16, _:32, ?MARK, 206, Rest/binary>>, Left, Start) ->
    [(erlang:monotonic_time(microsecond) - Start) / 1000 | deliveries(Socket, Rest, Left - 1, Start)];
deliveries(Socket, <<_, _:16, Size:32, _:Size/binary, 206, Rest/binary>>, Left, Start) ->
    deliveries(Socket, Rest, Left, Start);
deliveries(Socket, Part, Left, Start) ->
    {ok, More} = gen_tcp:recv(Socket, 0),
    deliveries(Socket, <<Part/binary, More/binary>>, Left, Start).
