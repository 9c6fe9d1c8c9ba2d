//! Sets the interpreter's hooks as the tracers want them. That takes the interpreter lock, so it is a [job](jobs).

use crate::hooks::audit::{self, Need};
use crate::hooks::{c_calls, gc, imports, instances, per_thread, tool};
use crate::jobs::{self, take_turn};
use crate::probes::{ENTRY, Global, LINE, Needs, RESUME, RETURN, SUSPEND, line_of, names_shape};
use crate::python::layout::layout;
use crate::python::{Gil, Quiet, Raised};
use crate::{event, functions, plan, points, profile, tasks};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;
use tracetap_host::{self as host, Description, Error, PerProcess};

/// How often the hooks that others can take are looked at.
const WATCH: Duration = Duration::from_millis(100);

static IS_WATCHED: PerProcess<AtomicBool> = PerProcess::new();
/// A job to arm has been started, and has yet to look at the tracers.
static IS_ARMING_DUE: PerProcess<AtomicBool> = PerProcess::new();

fn descriptions() -> Vec<Description> {
    host::running_tracers()
        .iter()
        .flat_map(|tracer| tracer.descriptions().cloned().collect::<Vec<_>>())
        .collect()
}

/// To pair a return, the core needs its entry.
fn needs(descriptions: &[Description]) -> Needs {
    let [entries, returns, lines, suspends, resumes] = [ENTRY, RETURN, LINE, SUSPEND, RESUME]
        .map(|shape| descriptions.iter().any(|description| names_shape(description, shape)));
    let lines = lines || descriptions.iter().any(|description| line_of(description).is_some());
    Needs { entries: entries || returns, returns, lines, suspends, resumes, c_calls: false }
}

/// Sets the hooks that other tools can take. True if any is wanted.
fn arm_contested(gil: Gil) -> bool {
    let Needs { entries, lines, suspends, resumes, .. } = needs(&descriptions());
    let has_threads_hooks =
        layout().minor == 11 && per_thread::arm(gil, entries || suspends || resumes, lines);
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
    let needs = Needs { c_calls: c_calls::arm(gil, &descriptions), ..needs(&descriptions) };
    if host::tracers().is_empty() {
        tasks::forget_all(gil);
    } else {
        tasks::arm(gil);
        host::finish_before(libc::SIGTERM);
    }
    event::forget_warning();
    points::set_descriptions(gil, &descriptions);
    functions::set_descriptions(gil, descriptions);
    plan::remake(gil);
    profile::arm(gil);
    crate::hooks::memory::arm(gil);
    audit::arm(gil, Need::Probe, Global::Audit.is_wanted());
    if arm_contested(gil) && !IS_WATCHED.swap(true, Relaxed) {
        IS_WATCHED.store(host::spawn("tracetap-watch", watch).is_ok(), Relaxed);
    }
    let refused = |Raised| Error::from(format!("setting a hook raised {}", Quiet::take_error(gil)));
    let others = gc::arm(gil).map_err(refused).and(imports::arm(gil).map_err(refused));
    if layout().minor == 11 { others } else { tool::arm(gil, needs).and(others) }
}

/// Starts arming, and does not wait.
pub fn rearm() {
    if !IS_ARMING_DUE.swap(true, SeqCst) && host::spawn("tracetap-arm", || take_turn(arm)).is_err() {
        IS_ARMING_DUE.store(false, SeqCst);
    }
}

/// Looks at the hooks a last time, and arms no more.
pub fn close(gil: Gil) {
    arm_contested(gil);
    jobs::close(gil);
}
