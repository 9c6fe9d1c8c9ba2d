# tracetap as a Mix dependency: one application, with the Erlang modules and the Elixir ones.

defmodule Tracetap.MixProject do
  use Mix.Project

  {:ok, [{:application, :tracetap, properties}]} =
    :file.consult(Path.join(__DIR__, "hosts/erlang/src/tracetap.app.src"))

  @properties properties

  @spec project() :: keyword()
  def project do
    [
      app: :tracetap,
      version: to_string(@properties[:vsn]),
      description: to_string(@properties[:description]),
      elixir: "~> 1.14",
      compilers: [:tracetap_libraries | Mix.compilers()],
      erlc_paths: ["hosts/erlang/src"],
      erlc_include_path: "hosts/erlang/include",
      elixirc_paths: ["hosts/erlang/elixir/lib"]
    ]
  end

  @spec application() :: keyword()
  def application, do: Keyword.take(@properties, [:registered, :mod, :env])
end

defmodule Mix.Tasks.Compile.TracetapLibraries do
  @moduledoc false
  use Mix.Task.Compiler

  @impl true
  @spec run([String.t()]) :: {:ok, []}
  def run(_) do
    app = Mix.Project.app_path()

    case System.cmd(Path.absname("scripts/libraries"), ["erlang", Path.join(app, "priv")]) do
      {_, 0} -> File.cp_r!("hosts/erlang/include", Path.join(app, "include"))
      _ -> Mix.raise("cannot build tracetap's libraries")
    end

    {:ok, []}
  end
end
