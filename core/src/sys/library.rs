//! Gets a backend's bytes into the process as a library, under a name by which a debugger can read it.
//!
//! Most are loaded from a private copy in memory, so that overwriting the file cannot crash the program. A stock
//! backend that is installed with the host is as safe as the host's own library, and is loaded from its file. perf
//! can read symbols only from a file.

use crate::sys::Isolated;
use crate::sys::Lazy;
use crate::sys::PerProcess;
use crate::sys::lock;
use arc_swap::ArcSwap;
use libloading::os::unix::Library;
use libloading::os::unix::RTLD_LOCAL;
use libloading::os::unix::RTLD_NOW;
use std::ffi::CString;
use std::ffi::OsStr;
use std::ffi::c_char;
use std::ffi::c_void;
use std::fs;
use std::fs::File;
use std::io;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::path::PathBuf;
use std::sync::Mutex;
use tracetap_abi::raw::tt_backend;
use tracetap_abi::threads::Guarded;
use tracetap_abi::threads::isolated;

pub const ENTRY: &str = "tracetap_backend";

pub type Entry = unsafe extern "C" fn() -> *const tt_backend;

type HeldFiles = Isolated<Vec<Guarded<File>>>;

/// The files of libraries that have no other name. Its thread lasts as long as they do, until the program ends.
static HELD: PerProcess<Mutex<Option<HeldFiles>>> = PerProcess::new();
/// The backends that have been loaded from their files, by their hashes. The child of a `fork` has them too.
static IN_PLACE: Lazy<ArcSwap<Vec<(u128, Entry)>>> = Lazy::new(ArcSwap::default);

/// Loads a backend. `installed` is a file that may be loaded where it is, if it has the same bytes.
pub fn open(name: &OsStr, image: Vec<u8>, hash: u128, installed: Option<PathBuf>) -> Result<Entry, String> {
    if let Some((_, entry)) = IN_PLACE.load().iter().find(|(known, _)| *known == hash) {
        return Ok(*entry);
    }
    let is_same = |path: &PathBuf| isolated(|| Ok(fs::read(path)? == image)).unwrap_or(false);
    // After an upgrade, the loader would take the path for the library that it has.
    if let Some(path) = installed.filter(|path| !is_loaded(path)).filter(is_same) {
        let entry = load(&path)?;
        IN_PLACE.rcu(|all| [&all[..], &[(hash, entry)]].concat());
        return Ok(entry);
    }
    let name = name.to_owned();
    let copy = hold(move || {
        let mut copy = File::from(rustix::fs::memfd_create(name, rustix::fs::MemfdFlags::CLOEXEC)?);
        copy.write_all(&image).map(|()| copy)
    });
    let copy = copy.map_err(|error| format!("cannot copy it into memory: {error}"))?;
    load(&copy).inspect_err(|_| release(&copy))
}

fn is_loaded(path: &Path) -> bool {
    // SAFETY: it loads nothing.
    unsafe { Library::open(Some(path), RTLD_NOW | libc::RTLD_NOLOAD) }.is_ok()
}

fn load(path: &Path) -> Result<Entry, String> {
    let refused = |error: libloading::Error| error.to_string().replace(&format!("{}: ", path.display()), "");
    // SAFETY: a backend is trusted code, and the ABI gives this symbol this type.
    unsafe {
        let library = Library::open(Some(path), RTLD_NOW | RTLD_LOCAL).map_err(refused)?;
        let entry = *library.get(ENTRY.as_bytes()).map_err(refused)?;
        std::mem::forget(library);
        Ok(entry)
    }
}

/// Keeps a file open, and returns a path to it that means the same in every process. In a debugger, one in
/// `/proc/self` would be a file of the debugger's own.
fn hold(open: impl FnOnce() -> io::Result<File> + Send + 'static) -> io::Result<PathBuf> {
    let mut held = lock(&HELD);
    let files = match held.take() {
        Some(files) => held.insert(files),
        None => held.insert(Isolated::new("tracetap-files")?),
    };
    let (mut folder, number) = files.with(|files| {
        let (file, thread) = (Guarded::new(open()?)?, fs::read_link("/proc/thread-self")?);
        let number = file.get()?.as_raw_fd();
        files.push(file);
        Ok((format!("/proc/{}/fd/", thread.display()), number))
    })?;
    // The loader goes by the text, which an ancestor of this process may have used. It goes by the inode too, so
    // this ends within a few rounds only for a file that is not loaded.
    for _ in 0..8 {
        if is_loaded(format!("{folder}{number}").as_ref()) {
            folder += "./";
        }
    }
    Ok(format!("{folder}{number}").into())
}

fn release(path: &Path) {
    let number = path.file_name().and_then(|name| name.to_str()?.parse().ok());
    let close = move |files: &mut Vec<Guarded<File>>| {
        files.retain(|file| file.get().ok().map(AsRawFd::as_raw_fd) != number);
        Ok(())
    };
    let _ = lock(&HELD).as_ref().map(|files| files.with(close));
}

/// For a host whose own file is about to be deleted: keeps that open, and has debuggers read it from there.
pub fn keep_own_file() {
    /// The start of `struct link_map`, which is what a debugger reads.
    #[repr(C)]
    struct LinkMap {
        base: usize,
        name: *const c_char,
    }
    const RTLD_DL_LINKMAP: i32 = 2;
    let address = keep_own_file as *const c_void;
    let Some(path) = crate::sys::pin(address).filter(|path| !path.starts_with("/proc")) else { return };
    let Ok(held) = hold(|| File::open(path)) else { return };
    let Ok(name) = CString::new(held.to_string_lossy().replace("./", "")) else { return };
    // SAFETY: `dladdr1` fills both places. The library is pinned, so the loader never frees either name, and a
    // thread that is reading the old one may go on. The loader still knows the library by the old name too.
    unsafe {
        let (mut library, mut map) = (std::mem::zeroed(), std::ptr::null_mut());
        if libc::dladdr1(address, &mut library, &mut map, RTLD_DL_LINKMAP) != 0 && !map.is_null() {
            (&raw mut (*map.cast::<LinkMap>()).name).write_volatile(name.into_raw());
        }
    }
}
