//! `tracetap status`, `read`, `set` and `stop`: everyone's tracers on a running target.

use anyhow::Context;
use anyhow::Result;
use anyhow::bail;
use clap::Args;
use serde_json::json;
use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;
use tracetap_client::Tracer;
use tracetap_client::flags::Target;
use tracetap_client::flags::Writing;
use tracetap_client::json;
use tracetap_client::output;
use tracetap_client::output::Out;
use tracetap_client::output::say;
use tracetap_client::reach;
use tracetap_client::request;
use tracetap_client::show;
use tracetap_client::table;
use tracetap_client::vet;
use tracetap_core::Stopped;
use tracetap_core::control::Command;
use tracetap_core::control::Report;
use tracetap_core::control::Request;
use tracetap_core::control::StoredResults;
use tracetap_core::control::TracerStatus;
use tracetap_core::model::batch;
use tracetap_core::model::text::printable;

/// The table cuts a pipeline here.
const MAX_WIDTH: usize = 90;

#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    pub target: Target,
    /// Write JSON Lines
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Stop {
    /// The tracer's number, as status shows it
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    id: Option<u32>,
    /// Stop every tracer there, whoever owns it
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Args)]
pub struct Read {
    /// The tracer's number, as status shows it
    id: u32,
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Args)]
pub struct Set {
    /// The tracer's number, as status shows it
    id: u32,
    /// An option of one of its backends; BACKEND.KEY where two have the key
    #[arg(value_name = "KEY=VALUE", required = true, value_parser = change)]
    changes: Vec<(String, String)>,
    #[command(flatten)]
    pub target: Target,
}

fn change(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.into(), value.into()))
        .ok_or("expected KEY=VALUE, such as every=100")
}

fn no_tracer(id: u32) -> anyhow::Error {
    anyhow::anyhow!("there is no tracer {id}; tracetap status lists them")
}

/// Running targets, each asked one thing at a time.
struct RunningTargets(reach::Reached);

impl RunningTargets {
    /// Each target's name and answer.
    fn ask(&mut self, command: &Command) -> Result<Vec<(String, Report)>> {
        self.0.links.iter().for_each(|(link, _)| link.send(command));
        let has_several = self.0.links.len() > 1;
        let answers = self.0.links.iter_mut().map(|(link, reports)| {
            let name = batch::label(
                link.node().unwrap_or_default(),
                link.pid().filter(|_| has_several).map(i32::unsigned_abs),
            );
            match reports.next().with_context(|| format!("lost {name}"))? {
                Report::Unreadable { release, .. } => {
                    bail!("{name} has tracetap {release}, which cannot do that")
                }
                report => Ok((name, report)),
            }
        });
        answers.collect()
    }

    /// Waits until each target has done what it was told, and returns the exit status.
    fn end(self) -> u8 {
        self.0.links.iter().for_each(|(link, _)| link.hang_up());
        self.0.links.into_iter().for_each(|(_link, reports)| reports.for_each(drop));
        self.0.has_missed_a_peer.into()
    }
}

pub fn status(status: &Status) -> Result<u8> {
    let (mut visit, mut all) = (RunningTargets(reach::hosting(&status.target)?), Vec::new());
    for (node, report) in visit.ask(&Command::Status)? {
        let Report::Standings(statuses) = report else { bail!("{node} did not list its tracers") };
        all.extend(statuses.into_iter().map(|status| (node.clone(), status)));
    }
    let mut out = output::stdout();
    if status.json {
        all.iter()
            .try_for_each(|(node, status)| json::write(&mut out, "status", None, object(node, status)))?;
    } else if all.is_empty() {
        say("there are no tracers");
    } else {
        let heading =
            ["ID", "NODE", "OWNER", "AGE", "STATE", "COST", "EVENTS/S", "TRACER"].map(String::from).into();
        let lines: Vec<_> =
            [heading].into_iter().chain(all.iter().map(|(node, status)| line(node, status))).collect();
        table::columns(&mut out, "", 8, &lines)?;
    }
    out.flush()?;
    Ok(visit.end())
}

fn object(node: &str, status: &TracerStatus) -> serde_json::Value {
    json!({
        "id": status.id,
        "node": node,
        "owner": status.owner,
        "age": status.age.as_nanos() as u64,
        "duration": status.duration.map(|duration| duration.as_nanos() as u64),
        "background": status.is_background,
        "permanent": status.is_permanent,
        "stopped": status.stopped.as_ref().map(Stopped::name),
        "overhead": status.overhead,
        "rate": status.events_a_second,
        "pipeline": status.pipeline,
    })
}

fn line(node: &str, status: &TracerStatus) -> Vec<String> {
    let seconds =
        |time: Duration| humantime::format_duration(Duration::from_secs(time.as_secs())).to_string();
    let state = match (&status.stopped, status.duration) {
        (Some(Stopped::Overhead(_)), _) if status.is_permanent => "permanent, resting".into(),
        (None, _) if status.is_permanent => "permanent".into(),
        (Some(why), _) => format!("stopped: {}", why.name()),
        (None, Some(duration)) if status.is_background => {
            format!("background, {} left", seconds(duration.saturating_sub(status.age)))
        }
        _ => "attached".into(),
    };
    let mut pipeline = status.pipeline.split_whitespace().collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = pipeline.char_indices().nth(MAX_WIDTH) {
        pipeline.replace_range(end.., "...");
    }
    let cells = [
        status.id.to_string(),
        node.into(),
        status.owner.clone().unwrap_or("the program".into()),
        seconds(status.age),
        state,
        status.overhead.map_or("-".into(), |overhead| format!("{overhead:.1}%")),
        status.events_a_second.map_or("-".into(), |rate| format!("{rate:.0}")),
        pipeline,
    ];
    cells.iter().map(|cell| printable(cell, &[]).into()).collect()
}

pub fn read(read: &Read) -> Result<u8> {
    let (mut out, mut visit) = (read.writing.open()?, RunningTargets(reach::hosting(&read.target)?));
    let mut found = Vec::new();
    for (node, report) in visit.ask(&Command::Read(read.id))? {
        let Report::Collected(tracers) = report else { bail!("{node} did not send the results") };
        found.extend(tracers.into_iter().map(|(_, results)| results));
    }
    if found.is_empty() {
        return Err(no_tracer(read.id));
    }
    let stored: Option<Vec<_>> = found.into_iter().collect();
    let stored = stored.with_context(|| {
        format!("{} is not in the background; its results go to whoever attached it", read.id)
    })?;
    Ok(show(&read.writing, 1, String::new(), stored, &mut out)?.max(visit.end()))
}

/// Each target answers for itself, so some may refuse what others have done.
pub fn set(set: &Set) -> Result<u8> {
    let (mut visit, mut outcomes) = (RunningTargets(reach::hosting(&set.target)?), Vec::new());
    for (node, report) in visit.ask(&Command::Set(set.id, set.changes.clone()))? {
        let Report::Answer(answer) = report else { bail!("{node} did not say what it changed") };
        match answer {
            Ok(tracers) => outcomes.extend(
                tracers.iter().map(|its| (0, format!("{} on {node} is now {}", set.id, its.concat()))),
            ),
            Err(why) => outcomes.push((1, format!("{node}: {why}"))),
        }
    }
    outcomes.iter().for_each(|(_, message)| say(printable(message, &[])));
    let status = outcomes.iter().map(|(status, _)| *status).max().ok_or_else(|| no_tracer(set.id))?;
    Ok(visit.end().max(status))
}

pub fn stop(stop: &Stop) -> Result<u8> {
    let mut out = stop.writing.open()?;
    let mut visit = RunningTargets(reach::hosting(&stop.target)?);
    let mut stopped = BTreeMap::<u32, Vec<StoredResults>>::new();
    for (node, report) in visit.ask(&Command::Collect(stop.id))? {
        let Report::Collected(tracers) = report else { bail!("{node} did not say what it stopped") };
        tracers.into_iter().for_each(|(id, results)| stopped.entry(id).or_default().extend(results));
    }
    match stop.id {
        Some(id) if stopped.is_empty() => return Err(no_tracer(id)),
        None if stopped.is_empty() => say("there are no tracers"),
        _ => {}
    }
    let (mut status, is_alone) = (0, stopped.values().filter(|stored| !stored.is_empty()).count() == 1);
    let mut number = 0;
    for (id, stored) in stopped {
        if stored.is_empty() {
            say(format_args!("stopped {id}; its results go to whoever attached it"));
            continue;
        }
        number += 1;
        let prefix = if is_alone { String::new() } else { format!("tracer {id}: ") };
        let shown = show(&stop.writing, number, prefix, stored, &mut out);
        status =
            status.max(shown.with_context(|| format!("{id} has stopped, and its results are still there"))?);
        visit.0.links.iter().for_each(|(link, _)| link.send(&Command::Forget(id)));
    }
    Ok(status.max(visit.end()))
}

/// Presenters run here, so their backends are looked for as this user's own would be.
fn show(
    writing: &Writing,
    number: usize,
    prefix: String,
    stored: Vec<StoredResults>,
    out: &mut Out,
) -> Result<u8> {
    let Request { pipeline, options: theirs } = &stored[0].request;
    vet::vet(pipeline)?;
    let mut options = request::options(&Target::default(), &Default::default())?;
    options.settings = theirs.settings.clone();
    let request = Request { pipeline: pipeline.clone(), options };
    for (stage, file) in tracetap_core::control::backend_files(&request)?.iter().enumerate() {
        let is_other_build = theirs.shipped.iter().any(|(word, hash)| {
            *word == file.word
                && *hash != file.hash
                && tracetap_client::parts::arm_backend(word).is_none_or(|(_, its)| its != *hash)
        });
        let was_presented = stored[0]
            .attached
            .tables
            .iter()
            .any(|table| table.presented && usize::from(table.stage) == stage);
        if is_other_build && (was_presented || file.has_presenter()?) {
            bail!(
                "{} here is not the build that the tracer was attached with, and would misread its results; put that build back",
                file.word
            );
        }
    }
    let tracer = Tracer::new(request, prefix, writing.json)?;
    show::stored(tracer, number, stored, writing.json, out)
}
