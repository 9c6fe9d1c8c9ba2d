//! Keeps a `fork` as harmless as it would be without us.
//!
//! C code may fork without telling Python, as uWSGI does. If a thread of ours held the interpreter lock
//! just then, or was waiting for it, the child would wait for that thread for ever. So such a `fork` first
//! lets the present [job](jobs) finish. Where Python is told, it makes a new lock in the child.

#![allow(unsafe_code, reason = "the boundary with the C library")]

use crate::jobs::{self, Turn};
use crate::plan::OF_COROUTINES;
use crate::python::builtin::{Outcome, none};
use crate::python::{Gil, Object, Thread};
use crate::python::{free_host_lock, is_finalizing, sys};
use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{MutexGuard, OnceLock};
use std::time::Duration;
use std::{mem, panic, ptr};
use tracetap_host as host;

/// The longest that a `fork` waits for a job.
const TIMEOUT: Duration = Duration::from_secs(2);

static REVIVE: OnceLock<fn(Gil)> = OnceLock::new();
static IS_REVIVAL_DUE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_PYTHON_TOLD: Cell<bool> = const { Cell::new(false) };
    static TURN: Cell<Option<Turn>> = const { Cell::new(None) };
    /// Keepers take this lock, and the child's own thread will.
    static COROUTINES: Cell<Option<MutexGuard<'static, BTreeSet<host::ProbeId>>>> = const { Cell::new(None) };
    static IS_IN_OS_FORK: Cell<bool> = const { Cell::new(false) };
    /// The signals that are blocked until `os.fork` returns.
    static HELD: Cell<Option<libc::sigset_t>> = const { Cell::new(None) };
}

/// To be called after the core is installed, so that this runs before its handler takes a lock that jobs need.
pub fn install() {
    extern "C" fn before() {
        let _ = panic::catch_unwind(|| TURN.try_with(|turn| turn.set(await_job())));
        let _ = COROUTINES.try_with(|held| held.set(Some(host::lock(&OF_COROUTINES))));
    }
    extern "C" fn after() {
        let _ = (COROUTINES.try_with(Cell::take), TURN.try_with(Cell::take));
    }
    extern "C" fn after_in_child() {
        extern "C" fn pending(_: *mut c_void) -> c_int {
            // SAFETY: Python holds the lock as it makes a pending call.
            let _ = panic::catch_unwind(|| revive_if_due(unsafe { Gil::assume() }));
            0
        }
        after();
        free_host_lock();
        if can_revive() && !IS_PYTHON_TOLD.get() && !is_finalizing() {
            IS_REVIVAL_DUE.store(true, Relaxed);
            // SAFETY: it may be called without the lock, and the function is never unloaded.
            unsafe { sys::Py_AddPendingCall(pending, ptr::null_mut()) };
        }
    }
    host::on_fork(before, after, after_in_child);
}

/// Python will tell us of its forks from now on. `revive` makes the child of one a traced program.
pub fn revive_by(revive: fn(Gil)) {
    REVIVE.get_or_init(|| revive);
}

pub fn can_revive() -> bool {
    REVIVE.get().is_some()
}

/// In the child of a `fork` that Python was not told of, this is done at the first event, or as the first code runs.
#[inline(always)]
pub fn revive_if_due(gil: Gil) {
    #[cold]
    fn revive(gil: Gil) {
        IS_REVIVAL_DUE.store(false, Relaxed);
        // Threads that were left behind in the parent may be waiting for the lock, and ours would queue behind them.
        if let Some(revive) = REVIVE.get().filter(|_| !Thread::current(gil).has_company()) {
            in_child(|| revive(gil));
        }
    }
    if IS_REVIVAL_DUE.load(Relaxed) {
        revive(gil);
    }
}

fn await_job() -> Option<Turn> {
    if IS_PYTHON_TOLD.get() || jobs::is_at_work() || host::is_forked() {
        return None;
    }
    jobs::await_turn(Duration::ZERO).or_else(|| {
        Gil::if_held(|gil| match gil {
            None => jobs::await_turn(TIMEOUT),
            // The caller does not expect its other threads to run now, and has this risk from them already.
            Some(gil) if Thread::current(gil).has_company() => None,
            // It may be Python's own, of which we are not told yet.
            Some(gil) if !can_revive() && Thread::current(gil).frames().next().is_some() => None,
            Some(gil) => gil.released(|| jobs::await_turn(TIMEOUT)),
        })
    })
}

/// `forking()`: Python has been told about a `fork`.
pub fn forking<'g>(module: Object<'g>, _: &[Object<'g>]) -> Outcome<'g> {
    IS_PYTHON_TOLD.set(true);
    none(module.gil())
}

/// `has_forked()`: that is over, in the parent.
pub fn has_forked<'g>(module: Object<'g>, _: &[Object<'g>]) -> Outcome<'g> {
    IS_PYTHON_TOLD.set(false);
    none(module.gil())
}

/// Makes a call of `os.fork`.
pub fn in_os_fork<T>(fork: impl FnOnce() -> T) -> T {
    let outer = IS_IN_OS_FORK.replace(true);
    let result = fork();
    IS_IN_OS_FORK.set(outer);
    if let Some(held) = HELD.take() {
        // SAFETY: the set outlives the call.
        unsafe { libc::pthread_sigmask(libc::SIG_UNBLOCK, &held, ptr::null_mut()) };
    }
    result
}

/// Does our work in the child. The program's other hooks on `fork` come next, and Python drops an exception
/// that a signal's handler raises in one of those. So a signal that comes during our work is held until
/// `os.fork` returns.
pub fn in_child(work: impl FnOnce()) {
    IS_REVIVAL_DUE.store(false, Relaxed);
    IS_PYTHON_TOLD.set(false);
    // SAFETY: a zeroed set is valid, and each outlives the calls.
    unsafe {
        let [mut all, mut mask, mut pending, mut held] = [mem::zeroed(); 4];
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut mask);
        work();
        if IS_IN_OS_FORK.get() && libc::sigpending(&mut pending) == 0 {
            for signal in 1..=libc::SIGRTMAX() {
                if libc::sigismember(&pending, signal) == 1 && libc::sigismember(&mask, signal) == 0 {
                    libc::sigaddset(&mut held, signal);
                    libc::sigaddset(&mut mask, signal);
                    HELD.set(Some(held));
                }
            }
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
    }
}
