# `Tracetap`, and patterns in Elixir's syntax. Elixir itself says what matches and how it is written.
ExUnit.start(timeout: 200_000)

defmodule Shop.User do
  defstruct [:id, :name]
end

defmodule Shop.Repo do
  def get(first, second), do: {:ok, first, second}
  def valid?(value), do: Enum.map([value], fn each -> each end)
  def fail!, do: raise(ArgumentError, "no")
end

defmodule CallsTest do
  use ExUnit.Case

  defp lines(pattern, options \\ [], work) do
    {_, lines} = :calls_tests.shown(pattern, Map.new(options), work)
    Enum.map(lines, &List.to_string/1)
  end

  defp terms do
    Enum.concat([
      [0, 1, 1.0, -1, 6, 97, 1.0e20, nil, true, :ok, :_, :"a b", :ok?, :+, :Cap, Enum, Elixir],
      [self(), make_ref(), hd(Port.list()), &Enum.map/2, &:lists.sum/1, <<1, 2::3>>, <<255, 0>>],
      ["", "GET /", "GE", "é\n\"\#{\e", [], [1000, 2], [1 | 2], [a: 1], [a: 1, "b c": 2]],
      [[{Enum, 1}], [{:a, 1}, 2], {}, {:ok, 1}, {1, 1}, {:ok, [a: 1]}, %{}, %{id: 6}],
      [%{"id" => 1, 2 => 3}, %{Enum => 1}, %Shop.User{id: 5}, %Shop.User{id: 6, name: "Ann"}]
    ])
  end

  test "terms are written as inspect writes them" do
    terms = terms()

    assert lines("Shop.Repo.get", fn -> Enum.each(terms, &Shop.Repo.get(&1, 0)) end) ==
             Enum.map(terms, &"Shop.Repo.get(#{inspect(&1)}, 0)")
  end

  test "what is long is cut, and control characters are escaped" do
    work = fn ->
      Shop.Repo.get({String.duplicate("x", 999), ~c"abc"}, [Enum.to_list(1000..9000), "\u009B"])
    end

    assert lines("Shop.Repo.get", [width: 64], work) == [
             ~S|Shop.Repo.get({"xxxxxxxxxxxxxxxx" <> ..., ~c"abc"}, | <>
               ~S|[[1000, 1001, 1002, 1003, ...], <<194, 155>>])|
           ]
  end

  test "a pattern chooses the calls that the same clause would" do
    clauses = ~S"""
    (nil)
    (:"a b")
    (Enum)
    (?a)
    (0x61)
    ("GET" <> _)
    (<<"GET", rest::binary>>) when rest == " /"
    ("é\n\"\#{\e")
    (<<255, 0>>)
    ([_, _ | _])
    (a: _)
    ([a: 1, "b c": _])
    ({:ok, a: 1})
    ({x, x})
    (%{id: id}) when id > 5
    (%{"id" => _})
    (%Shop.User{})
    (%Shop.User{name: "Ann"} = user) when user.id == 6
    (%_{})
    (%name{}) when name == Shop.User
    (x) when is_struct(x, Shop.User) or is_nil(x)
    (x) when is_struct(x) when x === 1.0
    (x) when x in [:ok, 1]
    (x) when x in 1..6
    (x) when is_atom(x) and x not in [nil, true]
    (x) when elem(x, 0) == :ok and tuple_size(x) == 2
    (x) when is_map_key(x, :id) and not is_struct(x)
    (x) when rem(x, 2) != 0 and x <= 1
    """

    numbered = Enum.with_index(terms())
    work = fn -> for {term, number} <- numbered, do: Shop.Repo.get(number, term) end

    for "(" <> rest = clause <- String.split(clauses, "\n", trim: true) do
      {matches?, _} = Code.eval_string("fn #{clause} -> true; _ -> false end")

      chosen =
        for "Shop.Repo.get(" <> arguments <- lines("Shop.Repo.get(_, " <> rest, work),
            do: elem(Integer.parse(arguments), 0)

      assert chosen != [], clause
      assert {clause, chosen} == {clause, for({term, n} <- numbered, matches?.(term), do: n)}
    end
  end

  test "returns, exceptions and stacks are in Elixir's terms" do
    work = fn -> {Shop.Repo.valid?(1), catch_error(Shop.Repo.fail!()), :watched.one(nil)} end

    assert [
             "Shop.Repo.valid?(1)",
             "Shop.Repo.valid?/1 -> [1]",
             "Shop.Repo.fail!()",
             ~S|Shop.Repo.fail!/0 ** (error) %ArgumentError{message: "no"}|,
             ":watched.one(nil)" | frames
           ] = lines(["Shop.Repo -> return", "&:watched.one/1 -> stack"], work)

    assert Enum.any?(frames, &(&1 =~ "CallsTest."))
  end

  test "the compiler's own functions do not use up the limit" do
    work = fn ->
      for n <- 1..20,
          do: {Shop.Repo.__info__(:functions), Shop.Repo.module_info(), Shop.Repo.valid?(n)}
    end

    for pattern <- ["Shop.Repo", "'Elixir.Shop.Repo'"] do
      shown = lines(pattern, [max_events: 10], work)
      assert Enum.map(shown, &List.last(String.split(&1, "("))) == Enum.map(1..10, &"#{&1})")
    end

    assert ["Shop.Repo.__info__(:functions)"] = lines("Shop.Repo.__info__", [max_events: 1], work)
  end

  test "a mistake raises, in Elixir's terms, and points at its place" do
    for {pattern, marks, message} <- [
          {"Shop.Repo.get(%User{}, _)", "               ^",
           "module User is not available; did you mean 'Shop.User'?"},
          {"Shop.Repo.get(%Shop.User{nmae: _}, _)", "                         ^",
           "unknown key :nmae for struct Shop.User; did you mean 'name'?"},
          {"Shop.Repo.get(%Enum{}, _)", "               ^", "Enum defines no struct"},
          {"Shop.Repo.get/3", "          ^",
           "function Shop.Repo.get/3 is undefined; there is get/2"},
          {"Shop.Repo.get(id, _) when idd > 1", "                          ^",
           "undefined variable \"idd\"; did you mean 'id'?"}
        ] do
      assert_raise ArgumentError, "#{message}\n    #{pattern}\n    #{marks}", fn ->
        Tracetap.calls(pattern)
      end
    end
  end

  test "a tracer is attached, read and detached" do
    pipeline = "erlang:Elixir.Shop.Repo:get:function-entry | counter"
    {:ok, tracer} = Tracetap.attach(pipeline, max_events: 3)
    Shop.Repo.get(1, 2)
    assert {:ok, [%{count: 1}]} = Tracetap.read(tracer, reset: true)
    Enum.each(1..5, &Shop.Repo.get(&1, 2))
    assert {:ok, %{stopped: :max_events, rows: [%{count: 2}]}} = Tracetap.detach(tracer)
    assert {:error, "that tracer has been detached"} = Tracetap.read(tracer)
  end
end
