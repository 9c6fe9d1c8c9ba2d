//! The trace flags of processes: on every process for a tracer with no `tasks=`, and otherwise on as
//! few as can fire its probes.

use crate::filter::Filter;
use crate::filter::tasks::Selection;
use crate::{probes, profile};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::raw::{TT_READS_GROUPS, TT_READS_NAMES};
use tracetap_host::TracerState;

pub type Set = BTreeSet<&'static str>;

#[derive(Default)]
pub struct Flags {
    pub everyone: Set,
    pub new: Set,
    /// Nothing but requests needs the flag `running`.
    pub runs_only_for_requests: bool,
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

/// Whether it needs the names of the processes that exist.
pub fn reads_names(tracer: &TracerState) -> bool {
    tracer.may_read() & TT_READS_NAMES != 0
        || tracer.follows_requests()
        || Filter::selection(tracer).is_some_and(|its| its.reads_names())
}

/// Whether it needs to know what new ones are started as.
pub fn reads_kinds(tracer: &TracerState) -> bool {
    tracer.may_read() & TT_READS_GROUPS != 0 || reads_names(tracer)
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
        plan.new.extend(tracers.iter().any(|tracer| reads_kinds(tracer)).then_some("procs"));
        if tracers.iter().any(|tracer| tracer.follows_requests()) {
            plan.runs_only_for_requests = plan
                .chosen
                .iter()
                .map(|(_, flags)| flags)
                .chain([&plan.everyone])
                .all(|flags| !flags.contains("running"));
            plan.everyone.extend(["running", "garbage_collection", "procs"]);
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
