//! The planner. The VM charges some 300 ns for an event before any of our code runs, so the large savings are in not
//! firing. From what backends have declared, it works out the least that gives each tracer the same results:
//!
//! - which [calls] must fire, with a [spec] for each function's tests of its arguments;
//! - a [prefilter], for a sampler or a selection of tasks;
//! - [flags] on only the selected processes.
//!
//! A plan is plain data, and making one asks nothing of the VM. It is made again whenever tracers come and go, and
//! [arm](crate::arm) carries it out. No tracer has its events moved from one mechanism to another while it runs,
//! unless that is exact.

pub mod calls;
pub mod flags;
pub mod prefilter;
pub mod spec;
