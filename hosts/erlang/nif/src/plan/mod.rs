//! The planner. From what backends have declared, it works out the least that gives each tracer its results:
//!
//! - which [calls] must fire, and a [spec] for each;
//! - [flags] on only the selected processes.
//!
//! A plan is plain data, and making one asks nothing of the VM. It is made again whenever tracers come and go, and
//! [arm](crate::arm) carries it out.

pub mod calls;
pub mod flags;
pub mod spec;
