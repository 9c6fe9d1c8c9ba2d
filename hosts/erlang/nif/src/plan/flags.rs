//! The trace flags of processes: on every process for a tracer with no `tasks=`, and otherwise on as
//! few as can fire its probes.

use crate::enif::{Env, Immediate, Term};
use crate::filter::Filter;
use crate::filter::tasks::Selection;
use crate::{probes, profile};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_core::host::Live;

pub type Set = BTreeSet<&'static str>;

#[derive(Default)]
pub struct Flags {
    everyone: Set,
    new: Set,
    chosen: Vec<(Arc<Selection>, Set)>,
}

/// The flags that a tracer's probes need.
pub fn of_probes(tracer: &Live) -> Set {
    probes::flags()
        .into_iter()
        .filter(|(probe, _)| tracer.demand(probe).is_some())
        .map(|(_, flag)| flag)
        .collect()
}

/// Whether a tracer's flags must be on every process.
pub fn are_everyone_s(tracer: &Live) -> bool {
    Filter::selection(tracer).is_none_or(|selection| selection.is_waiting || tracer.settings.noplan)
}

impl Flags {
    pub fn plan(tracers: &[Arc<Live>]) -> Self {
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
            match selection.filter(|_| !are_everyone_s(tracer) && !flags.is_empty()) {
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

    /// See `tracetap_flags:plan()`.
    pub fn to_term<'e>(&self, env: Env<'e>) -> Term<'e> {
        let names = |flags: &Set, more: Option<&'static str>| {
            env.list(flags.iter().copied().chain(more).map(|flag| env.name(flag)))
        };
        let groups = self.chosen.iter().flat_map(|(selection, flags)| {
            let kinds = [false].into_iter().chain(selection.follows.then_some(true));
            kinds.map(move |with_children| {
                let members = selection.members(with_children).map(|task| env.lend(Immediate::of_task(task)));
                env.tuple([names(flags, with_children.then_some("set_on_spawn")), env.list(members)])
            })
        });
        env.map([
            (env.name("everyone"), names(&self.everyone, None)),
            (env.name("new"), names(&self.new, None)),
            (env.name("chosen"), env.list(groups)),
        ])
    }
}
