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

-export([attach/1, attach/2, read/1, read/2, detach/1]).
-export_type([tracer/0, options/0, row/0, summary/0]).

-opaque tracer() :: {tracetap, pos_integer()}.

%% `duration' is in milliseconds. A tracer is detached when its `owner' ends. Any other key is a
%% setting, as the command's `-x' takes them.
-type options() :: #{
    duration => pos_integer(),
    max_events => pos_integer(),
    owner => pid(),
    atom() => boolean() | pos_integer() | unicode:chardata() | pid()
}.

%% In a key a number is a number, and any other term is its text.
-type row() :: #{
    table := binary(),
    key := #{atom() => number() | binary() | boolean() | undefined},
    count := integer(),
    estimate => non_neg_integer(),
    sum | min | max | mean => number(),
    buckets => [{Bucket :: integer(), Count :: integer()}]
}.

-type summary() :: #{
    offered := non_neg_integer(),
    dropped := non_neg_integer(),
    errors := non_neg_integer(),
    stopped := detached | duration | max_events | exit | failed,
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
attach(_, #{owner := Owner}) when not is_pid(Owner) ->
    {error, <<"owner must be a pid">>};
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

%% @doc Stops the tracer, flushes its backends and disarms its probes.
-spec detach(tracer()) -> {ok, summary()} | error().
detach({tracetap, Number}) ->
    tracetap_nif:call({detach, Number}).
