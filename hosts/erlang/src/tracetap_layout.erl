%% @private
%% @doc Gives the library samples of the terms that it reads in place, by which it proves their layout.
-module(tracetap_layout).

-export([prove/0]).

%% The module `records' came with OTP 29, and this is compiled on 25.
-dialyzer({nowarn_function, record/2}).

-spec prove() -> ok.
prove() ->
    Large = list_to_binary(lists:seq(0, 255)),
    tracetap_nif:prove_layout({binaries(Large), funs(lists:seq(101, 109)), records(Large)}).

%% The second append outgrows the first one's room, and so moves it.
-spec binaries(binary()) -> tuple().
binaries(Large) ->
    Appended = <<Large/binary, 1>>,
    Grown = <<Appended/binary, (binary:copy(Large, 40))/binary>>,
    Odd = <<Large/binary, 5:3>>,
    {list_to_binary(lists:seq(1, 40)), Large, binary:part(Large, 3, 100), [Appended, Grown], {Odd, bit_size(Odd)}}.

%% They differ in their arities, and in how many terms they capture.
-spec funs([integer()]) -> [{fun(), [term()]}].
funs([A, B, C, D, E, F, G, H, I] = All) ->
    Funs = [fun() -> {A, B, C, D, E, F, G, H, I} end, fun(_, _, _) -> All end, fun(_) -> {All, A} end, fun(X, _) -> X end, fun lists:seq/2],
    [{Fun, element(2, erlang:fun_info(Fun, env))} || Fun <- Funs].

%% The VM sorts fields, so they are declared in several orders.
-spec records(binary()) -> [{term(), [term()]}].
records(Large) ->
    Fields = [{ok, 1}, {error, Large}, {true, [2]}, {false, 3}],
    [record(Name, Its) || erlang:is_builtin(records, create, 4), {Name, Its} <- [{first, Fields}, {last, lists:reverse(Fields)}, {undefined, []}]].

-spec record(atom(), [{atom(), term()}]) -> {term(), [term()]}.
record(Name, Fields) ->
    {records:create(?MODULE, Name, Fields, #{is_exported => false}), [?MODULE, Name | lists:flatmap(fun tuple_to_list/1, Fields)]}.
