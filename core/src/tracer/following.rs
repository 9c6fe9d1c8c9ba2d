//! A tracer's part in following [requests]: turning that on and off, and tidying up.

use super::host;
use crate::event::origins;
use crate::event::requests::{self, HOP};
use crate::event::state::TracerState;
use crate::model::error::{Result, refuse};
use std::sync::Arc;
use tracetap_abi::raw::TT_READS_ORIGINS;

impl TracerState {
    /// Whether the host must tell of the work that tasks hand over.
    pub fn follows_requests(&self) -> bool {
        !self.is_replay
            && (self.settings.request.is_some()
                || self.selectors.iter().any(|its| its.description.matches(&HOP[0])))
    }
}

/// A tracer cannot have other requests than those that are being followed.
pub fn check(tracer: &TracerState, others: &[Arc<TracerState>]) -> Result {
    let followed = others
        .iter()
        .filter(|other| other.stopped().is_none())
        .find_map(|other| other.settings.request.as_ref());
    match (followed, &tracer.settings.request) {
        (Some(followed), Some(wanted)) if followed != wanted => {
            refuse!(
                "another tracer is following the requests of {followed}, and a program has one kind at a time"
            )
        }
        _ => Ok(()),
    }
}

/// The tracers have changed.
pub fn refresh(tracers: &[Arc<TracerState>]) {
    let following = || tracers.iter().filter(|tracer| tracer.follows_requests());
    requests::switch(
        following().next().is_some(),
        following().any(|tracer| tracer.settings.request.is_none()),
    );
    let replays = tracers.iter().filter(|tracer| tracer.is_replay);
    origins::switch(following().chain(replays).any(|tracer| tracer.may_read() & TT_READS_ORIGINS != 0));
}

/// What a keeper has to do for it, now and then.
#[derive(Default)]
pub struct Upkeep {
    /// The last reading of [`requests::LOST`].
    lost: Option<u64>,
    swept: u64,
    ended_tasks: Vec<u64>,
}

impl Upkeep {
    const SWEEP_REST: u64 = 1_000_000_000;

    pub fn run(&mut self, tracer: &TracerState) {
        if !tracer.follows_requests() {
            return;
        }
        for (node, notes) in origins::take_unsent() {
            host::current().send_notes(node, &notes);
        }
        let (lost, now) = (requests::LOST.load(std::sync::atomic::Ordering::Relaxed), crate::sys::now());
        tracer.miss(crate::model::summary::Loss::Request, lost - self.lost.replace(lost).unwrap_or(lost));
        if now - self.swept > Self::SWEEP_REST {
            self.swept = now;
            requests::sweep(|tasks| host::current().retain_ended(tasks), &mut self.ended_tasks);
            for queues in tracer.queues(true) {
                queues.forget(
                    &queues
                        .tasks()
                        .into_iter()
                        .filter(|request| !requests::is_open(*request))
                        .collect::<Vec<_>>(),
                );
            }
        }
    }
}
