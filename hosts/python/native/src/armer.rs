//! Sets the interpreter's hooks as the tracers want them.
//!
//! That takes the interpreter lock, which the program may hold for long, and a thread that asks for it
//! while the interpreter is finalizing never returns. So each job has a thread of its own, which the
//! core's threads can give up waiting for, and none starts once the program has begun to end.
//!
//! A job runs no Python code. That could start a collection, and run the program's finalizers on our thread.

use crate::hooks::audit::{self, Need};
use crate::hooks::{gc, imports, instances, per_thread, tool};
use crate::probes::{ENTRY, Global, LINE, RETURN, names_shape};
use crate::python::layout::layout;
use crate::python::{Gil, Quiet, Raised, is_finalizing};
use crate::{event, functions, plan, profile, tasks};
use std::cell::Cell;
use std::sync::atomic::{
    AtomicBool, AtomicUsize,
    Ordering::{Relaxed, SeqCst},
};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};
use tracetap_core::Error;
use tracetap_core::description::Description;
use tracetap_core::host::{self, PerProcess, lock};

/// How long a job is waited for: by whoever asked for it, and by a program that is ending.
const PATIENCE: Duration = Duration::from_secs(30);
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(5);
/// While the program holds the lock, each job that is asked for leaves a thread waiting.
const MOST_JOBS: usize = 128;
/// How often the hooks that others can take are looked at.
const WATCH: Duration = Duration::from_millis(100);
const ENDING: &str = "the program is ending";

/// While it is held, no other thread of ours has the interpreter lock or is waiting for it.
pub type Turn = MutexGuard<'static, ()>;

static TURN: PerProcess<Mutex<()>> = PerProcess::new();
static JOBS: PerProcess<AtomicUsize> = PerProcess::new();
static IS_CLOSED: PerProcess<AtomicBool> = PerProcess::new();
static IS_WATCHED: PerProcess<AtomicBool> = PerProcess::new();
/// A job to arm has been started, and has yet to look at the tracers.
static IS_ARMING_DUE: PerProcess<AtomicBool> = PerProcess::new();

thread_local!(static IS_AT_WORK: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is doing a job, and so causes events that are not the program's.
pub fn is_at_work() -> bool {
    IS_AT_WORK.get()
}

fn take_turn<T>(job: impl FnOnce(Gil) -> Result<T, Error>) -> Result<T, Error> {
    IS_AT_WORK.set(true);
    let _turn = lock(&TURN);
    if IS_CLOSED.load(SeqCst) || is_finalizing() { Err(ENDING.into()) } else { Gil::take(job) }
}

/// Waits this long for the job in hand to finish.
pub fn await_turn(patience: Duration) -> Option<Turn> {
    let start = Instant::now();
    loop {
        match TURN.try_lock() {
            Ok(turn) => return Some(turn),
            Err(TryLockError::Poisoned(turn)) => return Some(turn.into_inner()),
            Err(TryLockError::WouldBlock) if start.elapsed() >= patience => return None,
            Err(TryLockError::WouldBlock) => host::sleep(Duration::from_micros(100)),
        }
    }
}

/// Does a job under the interpreter lock, which the caller must not hold.
pub fn ask<T: Send + 'static>(
    job: impl FnOnce(Gil) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    const HELD: &str = "in one call to C code; try again when that is over";
    if JOBS.load(Relaxed) >= MOST_JOBS {
        return Err(format!("the program still holds the interpreter lock, {HELD}").into());
    }
    let (answer, answered) = mpsc::channel();
    let _ = host::spawn("tracetap-arm", move || {
        JOBS.fetch_add(1, Relaxed);
        let outcome = take_turn(job);
        JOBS.fetch_sub(1, Relaxed);
        answer.send(outcome)
    });
    answered.recv_timeout(PATIENCE).unwrap_or_else(|error| {
        Err(match error {
            RecvTimeoutError::Timeout => {
                format!("the program has held the interpreter lock for {} s, {HELD}", PATIENCE.as_secs())
            }
            RecvTimeoutError::Disconnected => "cannot run a thread to reach the interpreter".into(),
        }
        .into())
    })
}

fn descriptions() -> Vec<Description> {
    let running = host::tracers().into_iter().filter(|tracer| tracer.stopped().is_none());
    running.flat_map(|tracer| tracer.descriptions().cloned().collect::<Vec<_>>()).collect()
}

/// Which of a function's probes some tracer may want. To pair a return, the core needs its entry.
fn wanted_shapes(descriptions: &[Description]) -> [bool; 3] {
    let [entries, returns, lines] = [ENTRY, RETURN, LINE]
        .map(|shape| descriptions.iter().any(|description| names_shape(description, shape)));
    [entries || returns, returns, lines]
}

/// Sets the hooks that other tools can take. True if any is wanted.
fn arm_contested(gil: Gil) -> bool {
    let [calls, _, lines] = wanted_shapes(&descriptions());
    let has_threads_hooks = layout().minor == 11 && per_thread::arm(gil, calls, lines);
    instances::arm(gil) || has_threads_hooks
}

fn watch() {
    let is_needed = |gil: Gil| {
        let is_needed = arm_contested(gil);
        IS_WATCHED.store(is_needed, Relaxed);
        Ok(is_needed)
    };
    host::sleep(WATCH);
    while matches!(take_turn(is_needed), Ok(true)) {
        host::sleep(WATCH);
    }
}

pub fn arm(gil: Gil) -> Result<(), Error> {
    let _quiet = Quiet::begin(gil);
    IS_ARMING_DUE.store(false, SeqCst);
    let descriptions = descriptions();
    let shapes = wanted_shapes(&descriptions);
    if host::tracers().is_empty() {
        tasks::forget_all(gil);
    }
    event::forget_warning(gil);
    functions::wish_for(gil, descriptions);
    plan::remake(gil);
    profile::arm(gil);
    audit::arm(gil, Need::Probe, Global::Audit.is_wanted());
    if arm_contested(gil) && !IS_WATCHED.swap(true, Relaxed) {
        IS_WATCHED.store(host::spawn("tracetap-watch", watch).is_ok(), Relaxed);
    }
    let refused = |Raised| Error::from(format!("setting a hook raised {}", Quiet::take_error(gil)));
    let others = gc::arm(gil).map_err(refused).and(imports::arm(gil).map_err(refused));
    if layout().minor == 11 { others } else { tool::arm(gil, shapes).and(others) }
}

/// Starts arming, and does not wait.
pub fn rearm() {
    if !IS_ARMING_DUE.swap(true, SeqCst) && host::spawn("tracetap-arm", || take_turn(arm)).is_err() {
        IS_ARMING_DUE.store(false, SeqCst);
    }
}

/// Waits for the job in hand, and refuses any more.
pub fn close(gil: Gil) {
    arm_contested(gil);
    if !host::is_forked() {
        IS_CLOSED.store(true, SeqCst);
        gil.released(|| drop(await_turn(PATIENCE_AT_EXIT)));
    }
}

/// Warns each tracer that has such a description.
pub fn warn(concerns: impl Fn(&Description) -> bool, warning: &str) {
    let concerned = host::tracers().into_iter().filter(|tracer| tracer.descriptions().any(&concerns));
    concerned.for_each(|tracer| tracer.warn(warning));
}

pub fn warn_of_calls(shapes: &[usize], warning: &str) {
    warn(|description| shapes.iter().any(|shape| names_shape(description, *shape)), warning);
}
