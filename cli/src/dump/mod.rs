//! `tracetap dump`: what every task is doing now.
//!
//! The target counts the tasks that are alike, and sends only the first few of each kind.

pub mod task;
mod waits;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;
use std::time::Instant;
use tracetap_client::flags::{Limits, Target, Writing};
use tracetap_client::output::{Out, say};
use tracetap_client::{Progress, Session, Tracer, json, outside, request};
use tracetap_core::control::Request;
use tracetap_core::model::batch::label;
use tracetap_core::model::record::ShownEvent;
use tracetap_core::model::text::{counted, printable};
use tracetap_core::results::{Output, Spelling};
use tracetap_core::{Datum, Row};

const PIPELINE: &str = "task-state | counter by=node,pid,stack,args.state,args.waits_on first=50 | sampler every=1 stack=true | print width=8192";
/// So many of an entry's tasks are named.
const NAMED: usize = 4;
/// A Python that is in one call to C code, such as a collection, is waited for so long.
const LONG_CALL: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Dump {
    #[command(flatten)]
    pub target: Target,
    /// Show only these tasks
    #[arg(long, value_name = "SELECTOR")]
    tasks: Option<String>,
    #[command(flatten)]
    writing: Writing,
}

/// One task, of those that the target has sent.
pub struct Task {
    /// Its target.
    pub place: String,
    pub id: String,
    /// Its name, or else what it was started as.
    pub name: String,
    shown_name: String,
    pub waits_on: Vec<String>,
    /// The bytes and the messages that are worth a mention.
    sizes: Vec<(&'static str, i128)>,
}

/// What the tasks of an entry share: their target, state, stack, and whom they wait on.
type Likeness = [String; 4];

#[derive(Default)]
struct Entry {
    count: u64,
    tasks: Vec<Task>,
}

#[derive(Default)]
struct Entries {
    all: BTreeMap<Likeness, Entry>,
    /// The processes that have answered.
    pids: Vec<i32>,
    /// All that is known of the task, if there is only one.
    only_task: Vec<Vec<String>>,
    spelling: Spelling,
}

fn text(datum: Option<&Datum>) -> String {
    match datum {
        Some(Datum::Text(text)) => text.clone(),
        Some(Datum::Null) | None => String::new(),
        Some(other) => other.to_string(),
    }
}

impl Task {
    fn of(event: &ShownEvent, get: impl Fn(&str) -> Option<Datum>) -> Self {
        let size = |(name, least)| {
            if let Some(Datum::Int(size)) = get(name) {
                (size >= least).then_some((name, size))
            } else {
                None
            }
        };
        let mut names = ["name", "kind"].into_iter().map(|name| text(get(name).as_ref()));
        Self {
            place: label(&event.node, event.pid),
            id: event.task.clone(),
            name: names.find(|name| !name.is_empty() && *name != event.task).unwrap_or_default(),
            shown_name: String::new(),
            waits_on: text(get("waits_on").as_ref()).split_terminator('\t').map(String::from).collect(),
            sizes: [("queue_length", 1), ("memory", 1 << 20), ("binaries", 1 << 20)]
                .into_iter()
                .filter_map(size)
                .collect(),
        }
    }

    pub fn title(&self) -> String {
        printable(
            &if self.name.is_empty() {
                self.id.clone()
            } else {
                format!("{} ({})", self.id, self.shown_name)
            },
            &[],
        )
        .into()
    }

    fn line(&self) -> String {
        let size = |(what, size): &(&str, i128)| match *what {
            "queue_length" => format!(", {}", counted(*size as u64, "message")),
            what => format!(", {} MB of {what}", size >> 20),
        };
        self.title() + &self.sizes.iter().map(size).collect::<String>()
    }
}

impl Entries {
    fn add_event(&mut self, event: &ShownEvent) {
        let get =
            |wanted: &str| event.args.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.clone());
        let (task, [state, stack, waits_on]) =
            (Task::of(event, get), ["state", "stack", "waits_on"].map(|name| text(get(name).as_ref())));
        self.all.entry([task.place.clone(), state, stack, waits_on]).or_default().tasks.push(task);
    }

    fn add_row(&mut self, row: &Row) {
        let [node, pid, stack, state, waits_on] =
            [0, 1, 2, 3, 4].map(|place| text(row.key.get(place).map(|(_, part)| part)));
        let place = label(&node, pid.parse().ok().filter(|pid| self.pids.contains(&(*pid as i32))));
        self.all.entry([place, state, stack, waits_on]).or_default().count += row.count as u64;
    }

    /// Returns the exit status.
    fn ask(&mut self, target: &Target, limits: &Limits, as_json: bool) -> Result<u8> {
        let request = Request { pipeline: PIPELINE.into(), options: request::options(target, limits)? };
        let (tracers, mut session) = (Tracer::all(vec![request], as_json)?, Session::start(target, limits)?);
        if session.has_no_target() {
            return Ok(0);
        }
        session.attach(tracers);
        let mut numbers = BTreeMap::new();
        while let Some(progress) = session.next(None)? {
            match progress {
                Progress::Attached { attached, target, .. } => {
                    numbers.insert(label(&attached.node, attached.pid), target);
                    self.pids.extend(attached.pid.map(|pid| pid as i32))
                }
                Progress::Outputs { outputs, .. } => outputs.iter().for_each(|output| match output {
                    Output::Event(event) => self.add_event(event),
                    Output::Warning(warning) => say(warning),
                    _ => {}
                }),
                Progress::Due => {}
            }
        }
        session.tracers[0].results.rows().iter().for_each(|row| self.add_row(row));
        session.tracers[0].unreported_warnings().iter().for_each(say);
        if let ([only], Some(_)) =
            (&self.all.values().flat_map(|entry| &entry.tasks).collect::<Vec<_>>()[..], &limits.tasks)
        {
            self.only_task = session.ask(numbers[&only.place], &["task", &only.id]).unwrap_or_default();
        }
        self.spelling.translate = session.tracers[0].results.spelling.translate;
        self.all
            .values_mut()
            .flat_map(|entry| &mut entry.tasks)
            .for_each(|task| task.shown_name = self.spelling.translated_name(&task.name));
        Ok(session.close())
    }

    /// The commonest come first, so that those that are rare, large or waiting on another are still on the screen at the end.
    fn write(&self, as_json: bool, out: &mut Out) -> io::Result<()> {
        let tasks: Vec<_> = self.all.values().flat_map(|entry| &entry.tasks).collect();
        if let ([only], false) = (&tasks[..], self.only_task.is_empty()) {
            let mut members = BTreeMap::<_, Vec<_>>::from([("task", vec![&only.id])]);
            self.only_task
                .iter()
                .filter(|row| row.len() == 2)
                .for_each(|row| members.entry(&row[0]).or_default().push(&row[1]));
            match as_json {
                true => json::write(out, "task", None, json!(members))?,
                false => writeln!(
                    out,
                    "{}\n{}",
                    printable(&only.id, &[]),
                    task::lines(&self.only_task, &self.spelling).join("\n")
                )?,
            }
            return out.flush();
        }
        let has_several = self.all.keys().zip(self.all.keys().skip(1)).any(|(one, next)| one[0] != next[0]);
        let (index, mut entries) = (waits::Index::new(&tasks), self.all.iter().collect::<Vec<_>>());
        let stands_out = |task: &Task| !task.sizes.is_empty() || !task.waits_on.is_empty();
        entries
            .sort_by_key(|(_, entry)| (entry.tasks.iter().any(stands_out), std::cmp::Reverse(entry.count)));
        for ([place, state, stack, waits_on], Entry { count, tasks }) in entries {
            let awaited = || waits_on.split_terminator('\t');
            if as_json {
                let task = |task: &Task| {
                    let sizes = task.sizes.iter().map(|(name, size)| (name.to_string(), json!(*size as u64)));
                    serde_json::Map::from_iter(
                        [("task".into(), json!(task.id)), ("name".into(), json!(task.name))]
                            .into_iter()
                            .chain(sizes),
                    )
                };
                let (stack, waits_on, tasks): (Vec<_>, Vec<_>, Vec<_>) =
                    (stack.lines().collect(), awaited().collect(), tasks.iter().map(task).collect());
                json::write(
                    out,
                    "tasks",
                    None,
                    json!({"target": place, "count": count, "state": state, "waits_on": waits_on, "tasks": tasks, "stack": stack}),
                )?;
                continue;
            }
            let awaited: Vec<_> = awaited()
                .map(|id| index.find(place, id).map_or_else(|| printable(id, &[]).into(), Task::title))
                .collect();
            let place = if has_several { format!(" in {place}") } else { String::new() };
            let waits =
                if awaited.is_empty() { String::new() } else { format!(" on {}", awaited.join(" or ")) };
            writeln!(out, "{}{place}, {}{waits}", counted(*count, "task"), printable(state, &[]))?;
            let mut named: Vec<_> = tasks.iter().collect();
            named.sort_by_key(|task| task.sizes.is_empty());
            named.iter().take(NAMED).try_for_each(|task| writeln!(out, "  {}", task.line()))?;
            if *count > NAMED as u64 {
                writeln!(out, "  and {} more", count - NAMED as u64)?;
            }
            self.spelling
                .translated(stack)
                .lines()
                .try_for_each(|frame| writeln!(out, "      {}", printable(frame, &[])))?;
            writeln!(out)?;
        }
        for circle in index.circles() {
            let is_sure = circle.iter().all(|task| task.waits_on.len() == 1);
            let titles: Vec<_> = circle.iter().chain(circle.first()).map(|task| task.title()).collect();
            match as_json {
                true => json::write(out, "circle", None, json!({"tasks": titles[1..], "sure": is_sure}))?,
                false => writeln!(
                    out,
                    "{}: {}",
                    if is_sure { "DEADLOCK" } else { "Perhaps a deadlock" },
                    titles.join(" -> ")
                )?,
            }
        }
        out.flush()
    }
}

/// Returns the exit status.
pub fn run(Dump { target, tasks, writing }: &Dump) -> Result<u8> {
    let settings = [("snapshot", "once"), ("bufsize", "64m"), ("aggsize", "64m")]
        .map(|(name, value)| (name.into(), value.into()));
    let limits = Limits {
        tasks: tasks.clone(),
        settings: settings.into(),
        max_overhead: Some(tracetap_client::flags::Overhead::Off),
        ..Limits::default()
    };
    let (mut out, mut entries) = (writing.open()?, Entries::default());
    let stuck = || outside::find_stuck(target).iter().map(outside::Stuck::pid).collect::<Vec<_>>();
    let (start, mut left_out) = (Instant::now(), stuck());
    while !left_out.is_empty() && start.elapsed() < LONG_CALL {
        let still = stuck();
        left_out.retain(|pid| still.contains(pid));
    }
    let mut outcome = entries.ask(&Target { left_out, ..target.clone() }, &limits, writing.json);
    for mut python in outside::find_others(target, &entries.pids).into_iter().filter(|_| tasks.is_none()) {
        outcome = outcome.or_else(|error| Ok((say(format_args!("{error:#}")), 0).1));
        say(format_args!(
            "process {} does not answer, so its threads are read from outside; its asyncio tasks and greenlets are missing",
            python.pid()
        ));
        let place = label("", Some(python.pid() as u32));
        for (thread, state, stack) in python.threads() {
            let entry = entries.all.entry([place.clone(), state.into(), stack, String::new()]).or_default();
            entry.count += 1;
            entry.tasks.push(Task {
                place: place.clone(),
                id: thread.to_string(),
                name: String::new(),
                shown_name: String::new(),
                waits_on: Vec::new(),
                sizes: Vec::new(),
            });
        }
    }
    let status = outcome?;
    entries.write(writing.json, &mut out)?;
    Ok(status)
}
