defmodule Tracetap.Probe do
  @moduledoc """
  An application's own probes.

      require Tracetap.Probe

      Tracetap.Probe.declare(:shop, order_placed: [item: :text, cents: :integer])
      Tracetap.Probe.fire(:shop, :order_placed, [item, total(basket)])
  """

  @doc """
  Declares probes, each with its arguments, whose types are `:integer`, `:text` or `:any`.
  """
  @spec declare(atom, [{atom, :tracetap_probe.arguments()}]) :: :ok
  def declare(provider, probes) do
    :tracetap_probe.declare(provider, Map.new(probes))
  catch
    :error, {:bad_probe, what, why} ->
      raise ArgumentError, "cannot declare #{inspect(what)}: #{why}"
  end

  @doc """
  Fires a probe, and is `:ok`. The list of arguments is evaluated only while some tracer wants it.
  """
  defmacro fire(provider, name, arguments) do
    switch = switch(provider, name)

    quote do
      case :persistent_term.get(unquote(switch), false) do
        false -> :ok
        true -> :tracetap_probe.emit(unquote(switch), unquote(arguments))
      end
    end
  end

  @doc """
  Whether some tracer wants the probe.
  """
  defmacro enabled?(provider, name) do
    quote do: :persistent_term.get(unquote(switch(provider, name)), false)
  end

  # The key is the one that `TRACETAP_SWITCH` makes in tracetap.hrl.
  defp switch(provider, name) when is_atom(provider) and is_atom(name) do
    :"tracetap:#{provider}:#{name}"
  end

  defp switch(provider, name) do
    raise ArgumentError,
          "a probe's provider and name must be literal atoms, such as :shop; " <>
            "got #{Macro.to_string(provider)} and #{Macro.to_string(name)}"
  end
end
