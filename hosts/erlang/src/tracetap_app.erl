%% @private
%% @doc The application, which is started only for the sake of permanent tracers. Its one child is
%% temporary, so nothing that befalls it can end the application, and the node with it.
-module(tracetap_app).

-behaviour(application).
-behaviour(supervisor).

-export([start/2, stop/1, init/1]).

-spec start(application:start_type(), term()) -> {ok, pid()}.
start(_, _) ->
    {ok, Supervisor} = supervisor:start_link(?MODULE, []),
    Child = #{id => tracetap_permanent, start => {tracetap_permanent, start_link, []}, restart => temporary},
    _ = supervisor:start_child(Supervisor, Child),
    {ok, Supervisor}.

%% The child has stopped the tracers, unless it was killed.
-spec stop(term()) -> ok.
stop(_) ->
    _ = erlang:module_loaded(tracetap_nif) andalso tracetap_nif:call({stop_permanent}),
    ok.

-spec init([]) -> {ok, {supervisor:sup_flags(), []}}.
init([]) ->
    {ok, {#{}, []}}.
