//! A user-defined Erlang probe.

pub fn speed() {}
