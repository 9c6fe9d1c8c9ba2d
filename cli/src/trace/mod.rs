//! Tracing and listing: from the command line to requests, which are checked before any target is
//! touched.

mod session;
mod targets;
mod tracer;

use crate::arguments::{Part, Trace, Words};
use crate::output::{self, say};
use crate::{json, table};
use anyhow::{Context, Result, bail, ensure};
use std::env;
use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use targets::{News, Targets};
use tracer::Tracer;
use tracetap_core::control::{Command, Report, Request};
use tracetap_core::pipeline::{LONGEST, quote};
use tracetap_core::text::suggestion;
use tracetap_core::{Options, Settings, environment_backend_path};

/// What -l lists when it is given no tracer: a glob never matches the core's own probes.
const EVERY_PROBE: &str = "BEGIN, END, ERROR, :::";
/// What -l lists when it is given no target.
const IDLE_VM: [&str; 3] = ["erl", "-noshell", "-noinput"];

/// Returns the exit status.
pub fn run(trace: &Trace) -> Result<u8> {
    let requests = requests(trace)?;
    let alone = requests.len() == 1;
    let make = |(index, (label, request)): (usize, &(String, Request))| {
        Tracer::new(index + 1, alone, label, request, trace.json)
    };
    let tracers = requests.iter().enumerate().map(make).collect::<Result<Vec<_>>>()?;
    if trace.check {
        return Ok(0);
    }
    let mut out = output::open(trace.output.as_deref(), OpenOptions::new().append(true))?;
    let requests = requests.into_iter().map(|(_, request)| request).collect();
    if !trace.list {
        return session::run(Targets::start(&trace.commands)?, requests, tracers, out);
    }
    let targets = match &trace.commands[..] {
        [] => Targets::start(&[Words(IDLE_VM.map(String::from).into())])
            .inspect(|_| say("no target was given, so these are the probes of an idle Erlang VM"))
            .or_else(|_| Targets::start(&[]))?,
        commands => Targets::start(commands)?,
    };
    let mut listings = list(targets, requests, &tracers)?;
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

/// Each tracer's label and request, in the order of the command line.
fn requests(trace: &Trace) -> Result<Vec<(String, Request)>> {
    let (own, others): (Vec<_>, Vec<_>) =
        trace.settings().into_iter().partition(|(name, _)| Settings::NAMES.contains(&name.as_str()));
    if let Some((name, _)) = others.first().filter(|_| !trace.has_program()) {
        bail!(
            "without -n or -s there is no setting '{name}'{}",
            suggestion(name, Settings::NAMES.iter().copied())
        );
    }
    let mut options = Options::default();
    options.duration = trace.duration;
    options.max_events = trace.max_events;
    options.settings = own;
    let directory = env::current_dir().context("cannot tell the working directory")?;
    options.backend_path = environment_backend_path();
    options.backend_path.extend(env::current_exe()?.parent().map(PathBuf::from));
    if let Some(folder) =
        options.backend_path.iter().chain([&directory]).find(|folder| folder.to_str().is_none())
    {
        bail!("the name of the folder {} is not UTF-8", folder.display());
    }
    options.directory = Some(directory);

    let mut pipelines = Vec::new();
    let mut program = trace.has_program().then(|| program(trace)).transpose()?;
    for part in &trace.parts {
        match part {
            Part::Pipeline(text) => pipelines.push((text.clone(), text.clone())),
            _ => pipelines.extend(program.take().map(|text| ("the D program".into(), text))),
        }
    }
    if pipelines.is_empty() {
        pipelines.push((EVERY_PROBE.into(), EVERY_PROBE.into()));
    }
    Ok(pipelines
        .into_iter()
        .map(|(label, pipeline)| (label, Request { pipeline, options: options.clone() }))
        .collect())
}

/// The pipeline of every -n and -s. A file is read once, here, since it may be a pipe.
fn program(trace: &Trace) -> Result<String> {
    let mut options = Vec::new();
    for part in &trace.parts {
        match part {
            Part::Pipeline(_) => {}
            Part::Program(text) => options.push(("text", text.clone())),
            Part::Script(path) => {
                let text = read_script(path).with_context(|| format!("cannot read {}", path.display()))?;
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

fn read_script(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LONGEST as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= LONGEST, "it is longer than {} MB", LONGEST >> 20);
    String::from_utf8(bytes).context("it is not in UTF-8; save it as that")
}

/// Asks each target what the tracers match. The programs never run.
fn list(
    mut targets: Targets,
    requests: Vec<Request>,
    tracers: &[Tracer],
) -> Result<Vec<tracetap_core::probe::Listing>> {
    let mut listings = Vec::new();
    while let Some(news) = targets.next()? {
        match news {
            News::Arrived(target) => targets.send(target, &Command::List(requests.clone())),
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
