%% @doc Traces this node from within.
%%
%% ```
%% {ok, T} = tracetap:attach("erlang:lists::function-entry | counter"),
%% {ok, Rows} = tracetap:read(T),
%% {ok, Summary} = tracetap:detach(T).
%% '''
%%
%% These functions run in the caller, which may be traced. So they call no library, and do their
%% work on native threads.
-module(tracetap).

-export([attach/1, attach/2, read/1, read/2, set/2, script/2, script/3, detach/1, calls/1, calls/2, erl_tracer/1, listen/0]).
-export_type([tracer/0, options/0, tasks/0, row/0, summary/0]).

-opaque tracer() :: {tracetap, pos_integer()}.

%% `duration' is in milliseconds, and `max_overhead' in percent of one scheduler. A tracer is detached
%% when its `owner' ends. `explain' prints how it is armed. Any other key is a setting, as the command's
%% `-x' takes them.
-type options() :: #{
    duration => pos_integer(),
    max_events => pos_integer(),
    max_overhead => number(),
    tasks => tasks(),
    owner => pid(),
    explain => boolean(),
    atom() => number() | tasks()
}.

%% Text is a selector, as `tasks=' takes it. Any other atom is a registered name.
-type tasks() :: task() | [task()].
-type task() :: unicode:chardata() | pid() | new | existing | atom() | {application | supervisor, atom()}.

%% In a key a number is a number, and any other term is its text. `names' has the name of each part of
%% the key that is a process with one.
-type row() :: #{
    table := binary(),
    key := #{atom() => number() | binary() | boolean() | undefined},
    count := integer(),
    names => #{atom() => binary()},
    estimate => non_neg_integer(),
    estimated => number() | [{integer(), integer()}],
    sum | min | max | mean => number(),
    buckets => [{Bucket :: integer(), Count :: integer()}],
    percentiles => #{p50 | p90 | p99 | 'p99.9' | max => number() | undefined},
    others => pos_integer()
}.

-type summary() :: #{
    offered := non_neg_integer(),
    dropped := non_neg_integer(),
    errors := non_neg_integer(),
    stopped := detached | duration | max_events | overhead | exit | failed,
    warnings := [binary()],
    rows := [row()]
}.

-type error() :: {error, Message :: binary()}.

%% @equiv attach(Pipeline, #{})
-spec attach(unicode:chardata()) -> {ok, tracer()} | error().
attach(Pipeline) ->
    attach(Pipeline, #{}).

%% @doc Attaches a tracer: `PROBES | BACKEND key=value ... | BACKEND ...'. It prints to the caller's
%% group leader, and is detached if that ends.
-spec attach(unicode:chardata(), options()) -> {ok, tracer()} | error().
attach(Pipeline, Options) when is_map(Options) ->
    case tracetap_server:ensure_started() of
        ok -> tracetap_nif:call({attach, Pipeline, Options, group_leader()});
        {error, _} = Error -> Error
    end.

%% @equiv read(Tracer, #{})
-spec read(tracer()) -> {ok, [row()]} | error().
read(Tracer) ->
    read(Tracer, #{}).

%% @doc The rows of the tracer's tables, with every event so far. With `reset' they then start
%% again, and each event is in exactly one such reading.
-spec read(tracer(), #{reset => boolean()}) -> {ok, [row()]} | error().
read({tracetap, Number}, Options) when
    Options =:= #{}; map_size(Options) =:= 1, is_boolean(map_get(reset, Options))
->
    tracetap_nif:call({read, Number, Options}).

%% @doc Changes options of the tracer's backends, and keeps its results: `#{every => 10}'. Where two backends have
%% a key, write `'BACKEND.KEY''.
-spec set(tracer(), #{atom() | unicode:chardata() => atom() | number() | unicode:chardata()}) -> ok | error().
set({tracetap, Number}, Changes) when is_map(Changes) ->
    tracetap_nif:call({set, Number, Changes}).

%% @equiv script(Name, Arguments, #{})
-spec script(atom() | unicode:chardata(), unicode:chardata() | [unicode:chardata()]) -> {ok, tracer()} | error().
script(Name, Arguments) ->
    script(Name, Arguments, #{}).

%% @doc Attaches a ready script, with one argument or a list of them: `script(latency, "lists:seq", #{})'. It prints
%% its results as it is detached.
-spec script(atom() | unicode:chardata(), unicode:chardata() | [unicode:chardata()], options()) -> {ok, tracer()} | error().
script(Name, Arguments, Options) when is_map(Options) ->
    case tracetap_server:ensure_started() of
        ok -> tracetap_nif:call({script, Name, Arguments, Options, group_leader()});
        {error, _} = Error -> Error
    end.

%% @doc Stops the tracer, flushes its backends and disarms its probes.
-spec detach(tracer()) -> {ok, summary()} | error().
detach({tracetap, Number}) ->
    tracetap_nif:call({detach, Number}).

%% @equiv calls(Patterns, #{})
-spec calls(unicode:chardata() | [unicode:chardata()]) -> {ok, tracer()} | error().
calls(Patterns) ->
    calls(Patterns, #{}).

%% @doc Prints the calls that match a pattern, or any of a list of them, as they are made:
%% `"m:f(_, #{id := Id}) when Id > 5 -> return"'. It stops after 100 events or 15 seconds, unless
%% `max_events' or `duration' says otherwise. Beside the options of {@link attach/2} it takes
%% `slower_than' in milliseconds, `depth' and `width'. A mistake is printed, as well as returned.
-spec calls(unicode:chardata() | [unicode:chardata()], options()) -> {ok, tracer()} | error().
calls(Patterns, Options) ->
    case tracetap_calls:start(Patterns, Options) of
        {ok, Tracer} ->
            {ok, Tracer};
        {error, Message} ->
            ok = io:put_chars(["tracetap: ", Message, $\n]),
            {error, Message}
    end.

%% @doc The module and the state by which a tracer on the probes `erl_tracer:::' is given to
%% `erlang:trace/3', `dbg:tracer/2' or a trace session.
-spec erl_tracer(tracer()) -> {module(), State :: term()} | error().
erl_tracer({tracetap, Number}) ->
    tracetap_nif:call({feed, Number}).

%% @doc Lets `tracetap -p' reach this VM, even if it is not distributed.
-spec listen() -> ok | error().
listen() ->
    tracetap_server:ensure_started().
