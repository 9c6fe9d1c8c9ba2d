%% @private
%% @doc The native library: the VM's tracer, and the way to the core.
-module(tracetap_nif).

-export([call/1, request/1, serve/2, progress/1, keep_cleanup/1, hide/1, prover/1, answer/2, fail/2, printed/1]).
-export([remote/1, learn_origins/1]).
%% For reading terms and dictionaries.
-export([prove_layout/1, prove_signal/2, ask_entries/2, take_entries/1, find_dictionaries/3, has_small_entry/2]).
-export([find_task_parts/3]).
%% The profiler's.
-export([calibrate/1, sampled/1]).
%% The probes'.
-export([observed/2, declare/2, is_wanted/1, fire/2]).
%% The callbacks of `erl_tracer'.
-export([enabled/3, trace/5]).

-on_load(load/0).

-spec load() -> ok | failed | {error, term()}.
load() ->
    case erlang:module_loaded(tracetap_remote) andalso tracetap_remote:library() of
        {Relay, Path} -> load_as_guest(Relay, Path);
        _ -> load_at_home()
    end.

%% A guest's backends come from its clients, and no folder is searched. An atom is not logged.
-spec load_as_guest(pid(), file:filename()) -> ok | failed.
load_as_guest(Relay, Path) ->
    case erlang:load_nif(Path, <<"/dev/null">>) of
        ok -> ok;
        {error, {_, Text}} -> Relay ! {load_failed, Text}, failed
    end.

-spec load_at_home() -> ok | {error, term()}.
load_at_home() ->
    %% Unlike this module, the server's is loaded by now, so its folder is known.
    Priv = filename:absname(filename:join(filename:dirname(tracetap_server:folder()), "priv")),
    Folder = unicode:characters_to_binary(Priv, unicode, file:native_name_encoding()),
    case erlang:load_nif(filename:join(Priv, "libtracetap_erlang"), Folder) of
        ok -> listen();
        {error, _} = Error -> Error
    end.

%% `-p' needs the server. A release loads this module as it boots, and nothing else would start that.
-spec listen() -> ok.
listen() ->
    _ = remote(listen),
    _ = [spawn(tracetap_server, ensure_started, []) || code:get_mode() =:= embedded],
    ok.

%% @doc Makes a request, and waits for its answer. A reference would take a call, which may be traced.
-spec call(tuple()) -> term().
call(Request) ->
    case request(Request) of
        error ->
            {error, <<"cannot start a thread">>};
        Number ->
            receive
                {?MODULE, Number, Answer} -> Answer
            end
    end.

%% @doc The answer comes as `{tracetap_nif, Number, Answer}'.
-spec request(tuple()) -> non_neg_integer() | error.
request(_) -> erlang:nif_error(not_loaded).

%% @doc Makes the caller the server.
-spec serve(node(), Pulse :: pid()) -> ok.
serve(_, _) -> erlang:nif_error(not_loaded).

%% @doc Says how much work the server has done.
-spec progress(Reductions :: non_neg_integer()) -> ok.
progress(_) -> erlang:nif_error(not_loaded).

%% @doc Tells the library whose requests another node's calls were.
-spec learn_origins(Notes :: binary()) -> ok.
learn_origins(_) -> erlang:nif_error(not_loaded).

%% @doc Has the library keep the code of `tracetap_cleanup'.
-spec keep_cleanup(binary()) -> ok.
keep_cleanup(_) -> erlang:nif_error(not_loaded).

%% @doc Makes a process one of tracetap's own, which fire no probes.
-spec hide(pid()) -> ok.
hide(_) -> erlang:nif_error(not_loaded).

%% @doc Names the process that is making the calls of `tracetap_direct'.
-spec prover(pid()) -> ok.
prover(_) -> erlang:nif_error(not_loaded).

%% @doc Has the library check how it reads these samples, which `tracetap_layout' makes.
-spec prove_layout(tuple()) -> ok.
prove_layout(_) -> erlang:nif_error(not_loaded).

%% @doc On OTP 25 to 27 alone: whether the library finds this entry in the caller's dictionary.
-spec prove_signal(Key :: atom(), Value :: term()) -> boolean().
prove_signal(_, _) -> erlang:nif_error(not_loaded).

%% @doc Signals a process to copy those of these entries that are small.
-spec ask_entries(pid(), Keys :: [atom()]) -> ok.
ask_entries(_, _) -> erlang:nif_error(not_loaded).

%% @doc Sends the caller `{Tag, Values}', with those entries' values, or none if the process has not answered.
-spec take_entries(Tag :: atom()) -> ok.
take_entries(_) -> erlang:nif_error(not_loaded).

%% @doc Whether the library finds the caller among the VM's processes, and this entry in its dictionary.
-spec find_dictionaries(ProcessLimit :: pos_integer(), Key :: atom(), Value :: term()) -> boolean().
find_dictionaries(_, _, _) -> erlang:nif_error(not_loaded).

%% @doc Whether the library finds `Number + 1' on the caller's stack, and the next two numbers as its messages.
-spec find_task_parts(ProcessLimit :: pos_integer(), Number :: pos_integer(), {<<_:8>>, map()}) -> boolean().
find_task_parts(_, _, _) -> erlang:nif_error(not_loaded).

-spec has_small_entry(pid(), Key :: atom()) -> boolean().
has_small_entry(_, _) -> erlang:nif_error(not_loaded).

%% @doc Answers what the library has asked the server.
-spec answer(Question :: non_neg_integer(), Answer :: term()) -> ok.
answer(_, _) -> erlang:nif_error(not_loaded).

%% @doc Says why a question will have no answer.
-spec fail(Question :: non_neg_integer(), Why :: unicode:chardata()) -> ok.
fail(_, _) -> erlang:nif_error(not_loaded).

%% @doc Says that a tracer's terminal is ready for more.
-spec printed(Tracer :: pos_integer()) -> ok.
printed(_) -> erlang:nif_error(not_loaded).

%% @doc What the relay asks for its clients. `listen' opens the socket of `-p', and `leave' says that the
%% server is about to be ended on purpose.
-spec remote(open | is_idle | listen | leave | {pos_integer(), binary() | taken | eof}) -> pos_integer() | boolean() | ok | error.
remote(_) -> erlang:nif_error(not_loaded).

%% @doc Has the profiler examine the caller, whose heap is of this size, and its scheduler.
-spec calibrate(pos_integer()) -> ok.
calibrate(_) -> erlang:nif_error(not_loaded).

%% @doc Gives the profiler the stacks that it has asked for.
-spec sampled({Time :: non_neg_integer(), Stacks :: list()}) -> ok.
sampled(_) -> erlang:nif_error(not_loaded).

%% @doc Reports what the watcher has heard of a task.
-spec observed(Task :: pid() | undefined, What :: tuple()) -> ok.
observed(_, _) -> erlang:nif_error(not_loaded).

%% @doc Makes one of the program's own probes.
-spec declare(Switch :: atom(), {Provider :: atom(), Name :: atom(), tracetap_probe:arguments()}) -> ok | full.
declare(_, _) -> erlang:nif_error(not_loaded).

-spec is_wanted(Switch :: atom()) -> boolean().
is_wanted(_) -> erlang:nif_error(not_loaded).

-spec fire(Switch :: atom(), Arguments :: term()) -> ok.
fire(_, _) -> erlang:nif_error(not_loaded).

-spec enabled(atom(), term(), pid() | port() | undefined) -> trace | discard | remove.
enabled(_, _, _) -> erlang:nif_error(not_loaded).

-spec trace(atom(), term(), pid() | port() | undefined, term(), map()) -> ok.
trace(_, _, _, _, _) -> erlang:nif_error(not_loaded).
