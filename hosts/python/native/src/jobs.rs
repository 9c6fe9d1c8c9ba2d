//! Work that one of our threads must do under the interpreter lock.
//!
//! The program may hold that lock for long, and a thread that asks for it while the interpreter is finalizing never
//! returns. So each job has a thread of its own, which the core's threads can give up waiting for, and none starts
//! once the program has begun to end.
//!
//! A job runs no Python code. That could start a collection, and run the program's finalizers on our thread.

use crate::python::{Gil, is_finalizing};
use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};
use tracetap_host::{self as host, Error, PerProcess, lock};

/// How long a job is waited for: by whoever asked for it, and by a program that is ending.
const TIMEOUT: Duration = Duration::from_secs(30);

const TIMEOUT_AT_EXIT: Duration = Duration::from_secs(5);

/// While the program holds the lock, each job that is asked for leaves a thread waiting.
const MAX_JOBS: usize = 128;

const ENDING: &str = "the program is ending";

/// While it is held, no other thread of ours has the interpreter lock or is waiting for it.
pub type Turn = MutexGuard<'static, ()>;

static TURN: PerProcess<Mutex<()>> = PerProcess::new();

static JOBS: PerProcess<AtomicUsize> = PerProcess::new();

static IS_CLOSED: PerProcess<AtomicBool> = PerProcess::new();

thread_local!(static IS_AT_WORK: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is doing a job, and so causes events that are not the program's.
pub fn is_at_work() -> bool {
    IS_AT_WORK.get()
}

pub fn take_turn<T>(job: impl FnOnce(Gil) -> Result<T, Error>) -> Result<T, Error> {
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
    if JOBS.load(Relaxed) >= MAX_JOBS {
        return Err(format!("the program still holds the interpreter lock, {HELD}").into());
    }
    let (answer, answered) = mpsc::channel();
    let _ = host::spawn("tracetap-arm", move || {
        JOBS.fetch_add(1, Relaxed);
        let outcome = take_turn(job);
        JOBS.fetch_sub(1, Relaxed);
        answer.send(outcome)
    });
    answered.recv_timeout(TIMEOUT).unwrap_or_else(|error| {
        Err(match error {
            RecvTimeoutError::Timeout => {
                format!("the program has held the interpreter lock for {} s, {HELD}", TIMEOUT.as_secs())
            }
            RecvTimeoutError::Disconnected => "cannot run a thread to reach the interpreter".into(),
        }
        .into())
    })
}

/// Waits for the job in hand, and refuses any more.
pub fn close(gil: Gil) {
    if !host::is_forked() {
        IS_CLOSED.store(true, SeqCst);
        gil.released(|| drop(await_turn(TIMEOUT_AT_EXIT)));
    }
}
