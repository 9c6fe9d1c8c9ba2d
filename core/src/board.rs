//! The switchboard: every probe, every tracer, and the routes between them.
//!
//! Routes are published whole, through an `ArcSwap` of which each thread keeps a view. The board's
//! mutex is the core's only shared lock. It is held to edit lists, never while a backend runs, and
//! the event path takes it only to introduce a probe that has just appeared.

use crate::event::protocol::Edition;
use crate::event::route::{Routes, Stop};
use crate::os::stack::with_ample_stack;
use crate::os::{PerProcess, is_forked, lock};
use crate::probe::{Family, Probe, ProbeId};
use crate::results::summary::Stopped;
use crate::tracer::live::Live;
use arc_swap::ArcSwap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

/// The most tracers at once.
pub(crate) const MOST_TRACERS: usize = 256;

pub(crate) static ROUTES: LazyLock<ArcSwap<Routes>> = LazyLock::new(ArcSwap::default);
pub(crate) static EDITION: Edition = Edition(AtomicU64::new(0));
static BOARD: Mutex<Board> =
    Mutex::new(Board { families: BTreeMap::new(), tracers: Vec::new(), retired: Vec::new() });
static SLOTS: PerProcess<Mutex<BTreeSet<u8>>> = PerProcess::new();

struct Board {
    families: BTreeMap<ProbeId, Family>,
    tracers: Vec<Arc<Live>>,
    /// Routes that some thread still views, held so that it is not that thread which frees them.
    retired: Vec<Arc<Routes>>,
}

impl Board {
    fn edit(&mut self, change: impl FnOnce(&mut Routes)) {
        let mut routes = Routes::clone(&ROUTES.load());
        change(&mut routes);
        self.retired.push(ROUTES.swap(Arc::new(routes)));
        EDITION.advance();
        self.retired.retain(|routes| Arc::strong_count(routes) > 1);
    }

    fn has(&self, tracer: &Arc<Live>) -> bool {
        self.tracers.iter().any(|enlisted| Arc::ptr_eq(enlisted, tracer))
    }
}

/// A tracer's place in each thread's array of lanes, free again when this is dropped.
pub(crate) struct Slot(pub u8);

impl Slot {
    pub fn take() -> Option<Self> {
        let mut slots = lock(&SLOTS);
        (0..MOST_TRACERS).map(|slot| slot as u8).find(|slot| slots.insert(*slot)).map(Self)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        lock(&SLOTS).remove(&self.0);
    }
}

/// While it lives, no thread is changing the board.
pub(crate) struct Frozen(
    #[expect(dead_code, reason = "it is held to be dropped")] MutexGuard<'static, Board>,
);

pub(crate) fn freeze() -> Frozen {
    Frozen(lock(&BOARD))
}

/// In the child of a `fork`. The parent's tracers are leaked, since ending one takes its keeper.
pub(crate) fn forget_tracers() {
    let mut board = lock(&BOARD);
    std::mem::forget(std::mem::take(&mut board.tracers));
    board.edit(Routes::clear);
}

/// Offers the families to a tracer's backends, and publishes the routes that they ask for, if any.
fn connect(tracer: &Arc<Live>, families: &[Family]) -> bool {
    let stops: Vec<(&'static Probe, Stop)> =
        families.iter().flat_map(|family| tracer.offer(family)).collect();
    let (is_wanted, mut board) = (!stops.is_empty(), lock(&BOARD));
    if is_wanted && board.has(tracer) {
        board.edit(|routes| stops.into_iter().for_each(|(probe, stop)| routes.add(probe, stop)));
    }
    is_wanted
}

/// Makes probes known. When it returns, each tracer that wants one has its route, even if another
/// thread was introducing the same probes.
pub fn introduce(families: &[Family]) {
    let introduce = || {
        let tracers = {
            let mut board = lock(&BOARD);
            board.families.extend(families.iter().map(|family| (family[0].id(), *family)));
            // The child of a `fork` has only copies of its parent's, whose backends may be locked for ever.
            if is_forked() { Vec::new() } else { board.tracers.clone() }
        };
        tracers.iter().for_each(|tracer| _ = connect(tracer, families));
    };
    // The caller may be one of the program's threads, and backends may compile code for a new probe.
    if with_ample_stack(introduce).is_none() {
        let why = "the program has run out of memory";
        tracers().iter().for_each(|tracer| tracer.stop(Stopped::Failed(why.into())));
    }
}

/// Gives a tracer its routes, to the probes of today and to those that come later.
/// False if it wants no probe so far.
pub(crate) fn enlist(tracer: &Arc<Live>) -> bool {
    lock(&BOARD).tracers.push(tracer.clone());
    connect(tracer, &families())
}

/// Takes a tracer's routes away. Threads may follow them until a grace period has passed.
pub(crate) fn dismiss(tracer: &Live) {
    lock(&BOARD).edit(|routes| routes.remove(tracer));
}

/// Takes a tracer off the list, and with it any route that it has gained since it was dismissed.
pub(crate) fn strike(tracer: &Arc<Live>) {
    let mut board = lock(&BOARD);
    board.tracers.retain(|enlisted| !Arc::ptr_eq(enlisted, tracer));
    board.edit(|routes| routes.remove(tracer));
}

fn families() -> Vec<Family> {
    lock(&BOARD).families.values().copied().collect()
}

/// Every probe that has been introduced.
pub fn probes() -> Vec<&'static Probe> {
    families().into_iter().flatten().collect()
}

/// The tracers that have not yet delivered their last results.
pub fn tracers() -> Vec<Arc<Live>> {
    lock(&BOARD).tracers.clone()
}
