//! CPython's hooks, each turned into events.

#![allow(unsafe_code, reason = "CPython calls these")]

mod arenas;
pub mod audit;
pub mod c_calls;
mod calls;
pub mod gc;
pub mod imports;
pub mod instances;
pub mod memory;
mod monitoring;
pub mod per_thread;
mod switches;
pub mod tool;

use crate::python::Gil;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs a hook's work. A panic stops the tracers, and is nothing to the program.
///
/// # Safety
/// The interpreter lock must be held.
#[inline(always)]
unsafe fn hook<T: Default>(work: impl FnOnce(Gil) -> T) -> T {
    // SAFETY: the caller vouches for it.
    let gil = unsafe { Gil::assume() };
    catch_unwind(AssertUnwindSafe(|| gil.scope(|| work(gil)))).unwrap_or_else(|_| {
        tracetap_host::fail_all("the Python host has met a fault of its own");
        T::default()
    })
}
