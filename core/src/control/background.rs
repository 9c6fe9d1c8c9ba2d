//! Everyone's tracers, for `status`, `read`, `set` and `stop`; and those that run in the background, with no client.

use super::Request;
use crate::event::state::TracerState;
use crate::model::batch::Attached;
use crate::model::batch::Batch;
use crate::model::batch::MAX_WARNINGS;
use crate::model::error::Result;
use crate::model::error::refuse;
use crate::model::options::Settings;
use crate::model::record::Records;
use crate::model::summary::Loss;
use crate::model::summary::Stopped;
use crate::model::table::TableInfo;
use crate::sys;
use crate::sys::PerProcess;
use crate::sys::lock;
use crate::tracer::Client;
use crate::tracer::Handle;
use crate::tracer::overhead;
use crate::tracer::registry;
use serde::Deserialize;
use serde::Serialize;
use serde_bytes::ByteBuf;
use std::sync::Arc;
use std::sync::Mutex;
use std::time::Duration;

/// The most background tracers, running or waiting to be collected.
const MAX_BACKGROUND: usize = 16;
/// `status` shows this many characters of a pipeline, which may hold a whole program.
const MAX_SHOWN: usize = 1000;

/// What one batch may gather, over any number of hours.
const MAX_NAMES: usize = 10_000;

static BACKGROUND: PerProcess<Mutex<Vec<Arc<BackgroundTracer>>>> = PerProcess::new();

/// One line of `status`.
#[derive(Debug, Serialize, Deserialize)]
pub struct TracerStatus {
    pub id: u32,
    /// `None` if the program itself has attached it.
    pub owner: Option<String>,
    pub pipeline: String,
    pub age: Duration,
    pub duration: Option<Duration>,
    pub is_background: bool,
    pub is_permanent: bool,
    /// A background tracer that has stopped waits to be collected.
    pub stopped: Option<Stopped>,
    /// The percentage of the thread that it costs the most, and the events that fire for it.
    pub overhead: Option<f64>,
    pub events_a_second: Option<f64>,
}

/// All that a background tracer has produced.
#[derive(Serialize, Deserialize)]
pub struct StoredResults {
    pub request: Request,
    pub attached: Attached,
    batches: Vec<ByteBuf>,
}

impl StoredResults {
    pub fn batches(&self) -> impl Iterator<Item = Batch> {
        self.batches.iter().filter_map(|bytes| rmp_serde::from_slice(bytes).ok())
    }
}

struct BackgroundTracer {
    handle: Mutex<Handle>,
    live: Arc<TracerState>,
    attached: Attached,
    store: Arc<Mutex<Store>>,
}

/// Output is shown with the tables as they were when it was written, so a batch that has some is sealed.
/// All else merges into the open one.
#[derive(Default)]
struct Store {
    sealed: Vec<ByteBuf>,
    sealed_bytes: usize,
    open: Batch,
}

pub(crate) struct StoreClient {
    store: Arc<Mutex<Store>>,
    tables: Vec<TableInfo>,
    settings: Settings,
}

impl StoreClient {
    /// For a client that merges the results itself: this is all of them so far.
    pub(crate) fn replace(&mut self, mut batch: Batch) {
        *lock(&self.store) = Store::default();
        self.receive(&mut batch);
    }
}

impl Client for StoreClient {
    fn receive(&mut self, pending: &mut Batch) {
        let (batch, mut store) = (std::mem::take(pending), lock(&self.store));
        let has_room = store.sealed_bytes < self.settings.bufsize / 2;
        let Batch { tally, totals, mut records, warnings, ending, names } = batch;
        if !has_room && ending.is_none() {
            store.open.tally.lose(Loss::Output, records.iter().count() as u64);
            records = Records::default();
        }
        let open = &mut store.open;
        open.tally.absorb(&tally);
        let lost = open.totals.absorb(totals, &self.tables, self.settings.aggsize / 2);
        open.tally.lose(Loss::Table, lost);
        open.warnings.extend(warnings);
        open.warnings.truncate(MAX_WARNINGS);
        open.names.extend(names.into_iter().take(MAX_NAMES.saturating_sub(open.names.len())));
        (open.records, open.ending) = (records, ending);
        if !open.records.0.is_empty() || open.is_last() {
            let bytes = super::protocol::encode(&std::mem::take(open)).unwrap_or_default();
            store.sealed_bytes += bytes.len();
            store.sealed.push(bytes.into());
        }
    }
}

pub(super) fn check_room(more: usize) -> Result {
    if lock(&BACKGROUND).iter().filter(|held| !held.live.request.options.permanent).count() + more
        > MAX_BACKGROUND
    {
        refuse!(
            "there may be only {MAX_BACKGROUND} background tracers; see tracetap status, and collect some with tracetap stop"
        );
    }
    Ok(())
}

/// Starts an armed tracer that belongs to no client.
pub(super) fn hold(handle: Handle) {
    hold_with(handle, |store| store);
}

/// The same, with a client of its own in front of the store from which `stop` collects.
pub(crate) fn hold_with<C: Client>(handle: Handle, client: impl FnOnce(StoreClient) -> C) {
    let (live, attached, store) = (handle.live().clone(), handle.describe(), Arc::<Mutex<Store>>::default());
    handle.start(client(StoreClient {
        store: store.clone(),
        tables: attached.tables.clone(),
        settings: live.settings.clone(),
    }));
    lock(&BACKGROUND).push(Arc::new(BackgroundTracer { handle: handle.into(), live, attached, store }));
}

/// Whether nothing here would miss the host.
pub fn is_idle() -> bool {
    registry::tracers().is_empty() && lock(&BACKGROUND).is_empty()
}

/// A client numbers its tracers, so that one has the same number on every node.
fn id(tracer: &TracerState) -> u32 {
    tracer.request.options.owner.as_ref().map_or((tracer.start_time() / 1000 % 100_000) as u32, |(_, id)| *id)
}

fn all_tracers() -> Vec<Arc<TracerState>> {
    let mut all = registry::tracers();
    all.retain(|tracer| tracer.stopped().is_none() && !tracer.request.options.background);
    all.extend(lock(&BACKGROUND).iter().map(|held| held.live.clone()));
    all.sort_by_key(|tracer| tracer.start_time());
    all
}

pub(super) fn statuses() -> Vec<TracerStatus> {
    let all = all_tracers();
    let describe = |(tracer, cost): (&Arc<TracerState>, overhead::Cost)| {
        let (options, stopped) = (&tracer.request.options, tracer.stopped());
        TracerStatus {
            id: id(tracer),
            owner: options.owner.as_ref().map(|(owner, _)| owner.clone()),
            pipeline: lock(&tracer.pipeline).chars().take(MAX_SHOWN).collect(),
            age: Duration::from_nanos(sys::now() - tracer.start_time()),
            duration: options.duration,
            is_background: options.background,
            is_permanent: options.permanent,
            overhead: cost.overhead.filter(|_| stopped.is_none()),
            events_a_second: stopped.is_none().then_some(cost.events_a_second),
            stopped,
        }
    };
    all.iter().zip(overhead::measure(&all)).map(describe).collect()
}

fn numbered(which: Option<u32>) -> impl Iterator<Item = Arc<TracerState>> {
    all_tracers().into_iter().filter(move |tracer| which.is_none_or(|which| which == id(tracer)))
}

impl BackgroundTracer {
    fn of(tracer: &Arc<TracerState>) -> Option<Arc<Self>> {
        lock(&BACKGROUND).iter().find(|held| Arc::ptr_eq(&held.live, tracer)).cloned()
    }

    fn results(&self) -> StoredResults {
        let store = lock(&self.store);
        let open = super::protocol::encode(&store.open).ok().filter(|_| !store.open.is_empty());
        let batches = store.sealed.iter().cloned().chain(open.map(ByteBuf::from)).collect();
        StoredResults { request: self.live.request.clone(), attached: self.attached.clone(), batches }
    }
}

/// Stops the tracer with this number, or all. For each, its number; and its results, unless they go to a
/// client of its own. They are kept until they are [forgotten](forget), in case this client is lost.
pub(super) fn stop(which: Option<u32>, by: &str) -> Vec<(u32, Option<StoredResults>)> {
    let stop = |tracer: Arc<TracerState>| {
        let Some(held) = BackgroundTracer::of(&tracer) else {
            tracer.warn(&format!("{by} has stopped this tracer"));
            tracer.stop(Stopped::Detached);
            return (id(&tracer), None);
        };
        lock(&held.handle).detach();
        (id(&tracer), Some(held.results()))
    };
    numbered(which).map(stop).collect()
}

/// The same, but it runs on.
pub(super) fn read(which: u32) -> Vec<(u32, Option<StoredResults>)> {
    let read = |held: Arc<BackgroundTracer>| {
        lock(&held.handle).flush();
        held.results()
    };
    numbered(Some(which)).map(|tracer| (which, BackgroundTracer::of(&tracer).map(read))).collect()
}

/// Changes options of each tracer with this number, and returns its pipeline.
pub(super) fn set(which: u32, changes: &[(String, String)], by: &str) -> Result<Vec<Vec<String>>> {
    let set = |tracer: Arc<TracerState>| {
        tracer.set(changes)?;
        let pipeline: String = lock(&tracer.pipeline).chars().take(MAX_SHOWN).collect();
        if !tracer.request.options.background {
            tracer.warn(&format!("{by} has changed this tracer to {pipeline}"));
        }
        Ok(vec![pipeline])
    };
    numbered(Some(which)).map(set).collect()
}

pub(super) fn forget(which: u32) {
    release(|tracer| id(tracer) == which && tracer.stopped().is_some());
}

/// Detaches and forgets the chosen background tracers, and says whether there were any.
pub(crate) fn release(is_chosen: impl Fn(&TracerState) -> bool) -> bool {
    let held = lock(&BACKGROUND).clone();
    let chosen: Vec<_> = held.into_iter().filter(|held| is_chosen(&held.live)).collect();
    // They are dropped after the lock has been.
    lock(&BACKGROUND).retain(|held| !chosen.iter().any(|other| Arc::ptr_eq(held, other)));
    !chosen.is_empty()
}
