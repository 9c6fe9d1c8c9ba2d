//! Arms what the probes need, and undoes it when they are no longer wanted. It runs on the armer.

use super::table::Need::{self, *};
use super::{code, files, messages, ports, queue_layout, system};
use crate::vm::terms::Atom;
use crate::vm::wakeup::ARMER;
use crate::vm::{self, erlang};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_host::{self as host, Error, Probe, Stopped, TracerState, lock};

const FLAGS: [(Need, &str); 5] = [
    (Sends, "send"),
    (Receives, "receive"),
    (Procs, "procs"),
    (Running, "running"),
    (Collections, "garbage_collection"),
];

/// What the watcher calls each need.
const SUBJECTS: [(Need, &str); 3] =
    [(BusyPorts, "busy_port"), (BusyConnections, "busy_dist_port"), (Nodes, "nodes")];

/// What has been armed for these probes.
struct Arming {
    needs: Mutex<BTreeSet<Need>>,
    /// Another tool has set trace flags since the match specs of messages were set.
    has_another_tool: AtomicBool,
    /// What falls short in each need that is armed, for the tracers that come later too.
    warnings: Mutex<BTreeMap<Need, String>>,
}

static ARMING: Arming = Arming {
    needs: Mutex::new(BTreeSet::new()),
    has_another_tool: AtomicBool::new(false),
    warnings: Mutex::new(BTreeMap::new()),
};

/// Each probe that needs a flag on the process that fires it, and that flag. The armer sets it on
/// the processes that the probe's tracers have selected.
pub fn flags() -> Vec<(&'static Probe, &'static str)> {
    FLAGS.iter().flat_map(|(need, flag)| need.probes().map(|probe| (probe, *flag))).collect()
}

/// Arms all else. Runs before the flags are set, whenever what is wanted may have changed.
pub fn arm() -> Result<(), Error> {
    let armed = &mut *lock(&ARMING.needs);
    let needs = FLAGS.iter().chain(&SUBJECTS).map(|(need, _)| *need).chain([Ports]);
    let wanted: BTreeSet<_> = needs.filter(|need| need.is_wanted()).collect();
    // Before anything else is armed, so that no tracer sees the process that it takes.
    if armed.is_empty() && !wanted.is_empty() {
        queue_layout::calibrate()?;
    }
    let changed: Vec<_> = wanted.symmetric_difference(armed).copied().collect();
    lock(&ARMING.warnings).retain(|need, _| wanted.contains(need));
    if SUBJECTS.iter().any(|(need, _)| changed.contains(need)) {
        let subjects = SUBJECTS.iter().filter(|(need, _)| wanted.contains(need));
        erlang::watch_system(&subjects.map(|(_, subject)| Atom(subject)).collect::<Vec<_>>())?;
    }
    for need in changed {
        change(need, wanted.contains(&need))?;
    }
    *armed = wanted;
    stop_if_atoms_are_spent();
    files::forget_stale();
    code::forget_stale();
    warn_tracers();
    Ok(())
}

/// The server is lost, and what it had armed is cleared by others.
pub fn forget() {
    lock(&ARMING.needs).clear();
    lock(&ARMING.warnings).clear();
    [&messages::SEND_SPEC, &messages::RECEIVE_SPEC]
        .iter()
        .for_each(|has_spec| has_spec.store(false, Relaxed));
    system::CONNECTIONS.clear();
    ports::forget();
}

/// Whether our match specs of messages are set where they apply to other tools' processes too.
pub fn shares_match_specs() -> bool {
    vm::is_before_27() && (Sends.is_wanted() || Receives.is_wanted())
}

/// Runs on the event path.
pub fn another_tool_has_come() {
    ARMING.has_another_tool.store(true, Relaxed);
    ARMER.replan();
}

/// Sets the match specs of messages again if another tool has come, so that they leave its processes out.
pub fn make_room() -> Result<(), Error> {
    if ARMING.has_another_tool.swap(false, Relaxed) {
        let armed = lock(&ARMING.needs).clone();
        [Sends, Receives]
            .into_iter()
            .filter(|need| armed.contains(need))
            .try_for_each(|need| change(need, true))?;
        warn_tracers();
    }
    Ok(())
}

pub fn stop_if_atoms_are_spent() {
    if let Some(why) = ports::reason_to_stop() {
        let concerned = host::tracers().into_iter().filter(|tracer| has_need(tracer, Ports));
        concerned.for_each(|tracer| tracer.stop(Stopped::Failed(why.clone())));
    }
}

/// What to tell a tracer that has ended after the atoms were spent, and before it could be stopped for that.
pub fn missed_ports(tracer: &TracerState) -> Option<String> {
    let is_untold = has_need(tracer, Ports) && !matches!(tracer.stopped(), Some(Stopped::Failed(_)));
    ports::reason_to_stop().filter(|_| is_untold).map(|why| format!("{why}; later ports were not traced"))
}

fn change(need: Need, on: bool) -> Result<(), Error> {
    let warning = match need {
        Sends => (!set_match_spec("send", on)?).then(|| {
            "another tool filters the VM's send events, or traces those of new processes: some may be missing, tokens and peers are unknown, \
             and a send to a name or an alias on another node counts as local"
                .into()
        }),
        Receives => (!set_match_spec("receive", on)?).then(|| {
            "another tool filters the VM's receive events, or traces those of new processes: some may be missing, senders are unknown, \
             and timeouts count as messages"
                .into()
        }),
        Ports => Some(ports::arm(on)?)
            .filter(|lacking| *lacking > 0)
            .map(|_| "another tool traces ports, so their probes do not fire".into()),
        Nodes if !on => (system::CONNECTIONS.clear(), None).1,
        _ => None,
    };
    warning.filter(|_| on).inspect(|warning: &String| warn(need, warning));
    Ok(())
}

/// False if another tool is in the way.
fn set_match_spec(event: &'static str, on: bool) -> Result<bool, Error> {
    let is_ours = erlang::filter_messages(Atom(event), on)? == "ok";
    let has_spec = if event == "send" { &messages::SEND_SPEC } else { &messages::RECEIVE_SPEC };
    has_spec.store(on && is_ours, Relaxed);
    Ok(is_ours)
}

/// Notes a warning for each tracer of the probes with this need, for as long as it is armed.
pub fn warn(need: Need, warning: &str) {
    lock(&ARMING.warnings).insert(need, warning.into());
}

pub fn warn_tracers() {
    let warnings = lock(&ARMING.warnings).clone();
    for tracer in host::tracers() {
        warnings
            .iter()
            .filter(|(need, _)| has_need(&tracer, **need))
            .for_each(|(_, warning)| tracer.warn(warning));
    }
}

pub fn has_need(tracer: &TracerState, need: Need) -> bool {
    tracer.descriptions().any(|description| need.probes().any(|probe| description.matches(probe)))
}
