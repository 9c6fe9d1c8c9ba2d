//! `tracetap report`: prints recorded events as `print` would have, and says what the files lack.

mod recorded;

use crate::arguments::{Format, Report};
use crate::json;
use crate::output::{self, say};
use anyhow::{Context, Result, bail};
use serde_json::json;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;
use tracetap_core::notation::Notation;
use tracetap_core::results::record::ShownEvent;
use tracetap_core::text::counted;
use tracetap_format::Header;
use tracetap_format::event::Event;
use tracetap_format::reader::{self, Trace};

/// The files of one tracer, in the order of their parts.
type Recording<'a> = Vec<(&'a Path, &'a Trace)>;

fn tracer_of(header: &Header) -> (&str, u32, u64) {
    (&header.node, header.pid, header.start_time)
}

pub fn run(report: &Report) -> Result<()> {
    let open = |path: &std::path::PathBuf| {
        Trace::open(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let traces = report.sources.iter().map(open).collect::<Result<Vec<_>>>()?;
    let (recordings, numbers) = group(report, &traces)?;
    let mut out = output::open(report.output.as_deref(), OpenOptions::new().write(true).truncate(true))?;
    let mut buffer = vec![0; (report.width as usize).max(256)];
    reader::merge(&traces, |index, event| {
        let event = show(&traces[index], event, &mut buffer, report.width as usize);
        match report.format {
            Format::Text => writeln!(out, "{event}"),
            Format::Json => json::event(&mut out, numbers[index], &event),
        }
    })?;
    for (number, recording) in (1..).zip(&recordings) {
        account(&mut out, report.format, number, recording)?;
    }
    Ok(out.flush()?)
}

/// Sorts the files by the tracers that wrote them; and gives each file its tracer's number.
fn group<'a>(report: &'a Report, traces: &'a [Trace]) -> Result<(Vec<Recording<'a>>, Vec<usize>)> {
    let (mut recordings, mut numbers) = (Vec::<Recording>::new(), Vec::new());
    for (path, trace) in report.sources.iter().zip(traces) {
        let known = recordings.iter().position(|files| {
            tracer_of(&files[0].1.header) == tracer_of(&trace.header) && trace.header.pid != 0
        });
        let place = known.unwrap_or_else(|| (recordings.push(Vec::new()), recordings.len() - 1).1);
        if let Some((twin, _)) =
            recordings[place].iter().find(|(_, other)| other.header.part == trace.header.part)
        {
            bail!(
                "{} and {} are the same trace, whose events would be counted twice",
                twin.display(),
                path.display()
            );
        }
        recordings[place].push((path, trace));
        numbers.push(place + 1);
    }
    recordings.iter_mut().for_each(|files| files.sort_by_key(|(_, trace)| trace.header.part));
    Ok((recordings, numbers))
}

fn show(trace: &Trace, event: Event, buffer: &mut [u8], width: usize) -> ShownEvent {
    let schema = trace.probes.get(&event.probe);
    let name = |index: usize| {
        schema
            .and_then(|schema| schema.arguments.get(index))
            .map_or_else(|| format!("arg{index}"), |(name, _)| name.clone())
    };
    let notation = Notation::parse(&trace.header.notation);
    let task = recorded::datum(&event.task, notation.as_ref(), false, buffer).to_string();
    let arguments = event.arguments.iter().enumerate().map(|(index, value)| (name(index), value));
    let fields = event.fields.iter().map(|(name, value)| (name.to_string(), value));
    let is_entry = schema.is_some_and(|schema| schema.role == "entry");
    let shown = |(name, value): (String, _)| {
        let datum =
            recorded::datum(value, notation.as_ref(), is_entry && name == "args", &mut buffer[..width]);
        (name, datum)
    };
    ShownEvent {
        wall_time: trace.header.start_wall_time.saturating_add(event.time),
        elapsed: event.time,
        node: trace.header.node.clone(),
        task,
        task_name: None,
        names: Vec::new(),
        probe: schema.map_or_else(|| format!("unknown:::{}", event.probe), |schema| schema.name.clone()),
        weight: event.weight,
        args: arguments.chain(fields).map(shown).collect(),
    }
}

/// The stretches that hold no whole chunk, but for the one where the file was cut off.
fn damage(trace: &Trace) -> impl Iterator<Item = &std::ops::Range<u64>> {
    trace.gaps.iter().filter(|gap| trace.end.is_some() || gap.end < trace.size)
}

/// What keeps a recording from being whole.
fn flaws(recording: &Recording) -> Vec<String> {
    let (mut flaws, mut next_part) = (Vec::new(), 0);
    for (path, trace) in recording {
        let path = path.display();
        if trace.header.part > next_part {
            flaws.push(format!(
                "{} of the trace before {path} not given, or rotated away",
                counted(trace.header.part - next_part, "file")
            ));
        }
        next_part = trace.header.part.saturating_add(1);
        for gap in damage(trace) {
            flaws.push(format!(
                "{path} is damaged from byte {} to {}; what was there is lost",
                gap.start, gap.end
            ));
        }
        match &trace.end {
            None => flaws.push(format!(
                "{path} is cut off, or still being written; it was read up to its last whole chunk"
            )),
            Some(end) if end.events > trace.events => {
                flaws.push(format!("{path} lacks {}", counted(end.events - trace.events, "event")))
            }
            Some(_) => {}
        }
    }
    let last = recording.last().filter(|(_, trace)| trace.end.as_ref().is_some_and(|end| end.continued));
    flaws.extend(last.map(|(path, _)| {
        format!("the trace goes on after {}, in a file that was not given", path.display())
    }));
    flaws
}

fn account(out: &mut impl Write, format: Format, number: usize, recording: &Recording) -> Result<()> {
    let (path, Trace { header, .. }) = recording[0];
    let events: u64 = recording.iter().map(|(_, trace)| trace.events).sum();
    let drops = || recording.iter().flat_map(|(_, trace)| &trace.drops);
    let (dropped, flaws) = (drops().map(|(_, count)| count).sum::<u64>(), flaws(recording));
    if format == Format::Json {
        for (elapsed, count) in drops() {
            let time = json::time(header.start_wall_time.saturating_add(*elapsed));
            json::write(
                out,
                "drops",
                Some(number),
                json!({"time": time, "elapsed": elapsed, "node": header.node, "count": count}),
            )?;
        }
        let stopped =
            if recording.iter().all(|(_, trace)| trace.end.is_some()) { "closed" } else { "cut-off" };
        let errors: usize = recording.iter().map(|(_, trace)| damage(trace).count()).sum();
        let mut summary = json!({"offered": events + dropped, "dropped": dropped, "errors": errors, "stopped": stopped, "pipeline": header.pipeline});
        if !flaws.is_empty() {
            summary["warnings"] = flaws.clone().into();
        }
        json::write(out, "summary", Some(number), summary)?;
    }
    out.flush()?;
    flaws.iter().for_each(say);
    say(format_args!(
        "{}: {}, {dropped} dropped; from '{}' on {}",
        path.display(),
        counted(events, "event"),
        header.pipeline,
        header.node
    ));
    Ok(())
}
