//! One-line call patterns, in Erlang's or Elixir's syntax.
