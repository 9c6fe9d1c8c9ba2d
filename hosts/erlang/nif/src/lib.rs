//! The native half of the Erlang host: the library behind the module `tracetap_nif`.
//!
//! The VM has one tracer, ours, and the core fans out from it. Calls are *meta* traced, which needs
//! no flag on any process and works beside other tools. Only Erlang code can arm the VM, so the
//! [armer] works out what is wanted and has the [server] process do it. If that process
//! is lost, the armer has the [cleanup] done.

mod api;
mod armer;
mod call_probes;
mod chains;
mod cleanup;
mod dictionary;
mod enif;
mod entry;
mod event;
mod filter;
mod functions;
mod host;
mod interrupts;
mod memory;
mod names;
mod plan;
mod probes;
mod profile;
mod remote;
mod server;
mod user;

use tracetap_heap as _;
