//! Loads the host into a running Python.
//!
//! A thread of the program's is [borrowed](Borrowed) only to start another, which does the loading as an import would:
//! under the interpreter lock, so that no `fork` copies a library that is half loaded. The library is sent as a file in
//! memory, since the program may not be able to see or to read ours.

#![allow(unsafe_code, reason = "it holds the machine code that the new thread runs")]

use crate::process::borrow::{self, Activity, Borrowed};
use crate::process::python::Python;
use crate::process::{self, Stat};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::io::ErrorKind;
use std::mem::offset_of;
use std::time::{Duration, Instant};
use std::{fs, slice, thread};

/// How long a safe point is looked for, and the interpreter lock waited for.
const TIMEOUT: Duration = Duration::from_secs(3);
/// How long a better thread is waited for, before one is taken that is [polling](Activity::Polling).
const PATIENCE: Duration = Duration::from_millis(100);
/// The longest that the borrowed thread waits for the new one.
const MAX_HOLD: Duration = Duration::from_millis(20);
const START: &str = "tracetap_start_host";

const LOADED: u64 = 1;
const FAILED: u64 = 2;

/// What the new thread is given. The numbers that are not said to be otherwise are the addresses of functions.
#[repr(C)]
struct Order {
    /// It sets this to `LOADED` or `FAILED`.
    outcome: u64,
    /// `pthread_create` sets this.
    thread: usize,
    descriptor: usize,
    take_lock: usize,
    release_lock: usize,
    dlopen: usize,
    dlsym: usize,
    dlerror: usize,
    symbol: [u8; 32],
    path: [u8; 64],
    /// It copies `dlerror`'s message here.
    error: [u8; 512],
}

std::arch::global_asm!(
    include_str!("load.s"),
    outcome = const offset_of!(Order, outcome),
    descriptor = const offset_of!(Order, descriptor),
    take_lock = const offset_of!(Order, take_lock),
    release_lock = const offset_of!(Order, release_lock),
    dlopen = const offset_of!(Order, dlopen),
    dlsym = const offset_of!(Order, dlsym),
    dlerror = const offset_of!(Order, dlerror),
    symbol = const offset_of!(Order, symbol),
    path = const offset_of!(Order, path),
    error = const offset_of!(Order, error),
    error_end = const size_of::<Order>() - 1,
    now = const libc::RTLD_NOW,
    close = const libc::SYS_close,
    loaded = const LOADED,
    failed = const FAILED,
);

fn machine_code() -> &'static [u8] {
    unsafe extern "C" {
        static tracetap_loader: u8;
        static tracetap_loader_end: u8;
    }
    let start = &raw const tracetap_loader;
    // SAFETY: `load.s` has its code between the two.
    unsafe { slice::from_raw_parts(start, (&raw const tracetap_loader_end).addr() - start.addr()) }
}

fn padded<const N: usize>(text: &str) -> [u8; N] {
    std::array::from_fn(|place| text.as_bytes().get(place).copied().unwrap_or(0))
}

/// Borrows a thread if it is at a safe point now. The interpreter's own code is one, and its extensions': `malloc` and
/// the loader's locked parts call neither.
fn try_thread(python: &Python, id: i32, activity: Activity) -> Result<Option<Borrowed>> {
    let images = &python.images;
    let (interpreter, main_loop) =
        images.definition("_PyEval_EvalFrameDefault").context("it has no interpreter")?;
    let own = if interpreter.find(images.memory, "malloc").is_some() {
        main_loop
    } else {
        interpreter.code.clone()
    };
    let extensions =
        images.all.iter().filter(|image| image.path.contains(".cpython-") || image.path.contains(".abi3."));
    let is_safe =
        |address| own.contains(&address) || extensions.clone().any(|image| image.code.contains(&address));
    match Borrowed::take(images, id, activity, is_safe, machine_code()) {
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(None),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            // Another tracetap may have it just now.
            let is_brief = |tracer: String| {
                process::status(tracer.parse().unwrap_or(0), "Name").is_some_and(|name| name == "tracetap")
            };
            if process::has_ended(id) || process::status(id, "TracerPid").is_some_and(is_brief) {
                Ok(None)
            } else {
                Err(anyhow!(process::why_not_debugged(id)))
            }
        }
        taken => Ok(taken?),
    }
}

/// The first thread is tried first, since it is the one that would end the interpreter.
fn any_thread(python: &mut Python) -> Result<Borrowed> {
    let (pid, start) = (python.pid, Instant::now());
    while start.elapsed() < TIMEOUT {
        let state = Stat::of(pid, pid).context("it has ended")?.state;
        ensure!(state != 'T', "it is stopped; kill -CONT {pid} lets it go on");
        let others = python.threads().into_iter().map(|(id, _)| id).filter(|id| *id != pid);
        for id in [pid].into_iter().chain(others) {
            let activity = borrow::activity(pid, id)
                .filter(|its| *its != Activity::Polling || start.elapsed() > PATIENCE);
            let Some(mut thread) = activity.map_or(Ok(None), |activity| try_thread(python, id, activity))?
            else {
                continue;
            };
            if thread.call(function(python, "Py_IsInitialized")?, &[])? as i32 != 0 {
                return Ok(thread);
            }
        }
        thread::sleep(Duration::from_millis(2));
    }
    bail!(
        "none of its threads has come to a point at which it is safe to load tracetap; try again when it runs Python code"
    )
}

fn function(python: &Python, name: &str) -> Result<usize> {
    python
        .images
        .address(name)
        .with_context(|| format!("its C library has no {name}; tracetap needs glibc 2.27 or later"))
}

/// Returns when the host is about to listen. Call it on a thread that soon ends.
pub fn load(mut python: Python, library: &[u8]) -> Result<()> {
    let (pid, memory) = (python.pid, python.images.memory);
    ensure!(
        process::status(pid, "x86_Thread_features").is_none_or(|on| !on.contains("shstk")),
        "it has a shadow stack, which forbids calling into it"
    );
    let names = [
        "gnu_get_libc_version",
        "mmap",
        "memfd_create",
        "pthread_create",
        "pthread_detach",
        "dlopen",
        "dlsym",
        "dlerror",
        "PyGILState_Check",
        "PyGILState_Ensure",
        "PyGILState_Release",
    ];
    let found: Vec<_> = names.iter().map(|name| function(&python, name)).collect::<Result<_>>()?;
    let [nothing, mmap, memfd_create, create, detach, dlopen, dlsym, dlerror, has_lock, ensure, release] =
        found[..]
    else {
        unreachable!()
    };
    let started = python.images.address(START);

    let mut thread = any_thread(&mut python)?;
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    let page = thread.call(mmap, &[0, size_of::<Order>(), access as usize, kind as usize, usize::MAX, 0])?;
    ensure!(page != usize::MAX, "it has no memory left");
    let spawn = |thread: &mut Borrowed, start| -> Result<()> {
        let handle = page + offset_of!(Order, thread);
        let failure = thread.call(create, &[handle, 0, start, page])? as i32;
        ensure!(failure == 0, "it cannot start a thread: {}", std::io::Error::from_raw_os_error(failure));
        Ok(thread.call(detach, &[memory.word(handle).context("it has ended")?]).map(drop)?)
    };
    // The child of a `fork` may have the library, and not listen.
    if let Some(start) = started {
        return spawn(&mut thread, start);
    }
    // A thread that has the lock may keep it for good. While it is paused, it serves as well as the lock.
    let [take_lock, release_lock] =
        if thread.call(has_lock, &[])? as i32 == 0 { [ensure, release] } else { [nothing; 2] };
    thread.write(page, b"tracetap\0")?;
    let descriptor = usize::try_from(thread.call(memfd_create, &[page, libc::MFD_CLOEXEC as usize])? as i32)
        .context("it cannot make a file in memory")?;
    let is_sent = fs::write(format!("/proc/{pid}/fd/{descriptor}"), library);
    // The loader takes a path that it has seen for the same library, so this one is spelt as no other would be.
    let (symbol, path) = (padded(START), padded(&format!("/proc/self/./fd/./{descriptor}")));
    let order = Order {
        outcome: 0,
        thread: 0,
        descriptor,
        take_lock,
        release_lock,
        dlopen,
        dlsym,
        dlerror,
        symbol,
        path,
        error: [0; _],
    };
    // SAFETY: it is all integers, with no padding.
    thread.write(page, unsafe { slice::from_raw_parts((&raw const order).cast(), size_of::<Order>()) })?;
    let loader = thread.code();
    spawn(&mut thread, loader)?;

    let (start, mut held) = (Instant::now(), Some(thread));
    loop {
        match memory.word(page).context("it has ended")? as u64 {
            LOADED => return Ok(()),
            FAILED => {
                is_sent.context("cannot send it tracetap")?;
                let error = memory.read::<512>(page + offset_of!(Order, error)).unwrap_or([0; _]);
                bail!("it cannot load tracetap: {}", String::from_utf8_lossy(&error).trim_end_matches('\0'));
            }
            _ if start.elapsed() > TIMEOUT => bail!(
                "it has held the interpreter lock for {} s, in one call to C code; tracetap dump shows where",
                TIMEOUT.as_secs()
            ),
            _ => drop(held.take_if(|_| start.elapsed() > MAX_HOLD)),
        }
        thread::sleep(start.elapsed() / 8);
    }
}

/// If the first thread is idle outside Python, and so may be keeping the lock from the host, has it let go for a moment.
/// Call it on a thread that soon ends.
pub fn free_lock(mut python: Python) -> Option<()> {
    let (pid, lend) = (python.pid, python.images.address("tracetap_lend_lock")?);
    let (_, first) = python.threads().into_iter().rfind(|(id, _)| *id == pid)?;
    python.reader.read(first.address).filter(|()| python.reader.positions().is_empty())?;
    let activity = borrow::activity(pid, pid).filter(|activity| *activity != Activity::Running)?;
    try_thread(&python, pid, activity).ok()??.call(lend, &[]).ok().map(drop)
}
