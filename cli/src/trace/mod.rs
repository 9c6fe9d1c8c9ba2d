//! Tracing and listing: from the command line to requests, which are checked before any target is
//! touched.

mod inject;
mod link;
mod localize;
mod node;
mod reach;
mod session;
mod show;
mod targets;
mod tracer;

use crate::arguments::{Limits, Overhead, Part, Target, Trace, Words};
use crate::output::{self, say};
use crate::{json, parts, scripts, table};
use anyhow::{Context, Result, bail};
use std::env;
use std::fs::OpenOptions;
use std::io::Write;
use targets::{News, Targets};
use tracetap_core::control::{Command, Report, Request};
use tracetap_core::pipeline::{conceal, expand, quote};
use tracetap_core::text::suggestion;
use tracetap_core::{Options, Settings, environment_backend_path};

pub use inject::Purpose;
pub use reach::{Reached, all as reach};
pub use session::{Progress, Session};
pub use show::{Style, harvests as show_harvests};
pub use tracer::Tracer;

/// The percentage of any one thread that tracing may take from a program that we did not start.
const ATTACHED_OVERHEAD: f64 = 25.0;
/// What -l lists when it is given no tracer: a glob never matches the core's own probes.
const EVERY_PROBE: &str = "BEGIN, END, ERROR, :::";
/// What -l lists when it is given no target.
const IDLE_VM: [&str; 3] = ["erl", "-noshell", "-noinput"];

/// Returns the exit status.
pub fn run(trace: &Trace) -> Result<u8> {
    let (labels, requests): (Vec<_>, Vec<_>) = requests(trace)?.into_iter().unzip();
    let pipelines = requests.iter().map(|request| format!("{}\n", request.pipeline)).collect();
    let target = Target { purpose: Purpose { pipelines, lists: trace.list }, ..trace.target.clone() };
    let mut tracers = Tracer::all(requests, trace.json)?;
    if trace.tracers.tells_of_progress() {
        tracers.iter_mut().for_each(|tracer| tracer.results.settings.quiet = false);
    }
    if trace.check {
        return Ok(0);
    }
    let mut out = output::open(trace.output.as_deref(), OpenOptions::new().append(true))?;
    if !trace.list {
        let mut session = Session::start(&target, &trace.limits)?;
        session.attach(tracers);
        if trace.background {
            return show::background(session, trace.json, &mut out);
        }
        return show::run(session, &labels, trace.json, &mut out);
    }
    let targets = if trace.target.is_none() {
        let idle = Target { commands: vec![Words(IDLE_VM.map(String::from).into())], ..Target::default() };
        Targets::start(&idle)
            .inspect(|_| say("no target was given, so these are the probes of an idle Erlang VM"))
            .or_else(|_| Targets::start(&target))?
    } else {
        Targets::start(&target)?
    };
    let mut listings = list(targets, &tracers)?;
    listings.sort();
    listings.dedup();
    if trace.json {
        listings.iter().try_for_each(|listing| json::probe(&mut out, listing))?
    } else {
        table::probes(&mut out, &listings)?
    }
    out.flush()?;
    Ok(0)
}

/// What each tracer is given beside its pipeline.
pub fn options(target: &Target, limits: &Limits) -> Result<Options> {
    let mut options = Options::default();
    options.duration = limits.duration;
    options.max_events = limits.max_events;
    options.tasks = limits.tasks.clone();
    options.owner = Some((link::owner(), fastrand::u32(100_000..999_000)));
    options.max_overhead = match limits.max_overhead {
        Some(Overhead::Percent(percent)) => Some(percent),
        Some(Overhead::Off) => None,
        None => target.attaches().then_some(ATTACHED_OVERHEAD),
    };
    options.settings = limits.settings.clone();
    let directory = env::current_dir().context("cannot tell the working directory")?;
    options.backend_path = environment_backend_path();
    options.backend_path.push(parts::backends()?);
    if let Some(folder) =
        options.backend_path.iter().chain([&directory]).find(|folder| folder.to_str().is_none())
    {
        bail!("the name of the folder {} is not UTF-8", folder.display());
    }
    options.directory = Some(directory);
    Ok(options)
}

/// Each tracer's label and request, in the order of the command line.
pub fn requests(trace: &Trace) -> Result<Vec<(String, Request)>> {
    let (own, others): (Vec<_>, Vec<_>) =
        trace.settings().into_iter().partition(|(name, _)| Settings::NAMES.contains(&name.as_str()));
    if let Some((name, _)) = others.first().filter(|_| !trace.has_program()) {
        bail!(
            "without -n or -s there is no setting '{name}'{}",
            suggestion(name, Settings::NAMES.iter().copied())
        );
    }
    let options = options(&trace.target, &Limits { settings: own, ..trace.limits.clone() })?;
    let mut pipelines = Vec::new();
    let mut program = trace.has_program().then(|| program(trace)).transpose()?;
    for part in &trace.tracers.parts {
        match part {
            Part::Pipeline(text) => pipelines.push((conceal(text), expand(text)?)),
            _ => pipelines.extend(program.take().map(|text| ("the D program".into(), text))),
        }
    }
    if pipelines.is_empty() {
        pipelines.push((EVERY_PROBE.into(), EVERY_PROBE.into()));
    }
    let request = |(index, (label, mut pipeline)): (u32, (String, String))| {
        if trace.target.attaches() {
            pipeline = localize::for_running_targets(&pipeline, &trace.target, trace.background)?;
        }
        let mut options = options.clone();
        options.owner.iter_mut().for_each(|(_, id)| *id += index);
        options.background = trace.background;
        Ok((label, Request { pipeline, options }))
    };
    (0..).zip(pipelines).map(request).collect()
}

/// The pipeline of every -n and -s.
fn program(trace: &Trace) -> Result<String> {
    let mut options = Vec::new();
    for part in &trace.tracers.parts {
        match part {
            Part::Pipeline(_) => {}
            Part::Program(text) => options.push(("text", text.clone())),
            Part::Script(path) => {
                let text = scripts::text(path, &trace.operands)?;
                options.extend([("name", path.display().to_string()), ("text", text)]);
            }
        }
    }
    options.extend(trace.operands.iter().map(|operand| ("arg", operand.clone())));
    options.extend(
        trace
            .settings()
            .into_iter()
            .map(|(name, value)| ("x", if value.is_empty() { name } else { format!("{name}={value}") })),
    );
    Ok(options
        .iter()
        .fold("| script".into(), |pipeline, (name, value)| format!("{pipeline} {name}={}", quote(value))))
}

/// Asks each target what the tracers match. The programs never run.
fn list(mut targets: Targets, tracers: &[Tracer]) -> Result<Vec<tracetap_core::probe::Listing>> {
    let mut listings = Vec::new();
    let mut requests: Vec<_> = tracers.iter().map(|tracer| tracer.request.clone()).collect();
    // One of several targets may well lack what another has.
    let leniency = (targets.expected() > 1).then(|| ("zdefs".to_string(), String::new()));
    requests.iter_mut().for_each(|request| request.options.settings.extend(leniency.clone()));
    while let Some(news) = targets.next(None)? {
        match news {
            News::Arrived(target) => targets.request(target, requests.clone(), Command::List)?,
            News::Said(_, Report::Refused { tracer, why }) => bail!("{}", tracers[tracer].about(&why)),
            News::Said(target, Report::Listed(more)) => {
                listings.extend(more);
                targets.hang_up(target);
            }
            News::Interrupted => bail!("interrupted"),
            _ => {}
        }
    }
    Ok(listings)
}
