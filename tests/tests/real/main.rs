//! Programs that we did not write, traced with wide probes and default settings, and compared with an
//! untraced run. `make test-real` runs these, and `make test` does not.

mod erlang;
mod http;
mod latency;
mod perl;
mod python;
mod trial;
