//! Decides whether calls can be [rejected before the VM makes their events](crate::event::prefilter).
//!
//! At that point it is not known which function was called, and the answer is for every tracer. So there is a
//! prefilter only while one tracer has all the calls that fire.

use crate::filter::Filter;
use crate::functions::shapes::tracer_mode;
use crate::functions::{Function, Mode};
use crate::probes::TAPS;
use std::sync::Arc;
use tracetap_host::{Demand, SkipHandle, TracerState};

#[derive(Clone, Copy, PartialEq)]
pub struct Prefilter {
    pub tracer: SkipHandle,
    /// It rejects the calls that the tracer's sampler skips, as well as those of tasks that it has not selected.
    pub skips: bool,
}

impl Prefilter {
    pub fn plan(tracers: &[Arc<TracerState>], functions: &[&'static Function]) -> Option<Self> {
        let mut of_calls = tracers.iter().filter(|tracer| tracer_mode(tracer) != Mode::Off);
        let tracer = of_calls.next().filter(|tracer| !tracer.settings.noplan)?;
        if of_calls.next().is_some() || TAPS.iter().any(|tap| (tap.wanted)() != Mode::Off) {
            return None;
        }
        let is_skipped = |demand: Demand| demand.skips && demand.test.is_none();
        // A call must be one event: not none, nor one for each of two probes.
        let is_one_skip = |function: &&Function| {
            let mut demands =
                function.entries().chain(function.ends()).filter_map(|probe| tracer.demand(probe));
            demands.next().is_none_or(is_skipped) && demands.next().is_none()
        };
        let skips = tracer_mode(tracer) == Mode::Entries
            && Filter::clauses(tracer, None).is_none()
            && functions.iter().all(is_one_skip);
        let probe = functions
            .iter()
            .flat_map(|function| function.entries())
            .find(|probe| tracer.demand(probe).is_some())?;
        (skips || Filter::selection(tracer).is_some())
            .then(|| Self { tracer: SkipHandle::new(tracer, probe), skips })
    }
}
