//! The summary: what a trace holds, what it lacks, and what was busiest.

mod activity;

use crate::arguments::Report;
use crate::profile::Line;
use crate::profile::Profile;
use crate::profile::Profiler;
use crate::profile::Unit;
use crate::recording::Recording;
use crate::writer::Event;
use crate::writer::Loss;
use crate::writer::LossKind;
use crate::writer::Writer;
use activity::Activity;
use activity::Amounts;
use activity::MAX_TASKS;
use activity::Task;
use anyhow::Result;
use std::collections::BTreeMap;
use std::io;
use std::io::Write;
use std::time::Duration;
use std::time::UNIX_EPOCH;
use tracetap_client::output::Out;
use tracetap_client::table;
use tracetap_core::model::text::counted;
use tracetap_core::model::text::printable;

/// The rows of each table.
const ROWS: usize = 10;
const MAX_TASK: usize = 60;
/// A cell whose number is not known, or is none.
const NOTHING: &str = "-";

pub struct Summary {
    profiler: Profiler,
    activity: Activity,
}

impl Summary {
    pub fn new(report: &Report) -> Self {
        Self { profiler: Profiler::new(report), activity: Activity::default() }
    }

    fn recording(&self, out: &mut Out, recording: &Recording) -> io::Result<()> {
        let Recording { name, header, events, dropped, .. } = recording;
        let mut lines = vec![format!("{name}: {}, {dropped} dropped", counted(*events, "event"))];
        if recording.has_header() {
            lines.push(format!("  from     {} on {}, pid {}", header.language, header.node, header.pid));
            lines.push(format!("  by       {}", header.pipeline));
        }
        let tasks = self.activity.recordings.get(recording.index);
        if let Some(shown) = Some(tasks.map_or(0, |tasks| tasks.events)).filter(|shown| shown < events) {
            lines.push(format!("  shown    the {} that the filters choose", counted(shown, "event")));
        }
        if let Some((first, last)) = tasks.and_then(|tasks| tasks.span) {
            let start = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_nanos(first));
            let start = if recording.has_header() { format!(", from {start}") } else { String::new() };
            lines.push(format!("  events   span {}{start}", time((last - first) as f64)));
        }
        lines.extend(
            recording.stopped().filter(|why| *why != "target-exit").map(|why| format!("  stopped  {why}")),
        );
        lines.extend(recording.flaws().iter().map(|flaw| format!("  missing  {flaw}")));
        lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line, &[])))
    }

    fn probes(&self, out: &mut Out, recordings: &[Recording]) -> io::Result<()> {
        let probes = self.activity.probes(recordings);
        let (all, number) = (probes.values().sum(), probes.len());
        let busiest = greatest(probes, |(name, events)| (*events, *name));
        let rows =
            busiest.iter().map(|(name, events)| vec![(*name).into(), count(*events), percent(*events, all)]);
        section(out, &format!("Probes{}", of(number)), &["probe", "events", "%"], rows.collect())?;
        note(out, self.activity.is_sampled.then_some("sampled events count as all that they stand for"))
    }

    fn tasks(&self, out: &mut Out, recordings: &[Recording]) -> io::Result<()> {
        let all = || recordings.iter().zip(&self.activity.recordings);
        let tasks =
            || all().flat_map(|(recording, tasks)| tasks.iter().map(move |(id, task)| (recording, id, task)));
        let by_time = tasks().any(|(.., task)| task.running > 0);
        let rank = |task: &Task| if by_time { task.running as f64 } else { task.events };
        let row = |(recording, id, task): (&Recording, _, &Task)| {
            let name = recording.text(id, MAX_TASK);
            vec![
                if recordings.len() > 1 { format!("{name} in {}", recording.name) } else { name },
                count(task.events),
                time(task.running as f64),
                time(task.collecting as f64),
                count(task.sent),
                count(task.received),
                count(task.longest_queue as f64),
            ]
        };
        let busiest = greatest(tasks(), |(recording, id, task)| (rank(task), (recording.index, id.bytes())));
        let forgotten = all().map(|(_, tasks)| tasks.forgotten).fold(0.0, f64::max);
        let title = format!("Tasks{}", if forgotten > 0.0 { String::new() } else { of(tasks().count()) });
        let heading = ["task", "events", "running", "collecting", "sent", "received", "longest queue"];
        section(out, &title, &heading, busiest.into_iter().map(row).collect())?;
        let events = counted(forgotten.ceil() as u64, "event");
        let overflow = format!("there were over {MAX_TASKS} tasks, so each row may lack up to {events}");
        note(out, (forgotten > 0.0).then_some(overflow))
    }
}

/// A profile's busiest functions.
pub fn functions(profile: &Profile, out: &mut Out) -> io::Result<()> {
    let (unit, all) = (profile.unit, profile.totals()[0]);
    let mut lines = profile.table();
    lines.retain(|line| line.total > 0.0 || line.function.calls > 0.0);
    let amount = if unit.is_time() { time } else { count };
    let row = |Line { function, own, total }: &Line| {
        let shares = match unit {
            Unit::Calls => [NOTHING.into(), NOTHING.into(), time(function.spent), NOTHING.into()],
            _ => [amount(*own), percent(*own, all), amount(*total), percent(*total, all)],
        };
        [&[function.name.clone(), count(function.calls)][..], &shares, &[time(function.longest as f64)]]
            .concat()
    };
    let total = if unit == Unit::Calls { "sum of durations" } else { "total" };
    let heading = ["function", "calls", "self", "%", total, "%", "longest"];
    let title = format!("{}: {}", unit.title(), amount(all));
    let is_long = lines.len() > ROWS && unit != Unit::Calls;
    let by_self = greatest(lines.iter().filter(|line| !is_long || line.own > 0.0), |line| {
        (line.own, &line.function.name)
    });
    if !is_long {
        section(out, &(title + &of(lines.len())), &heading, by_self.into_iter().map(row).collect())?;
    } else {
        let by_total = greatest(&lines, |line| (line.total, &line.function.name));
        section(
            out,
            &format!("{title}, by self (the first of {} functions)", lines.len()),
            &heading,
            by_self.into_iter().map(row).collect(),
        )?;
        section(out, "The same, by total", &heading, by_total.into_iter().map(row).collect())?;
    }
    note(out, &profile.notes)
}

/// `heading` names the kind, the sum and the greatest.
fn amounts(
    out: &mut Out,
    title: &str,
    [kind, sum, most]: [&str; 3],
    kinds: &BTreeMap<&str, Amounts>,
    show: fn(f64) -> String,
) -> io::Result<()> {
    let row = |(kind, its): (&&str, &Amounts)| {
        vec![(*kind).into(), count(its.count), show(its.sum), show(its.most as f64), count(its.unknown)]
    };
    section(out, title, &[kind, "count", sum, most, "not measured"], kinds.iter().map(row).collect())
}

/// The first rows by a number, and among equals by a name.
fn greatest<T, N: Ord>(all: impl IntoIterator<Item = T>, key: impl Fn(&T) -> (f64, N)) -> Vec<T> {
    let mut all: Vec<_> = all.into_iter().collect();
    all.sort_by(|a, b| {
        let ((a, a_name), (b, b_name)) = (key(a), key(b));
        b.total_cmp(&a).then(a_name.cmp(&b_name))
    });
    all.truncate(ROWS);
    all
}

fn of(all: usize) -> String {
    if all > ROWS { format!(" (the first {ROWS} of {all})") } else { String::new() }
}

/// A table, without its empty columns; or nothing if it has no rows.
fn section(out: &mut Out, title: &str, heading: &[&str], rows: Vec<Vec<String>>) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let shown: Vec<_> =
        (0..heading.len()).filter(|at| *at == 0 || rows.iter().any(|row| row[*at] != NOTHING)).collect();
    let heading = shown.iter().map(|at| heading[*at].into()).collect();
    let rows = rows.iter().map(|row| shown.iter().map(|at| printable(&row[*at], &[]).into()).collect());
    writeln!(out, "\n{title}")?;
    table::columns(out, "  ", 1, &[heading].into_iter().chain(rows).collect::<Vec<_>>())
}

fn note(out: &mut Out, notes: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<()> {
    notes.into_iter().try_for_each(|note| writeln!(out, "  Note: {}.", note.as_ref()))
}

fn count(count: f64) -> String {
    if count == 0.0 { NOTHING.into() } else { format!("{count:.0}") }
}

fn percent(part: f64, all: f64) -> String {
    if part == 0.0 { NOTHING.into() } else { format!("{:.1}", 100.0 * part / all) }
}

fn time(nanoseconds: f64) -> String {
    if nanoseconds == 0.0 {
        NOTHING.into()
    } else {
        format!("{:.1?}", Duration::from_nanos(nanoseconds as u64))
    }
}

impl Writer for Summary {
    fn event(&mut self, _: &mut Out, event: &Event) -> Result<()> {
        self.profiler.event(event, |_| {});
        self.activity.event(event);
        Ok(())
    }

    fn loss(&mut self, _: &mut Out, recording: &Recording, loss: &Loss) -> Result<()> {
        self.profiler.loss(recording, loss);
        if let LossKind::Gap { until } = loss.kind {
            self.activity.lose(recording, until);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Out, recordings: &[Recording]) -> Result<()> {
        recordings.iter().try_for_each(|recording| self.recording(out, recording))?;
        self.probes(out, recordings)?;
        self.tasks(out, recordings)?;
        self.profiler.finish(recordings, |_| {}).iter().try_for_each(|profile| functions(profile, out))?;
        let Activity { collections, messages, .. } = &self.activity;
        amounts(out, "Garbage collections", ["kind", "time", "longest"], collections, time)?;
        Ok(amounts(out, "Messages", ["messages", "words", "largest"], messages, count)?)
    }
}
