%% What the Erlang tests share.
-module(check).

-export([suite/1, attach/1, attach/2, detach/1, total/1, counts/1, printed/2, eventually/1, load/2, leftovers/0, otp/0]).

%% Runs some modules' tests, giving each time enough on a slow machine, and halts.
suite(Modules) ->
    Tests = [{timeout, 200, {Module, Name}} || Module <- lists:flatten([Modules]), {Name, 0} <- Module:module_info(exports), lists:suffix("_test", atom_to_list(Name))],
    halt(case Tests =/= [] andalso eunit:test(Tests, [verbose]) of ok -> 0; _ -> 1 end).

attach(Pipeline) -> attach(Pipeline, #{}).

attach(Pipeline, Options) ->
    {ok, Tracer} = tracetap:attach(Pipeline, maps:merge(#{max_overhead => off}, Options)),
    Tracer.

detach(Tracer) ->
    {ok, Summary} = tracetap:detach(Tracer),
    Summary.

total(#{rows := Rows}) -> total(Rows);
total(Rows) -> lists:sum([Count || #{count := Count} <- Rows]).

%% Each row's count, by the values of its key in the order of their names.
counts(#{rows := Rows}) ->
    maps:from_list([{[Value || {_, Value} <- lists:sort(maps:to_list(Key))], Count} || #{key := Key, count := Count} <- Rows]).

%% The lines that a tracer prints while `Fun' runs, without their times and tasks.
printed(Pipeline, Fun) ->
    {Leader, Terminal} = {group_leader(), spawn_link(fun() -> terminal([]) end)},
    group_leader(Terminal, self()),
    Tracer = attach(Pipeline),
    group_leader(Leader, self()),
    Fun(),
    #{dropped := 0} = detach(Tracer),
    Terminal ! {contents, self()},
    receive
        {Terminal, Text} -> [re:replace(Line, "^ *[0-9.]+ <[0-9.]+> (\\(.*?\\) )?", "", [{return, binary}]) || Line <- string:lexemes(Text, "\n")]
    end.

terminal(Text) ->
    receive
        {io_request, From, Tag, {put_chars, unicode, More}} -> From ! {io_reply, Tag, ok}, terminal([Text, More]);
        {contents, From} -> From ! {self(), iolist_to_binary(Text)}
    end.

%% The test's own time limit ends the wait.
eventually(Condition) ->
    Condition() orelse (timer:sleep(5) =:= ok andalso eventually(Condition)).

%% Compiles a module from the text of its functions, and returns a fun that loads it.
load(Module, Functions) ->
    Parse = fun(Text) -> {ok, Tokens, _} = erl_scan:string(Text), {ok, Form} = erl_parse:parse_form(Tokens), Form end,
    {ok, Module, Beam} = compile:forms([{attribute, 1, module, Module} | lists:map(Parse, Functions)], [export_all]),
    fun() -> code:purge(Module), {module, Module} = code:load_binary(Module, "nowhere", Beam) end.

otp() -> list_to_integer(erlang:system_info(otp_release)).

%% All that is armed anywhere in the VM.
leftovers() ->
    Functions = [{Module, Name, Arity} || Module <- erlang:loaded(), {Name, Arity} <- Module:module_info(functions)],
    case otp() >= 27 of
        true ->
            [What || What <- [on_load, new_processes | Functions ++ processes()], Sessions <- [trace:session_info(What)], Sessions =/= [], Sessions =/= undefined];
        false ->
            [What || What <- [on_load | Functions], erlang:trace_info(What, all) =/= {all, false}] ++
                [What || What <- [new_processes | processes()], {flags, [_ | _]} <- [erlang:trace_info(What, flags)]] ++
                [send || erlang:trace_info(send, match_spec) =/= {match_spec, true}]
    end.
