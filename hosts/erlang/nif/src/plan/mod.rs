//! The planner. The VM charges some 300 ns for an event before any of our code runs, so the large
//! savings are in not firing. From what backends have declared, it arms the cheapest mechanism that
//! gives each tracer the same results:
//!
//! - the VM's own [counts], for a tracer that only counts calls;
//! - a match [spec], for tests of a call's arguments;
//! - a [gate] before the match spec, for a sampler or a selection of tasks;
//! - [flags] on only the selected processes.
//!
//! The plan is made again whenever tracers come and go. No tracer has its events moved from one
//! mechanism to another while it runs, unless that is exact.

pub mod calls;
pub mod counts;
pub mod depth;
pub mod explain;
pub mod flags;
pub mod gate;
pub mod loads;
pub mod spec;
pub mod taken;
pub mod uncaught;

use crate::call_probes;
use crate::functions::Mode;
use tracetap_core::host::Live;

/// The most that a tracer may want of any function.
pub fn mode_of(tracer: &Live) -> Mode {
    tracer.descriptions().map(call_probes::mode_of).max().unwrap_or_default()
}
