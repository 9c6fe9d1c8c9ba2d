//! What the core needs of Linux.

#![allow(unsafe_code, reason = "the boundary with the C library")]

mod isolated;
pub mod stack;

use rustix::thread::MembarrierCommand;
use std::ffi::{CStr, OsStr, c_void};
use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

pub use crate::fork::{PerProcess, is_forked};
pub use isolated::Isolated;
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

pub fn thread_id() -> u32 {
    rustix::thread::gettid().as_raw_nonzero().get() as u32
}

/// Has the kernel put a full barrier in each of the process's threads. False if it refuses.
///
/// The process must first be registered, which takes some 20 ms. Under gVisor a forked child must be too.
pub fn membarrier() -> bool {
    let ask = |command| rustix::thread::membarrier(command).is_ok();
    ask(MembarrierCommand::PrivateExpedited)
        || ask(MembarrierCommand::RegisterPrivateExpedited) && ask(MembarrierCommand::PrivateExpedited)
}

/// Whether this many more bytes of memory could be had, under the program's limits.
pub fn has_memory(bytes: usize) -> bool {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel chooses a place that is free, and only that is unmapped.
    unsafe {
        let place = libc::mmap(std::ptr::null_mut(), bytes, access, kind, -1, 0);
        place != libc::MAP_FAILED && (libc::munmap(place, bytes), true).1
    }
}

/// Locks a mutex whose data is whole at every point where a panic could leave it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
        let program = isolated(|| std::fs::read("/proc/self/comm")).unwrap_or_default();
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
