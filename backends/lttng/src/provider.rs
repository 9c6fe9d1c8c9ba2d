//! Loads the tracepoint provider, and with it liblttng-ust.
//!
//! That library starts two threads as it loads, waits for the session daemon, and can never be unloaded.
//! So the backend is not linked to it, and carries the provider as bytes until a tracer needs it. The
//! command, which loads each backend to check its options, is spared all that.

use crate::Record;
use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL, RTLD_NOW};
use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::{File, Permissions, read_link};
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::IntoRawFd;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Mutex, OnceLock, mpsc};
use tracetap_abi::Result;
use tracetap_abi::threads::spawn_isolated;

const IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/provider.so"));
const RTLD_NOLOAD: i32 = 4;

#[derive(Clone, Copy)]
pub struct Provider {
    pub is_enabled: extern "C" fn() -> bool,
    pub emit: unsafe extern "C" fn(&Record),
}

/// The library waits for a daemon on two pages of shared memory. To make one that is missing it would
/// fork the program, which stalls a large VM and sends it a `SIGCHLD`. So they are made here.
fn make_waiting_page(name: &str, mode: u32) -> io::Result<()> {
    let page = File::create_new(format!("/dev/shm/lttng-ust-wait-8{name}"))?;
    page.set_permissions(Permissions::from_mode(mode))?;
    page.set_len(rustix::param::page_size() as u64)
}

fn loaded(name: &str) -> Option<Library> {
    // SAFETY: it loads nothing.
    unsafe { Library::open(Some(name), RTLD_LAZY | RTLD_NOLOAD) }.ok()
}

/// Returns a path to the provider that means the same in every process, as a debugger needs. A thread keeps the
/// copy open for good, out of the program's reach.
fn copy_into_memory() -> Result<String> {
    static PATH: OnceLock<(u32, String)> = OnceLock::new();
    if let Some((_, path)) = PATH.get().filter(|(pid, _)| *pid == std::process::id()) {
        return Ok(path.clone());
    }
    let make = || {
        let _ = make_waiting_page("", 0o666);
        let _ = make_waiting_page(&format!("-{}", rustix::process::getuid().as_raw()), 0o600);
        let mut copy = File::from(memfd_create("lttng-provider", MemfdFlags::CLOEXEC)?);
        copy.write_all(IMAGE)?;
        io::Result::Ok(format!(
            "/proc/{}/fd/{}",
            read_link("/proc/thread-self")?.display(),
            copy.into_raw_fd()
        ))
    };
    let (made, is_made) = mpsc::channel();
    spawn_isolated("tracetap-files", move || {
        let outcome = make();
        let keeps = outcome.is_ok();
        let _ = made.send(outcome);
        std::iter::repeat(()).take_while(|()| keeps).for_each(|()| std::thread::park());
    })?;
    let path = is_made.recv()??;
    let _ = PATH.set((std::process::id(), path.clone()));
    Ok(path)
}

fn load() -> Result<Library> {
    if IMAGE.is_empty() {
        return Err(
            "this tracetap was built without LTTng; install liblttng-ust-dev, and build it again".into()
        );
    }
    let path = copy_into_memory()?;
    // A program that uses LTTng itself has its own way with `fork`, and two ways would deadlock.
    let watches_forks = loaded("liblttng-ust.so.1").is_none();
    // SAFETY: the image is provider.c, which gives this function this type.
    unsafe {
        let library = Library::open(Some(path), RTLD_NOW | RTLD_LOCAL)
            .map_err(|error| format!("the target's machine needs LTTng-UST 2.13 or later: {error}"))?;
        if watches_forks {
            library.get::<extern "C" fn()>(b"tracetap_lttng_watch_forks")?();
        }
        Ok(library)
    }
}

impl Provider {
    /// It is loaded on the keeper, so its threads take none of the program's signals.
    ///
    /// A second provider would have each event recorded twice. So one that another copy of this backend has
    /// loaded, as before a `fork`, is found by its name.
    pub fn get() -> Result<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock();
        let library = ManuallyDrop::new(loaded(env!("PROVIDER_NAME")).map_or_else(load, Ok)?);
        // SAFETY: provider.c gives these functions these types, and it is never unloaded.
        unsafe {
            Ok(Self {
                is_enabled: *library.get(b"tracetap_lttng_is_enabled")?,
                emit: *library.get(b"tracetap_lttng_emit")?,
            })
        }
    }
}
