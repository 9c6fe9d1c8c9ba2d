//! Records: what backends show, write, send and warn of, in the order of their events.

use super::batch::Attached;
use super::row;
use super::row::Datum;
use super::text::printable;
use serde::Deserialize;
use serde::Serialize;
use std::collections::HashMap;
use std::fmt;

/// The bytes before a record's payload: its time, length, kind and stage.
pub(crate) const HEAD: usize = 14;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RecordKind {
    Event,
    Text,
    Data,
    Warning,
}

#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub time: u64,
    pub kind: RecordKind,
    pub stage: u8,
    pub payload: &'a [u8],
}

/// Records, end to end.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Records(#[serde(with = "serde_bytes")] pub Vec<u8>);

impl Records {
    pub fn push(&mut self, time: u64, kind: RecordKind, stage: u8, payload: &[u8]) {
        self.0.extend_from_slice(&time.to_le_bytes());
        self.0.extend_from_slice(&(payload.len() as u32).to_le_bytes());
        self.0.extend_from_slice(&[kind as u8, stage]);
        self.0.extend_from_slice(payload);
    }

    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        use RecordKind::{Data, Event, Text, Warning};
        let mut unread = &self.0[..];
        std::iter::from_fn(move || {
            let (time, rest) = unread.split_first_chunk()?;
            let (length, rest) = rest.split_first_chunk()?;
            let (&[kind, stage], rest) = rest.split_first_chunk()?;
            let payload;
            (payload, unread) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            let kind = *[Event, Text, Data, Warning].get(usize::from(kind))?;
            Some(Record { time: u64::from_le_bytes(*time), kind, stage, payload })
        })
    }
}

impl Record<'_> {
    pub fn event(&self, target: &Attached, names: &HashMap<String, String>) -> Option<ShownEvent> {
        let mut unread = self.payload;
        let (probe, task, weight, args): (_, String, _, Vec<_>) = rmp_serde::from_read(&mut unread).ok()?;
        let elapsed = self.time.saturating_sub(target.start_time);
        Some(ShownEvent {
            wall_time: target.start_wall_time + elapsed,
            elapsed,
            node: target.node.clone(),
            pid: target.pid,
            strings: unread.try_into().map_or(0, u64::from_le_bytes),
            task_name: names.get(&task).cloned(),
            names: row::names(&args, |text| names.get(text).cloned()),
            task,
            probe,
            weight,
            args,
        })
    }
}

/// An event as the user sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct ShownEvent {
    /// Nanoseconds since 1970.
    pub wall_time: u64,
    /// Nanoseconds since the attach.
    pub elapsed: u64,
    pub node: String,
    /// As [`Attached::pid`].
    pub pid: Option<u32>,
    /// A bit for each of the first arguments that is a string of the program's, and not the text of some other value.
    pub strings: u64,
    pub task: String,
    pub task_name: Option<String>,
    /// As [`row::Row::names`], of its arguments.
    pub names: Vec<(String, String)>,
    pub probe: String,
    pub weight: f64,
    pub args: Vec<(String, Datum)>,
}

/// One line: seconds since the attach, task, probe, and what is known of its arguments. An argument
/// that only repeats the task or the probe is left out, and a stack has a line for each frame.
impl fmt::Display for ShownEvent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (seconds, micros) = (self.elapsed / 1_000_000_000, self.elapsed % 1_000_000_000 / 1000);
        write!(f, "{seconds:3}.{micros:06} {}", printable(&self.task, &[]))?;
        self.task_name.iter().try_for_each(|name| write!(f, " ({})", printable(name, &[])))?;
        write!(f, " {}", printable(&self.probe, &[]))?;
        let mut stacks = Vec::new();
        let is_in_probe = ["python:", "perl:"].iter().any(|provider| self.probe.starts_with(provider))
            && !self.probe.contains("::");
        for (place, (name, value)) in self.args.iter().enumerate() {
            match value {
                Datum::Null => {}
                _ if is_in_probe
                    && place < 4
                    && ["function", "qualname", "sub", "package"].contains(&name.as_str()) => {}
                Datum::Text(_) if place < 64 && self.strings >> place & 1 == 1 => {
                    write!(f, " {}=\"{}\"", printable(name, &[]), value.to_string().replace('"', "\\\""))?
                }
                Datum::Text(task) if *task == self.task && name == "task" => {}
                Datum::Text(task) if *task == self.task => write!(f, " {}={value}", printable(name, &[]))?,
                Datum::Text(stack) if name == "stack" => stacks.push(stack),
                _ => write!(f, " {}={value}{}", printable(name, &[]), row::aside(&self.names, name))?,
            }
        }
        if self.weight != 1.0 {
            write!(f, " weight={}", self.weight)?;
        }
        let mut frames = stacks.into_iter().flat_map(|stack| stack.lines());
        frames.try_for_each(|frame| write!(f, "\n{:11}{}", "", printable(frame, &[])))
    }
}
