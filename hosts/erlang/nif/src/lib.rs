//! The native half of the Erlang host: the library behind the module `tracetap_nif`.
//!
//! The VM has one tracer, ours, and the core fans out from it. Only Erlang code can arm the VM, so a native thread,
//! the [armer](arm), works out what is wanted and has the [server](vm::server) process do it.
//!
//! Each module uses only those above it:
//!
//! | Module | Holds |
//! |---|---|
//! | [`enif`] | The NIF interface, and terms |
//! | [`tables`] | Tables that the event path uses with no lock |
//! | [`vm`] | All that Rust asks of Erlang, in [`vm::erlang`], and the way to the process that answers |
//! | [`jit`] | The JIT's private memory |
//! | [`functions`] | The functions that have probes |
//! | [`filter`] | `tasks=` and `match=` |
//! | [`event`] | An event of the VM, as the core reads it |
//! | [`probes`] | Every probe but a call's |
//! | [`profile`] | `profile-N` |
//! | [`plan`] | What the VM should be armed for, as plain data |
//! | [`arm`] | Making it so |
//! | [`api`] | What `tracetap.erl` and remote clients ask for |
//! | [`callbacks`] | What the VM calls for each event |
//! | [`host`], [`entry`] | What the core calls, and what the VM loads |
//!
//! A trace session for each tracer would cost the VM's whole price for each, and two on one process's collections
//! crash OTP 29. Calls are *meta* traced, so no process needs a flag for them. Most other probes need flags, which
//! are set one process at a time, since `all` stops the VM meanwhile.
//!
//! Questions that wait for the program's own processes go to the server's helpers, the readers, so that it is
//! always free to disarm. If it is killed, or the node restarts, its tracers stop, and the armer has the kernel's
//! supervisor run `tracetap_cleanup`, whose code the NIF keeps.
//!
//! Calls take one of two routes, which are armed alike. On the public one the VM calls the NIF as any tracer. On
//! the direct one the JIT calls `callbacks/direct.rs` in place of the VM's own tracing, once `arm/proof.rs` has
//! learnt and checked all that needs.

mod api;
mod arm;
mod callbacks;
mod enif;
mod entry;
mod event;
mod filter;
mod functions;
mod host;
mod jit;
mod plan;
mod probes;
mod profile;
mod tables;
mod vm;

use tracetap_heap as _;
