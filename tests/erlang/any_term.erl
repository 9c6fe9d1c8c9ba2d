%% Terms of every kind that the VM has, and a program that passes them in every way that can be traced.
-module(any_term).
-include("tracetap.hrl").

-export([terms/1, shared/1, record/1, unaligned/1, pass/1, run/1, peak/0]).
-export([returns/1, raises/1, spawned/1, holds/2]).

%% A few words, and 2^Levels of them in a copy.
shared(Levels) -> nest(Levels, fun(Half) -> {Half, Half} end, x).

nest(0, _, Term) -> Term;
nest(Levels, Wrap, Term) -> nest(Levels - 1, Wrap, Wrap(Term)).

%% A native record, where the VM has them.
record(Fields) ->
    case check:otp() >= 29 of
        true -> records:create(?MODULE, point, Fields, #{is_exported => true});
        false -> list_to_tuple(Fields)
    end.

%% The same bytes, starting within a byte. Each release must compile the match for itself.
unaligned(Binary) ->
    _ = erlang:module_loaded(shifter) orelse (check:load(shifter, ["shift(<<_:3, Rest/bitstring>>) -> Rest."]))(),
    shifter:shift(<<0:3, Binary/binary>>).

pick(Choices) -> lists:nth(rand:uniform(length(Choices)), Choices).

%% Terms with no parts.
leaves() ->
    Node = <<119, 8, "far@away">>,
    Appended = <<(binary:copy(<<"a">>, 100))/binary, "b">>,
    Grown = <<Appended/binary, (binary:copy(<<"c">>, 5000))/binary>>,
    [
        0, -1, 1 bsl 63, -(1 bsl 64), 1 bsl 900, 1 bsl 200000, 1.5, a, 'ключ', list_to_atom(lists:duplicate(255, 16#1F600)), [], {}, #{},
        "text", <<>>, <<"text">>, <<1:3>>, <<Grown/binary, 1:1>>, Appended, Grown, binary:part(Grown, 90, 200), unaligned(<<"text">>),
        unaligned(Grown), self(), hd(erlang:ports()), make_ref(), alias(), atomics:new(1, []), fun lists:sum/1, fun(X) -> X end, record([]),
        binary_to_term(<<131, 88, Node/binary, 1:32, 2:32, 3:32>>),
        binary_to_term(<<131, 120, Node/binary, 1:64, 3:32>>),
        binary_to_term(<<131, 90, 3:16, Node/binary, 3:32, 1:96>>)
    ].

%% Each way for a term to hold others. None hashes or compares them.
holders() ->
    [
        fun(A, B) -> {A, B} end,
        fun(A, B) -> [A, B] end,
        fun(A, B) -> [A | B] end,
        fun(A, B) -> [{key, A}, {other, B}] end,
        fun(A, B) -> #{x => A, 1 => B} end,
        fun(A, B) -> #{'__struct__' => 'Elixir.Box', x => {A, B}} end,
        fun(A, B) -> #{{A, B} => key} end,
        fun(A, B) -> (maps:from_keys(lists:seq(1, 40), a))#{x => A, y => B} end,
        fun(A, B) -> fun() -> {A, B} end end,
        fun(A, B) -> record([{y, A}, {x, B}]) end
    ].

mixed(0, Leaves) -> pick(Leaves);
mixed(Depth, Leaves) -> (pick(holders()))(mixed(rand:uniform(Depth) - 1, Leaves), mixed(rand:uniform(Depth) - 1, Leaves)).

%% Each is `{Nature, Term}'. The VM itself could never copy one that is `shared'.
terms(Seed) ->
    rand:seed(exsss, Seed),
    Leaves = leaves(),
    Any = fun() -> pick(holders()) end,
    Buffer = unaligned(binary:copy(<<"x">>, 20000000)),
    Small = Leaves ++ [Hold(pick(Leaves), pick(Leaves)) || Hold <- holders()] ++ [mixed(4, Leaves) || _ <- lists:seq(1, 40)],
    Deep = [nest(5000, fun(Inner) -> Hold(Inner, 0) end, x) || Hold <- holders()] ++ [nest(200, fun(Inner) -> (Any())(0, Inner) end, 'ключ')],
    Huge = [lists:seq(1, 100000), maps:from_keys(lists:seq(1, 20000), a), Buffer, [binary:part(Buffer, N, 19000000) || N <- lists:seq(1, 100)]],
    Nearly = lists:duplicate(60000, $a) ++ [x],
    Shared = [
        nest(60, fun(Half) -> (Any())(Half, Half) end, pick(Leaves)),
        (Any())(pick(Leaves), shared(60)),
        begin Captured = shared(60), fun() -> Captured end end,
        record([{x, shared(60)}]),
        nest(60, fun(Half) -> [Half, Half] end, []),
        erlang:make_tuple(100000, 1 bsl 4000000),
        nest(63, fun(Inner) -> {Inner} end, lists:duplicate(100000, Nearly))
    ],
    [{Nature, Term} || {Nature, Terms} <- [{small, Small}, {large, Deep ++ Huge}, {shared, Shared}], Term <- Terms].

returns(Term) -> Term.

raises(Term) -> error(Term).

spawned(_) -> ok.

%% Keeps the term under each key, is seen by the tracers, and ends with it when it is told to.
holds(Term, Parent) ->
    [put(Key, Term) || Key <- ['$process_label', '$initial_call', other]],
    Parent ! {held, self()},
    stir(Term).

%% It works a little, since `top' shows only the busiest.
stir(Term) ->
    receive stop -> exit(Term) after 50 -> put(stirred, length(lists:seq(1, 20000))), stir(Term) end.

%% Passes a term in each way, and says whether each gave it back. Only what the VM can copy leaves the process.
pass({Nature, Term}) ->
    Same = fun(Other) -> erts_debug:same(Term, Other) orelse Nature =/= shared andalso Term =:= Other end,
    ok = ?TRACETAP_FIRE(any_term, passed, [Term, Term, Term]),
    _ = [begin {_, Monitor} = spawn_monitor(?MODULE, spawned, [Term]), receive {'DOWN', Monitor, _, _, _} -> ok end end || Nature =/= shared],
    [
        Same(?MODULE:returns(Term)),
        try ?MODULE:raises(Term) catch error:Reason -> Same(Reason) end,
        begin self() ! {sent, Term}, receive {sent, Message} -> Same(Message) end end,
        try erlang:finish_loading([Term]) catch error:badarg -> true end
    ].

%% Passes every term, and prints what came of it. Meanwhile some processes keep others in their dictionaries,
%% and end with them once there is a file `end'.
run(Seed) ->
    ok = tracetap_probe:declare(any_term, #{passed => [{value, any}, {text, text}, {number, integer}]}),
    Parent = self(),
    Makers = [fun() -> shared(60) end, fun() -> Term = shared(60), {a, fun() -> Term end, b} end, fun() -> record([{x, shared(60)}]) end,
              fun() -> 1 bsl 4000000 end, fun() -> mixed(3, leaves()) end, fun() -> watched end],
    Terms = terms(Seed),
    Holders = [spawn(fun() -> rand:seed(exsss, Seed), ?MODULE:holds(Make(), Parent) end) || Make <- Makers],
    [receive {held, Holder} -> ok end || Holder <- Holders],
    Results = lists:map(fun pass/1, Terms),
    check:eventually(fun() -> filelib:is_file("end") end),
    [Holder ! stop || Holder <- Holders],
    check:eventually(fun() -> not lists:any(fun erlang:is_process_alive/1, Holders) end),
    io:format("passed ~w terms: ~w~npeak ~w~n", [length(Results), lists:usort(Results), peak()]).

%% The most memory that the VM has had, in megabytes.
peak() ->
    {ok, Status} = file:read_file("/proc/self/status"),
    {match, [Kilobytes]} = re:run(Status, "VmHWM:\\s*(\\d+)", [{capture, all_but_first, binary}]),
    binary_to_integer(Kilobytes) div 1024.
