%% @private
%% @doc Arms what the probes need beside function patterns and process flags. It runs in the server.
-module(tracetap_probes).

-export([arm/1, clear_leftovers/0]).

%% The module `trace' came with OTP 27, and this is compiled on 25.
-dialyzer({nowarn_function, set_send/2}).

-define(TOKEN_SPEC, [{'_', [], [{message, {get_seq_token}}]}]).

%% @doc `Tokens' is whether sends are to show their sequential token. Returns warnings.
-spec arm(boolean()) -> [unicode:chardata()].
arm(Tokens) ->
    lists:append([arm_tokens(tracetap_vm:session(), Tokens) || Tokens =/= (put(tokens, Tokens) =:= true)]).

%% @doc Disarms what a killed server left armed.
-spec clear_leftovers() -> ok.
clear_leftovers() ->
    [] = arm_tokens(shared, false),
    ok.

-spec arm_tokens(tracetap_vm:session(), boolean()) -> [unicode:chardata()].
arm_tokens(Session, On) ->
    {Old, New} =
        case On of
            true -> {true, ?TOKEN_SPEC};
            false -> {?TOKEN_SPEC, true}
        end,
    case Session =/= shared orelse erlang:trace_info(send, match_spec) =:= {match_spec, Old} of
        true -> set_send(Session, New), [];
        false -> ["another tool filters the VM's send events, so some may be missing" || On]
    end.

-spec set_send(tracetap_vm:session(), true | [tuple()]) -> term().
set_send(shared, Spec) -> erlang:trace_pattern(send, Spec, []);
set_send({session, Session}, Spec) -> trace:send(Session, Spec, []).
