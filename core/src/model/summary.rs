//! The account of a tracer: what it was offered, what it lost, and why it stopped.

use super::text::counted;
use serde::Deserialize;
use serde::Deserializer;
use serde::Serialize;

/// Why an event was dropped. They are sent to a client by their places, so a new one goes last.
#[derive(Clone, Copy, Debug)]
pub enum Loss {
    /// One that a later release has added.
    Unknown,
    Backend,
    Output,
    Table,
    TaskState,
    Return,
    Overrun,
    Reentry,
    Sample,
    Deferred,
    Recording,
    Stack,
    Memory,
    Hold,
    Edit,
    Request,
}

impl Loss {
    pub(crate) const ALL: [Self; 16] = [
        Self::Unknown,
        Self::Backend,
        Self::Output,
        Self::Table,
        Self::TaskState,
        Self::Return,
        Self::Overrun,
        Self::Reentry,
        Self::Sample,
        Self::Deferred,
        Self::Recording,
        Self::Stack,
        Self::Memory,
        Self::Hold,
        Self::Edit,
        Self::Request,
    ];
}

/// What to tell the user of each [`Loss`].
const REASONS: [&str; Loss::ALL.len()] = [
    "the target's tracetap is newer, and has a reason that this one does not know",
    "a backend could not handle them",
    "output came faster than it was read; sample, or raise -x bufsize",
    "there was no room for their keys; raise -x aggsize",
    "there was no room for their tasks' state; raise -x dynvarsize",
    "returns were given up where a task had too many pending, as in a deep recursion or a loop, or where the public route cannot have them; -x pendingreturns raises the limit",
    "a task's calls were skipped to keep its stack from growing; they may have been this tracer's",
    "they fired within a backend's callback",
    "samples came faster than they could be handled; lower the rate",
    "a sample is handled apart from its task, so it has no state for the task",
    "the recording lacks them, since its own tracer dropped them; they may have been this tracer's",
    "their thread had too little stack left to handle them safely; they may have been this tracer's",
    "the program had no memory left for their thread; they may have been this tracer's",
    "there was no room to hold them; hold fewer or smaller ones, or raise -x holdsize",
    "a backend made more changes to them than there is room for",
    "they are hops at which a request was lost: too many were open, or several sent one task identical messages",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub offered: u64,
    pub errors: u64,
    #[serde(deserialize_with = "losses_of_any_release")]
    losses: [u64; REASONS.len()],
}

fn losses_of_any_release<'de, D: Deserializer<'de>>(sent: D) -> Result<[u64; REASONS.len()], D::Error> {
    let mut losses = [0u64; REASONS.len()];
    for (place, count) in Vec::<u64>::deserialize(sent)?.into_iter().enumerate() {
        let known = &mut losses[if place < REASONS.len() { place } else { Loss::Unknown as usize }];
        *known = known.saturating_add(count);
    }
    Ok(losses)
}

impl Tally {
    #[inline]
    pub fn lose(&mut self, loss: Loss, count: u64) {
        self.losses[loss as usize] += count;
    }

    pub fn dropped(&self) -> u64 {
        self.losses.iter().sum()
    }

    pub fn absorb(&mut self, other: &Self) {
        self.offered += other.offered;
        self.errors += other.errors;
        self.losses.iter_mut().zip(other.losses).for_each(|(sum, more)| *sum += more);
    }
}

/// Why a tracer stopped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Stopped {
    /// It was told to.
    Detached,
    /// Its time was up.
    Duration,
    /// It had had its events.
    MaxEvents,
    /// The traced program ended.
    TargetExit,
    /// The user pressed ^C.
    Interrupted,
    /// A backend asked, giving this exit status.
    Exit(i32),
    /// It cost more than it was allowed; the text says how much.
    Overhead(String),
    /// The target went without a word, and its last results with it.
    Lost,
    /// A backend failed or panicked, or the host could not arm its probes.
    Failed(String),
}

impl Stopped {
    /// Its name in JSON.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Detached => "detached",
            Self::Duration => "duration",
            Self::MaxEvents => "max-events",
            Self::TargetExit => "target-exit",
            Self::Interrupted => "interrupted",
            Self::Exit(_) => "exit",
            Self::Overhead(_) => "overhead",
            Self::Lost => "lost",
            Self::Failed(_) => "failed",
        }
    }

    pub(crate) fn severity(&self) -> u8 {
        match self {
            Self::Failed(_) => 4,
            Self::Lost | Self::Overhead(_) => 3,
            Self::Exit(_) => 2,
            Self::Detached | Self::TargetExit => 0,
            _ => 1,
        }
    }
}

/// How a tracer ended in one target.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub stopped: Stopped,
    pub unmatched: Vec<String>,
}

/// The account of a tracer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The events offered to its first backend.
    pub offered: u64,
    /// The events that it lost.
    pub dropped: u64,
    /// The errors that its backends met.
    pub errors: u64,
    /// Why it stopped; `None` while it runs.
    pub stopped: Option<Stopped>,
    /// How many were dropped for each reason.
    pub drops: Vec<(u64, &'static str)>,
    /// Its descriptions that never matched a probe.
    pub unmatched: Vec<String>,
    /// What its host and backends have warned of, where it is a program that asks. The command shows each as it comes.
    pub(crate) warned: Vec<String>,
}

impl Summary {
    pub(crate) fn new(tally: &Tally, ending: Option<Ending>) -> Self {
        let drops = tally.losses.into_iter().zip(REASONS).filter(|(count, _)| *count > 0).collect();
        let (stopped, unmatched) =
            ending.map(|ending| (Some(ending.stopped), ending.unmatched)).unwrap_or_default();
        Self {
            offered: tally.offered,
            dropped: tally.dropped(),
            errors: tally.errors,
            stopped,
            drops,
            unmatched,
            warned: Vec::new(),
        }
    }

    /// A line for each thing that the user must know to trust the results.
    pub fn warnings(&self) -> Vec<String> {
        let drops =
            self.drops.iter().map(|(count, why)| format!("dropped {}: {why}", counted(*count, "event")));
        let unmatched =
            self.unmatched.iter().map(|description| format!("'{description}' never matched a probe"));
        let end = match &self.stopped {
            Some(Stopped::Failed(why) | Stopped::Overhead(why)) => Some(format!("stopped: {why}")),
            Some(Stopped::Lost) => {
                Some("the target ended abruptly; its last quarter second of events is missing".into())
            }
            _ => None,
        };
        drops.chain(unmatched).chain(end).chain(self.warned.iter().cloned()).collect()
    }
}
