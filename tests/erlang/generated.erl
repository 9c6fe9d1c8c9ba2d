%% Random programs of calls, tail calls, exceptions, collections and reloads.
-module(generated).

-export([compile/2, run/3, reload/1, aside/1]).

-define(FUNCTIONS, 8).

pick(Choices) -> lists:nth(rand:uniform(length(Choices)), Choices).

name() -> ["f", integer_to_list(rand:uniform(?FUNCTIONS))].

call(Modules, Argument) ->
    Arguments = ["(Fuel - ", integer_to_list(rand:uniform(3)), ", ", Argument, ")"],
    Module = atom_to_list(pick(Modules)),
    pick([
        [name(), Arguments],
        [name(), Arguments],
        [Module, ":", name(), Arguments],
        ["(generated:aside(fun ", Module, ":", name(), "/2))", Arguments],
        ["(generated:aside(", Module, ")):", name(), Arguments]
    ]).

expression(_, 0) ->
    pick(["X", "{Fuel, erlang:phash2(X)}", "lists:seq(1, Fuel * 9)", "binary:copy(<<Fuel>>, 70)", "#{Fuel => 1.5}"]);
expression(Modules, Depth) ->
    [A, B] = [expression(Modules, rand:uniform(Depth) - 1) || _ <- [a, b]],
    pick([
        call(Modules, A),
        call(Modules, A),
        call(Modules, A),
        ["erlang:phash2({", call(Modules, A), ", ", B, "})"],
        ["try ", call(Modules, A), " catch ", pick(["_", "throw", "error"]), ":_ -> ", B, " end"],
        ["case erlang:phash2(X, 5) of 0 -> ", pick(["throw", "error", "exit"]), "(Fuel); _ -> ", call(Modules, A), " end"],
        ["case erlang:phash2(X, 2) of 0 -> ", call(Modules, A), "; _ -> ", call(Modules, B), " end"],
        ["begin generated:aside(", pick(["collect", "yield", "dirty", "reload"]), "), ", call(Modules, A), " end"]
    ]).

%% Writes each module's file in the folder, since the public route reads code from there.
compile(Modules, Folder) ->
    [
        begin
            Functions = [io_lib:format("f~w(Fuel, X) when Fuel > 0 -> ~s; f~w(_, X) -> X.~n", [N, expression(Modules, 3), N]) || N <- lists:seq(1, ?FUNCTIONS)],
            Source = filename:join(Folder, atom_to_list(Module) ++ ".erl"),
            ok = file:write_file(Source, [io_lib:format("-module(~s).~n", [Module]) | Functions]),
            {ok, Module} = compile:file(Source, [export_all, {outdir, Folder}]),
            code:purge(Module),
            {module, Module} = code:load_file(Module)
        end
     || Module <- Modules
    ].

reload(Modules) -> [code:soft_purge(Module) andalso code:atomic_load([Module]) || Module <- Modules].

aside(collect) -> garbage_collect();
aside(yield) -> erlang:yield();
aside(dirty) -> erts_debug:dirty_cpu(scheduler, type);
aside(reload) -> [reload(get(reloaded)) || rand:uniform(20) =:= 1];
aside(Value) -> Value.

%% Calls each function, each time in a new process that ends as the call does. `Prepare' is given each process.
%% Returns the processes and their reasons. Meanwhile the program may load the `Reloaded' again.
run(Module, Reloaded, Prepare) ->
    Start = fun(N) ->
        Name = list_to_atom("f" ++ integer_to_list(N)),
        spawn_monitor(fun() -> put(reloaded, Reloaded), receive go -> exit({done, Module:Name(14, N)}) end end)
    end,
    Processes = lists:map(Start, lists:seq(1, ?FUNCTIONS)),
    [Prepare(Pid) || {Pid, _} <- Processes],
    [Pid ! go || {Pid, _} <- Processes],
    [receive {'DOWN', Monitor, _, _, Reason} -> {Pid, Reason} end || {Pid, Monitor} <- Processes].
