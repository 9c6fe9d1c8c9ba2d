%% @doc An application's own probes.
%%
%% ```
%% -include_lib("tracetap/include/tracetap.hrl").
%%
%% ok = tracetap_probe:declare(shop, #{order_placed => [{item, text}, {cents, integer}]}),
%% ?TRACETAP_FIRE(shop, order_placed, [Item, total(Basket)])
%% '''
%%
%% Until something attaches, a probe is two persistent terms: no process runs and no native code is
%% loaded. One is its declaration. The other, its switch, is a boolean, and so can be changed
%% without a collection of every process.
-module(tracetap_probe).

-export([declare/2, enabled/2, fire/3]).
%% For the macros and for the host.
-export([emit/2, announce/0, refresh/1]).
-export_type([type/0, arguments/0]).

-include("tracetap.hrl").

-define(MOST_ARGUMENTS, 12).

%% `text' is an atom, a binary or other character data; `any' is lent as the live term.
-type type() :: integer | text | any.
-type arguments() :: [{Name :: atom(), type()}].

%% @doc Declares probes, before or after a tracer has attached. Declaring one again does nothing,
%% unless its arguments have changed. Raises `{bad_probe, What, Why}' for what cannot be declared.
-spec declare(Provider :: atom(), #{Name :: atom() => arguments()}) -> ok.
declare(Provider, Probes) when is_map(Probes) ->
    check_name(Provider),
    check(not lists:member(Provider, [erlang, dtrace, profile, tracetap]), Provider, "that provider is tracetap's own"),
    maps:foreach(fun check_probe/2, Probes),
    maps:foreach(fun(Name, Arguments) -> record(?TRACETAP_SWITCH(Provider, Name), {Provider, Name, Arguments}) end, Probes).

%% @doc Whether some tracer wants the probe. `?TRACETAP_ENABLED' is quicker.
-spec enabled(Provider :: atom(), Name :: atom()) -> boolean().
enabled(Provider, Name) ->
    ?TRACETAP_ENABLED(Provider, Name).

%% @doc Fires a probe, if it is wanted. `?TRACETAP_FIRE' is quicker, and spares the arguments.
-spec fire(Provider :: atom(), Name :: atom(), Arguments :: [term()]) -> ok.
fire(Provider, Name, Arguments) ->
    ?TRACETAP_FIRE(Provider, Name, Arguments).

%% @private
-spec emit(Switch :: atom(), Arguments :: [term()]) -> ok.
emit(Switch, Arguments) ->
    try
        tracetap_nif:fire(Switch, Arguments)
    catch
        %% A command that brought the library has just taken it away again.
        error:undef -> ok
    end.

%% @private
%% @doc Tells the library of what was declared before it was loaded.
-spec announce() -> ok.
announce() ->
    _ = [tracetap_nif:declare(Switch, Declaration) || {{?MODULE, Switch}, Declaration} <- persistent_term:get()],
    ok.

%% @private
%% @doc Sets switches as the library wants them. Of two processes that do so at once, the last to
%% write looks again, so neither leaves a stale value.
-spec refresh([atom()]) -> ok.
refresh([]) ->
    ok;
refresh([Switch | Rest] = Switches) ->
    Wanted = tracetap_nif:is_wanted(Switch),
    case persistent_term:get(Switch, false) of
        Wanted ->
            refresh(Rest);
        _ ->
            persistent_term:put(Switch, Wanted),
            refresh(Switches)
    end.

%% A server that starts after the look for it finds the declaration by itself.
-spec record(atom(), {atom(), atom(), arguments()}) -> ok.
record(Switch, {_, Name, _} = Declaration) ->
    persistent_term:put({?MODULE, Switch}, Declaration),
    case whereis(tracetap_server) of
        undefined ->
            ok;
        _ ->
            check(tracetap_nif:declare(Switch, Declaration) =:= ok, Name, "the node has 4096 probes already"),
            refresh([Switch])
    end.

-spec check_probe(term(), term()) -> ok.
check_probe(Name, Arguments) when length(Arguments) =< ?MOST_ARGUMENTS ->
    check_name(Name),
    Names = lists:map(fun check_argument/1, Arguments),
    check(length(lists:usort(Names)) =:= length(Names), Name, "two arguments have one name");
check_probe(Name, _) ->
    refuse(Name, "the arguments must be a list of at most 12").

-spec check_argument(term()) -> atom().
check_argument({Name, Type}) when Type =:= integer; Type =:= text; Type =:= any ->
    check_name(Name),
    Name;
check_argument(Argument) ->
    refuse(Argument, "an argument is {Name, integer | text | any}").

%% Two names, a colon and a prefix must fit in an atom, and a description must be able to say them.
-spec check_name(term()) -> ok.
check_name(Name) ->
    Text = if is_atom(Name) -> atom_to_list(Name); true -> "" end,
    IsPlain = lists:all(fun(Character) -> Character > $\s andalso Character =/= $: end, Text),
    check(IsPlain andalso Text =/= "" andalso length(Text) =< 100, Name, "a name is an atom of 1 to 100 characters, with no space or colon").

-spec check(boolean(), term(), string()) -> ok.
check(true, _, _) -> ok;
check(false, What, Why) -> refuse(What, Why).

-spec refuse(term(), string()) -> no_return().
refuse(What, Why) ->
    error({bad_probe, What, Why}).
