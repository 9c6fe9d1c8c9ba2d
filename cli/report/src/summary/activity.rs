//! What tasks did apart from calls: their events, their turns, their collections and their messages.

use crate::profile::slot;
use crate::recording::Recording;
use crate::writer::Event;
use foldhash::HashMap;
use std::collections::BTreeMap;
use tracetap_format::value::Value;

/// When a recording has more tasks than this, the quieter half is forgotten.
pub const MAX_TASKS: usize = 1 << 16;

#[derive(Clone, Copy)]
enum Kind {
    Scheduled,
    Unscheduled,
    CollectionStart,
    CollectionEnd(&'static str),
    Message(&'static str),
    Other,
}

const SENT: &str = "sent";
const SENT_AWAY: &str = "sent to other nodes";
const ARRIVED: &str = "arrived";

impl Kind {
    fn of(event: &Event) -> Self {
        let has = |name| event.recording.probes.iter().any(|probe| probe.is_selected && probe.event == name);
        match (event.probe.provider.as_str(), event.probe.event.as_str()) {
            ("erlang", "process-scheduled") => Self::Scheduled,
            ("erlang", "process-unscheduled") => Self::Unscheduled,
            // Without the ends of its other turns, a task's last would pass for all of them.
            ("erlang", "process-exit") if has("process-unscheduled") => Self::Unscheduled,
            ("erlang", "gc_minor-start" | "gc_major-start") | ("python", "gc-start") => Self::CollectionStart,
            ("erlang", "gc_minor-end") => Self::CollectionEnd("minor"),
            ("erlang", "gc_major-end") => Self::CollectionEnd("major"),
            ("python", "gc-done") => Self::CollectionEnd("cycles"),
            ("erlang", "message-send") => Self::Message(SENT),
            ("erlang", "message-send-remote") => Self::Message(SENT_AWAY),
            ("erlang", "message-queued") => Self::Message(ARRIVED),
            _ => Self::Other,
        }
    }
}

#[derive(Default)]
pub struct Task {
    pub events: f64,
    /// The time of the turns and of the collections that were seen whole.
    pub running: u64,
    pub collecting: u64,
    pub sent: f64,
    pub received: f64,
    pub longest_queue: u64,
    turn: Option<u64>,
    collection: Option<u64>,
}

/// How many there were, and the sum and the greatest of their times or sizes.
#[derive(Default)]
pub struct Amounts {
    pub count: f64,
    pub sum: f64,
    pub most: u64,
    /// Those of the count whose amount is not known.
    pub unknown: f64,
}

impl Amounts {
    fn add(&mut self, amount: Option<u64>, weight: f64) {
        self.count += weight;
        match amount {
            Some(amount) => {
                (self.sum, self.most) = (self.sum + amount as f64 * weight, self.most.max(amount))
            }
            None => self.unknown += weight,
        }
    }
}

/// One recording's tasks.
#[derive(Default)]
pub struct Tasks {
    all: HashMap<Box<[u8]>, Task>,
    /// The most events that a task can have had while it was forgotten.
    pub forgotten: f64,
    /// The events that the filters have let through, and the times of the first and the last.
    pub events: u64,
    pub span: Option<(u64, u64)>,
    lost_until: u64,
}

#[derive(Default)]
pub struct Activity {
    /// By the index of the probe: its kind, and its events by their weights.
    probes: Vec<Option<(Kind, f64)>>,
    pub recordings: Vec<Tasks>,
    pub collections: BTreeMap<&'static str, Amounts>,
    pub messages: BTreeMap<&'static str, Amounts>,
    pub is_sampled: bool,
}

impl Tasks {
    fn forget_quiet(&mut self) {
        let mut events: Vec<_> = self.all.values().map(|task| task.events).collect();
        let (_, median, _) = events.select_nth_unstable_by(MAX_TASKS / 2, f64::total_cmp);
        self.all.retain(|_, task| task.events > *median);
        self.forgotten += *median;
    }

    pub fn iter(&self) -> impl Iterator<Item = (Value<'_>, &Task)> {
        self.all.iter().filter_map(|(task, its)| Some((Value::read(&mut &task[..])?, its)))
    }
}

impl Activity {
    pub fn event(&mut self, event: &Event) {
        let Event { time, weight, .. } = *event;
        let (kind, count) =
            slot(&mut self.probes, event.probe.index).get_or_insert_with(|| (Kind::of(event), 0.0));
        *count += weight;
        self.is_sampled |= weight != 1.0;
        let tasks = slot(&mut self.recordings, event.recording.index);
        let (first, last) = tasks.span.unwrap_or((time, time));
        tasks.events += 1;
        tasks.span = Some((first.min(time), last.max(time)));
        let task = match tasks.all.get_mut(event.task.bytes()) {
            Some(task) => task,
            None => {
                if tasks.all.len() >= MAX_TASKS {
                    tasks.forget_quiet();
                }
                tasks.all.entry(event.task.bytes().into()).or_default()
            }
        };
        task.events += weight;
        // A sampled end may be that of another beginning, and so may one after a loss.
        let since = |start: Option<u64>| {
            time.checked_sub(start.filter(|start| weight == 1.0 && *start > tasks.lost_until)?)
        };
        let number = |name| event.get(name)?.as_int()?.try_into().ok();
        match *kind {
            Kind::Scheduled => task.turn = Some(time),
            Kind::Unscheduled => task.running += since(task.turn.take()).unwrap_or(0),
            Kind::CollectionStart => task.collection = Some(time),
            Kind::CollectionEnd(kind) => {
                let took = since(task.collection.take());
                task.collecting += took.unwrap_or(0);
                self.collections.entry(kind).or_default().add(took, weight);
            }
            Kind::Message(kind) => {
                self.messages.entry(kind).or_default().add(number("size"), weight);
                *if kind == ARRIVED { &mut task.received } else { &mut task.sent } += weight;
                if kind == ARRIVED {
                    task.longest_queue = task.longest_queue.max(number("queue_length").unwrap_or(0));
                }
            }
            Kind::Other => {}
        }
    }

    pub fn lose(&mut self, recording: &Recording, until: u64) {
        let tasks = slot(&mut self.recordings, recording.index);
        tasks.lost_until = tasks.lost_until.max(until);
    }

    /// The events of each probe, over all recordings.
    pub fn probes<'a>(&self, recordings: &'a [Recording]) -> HashMap<&'a str, f64> {
        let mut counts = HashMap::default();
        for probe in recordings.iter().flat_map(|recording| &recording.probes) {
            if let Some(Some((_, count))) = self.probes.get(probe.index) {
                *counts.entry(probe.name.as_str()).or_default() += count;
            }
        }
        counts
    }
}
