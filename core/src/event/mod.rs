//! The event path: what runs on the traced program's threads when a probe fires.
//!
//! Nothing here blocks or takes a shared lock. It allocates only to meet something new (a thread, a
//! key, a task), and then within a budget.
//!
//! Each thread has a *lane* in each tracer, and each lane has two *halves*. The tracer's *gate* says
//! which half is being written, or that the tracer has stopped. To read, the keeper turns the gate,
//! waits until every thread has left the event that it was in (a *grace period*), and then has the
//! other halves to itself. So counters are plain numbers, and a reading is one cut through time.

#![allow(unsafe_code, reason = "the boundary with backends, and the buffers that threads write")]

pub mod aggregate;
pub mod barrier;
pub mod calls;
pub mod clock;
pub mod counts;
pub mod dispatch;
pub mod firing;
pub mod keys;
pub mod lane;
pub mod names;
pub mod protocol;
pub mod route;
pub mod rows;
pub mod services;
pub mod skips;
pub mod tasks;
pub mod thread;
pub mod values;
pub mod view;

// For `protocol`.
use barrier::barrier_everywhere;
use std::sync::atomic;
