# shellcheck shell=bash
# The tests run Elixir and rebar3, and drive the shells and `tracetap top` on a terminal.
if [ "$1" = test ]; then
  install_missing elixir rebar3 tmux
fi
