//! The one door for hosts. A host depends on this crate and not on the core, so it cannot reach anything else.
//!
//! A host implements [`Host`], and [installs](install) it. It makes [`Probe`]s, [introduces](introduce) them, and
//! calls [`fire`] with a [`Source`] for each event. The rest is a kit, so that a host need only hold what is
//! particular to its VM:
//!
//! | For | Use |
//! |---|---|
//! | Stacks | Return [`stack`] and [`caller`], and give each [`Frame`] in [`Values::walk_stack`] |
//! | `profile-N` | [`sampling`] |
//! | Counting calls without firing them | [`counts`] |
//! | The program's own probes | [`declared`] |
//! | `task-state` and `wall-N` | [`states`] |
//! | `tasks=` | [`selector`] |
//! | Memory that another thread may free | [`memory`] |
//!
//! # Adding a host
//!
//! `hosts/perl/native` is the one to read first.
//!
//! 1. Make a `cdylib` in `hosts/NAME`, with a `build.mk` and a `need.sh`.
//! 2. Implement `Host`, and `install` it. It introduces the probes that may match a description, arms those that
//!    are wanted, and says which tasks have ended.
//! 3. For each event, call `fire` with a `Source`. Its `Values` read the VM's data in place, and must run none of
//!    the program's code.
//! 4. Call `program_ends` before the VM exits, and `revive` in the child of a `fork` that is to be traced.
//! 5. In `cli/client/src/inject`, say how `-c` loads it and how `-p` wakes it.
//! 6. Compare its counts with the language's own profiler, run the language's own tests with every probe on, and
//!    add it to the benchmark beside an empty hook.

pub mod counts;
pub mod declared;
pub mod sampling;
pub mod selector;
pub mod states;
mod tracers;

pub use tracers::{fail_all, running_tracers, tracers_with, warn_all};
pub use tracetap_abi::Frame;
pub use tracetap_core::host::*;
