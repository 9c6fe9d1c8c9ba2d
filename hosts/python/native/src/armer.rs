//! Sets the interpreter's hooks as the tracers want them.
//!
//! That takes the interpreter lock, which the program may hold for long, and a thread that asks for it
//! while the interpreter is finalizing never returns. So each job has a thread of its own, which the
//! core's threads can give up waiting for, and none starts once the program has begun to end.

use crate::hooks::{audit, instances, per_thread};
use crate::probes::{ENTRY, Global, LINE, RETURN, names_shape};
use crate::python::layout::layout;
use crate::python::{Gil, Guarded, Object, Owned, Quiet, is_finalizing};
use crate::{functions, plan, profile};
use std::cell::{Cell, OnceCell};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use tracetap_core::Error;
use tracetap_core::description::Description;
use tracetap_core::host::{self, PerProcess, lock};

const PATIENCE: Duration = Duration::from_secs(30);
/// How often the hooks that others can take are looked at.
const WATCH: Duration = Duration::from_millis(100);
const ENDING: &str = "the program is ending";

/// Held for the whole of each job. It says whether jobs are refused.
static TURN: PerProcess<Mutex<bool>> = PerProcess::new();
static IS_WATCHED: PerProcess<AtomicBool> = PerProcess::new();
/// The module `tracetap._hooks`.
static HELPERS: Guarded<OnceCell<Owned>> = Guarded::new(OnceCell::new());

thread_local!(static IS_AT_WORK: Cell<bool> = const { Cell::new(false) });

pub fn install(helpers: Object) {
    HELPERS.get(helpers.gil()).get_or_init(|| helpers.own().kept());
}

/// Whether this thread is doing a job, and so causes events that are not the program's.
pub fn is_at_work() -> bool {
    IS_AT_WORK.get()
}

fn start<T: Send + 'static>(
    job: impl FnOnce(Gil) -> Result<T, Error> + Send + 'static,
) -> Receiver<Result<T, Error>> {
    let (answer, answered) = mpsc::channel();
    let _ = host::spawn("tracetap-arm", move || answer.send(take_turn(job)));
    answered
}

fn take_turn<T>(job: impl FnOnce(Gil) -> Result<T, Error>) -> Result<T, Error> {
    IS_AT_WORK.set(true);
    let is_closed = lock(&TURN);
    if *is_closed || is_finalizing() { Err(ENDING.into()) } else { Gil::take(job) }
}

/// Does a job under the interpreter lock, which the caller must not hold.
pub fn ask<T: Send + 'static>(
    job: impl FnOnce(Gil) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    start(job).recv_timeout(PATIENCE).unwrap_or_else(|error| {
        Err(match error {
            RecvTimeoutError::Timeout => format!(
                "the program has held the interpreter lock for {} s, in one call to C code; try again when that is over",
                PATIENCE.as_secs()
            ),
            RecvTimeoutError::Disconnected => "cannot run a thread to reach the interpreter".into(),
        }
        .into())
    })
}

/// Calls a function of `tracetap._hooks`. One that fails returns a text that says why.
pub fn call<'g>(gil: Gil<'g>, name: &str, arguments: &[Object]) -> Result<Owned<'g>, Error> {
    let function = HELPERS.get(gil).get().and_then(|helpers| helpers.attribute(name.as_bytes()));
    match function.map(|function| function.call(arguments)) {
        Some(Ok(result)) => result.to_text().map_or(Ok(result), |why| Err(why.into())),
        _ => Err(format!("tracetap._hooks.{name} raised {}", Quiet::take_error(gil)).into()),
    }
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
    let is_old = layout().minor == 11;
    if is_old {
        per_thread::arm(gil, calls, lines);
    }
    instances::arm(gil) || is_old && (calls || lines)
}

fn watch() {
    let is_needed = |gil: Gil| {
        let is_needed = arm_contested(gil);
        IS_WATCHED.store(is_needed, Relaxed);
        Ok(is_needed)
    };
    std::thread::sleep(WATCH);
    while matches!(take_turn(is_needed), Ok(true)) {
        std::thread::sleep(WATCH);
    }
}

pub fn arm(gil: Gil) -> Result<(), Error> {
    let descriptions = descriptions();
    let [entries, returns, lines] = wanted_shapes(&descriptions);
    functions::wish_for(gil, descriptions);
    plan::remake(gil);
    profile::arm(gil);
    if Global::Audit.is_wanted() {
        audit::listen(gil);
    }
    if arm_contested(gil) && !IS_WATCHED.swap(true, Relaxed) {
        IS_WATCHED.store(host::spawn("tracetap-watch", watch).is_ok(), Relaxed);
    }
    let collections = Global::GcStart.is_wanted() || Global::GcDone.is_wanted();
    let imports = Global::ImportStart.is_wanted() || Global::ImportDone.is_wanted();
    let wanted = [entries, returns, lines, collections, imports].map(|wanted| Object::truth(gil, wanted));
    call(gil, "arm", &wanted).map(drop)
}

/// Starts arming, and does not wait.
pub fn rearm() {
    start(arm);
}

/// Waits for the job in hand, and refuses any more.
pub fn close(gil: Gil) {
    arm_contested(gil);
    if !host::is_forked() {
        gil.released(|| *lock(&TURN) = true);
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
