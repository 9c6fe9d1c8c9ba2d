//! What the core needs of Linux.

#![allow(unsafe_code, reason = "the boundary with the C library")]

use rustix::thread::{MembarrierCommand, membarrier};
use std::sync::atomic::{Ordering, fence};
use std::sync::{LazyLock, Mutex, MutexGuard, Once, PoisonError};
use std::{io, mem, ptr, thread};

pub use crate::fork::{PerProcess, is_forked};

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

pub fn thread_id() -> u32 {
    rustix::thread::gettid().as_raw_nonzero().get() as u32
}

/// Whether the kernel will put a barrier in every thread for us, so that they need none of their own.
pub static HAS_MEMBARRIER: LazyLock<bool> =
    LazyLock::new(|| membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok());

/// The heavy half of a full barrier between this thread and every thread on the event path.
pub fn barrier_everywhere() {
    fence(Ordering::SeqCst);
    // After a successful registration it can fail only for want of kernel memory.
    while *HAS_MEMBARRIER && membarrier(MembarrierCommand::PrivateExpedited).is_err() {
        thread::yield_now();
    }
    fence(Ordering::SeqCst);
}

/// Locks a mutex whose data is whole at every point where a panic could leave it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a thread that takes none of the program's signals, nor do the threads that it starts. A
/// write to a closed pipe, or past a file size limit, is then an error and not the program's death.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<thread::JoinHandle<T>> {
    // SAFETY: a zeroed set is valid, both outlive the calls, and the old mask is put back.
    unsafe {
        let (mut all, mut old) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut old);
        let thread = thread::Builder::new().name(name.into()).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &old, ptr::null_mut());
        thread
    }
}

/// Ties the core to the process, once: it hears of `exit` and `fork`, and the library that holds it
/// is never unloaded, since its threads and thread-local destructors may outlive any `dlclose`.
pub fn take_root() {
    extern "C" fn at_exit() {
        let _ = std::panic::catch_unwind(crate::host::program_ends);
    }
    static ONCE: Once = Once::new();
    // SAFETY: `dladdr` fills the zeroed record, and its name is that of a loaded object. The
    // handlers stay mapped because of the pin.
    ONCE.call_once(|| unsafe {
        let mut library: libc::Dl_info = mem::zeroed();
        if libc::dladdr(at_exit as *const _, &mut library) != 0 {
            libc::dlopen(library.dli_fname, libc::RTLD_NOW | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
        libc::atexit(at_exit);
        crate::fork::watch();
    });
}
