//! The state of a tracer that its keeper shares with the event path.

use super::offer::Wish;
use super::setup::Blueprint;
use super::stage::Stage;
use super::stream::Stream;
use crate::board::{EDITION, MOST_TRACERS, Slot};
use crate::budget::Budget;
use crate::control::Request;
use crate::error::{Result, refuse};
use crate::event::calls::Note;
use crate::event::dispatch::STACK_BUDGET;
use crate::event::protocol::Gate;
use crate::event::rows::RunningCounts;
use crate::event::tasks::Tasks;
use crate::host::{self, Filter, Filtering};
use crate::options::Settings;
use crate::os::lock;
use crate::pipeline::StageText;
use crate::results::export::Export;
use crate::results::row::TableInfo;
use crate::results::summary::{Loss, Stopped};
use crate::results::{Attached, MOST_WARNINGS};
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::Instant;

/// What ends a pipeline that would otherwise pass its events on to nobody.
pub(crate) const IMPLIED_BACKEND: &str = "print";

pub(crate) struct Table {
    pub info: TableInfo,
    pub running: Option<RunningCounts>,
    /// A key alone finds its row: it has neither buckets nor running counts.
    pub is_simple: bool,
}

/// Keeps a value that threads write away from the lines that they only read.
#[repr(align(128))]
struct Apart<T>(T);

/// A tracer in this process.
pub struct Live {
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
    pub(super) wishes: Vec<Wish>,
    /// Whether the pipeline named the probes, and not its first backend.
    pub(super) names_probes: bool,
    pub(super) max_events: Option<u64>,
    spent_events: Apart<AtomicU64>,
    pub(crate) tasks: Tasks<Note>,
    pub(crate) table_budget: Budget,
    pub(crate) record_budget: Budget,
    pub(crate) tracks_calls: AtomicBool,
    /// For each kind of loss, the events that it missed where no lane could count them.
    pub(super) missed: [AtomicU64; Loss::ALL.len()],
    /// All that it has dropped, as of the keeper's last reading.
    pub(crate) dropped: AtomicU64,
    /// All that it had been offered at that reading, and when that was.
    pub(super) offered: Mutex<(u64, Instant)>,
    /// Some of those were counted, and not fired.
    pub(super) is_given_counts: AtomicBool,
    pub(super) keeper: Thread,
    pub(super) woken: AtomicBool,
    pub(super) warnings: Mutex<Vec<String>>,
    stopped: OnceLock<Stopped>,
    /// A failure outranks the reason for stopping, which may have come first.
    failure: OnceLock<(Option<usize>, String)>,
    delivered: (Mutex<bool>, Condvar),
    start: (u64, u64),
    pub(crate) slot: Slot,
}

impl Live {
    /// Creates the backends, on the thread that is to be the keeper.
    pub(super) fn create(mut blueprint: Blueprint) -> Result<Self> {
        let slot = Slot::take().ok_or_else(|| format!("there are {MOST_TRACERS} tracers here already"))?;
        let names_probes = !blueprint.pipeline.probes.is_empty();
        let mut wishes = Wish::find_all(&blueprint.pipeline.probes, &blueprint.settings)?;
        let (stages, tables, task_words) = create_stages(&mut blueprint)?;
        if !names_probes {
            wishes = Wish::find_all(&stages[0].selections, &blueprint.settings)?;
            if wishes.is_empty() {
                refuse!("the pipeline names no probes; write 'PROBES | {}'", stages[0].backend.name);
            }
        }
        let tasks = blueprint.pipeline.tasks.as_deref().or(blueprint.options.tasks.as_deref());
        let match_spec = blueprint.pipeline.match_spec.as_deref();
        let probes = wishes.iter().map(|wish| &wish.description).collect();
        let asked = Filtering { probes, tasks, match_spec, waits: blueprint.settings.zdefs };
        let filter = tasks.or(match_spec).map(|_| host::current().filter(asked)).transpose()?;
        if let Some(export) = &blueprint.export {
            export.tables.get_or_init(|| tables.iter().map(|(info, _)| info.clone()).collect());
        }
        let settings = blueprint.settings;
        let table = |(info, running): (TableInfo, bool)| Table {
            is_simple: !running && !info.kind.has_buckets(),
            running: running.then(|| RunningCounts::new(settings.aggsize / 6)),
            info,
        };
        Ok(Self {
            gate: Gate::unopened(),
            stages,
            tables: tables.into_iter().map(table).collect(),
            export: blueprint.export,
            seed: RandomState::new().hash_one(0),
            filter,
            request: Request { pipeline: blueprint.text, options: blueprint.options.clone() },
            stream: Stream::default(),
            wishes,
            names_probes,
            max_events: blueprint.options.max_events,
            spent_events: Apart(AtomicU64::new(0)),
            offered: Mutex::new((0, Instant::now())),
            is_given_counts: false.into(),
            tasks: Tasks::new(task_words, settings.dynvarsize),
            table_budget: Budget::new(settings.aggsize / 2),
            record_budget: Budget::new(settings.bufsize / 2),
            tracks_calls: AtomicBool::new(false),
            missed: Default::default(),
            dropped: AtomicU64::new(0),
            keeper: thread::current(),
            woken: AtomicBool::new(false),
            warnings: Mutex::default(),
            stopped: OnceLock::new(),
            failure: OnceLock::new(),
            delivered: Default::default(),
            start: (blueprint.start_time, blueprint.start_wall_time),
            slot,
            settings,
        })
    }

    pub(super) fn describe(&self) -> Attached {
        let probes = crate::board::probes().into_iter().filter(|probe| self.lists(probe)).count() as u64;
        let tables = self.tables.iter().map(|table| table.info.clone()).collect();
        Attached {
            node: host::current().node(),
            start_time: self.start.0,
            start_wall_time: self.start.1,
            probes,
            foreign: self.foreign(),
            plan: host::current().explain(self),
            tables,
        }
    }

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
    pub(crate) fn wake_keeper(&self) {
        if !self.woken.load(Relaxed) {
            self.woken.store(true, Relaxed);
            self.keeper.unpark();
        }
    }

    /// Closes the gate. The first reason stands. It may be called on the event path.
    #[cold]
    pub fn stop(&self, why: Stopped) {
        if self.gate.close() {
            EDITION.advance();
            let _ = self.stopped.set(why);
        }
        self.keeper.unpark();
    }

    /// Stops the tracer because of one of its backends, which is not called again.
    #[cold]
    pub(crate) fn fail(&self, stage: usize, why: &str) {
        self.fail_because(Some(stage), format!("{}: {why}", self.stages[stage].backend.name));
    }

    /// The same, with the whole message. If a stage is given, it is not called again.
    pub(super) fn fail_because(&self, stage: Option<usize>, why: String) {
        let (_, why) = self.failure.get_or_init(|| (stage, why));
        self.stop(Stopped::Failed(why.clone()));
    }

    pub(super) fn has_failed(&self, stage: &Stage) -> bool {
        self.failure.get().is_some_and(|(failed, _)| *failed == Some(stage.index.into()))
    }

    /// The bytes of stack that a thread must have left to be let into its backends.
    pub(super) fn stack_needed(&self) -> u32 {
        (STACK_BUDGET + self.stages.iter().map(|stage| stage.extra_stack).max().unwrap_or(0)) as u32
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
        if warnings.len() < MOST_WARNINGS && warnings.iter().all(|earlier| earlier != warning) {
            warnings.push(warning.into());
        }
        self.wake_keeper();
    }

    pub(super) fn note_offered(&self, more: u64) {
        let mut offered = lock(&self.offered);
        *offered = (offered.0 + more, Instant::now());
    }

    pub(super) fn announce_results(&self) {
        *lock(&self.delivered.0) = true;
        self.delivered.1.notify_all();
    }

    pub(crate) fn await_results(&self, deadline: Instant) {
        let left = deadline.saturating_duration_since(Instant::now());
        drop(self.delivered.1.wait_timeout_while(lock(&self.delivered.0), left, |delivered| !*delivered));
    }
}

type Stages = (Vec<Stage>, Vec<(TableInfo, bool)>, usize);

/// Creates each stage; returns them with their tables, and the words that they keep for a task.
fn create_stages(blueprint: &mut Blueprint) -> Result<Stages> {
    let (mut stages, mut tables, mut task_words) = (Vec::<Stage>::new(), Vec::new(), 0);
    loop {
        let index = stages.len();
        if index == blueprint.backends.len() {
            blueprint.append(StageText { backend: IMPLIED_BACKEND.into(), options: Vec::new() })?;
        }
        let (backend, was_exported) = (blueprint.backends[index], blueprint.export.is_some());
        let created = blueprint.create(index, backend.table.create)?;
        let own_tables = tables.len()..tables.len() + created.tables.len();
        let (instance, selections) = (created.instance, created.selections);
        stages.push(Stage {
            backend,
            instance,
            index: index as u8,
            tables: own_tables,
            first_task_word: task_words,
            selections,
            reads: created.reads,
            keeps_events: created.keeps_events,
            extra_stack: created.extra_stack,
        });
        if let [.., before, _] = &stages[..]
            && before.keeps_events
            && (was_exported || blueprint.export.is_none())
        {
            let (before, name) = (&before.backend.name, &backend.name);
            refuse!("{before} passes no events on, so {name} would get none; give it a tracer of its own");
        }
        let earlier = tables.len();
        for (mut info, running) in created.tables {
            if tables[..earlier].iter().any(|(other, _): &(TableInfo, bool)| other.name == info.name) {
                info.name += &format!("#{}", index + 1);
            }
            tables.push((info, running));
        }
        task_words += created.task_words;
        let is_implied = blueprint.pipeline.stages[index].backend == IMPLIED_BACKEND;
        if index + 1 == blueprint.backends.len() && (created.keeps_events || is_implied) {
            return Ok((stages, tables, task_words));
        }
    }
}
