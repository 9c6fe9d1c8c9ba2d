//! The process that the core lives in.

use super::isolated;
use std::ffi::CStr;
use std::ffi::OsStr;
use std::ffi::c_void;
use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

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

/// What backends are told about the traced process.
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

/// Whether this many more bytes of memory could be had, under the program's limits.
pub fn has_memory(bytes: usize) -> bool {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel chooses a place that is free, and only that is unmapped.
    unsafe {
        let place = libc::mmap(std::ptr::null_mut(), bytes, access, kind, -1, 0);
        place != libc::MAP_FAILED && (libc::munmap(place, bytes), true).1
    }
}

/// Has the C library call this when the program exits. The library that holds it is then never unloaded.
pub fn on_exit(handler: extern "C" fn()) {
    pin(handler as *const c_void);
    // SAFETY: the handler stays mapped because of the pin.
    unsafe { libc::atexit(handler) };
}

/// The machine's name.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Writes to standard error without taking a lock, which a `fork` could leave held.
pub fn write_stderr(text: &str) {
    let _ = rustix::io::write(std::io::stderr(), text.as_bytes());
}

/// Whether `malloc` can serve the calling thread. The C library ends the program if it cannot allocate for a
/// thread-local variable, so a new thread asks this before it uses one.
pub fn can_allocate() -> bool {
    // SAFETY: the block is only freed, and null may be freed.
    unsafe {
        let block = std::hint::black_box(libc::malloc(16 << 10));
        libc::free(block);
        !block.is_null()
    }
}
