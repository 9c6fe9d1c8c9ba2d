//! A tracer's plan in words, for `--explain`.

use super::counts;
use crate::event::prefilter::PREFILTER;
use crate::filter::Filter;
use crate::functions::shapes::tracer_mode;
use crate::functions::{Function, Mode};
use crate::plan::flags;
use crate::plan::spec::Condition;
use crate::{profile, vm};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::raw::{TT_READS_CALLER, TT_READS_STACK};
use tracetap_host::text::counted;
use tracetap_host::{Demand, TracerState};

pub fn explain(tracer: &TracerState) -> Vec<String> {
    let mut ways = BTreeMap::<String, u64>::new();
    Function::all()
        .filter_map(|function| way_of(function, tracer))
        .for_each(|way| *ways.entry(way).or_default() += 1);
    let mut lines: Vec<_> =
        tracer.settings.noplan.then(|| "the planner is off (-x noplan)".into()).into_iter().collect();
    lines.extend(ways.into_iter().map(|(way, count)| format!("{}: {way}", counted(count, "function"))));
    if tracer_mode(tracer) != Mode::Off {
        lines.push("code that is loaded later: meta trace, from its first call".into());
    }
    let needed = Vec::from_iter(flags::of_probes(tracer)).join(", ");
    match Filter::selection(tracer) {
        _ if needed.is_empty() => {}
        Some(tasks) if !flags::go_on_every_process(tracer) => {
            let members =
                counted((tasks.members(false).count() + tasks.members(true).count()) as u64, "selected task");
            let more = if tasks.has_new {
                ", and every new one"
            } else if tasks.follows {
                ", and their children"
            } else {
                ""
            };
            lines.push(format!("trace flags {needed}: on {members}{more}"));
        }
        _ => lines.push(format!("trace flags {needed}: on every process")),
    }
    lines.extend(profile::explain(tracer));
    if lines.is_empty() {
        lines.push("each event fires".into());
    }
    lines
}

/// How a tracer gets a function's calls, if it has any of its probes.
fn way_of(function: &Function, tracer: &TracerState) -> Option<String> {
    let entry = function.entries().find_map(|probe| tracer.demand(probe));
    let has_returns = function.ends().any(|probe| tracer.demand(probe).is_some());
    let entry = entry.or(has_returns.then(Demand::default))?;
    let only_counts = counts::counted_by(function, tracer).next().is_some();
    if only_counts && function.counted.load(Relaxed) && !has_returns {
        return Some("call_count, so no event fires; it also counts the calls of sensitive processes".into());
    }
    let parts = [
        (true, "meta trace"),
        (has_returns, "with returns"),
        (Filter::clauses(tracer, None).is_some(), "match= tested in the VM"),
        (
            Condition::of(&entry, function.mfa) != Condition::Always,
            "the predicate tested in a match spec, so calls that fail it are not offered",
        ),
        (
            PREFILTER.is_set() && Filter::selection(tracer).is_some(),
            "other tasks turned away before the event is made",
        ),
        (PREFILTER.is_for_a_sampler(), "gated by the sampler before the event is made"),
        (entry.reads & TT_READS_CALLER != 0, "the caller taken at each call"),
        (
            entry.reads & TT_READS_STACK != 0,
            &format!("the stack taken at each {}call", if entry.skips { "sampled " } else { "" }),
        ),
        (only_counts && vm::was_started(), "not the VM's counters, whose last counts halt() would lose"),
        (
            only_counts && !vm::was_started(),
            "not the VM's counters, as it is not loaded, is part of the VM, kernel or stdlib, or has another tool's",
        ),
    ];
    Some(parts.iter().filter(|(holds, _)| *holds).map(|(_, part)| *part).collect::<Vec<_>>().join("; "))
}
