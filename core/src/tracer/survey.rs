//! Surveys: the probes that tell what is there, and not what happens. They are `task-state`, `table-state` and `wall-N`.
//!
//! A thread for each of a tracer's has the host look, and fire what it finds at that tracer alone. It then rests for
//! far longer than that took, so a survey of a large program is rarer and not dearer.

use super::core_probes::{self, WALL};
use super::host::{self, Survey};
use super::registry;
use crate::event::state::TracerState;
use crate::model::options::Snapshots;
use crate::model::probe::Probe;
use crate::model::summary::Stopped;
use crate::sys;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A survey rests for at least this many times as long as it has worked.
const REST: u32 = 24;
/// How many tasks `wall-N` looks at in a second. Where there are more, it chooses among them by chance.
const WALL_TASKS: f64 = 1000.0;
/// The rate of `wall-N` is not judged before this.
const SETTLING: Duration = Duration::from_secs(2);
/// It notices this soon that its tracer has stopped.
const NAP: Duration = Duration::from_millis(100);

/// Starts those that a tracer has, once its gate is open.
pub fn start(tracer: &Arc<TracerState>) {
    let is_survey = |probe: &&Probe| {
        let name = probe.shape.name;
        probe.shape.by_name_only
            && (name.ends_with("-state") || name.starts_with(WALL))
            && tracer.demand(probe).is_some()
    };
    let (walls, states): (Vec<_>, Vec<_>) = registry::probes()
        .into_iter()
        .filter(is_survey)
        .partition(|probe| probe.shape.name.starts_with(WALL));
    let run = |work: Box<dyn FnOnce(&TracerState) + Send>| {
        let ours = tracer.clone();
        if let Err(error) = sys::spawn("tracetap-survey", move || work(&ours)) {
            tracer.stop(Stopped::Failed(format!("cannot start a thread: {error}")));
        }
    };
    walls.into_iter().for_each(|probe| run(Box::new(move |tracer| sample(tracer, probe))));
    if !states.is_empty() {
        run(Box::new(move |tracer| take_snapshots(tracer, &states)));
    }
}

/// Returns the time that it took.
fn look(survey: &Survey) -> Duration {
    let start = Instant::now();
    if let Some(error) = host::current().survey(survey).err().filter(|_| survey.tracer.stopped().is_none()) {
        survey.tracer.warn(&format!("some of {} is missing: {error}", survey.probe.shape.name));
    }
    start.elapsed()
}

/// False if the tracer has stopped meanwhile.
fn rest(tracer: &TracerState, time: Duration) -> bool {
    let start = Instant::now();
    while tracer.stopped().is_none() && start.elapsed() < time {
        sys::sleep(NAP.min(time.saturating_sub(start.elapsed())));
    }
    tracer.stopped().is_none()
}

fn take_snapshots(tracer: &TracerState, probes: &[&'static Probe]) {
    loop {
        let work: Duration =
            probes.iter().map(|probe| look(&Survey { tracer, probe, most: usize::MAX, weight: 1.0 })).sum();
        match tracer.settings.snapshots {
            Snapshots::Every(period) if rest(tracer, period.saturating_sub(work).max(REST * work)) => {}
            Snapshots::OneAndStop => return tracer.stop(Stopped::Detached),
            _ => return,
        }
    }
}

/// Each look stands for the periods since the last. The rests vary, so that none keeps step with the program.
fn sample(tracer: &TracerState, probe: &'static Probe) {
    let Some(period) = core_probes::period(probe.shape.name) else { return };
    let (most, mut last, mut work) =
        ((WALL_TASKS * period.as_secs_f64()).ceil() as usize, Instant::now(), Duration::ZERO);
    let (start, mut looks, mut has_warned) = (last, 0.0, false);
    while rest(tracer, period.saturating_sub(work).max(REST * work).mul_f64(0.5 + sys::chance())) {
        let weight = std::mem::replace(&mut last, Instant::now()).elapsed().div_duration_f64(period);
        // One slow answer is mostly waiting, and must not leave the next second unsampled.
        work = look(&Survey { tracer, probe, most, weight }).min(work.max(period / REST) * 2);
        looks += 1.0;
        let time = start.elapsed();
        if !has_warned && time > SETTLING.max(period * 4) && looks < time.div_duration_f64(period) / 2.0 {
            has_warned = true;
            tracer.warn(&format!(
                "{} looks only {:.1} times a second, to keep its cost down, so each count is an estimate from fewer samples",
                probe.shape.name,
                looks / time.as_secs_f64()
            ));
        }
    }
}
