%% @private
%% @doc The readers: helpers that answer the questions which wait for the program's own processes, or for
%% its code server. Any of those may be stuck, and the server must stay free to disarm the VM.
%%
%% A reader takes one question at a time, and another is started when all are busy. One that does no work
%% for ten seconds is killed, and its question fails.
-module(tracetap_readers).

-export([ask/3, handle/2]).
-export([init/1]).
-export_type([pool/0]).

%% In milliseconds: when a busy reader is first looked at, and how long it may then stand still.
-define(FIRST_LOOK, 500).
-define(PATIENCE, 10_000).

-type question() :: {module(), atom(), [term()]}.
%% Each reader, and the number of the question that it has.
-type pool() :: #{pid() => non_neg_integer() | idle}.

%% @doc Runs in the server, as does `handle/2'.
-spec ask(non_neg_integer(), question(), pool()) -> pool().
ask(Number, {Module, Function, _} = Question, Pool) ->
    Reader =
        case [Pid || {Pid, idle} <- maps:to_list(Pool)] of
            [Idle | _] -> Idle;
            [] -> tracetap_hidden:start(?MODULE, init, [self()])
        end,
    Reader ! {Number, Question},
    _ = erlang:send_after(?FIRST_LOOK, self(), {?MODULE, {look, Reader, Number, {Module, Function}, none}}),
    Pool#{Reader => Number}.

%% @doc Takes what has come to the server as `{tracetap_readers, Message}'.
-spec handle(tuple(), pool()) -> pool().
handle({idle, Reader}, Pool) when is_map_key(Reader, Pool) ->
    Pool#{Reader := idle};
handle({look, Reader, Number, Asked, Before}, Pool) when map_get(Reader, Pool) =:= Number ->
    case process_info(Reader, reductions) of
        Before ->
            ok = tracetap_nif:fail(Number, complaint(Reader, Asked)),
            true = unlink(Reader),
            true = exit(Reader, kill),
            maps:remove(Reader, Pool);
        Now ->
            _ = erlang:send_after(?PATIENCE, self(), {?MODULE, {look, Reader, Number, Asked, Now}}),
            Pool
    end;
handle(_, Pool) ->
    Pool.

%% It calls no library, since loading one might wait too.
-spec complaint(pid(), {module(), atom()}) -> unicode:chardata().
complaint(Reader, {Module, Function}) ->
    Whom =
        case process_info(Reader, current_function) of
            {_, {code_server, _, _}} -> "the node's code_server";
            {_, {erl_prim_loader, _, _}} -> "the node's erl_prim_loader";
            _ -> "one of the node's processes"
        end,
    [Whom, " has not answered for 10s; ", atom_to_list(Module), $:, atom_to_list(Function), " was waiting for it"].

-spec init(Server :: pid()) -> no_return().
init(Server) ->
    true = tracetap_hidden:bind(0),
    loop(Server).

-spec loop(pid()) -> no_return().
loop(Server) ->
    receive
        {Number, {Module, Function, Arguments}} when is_integer(Number) ->
            Answer = apply(Module, Function, Arguments),
            %% First, so that the next question finds this reader idle.
            Server ! {?MODULE, {idle, self()}},
            ok = tracetap_nif:answer(Number, Answer),
            true = garbage_collect();
        _ ->
            true
    end,
    loop(Server).
