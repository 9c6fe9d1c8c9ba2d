//! The event path: what runs on the traced program's threads when a probe fires. Start at [`dispatch`].
//!
//! Nothing here blocks or takes a shared lock. It allocates only for something new (a thread, a key, a task), and
//! then within a budget.
//!
//! Each thread has a *lane* in each tracer: the buffers that only it writes. A lane has two *halves*, and the
//! tracer's *gate* says which half is being written, or that the tracer has stopped. To read, the tracer's own
//! thread, the *keeper*, turns the gate and waits until every thread has left the event that it was in (a *grace
//! period*). It then has the other halves to itself. So counters are plain numbers, and a reading is a snapshot.

#![allow(missing_docs, reason = "it is for hosts alone")]
#![allow(unsafe_code, reason = "the boundary with backends, and the buffers that threads write")]

pub mod aggregate;
pub mod barrier;
pub mod budget;
pub mod calls;
pub mod clock;
pub mod context;
pub mod copies;
pub mod counts;
pub mod cursor;
pub mod derive;
pub(crate) mod digest;
pub mod dispatch;
pub mod drops;
pub mod handles;
pub mod keys;
pub mod lane;
pub mod meter;
pub mod names;
pub mod notation;
pub mod origins;
pub mod patches;
pub mod protocol;
pub mod requests;
pub mod route;
pub mod route_cache;
pub mod rows;
pub mod services;
pub mod show;
pub mod skips;
pub mod source;
pub mod stacks;
pub mod state;
pub mod stream;
pub mod tasks;
pub mod thread;
pub mod values;
pub mod words;

// For `protocol`.
use barrier::barrier_everywhere;
use std::sync::atomic;
