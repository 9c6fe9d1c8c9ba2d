%% @private
%% @doc What `tracetap -c' runs in a VM that it has started, before the program's own `-s', `-run'
%% and `-eval'. It is loaded by its path, and leaves the code path as it was.
-module(tracetap_boot).

-export([start/0]).

-spec start() -> ok.
start() ->
    %% The VMs that the program starts itself are not traced.
    true =
        case os:getenv("TRACETAP_ERL_AFLAGS") of
            false -> os:unsetenv("ERL_AFLAGS");
            Flags -> os:putenv("ERL_AFLAGS", Flags)
        end,
    Folder = filename:dirname(code:which(?MODULE)),
    Modules = [tracetap_server, tracetap_code, tracetap_vm, tracetap, tracetap_nif],
    _ = [code:load_abs(filename:join(Folder, Module)) || Module <- Modules, not erlang:module_loaded(Module)],
    case tracetap_server:ensure_started() =:= ok andalso tracetap_nif:call({connect, warnings()}) of
        proceed -> ok;
        _ -> halt(1)
    end.

%% A release's boot script starts its applications before anything on the command line is run.
-spec warnings() -> [unicode:chardata()].
warnings() ->
    Started = [Name || {Name, _, _} <- application:which_applications()] -- [kernel, stdlib, sasl],
    [io_lib:format("the boot script started ~w before tracing began", [Started]) || Started =/= []].
