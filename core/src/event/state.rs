//! The state of a tracer that its keeper shares with the event path.

use super::budget::Budget;
use super::derive::{Onward, Relay};
use super::route::GENERATION;
use super::route::Slot;
use super::source::Filter;
use super::stream::Stream;
use crate::backend::stage::Stage;
use crate::event::calls::CallRecord;
use crate::event::dispatch::STACK_BUDGET;
use crate::event::protocol::Gate;
use crate::event::rows::RunningCounts;
use crate::event::tasks::Tasks;
use crate::model::batch::MAX_WARNINGS;
use crate::model::description::Description;
use crate::model::options::Request;
use crate::model::options::Settings;
use crate::model::summary::Loss;
use crate::model::summary::Stopped;
use crate::model::table::TableInfo;
use crate::model::totals::Totals;
use crate::sys::lock;
use std::sync::Arc;
use std::sync::Condvar;
use std::sync::Mutex;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::Thread;
use std::time::Instant;

pub(crate) struct Table {
    pub info: TableInfo,
    pub running: Option<RunningCounts>,
    /// Its backend may tell one event of a probe from another.
    pub is_finer_than_probes: AtomicBool,
}

/// One of a tracer's descriptions, and whether it has matched a probe.
pub struct Selector {
    pub description: Description,
    pub matched: AtomicBool,
    /// It is for another language, in a tracer that is written for this one too.
    pub is_foreign: bool,
    pub purpose: Purpose,
}

/// Why a tracer has a description.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Its backends are to be offered the probes.
    Events,
    /// Their calls begin requests.
    Requests,
    /// The host follows requests by some of them.
    Flow,
}

/// A tracer's rows, kept for the backend that [exports](crate::tracer::export) them.
#[derive(Default)]
pub struct Export {
    /// Known once every stage has been created.
    pub tables: OnceLock<Vec<TableInfo>>,
    pub(crate) totals: Mutex<Totals>,
}

/// Options that are to be set, and the way to say whether they have been.
pub(crate) type Change = (Vec<(String, String)>, crossbeam_channel::Sender<crate::model::error::Result>);

/// What a backend's own frames, and the core's, take while an event that it has derived goes on.
const RELAY_STACK: usize = 4 << 10;

/// Keeps a value that threads write away from the lines that they only read.
#[repr(align(128))]
pub(crate) struct CachePadded<T>(pub T);

/// A tracer in this process.
pub struct TracerState {
    pub(crate) gate: Gate,
    pub(crate) stages: Vec<Stage>,
    pub(crate) tables: Vec<Table>,
    /// Its rows, if its last backend reads them.
    pub(crate) export: Option<Arc<Export>>,
    pub(crate) seed: u64,
    pub settings: Settings,
    pub(crate) request: Request,
    pub(crate) stream: Stream,
    /// What `tasks=` and `match=` stand for.
    pub filter: Option<Box<dyn Filter>>,
    pub(crate) selectors: Vec<Selector>,
    /// Whether the pipeline named the probes, and not its first backend.
    pub(crate) names_probes: bool,
    pub(crate) pid: u32,
    pub(crate) is_replay: bool,
    pub(crate) max_events: Option<u64>,
    pub(crate) spent_events: CachePadded<AtomicU64>,
    pub(crate) tasks: Tasks<CallRecord>,
    pub(crate) relays: Vec<Relay>,
    /// Every way on from a relay that a call leads to.
    #[expect(clippy::vec_box, reason = "calls and held events have their addresses")]
    pub(crate) onwards: Mutex<Vec<Box<Onward>>>,
    /// How many times it has been reconfigured; its pipeline since then; and the changes that await its keeper.
    pub(crate) revision: AtomicU64,
    pub(crate) pipeline: Mutex<String>,
    pub(crate) changes: Mutex<Vec<Change>>,
    /// Nothing more can happen to an ended task's state: no backend awaits its end, and no probe can fire after it.
    pub(crate) may_reuse_tasks: AtomicBool,
    pub(crate) table_budget: Budget,
    pub(crate) record_budget: Budget,
    pub(crate) tracks_calls: AtomicBool,
    pub(crate) reads_values: AtomicBool,
    /// For each kind of loss, the events that it missed where no lane could count them.
    pub(crate) missed: [AtomicU64; Loss::ALL.len()],
    /// All that it has dropped, as of the keeper's last reading.
    pub(crate) dropped: AtomicU64,
    /// All that it had been offered at that reading, and when that was.
    pub(crate) offered: Mutex<(u64, Instant)>,
    /// How many a second were counted, and not fired, up to that reading.
    pub(crate) counted_rate: AtomicU64,
    pub(crate) keeper: Thread,
    pub(crate) woken: AtomicBool,
    /// The text and the name of each task that has been named, for the backends.
    pub(crate) names: Mutex<Vec<(String, String)>>,
    pub(crate) warnings: Mutex<Vec<String>>,
    pub(crate) stopped: OnceLock<Stopped>,
    /// See `tt_core::ending`.
    pub(crate) ending: OnceLock<String>,
    /// A failure outranks the reason for stopping, which may have come first.
    pub(crate) failure: OnceLock<(Option<usize>, String)>,
    pub(crate) delivered: (Mutex<bool>, Condvar),
    pub(crate) start: (u64, u64),
    pub(crate) slot: Slot,
}

impl TracerState {
    pub(crate) fn start_time(&self) -> u64 {
        self.start.0
    }

    /// How much of its [`Stream`] may wait in any one place. All that is said at the end is heard.
    pub(crate) fn stream_room(&self) -> usize {
        if self.stopped().is_some() { usize::MAX } else { self.settings.bufsize / 4 + 1 }
    }

    /// Uses up one of `max_events`; false if there was none left.
    pub(crate) fn spend_event(&self) -> bool {
        let (spent, most) =
            (self.spent_events.0.fetch_add(1, Relaxed) + 1, self.max_events.unwrap_or(u64::MAX));
        if spent >= most {
            self.stop(Stopped::MaxEvents);
        }
        spent <= most
    }

    /// Counts events as offered and dropped. It may be called on any thread, and on the event path.
    pub fn miss(&self, loss: Loss, count: u64) {
        self.missed[loss as usize].fetch_add(count, Relaxed);
    }

    /// Asks for a reading soon. It costs a system call only once between two readings.
    #[inline]
    pub fn wake_keeper(&self) {
        if !self.woken.load(Relaxed) {
            self.woken.store(true, Relaxed);
            self.keeper.unpark();
        }
    }

    /// Closes the gate. The first reason stands. It may be called on the event path.
    #[cold]
    pub fn stop(&self, why: Stopped) {
        self.close(why);
        self.keeper.unpark();
    }

    /// The same, but its keeper is not woken.
    pub(crate) fn close(&self, why: Stopped) {
        if self.gate.close() {
            GENERATION.advance();
            let _ = self.stopped.set(why);
        }
    }

    /// Stops the tracer because of one of its backends, which is not called again.
    #[cold]
    pub(crate) fn fail(&self, stage: usize, why: &str) {
        self.fail_because(Some(stage), format!("{}: {why}", self.stages[stage].backend.name));
    }

    /// The same, with the whole message. If a stage is given, it is not called again.
    pub(crate) fn fail_because(&self, stage: Option<usize>, why: String) {
        let (_, why) = self.failure.get_or_init(|| (stage, why));
        self.stop(Stopped::Failed(why.clone()));
    }

    pub(crate) fn has_failed(&self, stage: &Stage) -> bool {
        self.failure.get().is_some_and(|(failed, _)| *failed == Some(stage.index.into()))
    }

    /// The bytes of stack that a thread must have left to be let into its backends.
    pub fn stack_needed(&self) -> u32 {
        // These are on the stack together with a later stage.
        let nests = |stage: &&Stage| stage.is_relay() || stage.derives.member_filter.is_some();
        let nested: usize =
            self.stages.iter().filter(nests).map(|stage| RELAY_STACK + stage.extra_stack).sum();
        let others = self.stages.iter().filter(|stage| !nests(stage)).map(|stage| stage.extra_stack);
        (STACK_BUDGET + nested + others.max().unwrap_or(0)) as u32
    }

    /// The state of the tasks in one segment of its pipeline.
    #[inline]
    pub(crate) fn tasks_of(&self, segment: u8) -> &Tasks<CallRecord> {
        if segment == 0 { &self.tasks } else { &self.relays[usize::from(segment) - 1].tasks }
    }

    /// The tasks that have any state, but for those in an event just now.
    pub(crate) fn tasks_with_state(&self) -> Vec<u64> {
        let mut all = self.tasks.tasks();
        if !self.relays.is_empty() {
            all.extend(self.relays.iter().flat_map(|relay| relay.tasks.tasks()));
            all.extend(self.queues(false).flat_map(Tasks::tasks));
            all.sort_unstable();
            all.dedup();
        }
        all
    }

    /// Frees all that it has for these tasks.
    pub(crate) fn forget_tasks(&self, ended: &[u64]) {
        self.tasks.forget(ended);
        for relay in &self.relays {
            relay.tasks.forget(ended);
        }
        self.queues(false).for_each(|queues| queues.forget(ended));
    }

    /// The held events of the relays that hold by request, or of the others.
    pub(crate) fn queues(&self, by_request: bool) -> impl Iterator<Item = &Tasks<u64>> {
        let stages = self.stages.iter().filter(|stage| stage.is_relay()).zip(&self.relays);
        stages
            .filter(move |(stage, _)| stage.derives.holds_by_request == by_request)
            .map(|(_, relay)| &relay.queues)
    }

    pub fn stopped(&self) -> Option<Stopped> {
        self.failure
            .get()
            .map(|(_, why)| Stopped::Failed(why.clone()))
            .or_else(|| self.stopped.get().cloned())
    }

    /// Tells the user something. Not for the event path.
    pub fn warn(&self, warning: &str) {
        let mut warnings = lock(&self.warnings);
        if warnings.len() < MAX_WARNINGS && warnings.iter().all(|earlier| earlier != warning) {
            warnings.push(warning.into());
        }
        self.wake_keeper();
    }

    pub(crate) fn note_offered(&self, more: u64) {
        let mut offered = lock(&self.offered);
        *offered = (offered.0 + more, Instant::now());
    }

    pub(crate) fn announce_results(&self) {
        *lock(&self.delivered.0) = true;
        self.delivered.1.notify_all();
    }

    pub(crate) fn await_results(&self, deadline: Instant) {
        let left = deadline.saturating_duration_since(Instant::now());
        drop(self.delivered.1.wait_timeout_while(lock(&self.delivered.0), left, |delivered| !*delivered));
    }
}
