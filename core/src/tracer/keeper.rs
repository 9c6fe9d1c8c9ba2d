//! The keeper: a tracer's own thread. It creates the backends, fires the timers, reads the lanes,
//! feeds the client and takes the tracer down. A backend that blocks here holds up no other tracer.

#![allow(unsafe_code, reason = "it reads the threads' buffers, and calls backends")]

pub(super) mod replay;

use super::Client;
use super::core_probes;
use super::core_probes::BEGIN;
use super::core_probes::END;
use super::core_probes::KEEPER_TASK;
use super::core_probes::KeeperEvent;
use super::counted::Counted;
use super::names::Names;
use super::setup::TracerSetup;
use super::subscribe::KeeperRoute;
use crate::backend::stage::BackendCall;
use crate::backend::stage::Stage;
use crate::event::aggregate::RowCache;
use crate::event::barrier::barrier_everywhere;
use crate::event::context::EventContext;
use crate::event::dispatch;
use crate::event::drops::WITHOUT_RECORD;
use crate::event::lane::Half;
use crate::event::lane::Lane;
use crate::event::route::GENERATION;
use crate::event::services::UPKEEP;
use crate::event::state::TracerState;
use crate::event::thread as threads;
use crate::event::thread::Stuck;
use crate::event::thread::Thread;
use crate::model::batch::Batch;
use crate::model::batch::MAX_WARNINGS;
use crate::model::cell::Cell;
use crate::model::error::Result;
use crate::model::probe::Probe;
use crate::model::record;
use crate::model::record::RecordKind;
use crate::model::summary::Ending;
use crate::model::summary::Loss;
use crate::model::summary::Stopped;
use crate::model::summary::Summary;
use crate::model::summary::Tally;
use crate::model::totals::Totals;
use crate::sys::lock;
use crate::tracer::host;
use crate::tracer::registry;
use crossbeam_channel::Receiver;
use crossbeam_channel::Sender;
use std::collections::HashSet;
use std::ffi::c_void;
use std::mem;
use std::ptr;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::MutexGuard;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;
use std::time::Instant;
use tracetap_abi::raw::tt_event;
use tracetap_abi::raw::tt_status;

/// Lanes are read this often, and sooner when asked, but not within `MIN_REST` of the last time.
const READING_PERIOD: Duration = Duration::from_millis(250);
const MIN_REST: Duration = Duration::from_millis(5);
/// The rest between sweeps for ended tasks. It is short while many are ending, and grows with the
/// number that live on, each of which a sweep asks after.
const SWEEP_REST: Duration = Duration::from_millis(20);
const BUSY_SWEEP_REST: Duration = Duration::from_millis(4);
const SWEEP_REST_A_TASK: Duration = Duration::from_micros(2);
const MANY_ENDED: usize = 32;

const NO_ESTIMATES: &str = "these are the recorded samples alone, which were taken at a fixed stride and would give a \
    biased estimate; for one, record with sampler stride=varied";

const ONLY_PROBES: &str =
    "these rows are of the keys that were chosen, and have no estimate; -x estimates=all gives them one";

/// Which estimates can be made from the events' weights.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Estimates {
    None,
    /// Only of how often each probe has fired, since the samples may be in step with a loop.
    ByProbe,
    All,
}

/// The sender is dropped when the order has been carried out.
pub enum KeeperCommand {
    Start(Box<dyn Client>, Sender<()>),
    Flush(#[expect(dead_code, reason = "it is only to be dropped")] Sender<()>),
}

/// What the keeper shares with its [supervisor](super::supervisor).
#[derive(Default)]
pub struct Shared {
    pub live: OnceLock<Arc<TracerState>>,
    /// The keeper holds it only while it is in none of the pipeline's stages.
    pub outbox: Mutex<Outbox>,
}

#[derive(Default)]
pub struct Outbox {
    /// `None` before the start, and after the last batch.
    client: Option<Box<dyn Client>>,
    /// What the client has yet to take.
    batch: Batch,
}

impl Outbox {
    fn deliver(&mut self) {
        if let Some(client) = self.client.as_mut().filter(|_| !self.batch.is_empty()) {
            client.receive(&mut self.batch);
        }
    }

    /// Gives the client its last batch.
    pub fn end(&mut self, ending: Option<Ending>) {
        let has_failed = matches!(ending, Some(Ending { stopped: Stopped::Failed(_), .. }));
        self.batch.tally.errors += u64::from(has_failed);
        self.batch.ending = ending;
        self.deliver();
        self.client = None;
    }
}

pub fn run(
    tracer_setup: TracerSetup,
    created: &Sender<Result<Arc<TracerState>>>,
    orders: &Receiver<KeeperCommand>,
    shared: &Arc<Shared>,
) {
    let duration = tracer_setup.options.duration;
    let live = TracerState::create(tracer_setup).map(Arc::new);
    let routes = live.as_ref().map(|live| live.keeper_routes()).unwrap_or_default();
    let thread = Thread::current();
    if let Ok(live) = &live {
        // Before anything is armed, since the first takes some 20 ms.
        barrier_everywhere();
        let _ = shared.live.set(live.clone());
    }
    let _ = created.try_send(live.clone());
    let (Ok(live), Some(thread)) = (live, thread) else { return };
    let mut keeper = Keeper::new(&live, thread, routes, shared.clone());
    if let Ok(KeeperCommand::Start(client, done)) = orders.recv() {
        keeper.outbox().client = Some(client);
        keeper.begin();
        super::survey::start(&live);
        drop(done);
        keeper.serve(orders, duration);
        keeper.finish();
    }
    keeper.retire(&live);
}

struct Keeper<'a> {
    live: &'a TracerState,
    thread: &'static Thread,
    routes: Vec<KeeperRoute>,
    shared: Arc<Shared>,
    stuck: Stuck,
    /// The tasks that the last sweep found to have ended.
    ended: HashSet<u64>,
    counted: Counted,
    names: Names,
    following: super::following::Upkeep,
    /// The last reading of [`WITHOUT_RECORD`].
    without_record: u64,
    /// The time of its own events, if that is not the present.
    time: Option<u64>,
    estimates: Estimates,
    /// All that it has counted and been warned of, for the backends to keep.
    account: (Tally, Vec<String>),
}

impl<'a> Keeper<'a> {
    fn new(
        live: &'a TracerState,
        thread: &'static Thread,
        routes: Vec<KeeperRoute>,
        shared: Arc<Shared>,
    ) -> Self {
        let (stuck, ended, counted, names, following) = Default::default();
        Self {
            live,
            thread,
            routes,
            shared,
            stuck,
            ended,
            counted,
            names,
            following,
            without_record: 0,
            time: None,
            estimates: if live.settings.probe_estimates { Estimates::ByProbe } else { Estimates::All },
            account: Default::default(),
        }
    }

    fn outbox(&self) -> MutexGuard<'_, Outbox> {
        lock(&self.shared.outbox)
    }

    /// Fires `BEGIN`, and opens the gate.
    fn begin(&mut self) {
        // With a lane of the keeper's own, `collect` is called from the start, even if nothing fires.
        self.with_event(self.live.gate.side(), &UPKEEP[0], None, |_| {});
        self.fire_each(&BEGIN[0]);
        self.read();
        self.counted.growth(self.live);
        self.following.run(self.live);
        self.without_record = WITHOUT_RECORD.load(Relaxed);
        self.live.gate.open();
        GENERATION.advance();
    }

    /// Takes the tracer, whose gate is closed, off the registry, and frees its lanes.
    fn retire(&mut self, live: &Arc<TracerState>) {
        live.announce_results();
        registry::unregister(live);
        host::current().rearm();
        let _ = host::current().settle();
        self.stuck.await_grace();
        if self.stuck.is_empty() {
            // SAFETY: this is the keeper, and a grace period has passed since the gate closed.
            threads::all().for_each(|thread| unsafe { Lane::close(thread, live) });
        } else {
            // A thread that is stuck in a callback may yet come back for the tracer.
            mem::forget(live.clone());
        }
    }

    /// The place of each tick's route, and its period.
    fn periods(&self) -> impl Iterator<Item = (usize, Duration)> {
        let routes = self.routes.iter().enumerate();
        routes.filter_map(|(index, route)| Some((index, core_probes::period(route.probe.shape.name)?)))
    }

    fn serve(&mut self, orders: &Receiver<KeeperCommand>, duration: Option<Duration>) {
        let start = Instant::now();
        let deadline = duration.and_then(|duration| start.checked_add(duration));
        let mut ticks: Vec<_> =
            self.periods().map(|(index, period)| (index, period, start + period)).collect();
        let (mut last_reading, mut next_sweep) = (start, start);
        while self.live.stopped().is_none() {
            let now = Instant::now();
            let mut ticked = false;
            for (route, period, due) in
                ticks.iter_mut().filter(|(_, _, due)| *due <= now && deadline.is_none_or(|end| *due <= end))
            {
                if self.live.stopped().is_none() {
                    self.fire(&self.routes[*route]);
                }
                (*due, ticked) = ((*due + *period).max(now.checked_sub(READING_PERIOD).unwrap_or(now)), true);
            }
            if deadline.is_some_and(|end| end <= now) {
                host::current().flush();
                return self.live.stop(Stopped::Duration);
            }
            if now >= next_sweep {
                next_sweep = now + self.sweep();
            }
            self.live.reconfigure();
            let flushes: Vec<_> = orders.try_iter().collect();
            let hurried = || self.live.woken.load(Relaxed);
            // What a tick has said of the tables is to be shown with the tables as they were then.
            if !flushes.is_empty()
                || ticked && hurried()
                || now >= last_reading + if hurried() { MIN_REST } else { READING_PERIOD }
            {
                host::current().flush();
                self.take_counts();
                self.read();
                self.outbox().deliver();
                last_reading = Instant::now();
            }
            if let Some(client) = self.outbox().client.as_mut().filter(|_| !flushes.is_empty()) {
                client.flushed();
            }
            drop(flushes);
            let hurry = self.live.woken.load(Relaxed) || !self.outbox().batch.is_empty();
            self.live.woken.fetch_or(hurry, Relaxed);
            let next_reading = last_reading + if hurry { MIN_REST } else { READING_PERIOD };
            let next_sweep = (hurry || !self.ended.is_empty()).then_some(next_sweep);
            let next = ticks
                .iter()
                .map(|(_, _, due)| *due)
                .chain(deadline)
                .chain(next_sweep)
                .fold(next_reading, Instant::min);
            thread::park_timeout(next.saturating_duration_since(Instant::now()));
        }
    }

    fn finish(&mut self) {
        self.take_counts();
        let of_filter = self.live.filter.iter().flat_map(|filter| filter.warnings());
        let warnings: Vec<_> = of_filter.chain(host::current().losses(self.live)).collect();
        lock(&self.live.warnings).extend(warnings);
        registry::unsubscribe(self.live);
        host::current().rearm();
        self.read();
        self.outbox().deliver();
        self.sweep();
        self.sweep();
        self.fire_each(&END[0]);
        self.read();
        self.live.ending.get_or_init(|| self.describe_ending());
        for (index, stage) in self.live.stages.iter().enumerate() {
            self.upkeep(stage, "finish", stage.backend.table.finish, None);
            if !stage.derives.emits.is_empty() {
                self.read_from(index + 1);
            }
        }
        let side = self.turn();
        self.drain(side);
        let ending = self.ending();
        let mut outbox = self.outbox();
        if !self.stuck.is_empty() {
            outbox
                .batch
                .warnings
                .push("a thread is stuck in a backend's callback; what it has counted is missing".into());
        }
        outbox.end(ending);
    }

    fn ending(&self) -> Option<Ending> {
        self.live.stopped().map(|stopped| Ending { stopped, unmatched: self.live.unmatched() })
    }

    fn describe_ending(&self) -> String {
        let summary = Summary {
            warned: self.account.1.clone(),
            unmatched: Vec::new(),
            ..Summary::new(&self.account.0, self.ending())
        };
        let name = summary.stopped.as_ref().map_or("", Stopped::name).to_string();
        [vec![name], summary.warnings()].concat().join("\0")
    }

    /// Lends backends an event of the keeper's own.
    fn with_event(
        &self,
        side: usize,
        probe: &'static Probe,
        task: Option<u64>,
        work: impl FnOnce(&mut EventContext<KeeperEvent>),
    ) {
        let source = KeeperEvent::new(task, self.thread.id(), self.time);
        // SAFETY: this is the keeper, on its own record.
        if let Some(half) = unsafe { Lane::half(self.thread, self.live.slot.0, self.live, side) } {
            // SAFETY: as above, and only the keeper reads this half.
            let mut context = unsafe {
                let mut context = EventContext::new(self.thread, probe, &source);
                context.set_tracer(self.live, half);
                context
            };
            work(&mut context);
            context.reset();
            if source.was_given_a_handle() {
                self.live
                    .fail(context.stage.into(), "it used a value after its event; copy what is to be kept");
            }
        }
    }

    fn fire_each(&self, probe: &Probe) {
        self.routes.iter().filter(|route| route.probe.id() == probe.id()).for_each(|route| self.fire(route));
    }

    fn fire(&self, route: &KeeperRoute) {
        let sound = route.calls.iter().take_while(|backend_call| {
            !self.live.has_failed(&self.live.stages[usize::from(backend_call.stage)])
        });
        self.with_event(self.live.gate.side(), route.probe, None, |context| {
            context.tally().offered += u64::from(route.counted);
            self.run(context, &route.calls[..sound.count()]);
        });
    }

    /// Takes one of the keeper's own events through some calls, of which each can be named if it gets stuck.
    fn run(&self, context: &mut EventContext<KeeperEvent>, calls: &[BackendCall]) {
        let stage = |backend_call: &BackendCall| &self.live.stages[usize::from(backend_call.stage)];
        context.segment = calls.first().map_or(0, |first| stage(first).segment);
        calls.iter().all(|backend_call| {
            stage(backend_call).call("trace", || dispatch::call_stage(context, backend_call))
        });
    }

    /// Offers, as one event for each probe, those that the host has counted without firing them.
    fn take_counts(&mut self) {
        self.following.run(self.live);
        let before = mem::replace(&mut self.without_record, WITHOUT_RECORD.load(Relaxed));
        self.live.miss(Loss::Memory, self.without_record - before);
        let (growth, since) = (self.counted.growth(self.live), lock(&self.live.offered).1.elapsed());
        let counted: u64 = growth.iter().map(|(.., times)| times).sum();
        self.live.counted_rate.store((counted as f64 / since.as_secs_f64()) as u64, Relaxed);
        for (probe, calls, times) in growth {
            self.with_event(self.live.gate.side(), probe, None, |context| {
                context.raw.times = times;
                context.tally().offered += times;
                self.run(context, &calls);
            });
        }
    }

    /// Calls a backend's `finish` or `task_end`.
    fn upkeep(
        &self,
        stage: &Stage,
        function: &'static str,
        callback: Option<unsafe extern "C" fn(*mut c_void, *const tt_event) -> tt_status>,
        task: Option<u64>,
    ) {
        // SAFETY: the instance is this backend's, and the event outlives the call.
        self.call(
            self.live.gate.side(),
            stage,
            function,
            task,
            callback.map(|callback| move |event| unsafe { callback(stage.instance, event) }),
        );
    }

    fn call(
        &self,
        side: usize,
        stage: &Stage,
        function: &'static str,
        task: Option<u64>,
        callback: Option<impl FnOnce(*const tt_event) -> tt_status>,
    ) {
        let Some(callback) = callback.filter(|_| !self.live.has_failed(stage)) else { return };
        self.with_event(side, &UPKEEP[0], task, |context| {
            (context.stage, context.segment) = (stage.index, stage.segment);
            let status = stage.call(function, || callback(ptr::from_mut(context).cast()));
            dispatch::check_status(context, &stage.backend_call(), status);
        });
    }

    /// Moves what every thread has written into the batch.
    fn read(&mut self) {
        self.read_from(0);
    }

    /// The same, when the stages before this one have finished. A stage is collected after those that may emit to it.
    fn read_from(&mut self, first: usize) {
        let side = self.turn();
        let states: Vec<_> = self.idle_halves(side).iter().map(|half| half.states).collect();
        for stage in &self.live.stages[first..] {
            for state in states.iter().map(|states| states[usize::from(stage.index)]) {
                // SAFETY: the instance and the state are this backend's, and the event outlives the call.
                let collect = stage
                    .backend
                    .table
                    .collect
                    .map(|collect| move |event| unsafe { collect(stage.instance, state, event) });
                self.call(side, stage, "collect", None, collect);
            }
        }
        self.drain(side);
    }

    /// Turns the gate, and returns the side that is now the keeper's.
    fn turn(&mut self) -> usize {
        self.live.woken.store(false, Relaxed);
        let side = self.live.gate.turn();
        self.stuck.await_grace();
        // The program's other threads would follow that one in.
        let is_here = |thread: &&Thread| self.stuck.has(thread) && thread.meter.serving() == self.live.slot.0;
        if let Some(thread) = threads::all().find(is_here) {
            let names: Vec<_> = self.live.stages.iter().map(|stage| stage.backend.name.as_str()).collect();
            let (names, id, seconds) = (names.join(" | "), thread.id(), threads::TIMEOUT / 1000);
            self.live.fail_because(
                None,
                format!("{names}: thread {id} has been in one event for {seconds} seconds"),
            );
        }
        side
    }

    fn idle_halves<'h>(&self, side: usize) -> Vec<&'h mut Half> {
        let free = threads::all().filter(|thread| !self.stuck.has(thread));
        // SAFETY: this is the keeper, `side` is from `turn`, and no caller keeps two such lists.
        free.filter_map(|thread| unsafe { Lane::idle_half(thread, self.live, side) }).collect()
    }

    fn drain(&mut self, side: usize) {
        let (live, mut halves) = (self.live, self.idle_halves(side));
        let mut tally = Tally::default();
        Loss::ALL
            .into_iter()
            .zip(&live.missed)
            .for_each(|(loss, missed)| tally.lose(loss, missed.swap(0, Relaxed)));
        // SAFETY: this is the keeper.
        let lanes = threads::all().filter_map(|thread| unsafe { Lane::of(thread, live.slot.0) });
        tally.offered = tally.dropped() + lanes.map(|lane| lane.counts.newly_skipped()).sum::<u64>();
        let shown = halves.iter_mut().flat_map(|half| half.shown_tasks.new.drain(..));
        let names = self.names.find(shown);
        lock(&live.names).extend_from_slice(&names);
        let mut warnings = mem::take(&mut *lock(&live.warnings));
        let records = halves
            .iter()
            .flat_map(|half| half.records.iter())
            .filter(|record| record.kind == RecordKind::Warning);
        for warning in warnings
            .iter()
            .cloned()
            .chain(records.map(|record| String::from_utf8_lossy(record.payload).into()))
        {
            if self.account.1.len() < MAX_WARNINGS && !self.account.1.contains(&warning) {
                self.account.1.push(warning);
            }
        }
        let batch = &mut lock(&self.shared.outbox).batch;
        for half in &mut halves {
            tally.absorb(&mem::take(&mut half.tally));
            self.take_rows(half, batch, &mut tally);
        }
        batch.names.extend(names);
        self.take_records(&mut halves, batch, &mut tally);
        live.stream.drain(&mut batch.records, live.stream_room());
        live.dropped.fetch_add(tally.dropped(), Relaxed);
        live.note_offered(tally.offered);
        batch.tally.absorb(&tally);
        self.account.0.absorb(&tally);
        warnings.append(&mut lock(&live.warnings));
        batch.warnings.append(&mut warnings);
    }

    fn take_rows(&self, half: &mut Half, batch: &mut Batch, tally: &mut Tally) {
        let limit = self.live.settings.aggsize / 2;
        let mut export = self.live.export.as_ref().map(|export| lock(&export.totals));
        half.row_cache = RowCache::NONE;
        for ((number, table), rows) in (0..).zip(&self.live.tables).zip(&mut half.tables) {
            let may_estimate = match self.estimates {
                Estimates::All => true,
                Estimates::ByProbe => !table.is_finer_than_probes.load(Relaxed),
                Estimates::None => false,
            };
            rows.drain(&self.live.table_budget, |label, bucket, cell| {
                if !may_estimate && cell.unseen[0] != 0.0 {
                    self.live.warn(if self.live.settings.probe_estimates {
                        ONLY_PROBES
                    } else {
                        NO_ESTIMATES
                    });
                }
                let cell = &Cell { unseen: if may_estimate { cell.unseen } else { [0.0; 3] }, ..*cell };
                let add = |totals: &mut Totals| {
                    totals.add((number, label.to_vec().into(), bucket), table.info.kind, cell, limit)
                };
                // What the export has no room for is lost once, and not again by the client.
                let lost = export.as_deref_mut().map_or(0, add);
                tally.lose(Loss::Table, if lost > 0 { lost } else { add(&mut batch.totals) });
            });
        }
    }

    fn take_records(&self, halves: &mut [&mut Half], batch: &mut Batch, tally: &mut Tally) {
        // What a tracer says as it ends is heard even by a client that has fallen behind.
        let limit = if self.live.stopped().is_some() { usize::MAX } else { self.live.settings.bufsize / 2 };
        let mut records: Vec<_> = halves.iter().flat_map(|half| half.records.iter()).collect();
        records.sort_by_key(|record| record.time);
        for record in records {
            if batch.records.0.len() + record::HEAD + record.payload.len() <= limit {
                batch.records.push(record.time, record.kind, record.stage, record.payload);
            } else if record.kind != RecordKind::Warning {
                tally.lose(Loss::Output, 1);
            }
        }
        for half in halves {
            half.records.0.clear();
            if self.live.record_budget.is_tight() {
                self.live.record_budget.release(&mut half.records.0);
            }
        }
    }

    /// Frees the state of tasks that have ended. A task's last events may come after it has ceased to
    /// count as alive, so it must be found so twice. Returns how long to rest.
    fn sweep(&mut self) -> Duration {
        let mut tasks = self.live.tasks_with_state();
        tasks.retain(|task| *task != KEEPER_TASK);
        let all = tasks.len();
        if all > 0 {
            host::current().retain_ended(&mut tasks);
        }
        let gone: Vec<_> = tasks.iter().copied().filter(|task| self.ended.contains(task)).collect();
        for (&task, stage) in gone.iter().flat_map(|task| std::iter::repeat(task).zip(&self.live.stages)) {
            // After a relay, a task may have state in one segment and none in another.
            if self.live.relays.is_empty() || self.live.tasks_of(stage.segment).hold(task, false).is_some() {
                self.upkeep(stage, "task_end", stage.backend.table.task_end, Some(task));
            }
        }
        self.live.forget_tasks(&gone);
        let living = SWEEP_REST_A_TASK * (all - tasks.len()) as u32;
        // If none has ended, the keeper does not wake for the next sweep.
        let rest = if (1..MANY_ENDED).contains(&tasks.len()) { SWEEP_REST } else { BUSY_SWEEP_REST };
        self.ended = tasks.into_iter().filter(|task| !self.ended.contains(task)).collect();

        rest.max(living)
    }
}
