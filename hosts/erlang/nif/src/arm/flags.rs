//! Gives processes the trace flags that a plan asks for.

use crate::enif::owned::Owned;
use crate::enif::{Env, Immediate, Term};
use crate::filter::{Filter, tasks};
use crate::plan::flags::{Flags, Set, of_probes};
use crate::probes::asking::WANTS_SWITCHES;
use crate::vm::erlang;
use crate::vm::terms::ToTerm;
use std::sync::Arc;
use tracetap_host::{Error, TracerState};

/// How often it looks again for the children of a selection that has just been given its flags.
const MAX_REFRESHES: usize = 3;

/// Takes the VM from the flags that are `armed` to those that these tracers need.
pub fn arm(armed: &mut Flags, tracers: &[Arc<TracerState>]) -> Result<(), Error> {
    let plan = Flags::plan(tracers);
    WANTS_SWITCHES.store(!plan.runs_only_for_requests, std::sync::atomic::Ordering::Relaxed);
    let mut has_changed = !plan.is_like(armed);
    *armed = plan;
    for round in 0..=MAX_REFRESHES {
        if has_changed {
            let warnings = erlang::arm_flags(&Owned::make(|env| armed.to_term(env)))?;
            let follows = |tracer: &TracerState| Filter::selection(tracer).is_some_and(|tasks| tasks.follows);
            for tracer in tracers.iter().filter(|tracer| {
                follows(tracer) || tracer.follows_requests() || !of_probes(tracer).is_empty()
            }) {
                warnings.iter().for_each(|warning| tracer.warn(warning));
            }
        }
        has_changed = false;
        for selection in tasks::ARMED.load().iter().filter(|_| round < MAX_REFRESHES) {
            has_changed |= selection.refresh()?;
        }
    }
    Ok(())
}

/// See `tracetap_flags:plan()`.
impl ToTerm for Flags {
    fn to_term<'e>(&self, env: Env<'e>) -> Term<'e> {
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
