//! What the core needs of Linux.

#![allow(unsafe_code, reason = "the boundary with the C library")]

use rustix::thread::{MembarrierCommand, membarrier};
use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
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
    ONCE.call_once(|| {
        pin(at_exit as *const c_void);
        // SAFETY: the handler stays mapped because of the pin.
        unsafe { libc::atexit(at_exit) };
        crate::fork::watch();
    });
}

/// Keeps the library that holds this address, if one does, from ever being unloaded; and says where it is.
#[expect(clippy::not_unsafe_ptr_arg_deref, reason = "the address is only looked up")]
pub fn pin(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: `dladdr` fills the zeroed record, and its name is that of a loaded object.
    unsafe {
        let mut library: libc::Dl_info = mem::zeroed();
        (libc::dladdr(address, &mut library) != 0 && !library.dli_fname.is_null()).then(|| {
            libc::dlopen(library.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
            OsStr::from_bytes(CStr::from_ptr(library.dli_fname).to_bytes()).into()
        })
    }
}

/// Whether the program has more privileges than whoever started it, who must then load no code into it.
pub fn is_privileged() -> bool {
    // SAFETY: it takes no pointer.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// Does to this process what ^C would.
pub fn interrupt() {
    // SAFETY: neither takes a pointer.
    unsafe { libc::kill(libc::getpid(), libc::SIGINT) };
}

/// Ends a program that was not to run, with none of its exit handlers.
pub fn abandon() -> ! {
    // SAFETY: it has no conditions.
    unsafe { libc::_exit(1) }
}

/// What backends are told of the traced process.
#[doc(hidden)]
#[derive(Clone, Default)]
pub struct Process {
    pub pid: u32,
    pub parent_pid: u32,
    pub uid: u32,
    pub gid: u32,
    pub program: String,
    /// It is not this one: its events come from a recording.
    pub is_replayed: bool,
}

impl Process {
    pub fn this() -> Self {
        let program = std::fs::read("/proc/self/comm").unwrap_or_default();
        Self {
            pid: std::process::id(),
            parent_pid: std::os::unix::process::parent_id(),
            uid: rustix::process::getuid().as_raw(),
            gid: rustix::process::getgid().as_raw(),
            program: String::from_utf8_lossy(&program).trim_end().into(),
            is_replayed: false,
        }
    }
}
