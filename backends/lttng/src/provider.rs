//! Loads the tracepoint provider, and with it liblttng-ust.
//!
//! That library starts two threads as it loads, waits for the session daemon, and can never be unloaded.
//! So the backend is not linked to it, and carries the provider as bytes until a tracer needs it. The
//! command, which loads each backend to check its options, is spared all that.

use crate::Record;
use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL, RTLD_NOW};
use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::sync::Mutex;
use tracetap_abi::Result;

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

fn load() -> Result<Library> {
    if IMAGE.is_empty() {
        return Err(
            "this tracetap was built without LTTng; install liblttng-ust-dev, and build it again".into()
        );
    }
    let mut copy = File::from(memfd_create("lttng-provider", MemfdFlags::CLOEXEC)?);
    copy.write_all(IMAGE)?;
    let _ = make_waiting_page("", 0o666);
    let _ = make_waiting_page(&format!("-{}", rustix::process::getuid().as_raw()), 0o600);
    // A program that uses LTTng itself has its own way with `fork`, and two ways would deadlock.
    let watches_forks = loaded("liblttng-ust.so.1").is_none();
    // SAFETY: the image is provider.c, which gives this function this type.
    unsafe {
        let library =
            Library::open(Some(format!("/proc/self/fd/{}", copy.as_raw_fd())), RTLD_NOW | RTLD_LOCAL)
                .map_err(|error| format!("the target's machine needs LTTng-UST 2.13 or later: {error}"))?;
        // The loader knows a library by its name, so that descriptor's number must stay taken.
        std::mem::forget(copy);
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
