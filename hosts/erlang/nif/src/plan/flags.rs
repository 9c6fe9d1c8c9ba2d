//! The trace flags of processes: on every process for a tracer with no `tasks=`, and otherwise on as
//! few as can fire its probes.

use crate::filter::Filter;
use crate::filter::tasks::Selection;
use crate::{probes, profile};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_host::TracerState;

pub type Set = BTreeSet<&'static str>;

#[derive(Default)]
pub struct Flags {
    pub everyone: Set,
    pub new: Set,
    pub chosen: Vec<(Arc<Selection>, Set)>,
}

/// The flags that a tracer's probes need.
pub fn of_probes(tracer: &TracerState) -> Set {
    probes::flags()
        .into_iter()
        .filter(|(probe, _)| tracer.demand(probe).is_some())
        .map(|(_, flag)| flag)
        .collect()
}

/// Whether a tracer's flags must be on every process.
pub fn go_on_every_process(tracer: &TracerState) -> bool {
    Filter::selection(tracer).is_none_or(|selection| selection.is_waiting || tracer.settings.noplan)
}

impl Flags {
    pub fn plan(tracers: &[Arc<TracerState>]) -> Self {
        let mut plan = Self {
            everyone: profile::needs_running().then_some("running").into_iter().collect(),
            ..Self::default()
        };
        for tracer in tracers {
            let (mut flags, selection) = (of_probes(tracer), Filter::selection(tracer));
            if let Some(selection) = selection {
                flags.extend(selection.follows.then_some("procs"));
                selection.needs_flags.store(!flags.is_empty(), Relaxed);
            }
            match selection.filter(|_| !go_on_every_process(tracer) && !flags.is_empty()) {
                None => plan.everyone.extend(flags),
                Some(selection) => {
                    plan.new.extend(flags.iter().filter(|_| selection.has_new));
                    plan.chosen.push((selection.clone(), flags));
                }
            }
        }
        plan
    }

    pub fn is_like(&self, other: &Self) -> bool {
        let chosen = |plan: &Self| {
            plan.chosen.iter().map(|(it, flags)| (Arc::as_ptr(it), flags.clone())).collect::<Vec<_>>()
        };
        (&self.everyone, &self.new) == (&other.everyone, &other.new) && chosen(self) == chosen(other)
    }
}
