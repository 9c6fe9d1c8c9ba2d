//! From the command line to the requests that targets are sent.

use crate::flags::Limits;
use crate::flags::Overhead;
use crate::flags::Part;
use crate::flags::Target;
use crate::flags::Trace;
use crate::link;
use crate::localize;
use crate::parts;
use crate::scripts;
use anyhow::Context;
use anyhow::Result;
use anyhow::bail;
use std::env;
use std::path::PathBuf;
use tracetap_core::Options;
use tracetap_core::control::Request;
use tracetap_core::model::options::Settings;
use tracetap_core::model::options::environment_backend_path;
use tracetap_core::model::pipeline::conceal;
use tracetap_core::model::pipeline::expand;
use tracetap_core::model::pipeline::quote;
use tracetap_core::model::text::suggestion;

/// What -l lists when it is given no tracer: a glob never matches the core's own probes.
const EVERY_PROBE: &str = "BEGIN, END, ERROR, :::";

/// The setting that -Z stands for.
pub fn waiting() -> (String, String) {
    ("zdefs".into(), String::new())
}

/// Where backends are looked for by name.
pub fn backend_path() -> Result<Vec<PathBuf>> {
    Ok([environment_backend_path(), vec![parts::backends()?]].concat())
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
        None => options.max_overhead.filter(|_| target.attaches()),
    };
    options.settings = limits.waits.then(waiting).into_iter().chain(limits.settings.clone()).collect();
    options
        .settings
        .extend(limits.request.iter().map(|function| ("request".into(), scripts::place(function))));
    let directory = env::current_dir().context("cannot tell the working directory")?;
    options.backend_path = backend_path()?;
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
    if let Some((name, _)) = others.first().filter(|_| !trace.tracers.has_program()) {
        bail!(
            "without -n or -s there is no setting '{name}'{}",
            suggestion(name, Settings::NAMES.iter().copied())
        );
    }
    let options = options(&trace.target, &Limits { settings: own, ..trace.limits.clone() })?;
    let mut pipelines = Vec::new();
    let mut program = trace.tracers.has_program().then(|| program(trace)).transpose()?;
    for part in &trace.tracers.parts {
        match part {
            Part::Pipeline(text) => pipelines.push((conceal(text), expand(text)?)),
            _ if ready_pipeline(part, trace).is_some() => {
                pipelines.extend(ready_pipeline(part, trace).map(|text| (text.clone(), text)))
            }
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

fn ready(part: &Part) -> Option<scripts::Ready> {
    let Part::Script(path) = part else { return None };
    scripts::Ready::named(path.to_str()?).filter(|_| scripts::is_ready(path))
}

fn operands(trace: &Trace) -> Vec<String> {
    trace
        .tracers
        .parts
        .iter()
        .filter_map(ready)
        .fold(trace.operands.clone(), |given, script| script.arguments(&given))
}

/// That of a ready script which is no D program.
fn ready_pipeline(part: &Part, trace: &Trace) -> Option<String> {
    ready(part)?.pipeline(&trace.operands)
}

/// The pipeline of every -n and -s.
fn program(trace: &Trace) -> Result<String> {
    // The arguments come first, since `status` shows only a pipeline's start.
    let mut options: Vec<_> = operands(trace).into_iter().map(|operand| ("arg", operand)).collect();
    for part in trace.tracers.parts.iter().filter(|part| ready_pipeline(part, trace).is_none()) {
        match part {
            Part::Pipeline(_) => {}
            Part::Program(text) => options.push(("text", text.clone())),
            Part::Script(path) => {
                let text = scripts::text(path, &trace.operands)?;
                options.extend([("name", path.display().to_string()), ("text", text)]);
            }
        }
    }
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
