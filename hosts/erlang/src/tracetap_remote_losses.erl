%% @private
%% @doc Finds what another tool has undone while a tracer ran. Before OTP 27 all tools share one set of
%% patterns and flags, and many clear the lot as they start or stop. It runs in the server.
-module(tracetap_remote_losses).

-export([find/2]).

%% @doc Warnings, for a tracer that relies on call patterns, on the flags of processes, or on both.
-spec find(boolean(), boolean()) -> [unicode:chardata()].
find(Calls, Flags) ->
    Cleared = Calls andalso tracetap_vm:was_cleared(),
    Lost = [Pid || Flags, Pid <- tracetap_flags:lost()],
    ["another tool has cleared the VM's meta patterns, so calls since then may be missing" || Cleared] ++
        [
            io_lib:format("another tool has taken ~w of the processes, so since then only their calls were seen: ~W", [length(Lost), Lost, 10])
         || Lost =/= []
        ].
