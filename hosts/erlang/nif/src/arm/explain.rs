//! A tracer's plan in words, for `--explain`.

use super::direct::{self, State};
use crate::filter::Filter;
use crate::functions::shapes::tracer_mode;
use crate::functions::{Function, Mode};
use crate::plan::flags;
use crate::profile;
use std::collections::BTreeMap;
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
        lines.push("code that is loaded later: armed from its first call".into());
        lines.push(match direct::state() {
            State::On => "calls take the direct route, which has been proved in this VM".into(),
            State::Off if tracer.settings.nodirect => "calls take the public route (-x nodirect)".into(),
            State::Off => "calls take the public route, since another tracer has -x nodirect".into(),
            State::Unavailable(why) => format!("calls take the public route, since {why}"),
        });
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
    let reads = if direct::is_on() { 0 } else { entry.reads };
    let parts = [
        (true, if entry.only_counts { "counted with no call of a backend" } else { "each call fires" }),
        (has_returns, "with returns"),
        (entry.skips, "skipped calls reach no backend"),
        (Filter::has_match(tracer), "match= tested on each"),
        (reads & TT_READS_CALLER != 0, "the caller taken at each call"),
        (reads & TT_READS_STACK != 0, "the stack taken at each call"),
    ];
    Some(parts.iter().filter(|(holds, _)| *holds).map(|(_, part)| *part).collect::<Vec<_>>().join("; "))
}
