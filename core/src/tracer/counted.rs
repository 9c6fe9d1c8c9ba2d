//! The probes that are counted and not offered, for a tracer that only counts them: by the host, or in the
//! tracer's own [lanes](crate::event::counts). Totals never fall, so they are read by differences.

#![allow(unsafe_code, reason = "it reads the threads' buffers")]

use crate::backend::stage::BackendCall;
use crate::event::lane::Lane;
use crate::event::route::ROUTES;
use crate::event::state::TracerState;
use crate::event::thread;
use crate::model::probe::Probe;
use crate::model::probe::ProbeId;
use crate::tracer::host;
use std::collections::HashMap;
use std::sync::Arc;

/// The totals at the last reading: with `None` the host's, and otherwise those of the Nth thread.
#[derive(Default)]
pub struct Counted(HashMap<(Option<usize>, ProbeId), u64>);

impl Counted {
    /// Each of the tracer's probes whose total has grown, its calls, and by how much. Only its keeper asks.
    pub fn growth(&mut self, tracer: &TracerState) -> Vec<(&'static Probe, Arc<[BackendCall]>, u64)> {
        let mut totals: Vec<_> =
            host::current().counts(tracer).into_iter().map(|total| (None, total)).collect();
        for (index, thread) in thread::all().enumerate() {
            // SAFETY: this is the keeper.
            if let Some(lane) = unsafe { Lane::of(thread, tracer.slot.0) } {
                totals.extend(lane.counts.totals().map(|total| (Some(index), total)));
            }
        }
        let routes = ROUTES.load();
        let grown = |(counter, (probe, total)): (_, (&'static Probe, u64))| {
            let times = total.saturating_sub(self.0.insert((counter, probe.id()), total).unwrap_or(0));
            let subscription = routes
                .subscription(probe.id(), tracer)
                .filter(|subscription| subscription.demand.only_counts)?;
            (times > 0 && !tracer.has_failed(&tracer.stages[0]))
                .then(|| (probe, subscription.calls.clone(), times))
        };
        totals.into_iter().filter_map(grown).collect()
    }
}
