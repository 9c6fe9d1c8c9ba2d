%% @private
%% @doc Reads entries of another process's dictionary, but only small ones. It runs in a reader.
%%
%% `process_info' copies whatever it is asked for, with each shared part again, so the library must look
%% first. If it can prove neither of its ways to do that, every entry is taken to be missing.
-module(tracetap_dictionary).

-export([get/2, otel_keys/0]).

%% `{dictionary, Key}' came with OTP 26.2, and this is compiled on 25.
-dialyzer({nowarn_function, [get/2, entry/2]}).

-type way() :: signal | peek | none.

%% @doc The value of each key, or `undefined' if that is missing or large.
-spec get(pid(), [atom()]) -> [term()].
get(Pid, Keys) ->
    case Pid =/= self() andalso way() of
        signal ->
            ok = tracetap_nif:ask_entries(Pid, Keys),
            %% Signals are handled in the order in which they were sent.
            _ = process_info(Pid, initial_call),
            ok = tracetap_nif:take_entries(?MODULE),
            receive
                {?MODULE, []} -> [undefined || _ <- Keys];
                {?MODULE, Values} -> Values
            end;
        peek ->
            [entry(Pid, Key) || Key <- Keys];
        _ ->
            [undefined || _ <- Keys]
    end.

-spec otel_keys() -> [atom()].
otel_keys() ->
    Value = make_ref(),
    _ = put(tracetap_sample, Value),
    case code:which(otel_ctx) =/= non_existing andalso tracetap_nif:find_dictionaries(erlang:system_info(process_limit), tracetap_sample, Value) of
        true -> ['$__current_otel_ctx', otel_tracer, span_ctx];
        false -> []
    end.

-spec entry(pid(), atom()) -> term().
entry(Pid, Key) ->
    case tracetap_nif:has_small_entry(Pid, Key) andalso process_info(Pid, {dictionary, Key}) of
        {_, Value} -> Value;
        _ -> undefined
    end.

-spec way() -> way().
way() ->
    case erlang:get(?MODULE) of
        undefined ->
            Way = prove(),
            _ = put(?MODULE, Way),
            Way;
        Way ->
            Way
    end.

%% The reader's own dictionary is the sample.
-spec prove() -> way().
prove() ->
    Value = make_ref(),
    _ = put(?MODULE, Value),
    case list_to_integer(erlang:system_info(otp_release)) of
        Release when Release =< 27 ->
            case tracetap_nif:prove_signal(?MODULE, Value) of
                true -> signal;
                false -> none
            end;
        _ ->
            case tracetap_nif:find_dictionaries(erlang:system_info(process_limit), ?MODULE, Value) andalso measures_rightly() of
                true -> peek;
                false -> none
            end
    end.

%% Each kind of term must be seen into, or else be taken for large.
-spec measures_rightly() -> boolean().
measures_rightly() ->
    Small = [{a, "b"}, #{make_ref() => 1.5}, <<"c">>, binary:copy(<<"d">>, 100), 1 bsl 70, -(1 bsl 70), {}, self()],
    Large = lists:seq(1, 1000),
    Records = [apply(records, create, [?MODULE, ?MODULE, [{a, Large}], #{is_exported => false}]) || erlang:is_builtin(records, create, 4)],
    Holders = [Large, {a, Large}, [a | Large], #{a => Large}, #{Large => a}, maps:from_keys(lists:seq(1, 40), Large), fun() -> Large end],
    is_small(Small) andalso not lists:any(fun is_small/1, Records ++ Holders).

-spec is_small(term()) -> boolean().
is_small(Value) ->
    _ = put(?MODULE, Value),
    tracetap_nif:has_small_entry(self(), ?MODULE).
