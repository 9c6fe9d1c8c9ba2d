defmodule Tracetap do
  @moduledoc """
  Traces this node from within.

      {:ok, tracer} = Tracetap.attach("erlang:Elixir.Enum::function-entry | counter")
      {:ok, rows} = Tracetap.read(tracer)
      {:ok, summary} = Tracetap.detach(tracer)

  In a shell, `calls/2` prints the calls that match a pattern:

      Tracetap.calls("MyApp.Repo.get(%MyApp.User{}, _) -> return, stack")

  The options, rows and summaries are those of the Erlang module `:tracetap`.
  """

  @type tracer :: :tracetap.tracer()
  @type options :: keyword() | map()
  @type error :: {:error, String.t()}

  @doc """
  Attaches a tracer: `PROBES | BACKEND key=value ... | BACKEND ...`.

  It prints to the caller's group leader, and is detached if that ends. The options are `:duration` in
  milliseconds, `:max_events`, `:max_overhead`, `:tasks`, `:owner`, `:explain`, and any setting.
  """
  @spec attach(IO.chardata(), options()) :: {:ok, tracer()} | error()
  def attach(pipeline, options \\ []), do: :tracetap.attach(pipeline, to_map(options))

  @doc """
  The rows of the tracer's tables, with every event so far.

  With `reset: true` they then start again, and each event is in exactly one such reading.
  """
  @spec read(tracer(), options()) :: {:ok, [:tracetap.row()]} | error()
  def read(tracer, options \\ []), do: :tracetap.read(tracer, to_map(options))

  @doc """
  Changes options of the tracer's backends, and keeps its results: `set(tracer, every: 10)`.

  Where two backends have a key, write `"BACKEND.KEY": value`.
  """
  @spec set(tracer(), options()) :: :ok | error()
  def set(tracer, changes), do: :tracetap.set(tracer, to_map(changes))

  @doc """
  Attaches a ready script, with one argument or a list of them: `script(:latency, "Elixir.Enum:map")`.

  It prints its results as it is detached. The options are those of `attach/2`.
  """
  @spec script(atom() | String.t(), String.t() | [String.t()], options()) ::
          {:ok, tracer()} | error()
  def script(name, arguments \\ [], options \\ []),
    do: :tracetap.script(name, arguments, to_map(options))

  @doc "Stops the tracer, flushes its backends and disarms its probes."
  @spec detach(tracer()) :: {:ok, :tracetap.summary()} | error()
  defdelegate detach(tracer), to: :tracetap

  @doc """
  Prints the calls that match a pattern, or any of a list of them, as they are made.

  It stops after 100 events or 15 seconds, unless `:max_events` or `:duration` says otherwise. Beside the
  options of `attach/2` it takes `:slower_than` in milliseconds, `:depth` and `:width`. A mistake raises an
  `ArgumentError` that points at it.
  """
  @spec calls(String.t() | [String.t()], options()) :: {:ok, tracer()}
  def calls(patterns, options \\ []) do
    case :tracetap_calls.start(patterns, to_map(options)) do
      {:ok, tracer} -> {:ok, tracer}
      {:error, message} -> raise ArgumentError, message
    end
  end

  @doc "Lets `tracetap -p` reach this VM, even if it is not distributed."
  @spec listen() :: :ok | error()
  defdelegate listen, to: :tracetap

  # The caller may be traced, so this calls no library.
  defp to_map(%{} = options), do: options
  defp to_map([]), do: %{}

  defp to_map([{key, value} | rest]) do
    Map.put(to_map(rest), key, value)
  end
end
