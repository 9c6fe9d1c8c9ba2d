%% What the tests of the VM's probes share.
-module(seen).

-export([during/2, during/3, start/2, stop/1, count/2, text/1, await/1, warned/2, otp/0, stopped/2, fills/2]).

%% Counts a probe by some of its arguments while `Fun' runs. Returns what that did, and the counts.
during(Probe, Arguments, Fun) ->
    {Result, [Counts]} = during([{Probe, Arguments}], Fun),
    {Result, Counts}.

during(Probes, Fun) ->
    Tracers = [start(Probe, Arguments) || {Probe, Arguments} <- Probes],
    Result = Fun(),
    {Result, lists:map(fun stop/1, Tracers)}.

start(Probe, Arguments) ->
    Description = case lists:member($:, Probe) of true -> Probe; false -> "erlang:::" ++ Probe end,
    {check:attach([Description, " | counter by=", lists:join(",", [["args.", atom_to_list(Name)] || Name <- Arguments])]), Arguments}.

%% Each count, by the list of the arguments' values.
stop({Tracer, Arguments}) ->
    #{rows := Rows, dropped := 0, errors := 0, warnings := Warnings} = check:detach(Tracer),
    %% The VM's own messages may be long.
    [] = [Warning || Warning <- Warnings, string:prefix(Warning, "some keys were too long") =:= nomatch],
    maps:from_list([{[maps:get(list_to_atom("args." ++ atom_to_list(Name)), Key) || Name <- Arguments], Count} || #{key := Key, count := Count} <- Rows]).

%% How often the arguments were these terms. `_' is any value, `undefined' an unknown one, and a
%% binary a plain text.
count(Terms, Counts) ->
    Fits = fun({Term, Value}) -> Term =:= '_' orelse shown(Term) =:= Value end,
    lists:sum([Count || {Values, Count} <- maps:to_list(Counts), lists:all(Fits, lists:zip(Terms, Values))]).

shown(Plain) when is_integer(Plain); is_binary(Plain); Plain =:= undefined -> Plain;
shown(Term) -> text(Term).

text(Term) -> unicode:characters_to_binary(io_lib:format("~0tp", [Term])).

%% Waits until a started probe has fired.
await({Tracer, _}) ->
    check:eventually(fun() -> tracetap:read(Tracer) =/= {ok, []} end).

%% What `Fun' returns, and a tracer's summary after it.
warned(Pipeline, Fun) ->
    Tracer = check:attach(Pipeline),
    Result = Fun(),
    {Result, check:detach(Tracer)}.

otp() -> list_to_integer(erlang:system_info(otp_release)).

%% Runs `Fun' while one of the test's own OS processes is stopped.
stopped(OsPid, Fun) ->
    "" = os:cmd("kill -STOP " ++ OsPid),
    try Fun() after os:cmd("kill -CONT " ++ OsPid) end.

%% Starts a process that sends megabytes until the started probe has fired and it is suspended, and
%% that ends when it is resumed.
fills(Send, Started) ->
    Megabyte = binary:copy(<<0>>, 1 bsl 20),
    Sender = spawn(fun Fill() -> Send(Megabyte), receive enough -> ok after 0 -> Fill() end end),
    await(Started),
    check:eventually(fun() -> process_info(Sender, status) =:= {status, suspended} end),
    Sender ! enough,
    Sender.
