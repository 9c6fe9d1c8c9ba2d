//! All that the core knows of Linux and of the C library. No other layer makes a system call of its own.

#![allow(missing_docs, reason = "it is for hosts alone")]
#![allow(unsafe_code, reason = "the boundary with the C library")]

pub mod c;
pub mod fork;
mod isolated;
pub mod library;
pub mod memory;
mod process;
pub mod signals;
pub mod socket;
pub mod stack;
mod threads;

use std::sync::Mutex;
use std::sync::MutexGuard;
use std::sync::PoisonError;

pub use fork::{Lazy, PerProcess, is_forked};
pub use isolated::Isolated;
pub use process::{
    Process, abandon, can_allocate, has_memory, host_name, interrupt, is_privileged, on_exit, pin,
    write_stderr,
};
pub use threads::{
    cpu_clock, cpu_time, is_runnable, membarrier, process_cpu_time, thread_has_ended, thread_id,
};
pub use tracetap_abi::threads::{isolated, sleep, spawn, spawn_isolated};

/// Nanoseconds on the monotonic clock, which every process on the machine shares.
#[inline]
pub fn now() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Nanoseconds since 1970.
pub fn wall_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

/// A number from 0 up to 1, by chance. It is not for the event path.
pub fn chance() -> f64 {
    use std::hash::{BuildHasher, RandomState};
    (RandomState::new().hash_one(now()) >> 11) as f64 / (1u64 << 53) as f64
}

/// Locks a mutex whose data is whole at every point where a panic could leave it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
