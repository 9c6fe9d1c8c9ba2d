//! `-l`: the probes that the tracers match.

use crate::flags::Target;
use crate::flags::Words;
use crate::inject;
use crate::json;
use crate::output::Out;
use crate::output::say;
use crate::request;
use crate::table;
use crate::targets::DisconnectReason;
use crate::targets::TargetMessage;
use crate::targets::Targets;
use crate::tracer::Tracer;
use anyhow::Result;
use anyhow::bail;
use std::io::Write;
use tracetap_core::control::Command;
use tracetap_core::control::Report;
use tracetap_core::model::probe::Listing;

/// What -l lists when it is given no target: the first whose provider is named, or else the first of all.
const IDLE_VMS: [(&str, &str, [&str; 3]); 3] = [
    ("erlang", "Erlang VM", ["erl", "-noshell", "-noinput"]),
    ("python", "Python", ["python3", "-c", "pass"]),
    ("perl", "Perl", ["perl", "-e", "1"]),
];

pub fn run(target: &Target, tracers: &[Tracer], as_json: bool, out: &mut Out) -> Result<()> {
    let targets = if target.is_none() {
        let is_named = |provider| inject::names_provider(&target.purpose.pipelines, provider);
        let (_, vm, words) = IDLE_VMS.into_iter().find(|vm| is_named(vm.0)).unwrap_or(IDLE_VMS[0]);
        let commands = vec![Words(words.map(String::from).into())];
        let idle = Target { commands, purpose: target.purpose.clone(), ..Target::default() };
        Targets::start(&idle)
            .inspect(|_| say(format_args!("no target was given, so these are the probes of an idle {vm}")))
            .or_else(|_| Targets::start(target))?
    } else {
        Targets::start(target)?
    };
    let mut listings = ask(targets, tracers)?;
    listings.sort();
    listings.dedup();
    if as_json {
        listings.iter().try_for_each(|listing| json::probe(out, listing))?
    } else {
        table::probes(out, &listings)?
    }
    Ok(out.flush()?)
}

/// Asks each target what the tracers match. The programs never run.
fn ask(mut targets: Targets, tracers: &[Tracer]) -> Result<Vec<Listing>> {
    let mut listings = Vec::new();
    let mut requests: Vec<_> = tracers.iter().map(|tracer| tracer.request.clone()).collect();
    // One of several targets may well lack what another has.
    let leniency = (targets.expected() > 1).then(request::waiting);
    requests.iter_mut().for_each(|request| request.options.settings.extend(leniency.clone()));
    while let Some(news) = targets.next(None)? {
        match news {
            TargetMessage::Arrived(target) => targets.request(target, requests.clone(), Command::List)?,
            TargetMessage::Said(_, Report::Refused { tracer, why, .. }) => {
                bail!("{}", tracers[tracer].about(&why))
            }
            TargetMessage::Said(target, Report::Listed(more)) => {
                listings.extend(more);
                targets.hang_up(target);
            }
            TargetMessage::Interrupted => bail!("interrupted"),
            TargetMessage::Left(_, DisconnectReason::GivenUp) => bail!("nothing was listed"),
            _ => {}
        }
    }
    Ok(listings)
}
