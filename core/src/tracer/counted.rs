//! The probes that a host counts itself, for a tracer that only counts them. The host's totals serve
//! every such tracer, so each reads them by differences.

use super::live::Live;
use crate::event::route::Step;
use crate::probe::{Probe, ProbeId};
use crate::{board, host};
use std::collections::HashMap;
use std::sync::Arc;

/// The totals at the last reading.
#[derive(Default)]
pub struct Counted(HashMap<ProbeId, u64>);

impl Counted {
    /// Each of the tracer's probes whose total has grown, its steps, and by how much.
    pub fn growth(&mut self, tracer: &Live) -> Vec<(&'static Probe, Arc<[Step]>, u64)> {
        let totals = host::current().counts(tracer);
        let routes = board::ROUTES.load();
        let grown = |(probe, total): (&'static Probe, u64)| {
            let times = total.saturating_sub(self.0.insert(probe.id(), total).unwrap_or(0));
            let stop = routes.stop(probe.id(), tracer).filter(|stop| stop.demand.only_counts)?;
            (times > 0 && !tracer.has_failed(&tracer.stages[0])).then(|| (probe, stop.steps.clone(), times))
        };
        totals.into_iter().filter_map(grown).collect()
    }
}
