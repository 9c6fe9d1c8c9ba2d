//! Work that one of our threads must do under the interpreter lock.
//!
//! The program may hold that lock for long, and a thread that asks for it while the interpreter is finalizing never
//! returns. So each job has a thread of its own, which the core's threads can give up waiting for, and none starts
//! once the program has begun to end.
//!
//! A job runs no Python code. That could start a collection, and run the program's finalizers on our thread.

use crate::python::{Gil, is_finalizing};
use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, TryLockError};
use std::time::{Duration, Instant};
use tracetap_host::{self as host, Error, PerProcess, lock};

/// How long the job in hand is waited for: by whoever has asked for one, and by a program that is ending.
const TIMEOUT: Duration = Duration::from_secs(5);

/// How long an idle thread that holds the lock lets go of it for.
const WAY: Duration = Duration::from_millis(20);

const ENDING: &str = "the program is ending";

/// While it is held, no other thread of ours has the interpreter lock or is waiting for it.
pub type Turn = MutexGuard<'static, ()>;

static TURN: PerProcess<Mutex<()>> = PerProcess::new();

/// A job has been given up on, and is still waiting. No other is asked for meanwhile, since each leaves a thread.
static IS_STUCK: PerProcess<AtomicBool> = PerProcess::new();

/// When a job was last done, by [`host::now`].
static LAST_DONE: AtomicU64 = AtomicU64::new(0);

/// Why the host could not be installed.
static FAULT: OnceLock<String> = OnceLock::new();

static IS_CLOSED: PerProcess<AtomicBool> = PerProcess::new();

thread_local!(static IS_AT_WORK: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is doing a job, and so causes events that are not the program's.
pub fn is_at_work() -> bool {
    IS_AT_WORK.get()
}

pub fn take_turn<T>(job: impl FnOnce(Gil) -> Result<T, Error>) -> Result<T, Error> {
    run(lock(&TURN), job)
}

fn run<T>(_turn: Turn, job: impl FnOnce(Gil) -> Result<T, Error>) -> Result<T, Error> {
    IS_AT_WORK.set(true);
    match FAULT.get() {
        Some(fault) => Err(fault.clone().into()),
        None if IS_CLOSED.load(SeqCst) || is_finalizing() => Err(ENDING.into()),
        None => Gil::take(|gil| {
            let result = job(gil);
            LAST_DONE.store(host::now(), SeqCst);
            IS_STUCK.store(false, SeqCst);
            result
        }),
    }
}

/// Installs the host, ahead of any job that `open` may cause. If that fails, so do they all.
pub fn before_all(open: impl FnOnce(), install: impl FnOnce(Gil) -> Result<(), String>) {
    let Some(turn) = await_turn(Duration::ZERO) else { return open() };
    open();
    let _ = run(turn, |gil| Ok(install(gil).map_err(|fault| FAULT.set(fault))));
}

/// Lets go of the interpreter lock for a moment. It must not sleep, which would make the kernel forget how to resume
/// the call that this thread has been borrowed from.
pub fn make_way(gil: Gil) {
    gil.released(|| drop(Condvar::new().wait_timeout(lock(&Mutex::new(())), WAY)));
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

/// Does a job under the interpreter lock, which the caller must not hold. It waits for as long as others get done.
pub fn ask<T: Send + 'static>(
    job: impl FnOnce(Gil) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let held = || {
        let seconds = TIMEOUT.as_secs();
        format!(
            "the program has held the interpreter lock for {seconds} s, in one call to C code; tracetap dump shows where"
        )
    };
    if IS_STUCK.load(SeqCst) && await_turn(Duration::ZERO).is_none() {
        return Err(held().into());
    }
    let (answer, answered) = mpsc::channel();
    let _ = host::spawn("tracetap-arm", move || answer.send(take_turn(job)));
    let mut patience = TIMEOUT;
    while !patience.is_zero() {
        match answered.recv_timeout(patience) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Disconnected) => {
                return Err("cannot run a thread to reach the interpreter".into());
            }
            Err(RecvTimeoutError::Timeout) => {
                let last = LAST_DONE.load(SeqCst);
                patience = TIMEOUT.saturating_sub(Duration::from_nanos(host::now() - last));
            }
        }
    }
    IS_STUCK.store(true, SeqCst);
    Err(held().into())
}

/// Waits for the job in hand, and refuses any more.
pub fn close(gil: Gil) {
    if !host::is_forked() {
        IS_CLOSED.store(true, SeqCst);
        gil.released(|| drop(await_turn(TIMEOUT)));
    }
}
