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
    #{rows := Rows, dropped := 0, errors := 0, warnings := []} = check:detach(Tracer),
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

%% A tracer's summary after `Fun', with the warnings that it printed as well as those that it kept.
warned(Pipeline, Fun) ->
    {Leader, Terminal} = {group_leader(), spawn_link(fun() -> terminal([]) end)},
    group_leader(Terminal, self()),
    Tracer = check:attach(Pipeline),
    group_leader(Leader, self()),
    Result = Fun(),
    #{warnings := Kept} = Summary = check:detach(Tracer),
    Terminal ! {contents, self()},
    receive {Terminal, Text} -> {Result, Summary#{warnings := string:lexemes(Text, "\n") ++ Kept}} end.

terminal(Text) ->
    receive
        {io_request, From, Tag, {put_chars, unicode, More}} -> From ! {io_reply, Tag, ok}, terminal([Text, More]);
        {contents, From} -> From ! {self(), iolist_to_binary(Text)}
    end.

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
