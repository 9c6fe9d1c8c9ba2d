//! The registry of every probe and every tracer. It works out the routes between them, and publishes those.
//!
//! Its mutex is the core's only shared lock. It is held to edit lists, never while a backend runs, and the event
//! path takes it only to introduce a probe that has just appeared.

use super::following;
use crate::event::route::GENERATION;
use crate::event::route::ROUTES;
use crate::event::route::Routes;
use crate::event::route::Subscription;
use crate::event::state::TracerState;
use crate::model::probe::Family;
use crate::model::probe::Probe;
use crate::model::probe::ProbeId;
use crate::model::summary::Stopped;
use crate::sys::is_forked;
use crate::sys::lock;
use crate::sys::stack::with_ample_stack;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::MutexGuard;

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { families: BTreeMap::new(), tracers: Vec::new(), retired: Vec::new() });

struct Registry {
    families: BTreeMap<ProbeId, Family>,
    tracers: Vec<Arc<TracerState>>,
    /// Routes that some thread still views, held so that it is not that thread which frees them.
    retired: Vec<Arc<Routes>>,
}

impl Registry {
    fn edit(&mut self, change: impl FnOnce(&mut Routes)) {
        let mut routes = Routes::clone(&ROUTES.load());
        change(&mut routes);
        self.retired.push(ROUTES.swap(Arc::new(routes)));
        GENERATION.advance();
        self.retired.retain(|routes| Arc::strong_count(routes) > 1);
    }

    fn has(&self, tracer: &Arc<TracerState>) -> bool {
        self.tracers.iter().any(|registered| Arc::ptr_eq(registered, tracer))
    }
}

/// While it lives, no thread is changing the registry.
pub(crate) struct Frozen(
    #[expect(dead_code, reason = "it is held to be dropped")] MutexGuard<'static, Registry>,
);

pub(crate) fn freeze() -> Frozen {
    Frozen(lock(&REGISTRY))
}

/// In the child of a `fork`. The parent's tracers are leaked, since ending one takes its keeper.
pub(crate) fn forget_tracers() {
    let mut registry = lock(&REGISTRY);
    std::mem::forget(std::mem::take(&mut registry.tracers));
    following::refresh(&[]);
    registry.edit(Routes::clear);
}

/// Offers the families to a tracer's backends, and publishes the routes that they ask for, if any.
fn connect(tracer: &Arc<TracerState>, families: &[Family]) -> bool {
    let subscriptions: Vec<(&'static Probe, Subscription)> =
        families.iter().flat_map(|family| tracer.offer(family)).collect();
    let (is_wanted, mut registry) = (!subscriptions.is_empty(), lock(&REGISTRY));
    if is_wanted && registry.has(tracer) {
        registry.edit(|routes| {
            subscriptions.into_iter().for_each(|(probe, subscription)| routes.add(probe, subscription))
        });
    }
    is_wanted
}

/// Makes probes known. When it returns, each tracer that wants one has its route, even if another
/// thread was introducing the same probes.
pub fn introduce(families: &[Family]) {
    let introduce = || {
        let tracers = {
            let mut registry = lock(&REGISTRY);
            registry.families.extend(families.iter().map(|family| (family[0].id(), *family)));
            // The child of a `fork` has only copies of its parent's, whose backends may be locked for ever.
            if is_forked() { Vec::new() } else { registry.tracers.clone() }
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
pub(crate) fn register(tracer: &Arc<TracerState>) -> bool {
    let mut registry = lock(&REGISTRY);
    registry.tracers.push(tracer.clone());
    following::refresh(&registry.tracers);
    drop(registry);
    connect(tracer, &families())
}

/// Takes a tracer's routes away. Threads may follow them until a grace period has passed.
pub(crate) fn unsubscribe(tracer: &TracerState) {
    lock(&REGISTRY).edit(|routes| routes.remove(tracer));
}

/// Takes a tracer off the list, and with it any route that it has gained since it was unsubscribed.
pub(crate) fn unregister(tracer: &Arc<TracerState>) {
    let mut registry = lock(&REGISTRY);
    registry.tracers.retain(|registered| !Arc::ptr_eq(registered, tracer));
    following::refresh(&registry.tracers);
    registry.edit(|routes| routes.remove(tracer));
}

fn families() -> Vec<Family> {
    lock(&REGISTRY).families.values().copied().collect()
}

/// Every probe that has been introduced.
pub fn probes() -> Vec<&'static Probe> {
    families().into_iter().flatten().collect()
}

/// The tracers that have not yet delivered their last results.
pub fn tracers() -> Vec<Arc<TracerState>> {
    lock(&REGISTRY).tracers.clone()
}
