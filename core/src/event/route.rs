//! Routes: for each probe, the tracers that want it and the backends to call. All that can be
//! decided before an event is decided here.

use super::protocol::Generation;
use super::state::TracerState;
use crate::backend::stage::BackendCall;
use crate::model::probe::Probe;
use crate::model::probe::ProbeId;
use crate::sys::Lazy;
use crate::sys::PerProcess;
use crate::sys::lock;
use arc_swap::ArcSwap;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

/// The most tracers at once.
pub(crate) const MAX_TRACERS: usize = 256;

/// The latest routes. They are replaced whole, and each thread keeps a [cache](super::route_cache) of them.
pub(crate) static ROUTES: Lazy<ArcSwap<Routes>> = Lazy::new(ArcSwap::default);

pub(crate) static GENERATION: Generation = Generation(AtomicU64::new(0));

static SLOTS: PerProcess<Mutex<BTreeSet<u8>>> = PerProcess::new();

/// Routes come in pages, so that a new probe costs a copy of one page and not of them all.
const PAGE: usize = 256;

/// What a subscription does to the tracer's record of the task's open calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tracking {
    None,
    Opens,
    Closes,
}

/// How a subscription may deal with an event without calling a backend.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FastPath {
    /// The lane [counts](super::counts) it.
    Counts,
    /// It may be one that the tracer [skips](super::skips).
    Skips,
}

/// What one tracer needs of one probe's events: all that a host can plan by.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    /// `TT_READS_` flags.
    pub reads: u32,
    /// Bit N: it reads argument N.
    pub arguments: u64,
    /// A total would do as well as the events.
    pub only_counts: bool,
    /// It [skips](super::skips) most of them.
    pub skips: bool,
    /// It does so by a count of this probe's own.
    pub skips_apart: bool,
}

/// One tracer's interest in one probe. With no backend to call, it is there only to keep track of open calls.
#[derive(Clone)]
pub struct Subscription {
    /// Valid until a grace period after the subscription has been removed.
    pub tracer: *const TracerState,
    pub calls: Arc<[BackendCall]>,
    pub slot: u8,
    /// The bytes of stack that a thread must have left for the calls.
    pub stack: u32,
    pub fast_path: Option<FastPath>,
    /// Its one backend, if it has no other, and no limit, filter, skips or open calls to track.
    pub only_call: Option<BackendCall>,
    pub tracking: Tracking,
    /// On a return or an exception: the tracer has the entry probe too.
    pub paired: bool,
    /// On an entry: a backend will ask, as the call ends, when it began.
    pub keeps_time: bool,
    /// The tracer has `-x reveal`.
    pub reveals: bool,
    /// It has `-x request`.
    pub adds_request: bool,
    /// The probe's calls begin its requests; and the host follows them by the probe.
    pub begins_requests: bool,
    pub carries_requests: bool,
    pub demand: Demand,
}

// SAFETY: it points to a tracer, which is `Sync`.
unsafe impl Send for Subscription {}
// SAFETY: as above.
unsafe impl Sync for Subscription {}

impl Subscription {
    pub fn is_for(&self, tracer: &TracerState) -> bool {
        std::ptr::eq(self.tracer, tracer)
    }
}

#[derive(Clone)]
pub struct Route {
    pub probe: &'static Probe,
    pub subscriptions: Arc<[Subscription]>,
}

/// Every route, by its probe's number.
#[derive(Clone, Default)]
pub struct Routes(Vec<Arc<[Option<Route>; PAGE]>>);

impl Routes {
    #[inline]
    fn route(&self, ProbeId(id): ProbeId) -> Option<&Route> {
        self.0.get(id as usize / PAGE)?[id as usize % PAGE].as_ref()
    }

    #[inline]
    pub fn probe(&self, id: ProbeId) -> Option<&'static Probe> {
        Some(self.route(id)?.probe)
    }

    #[inline]
    pub fn subscriptions(&self, probe: ProbeId) -> &[Subscription] {
        self.route(probe).map_or(&[], |route| &route.subscriptions)
    }

    pub fn subscription(&self, probe: ProbeId, tracer: &TracerState) -> Option<&Subscription> {
        self.subscriptions(probe).iter().find(|subscription| subscription.is_for(tracer))
    }

    fn all(&self) -> impl Iterator<Item = &Route> {
        self.0.iter().flat_map(|page| page.iter().flatten())
    }

    fn set(&mut self, probe: &'static Probe, subscriptions: Vec<Subscription>) {
        let id = probe.id().0 as usize;
        while self.0.len() <= id / PAGE {
            self.0.push(Arc::new([const { None }; PAGE]));
        }
        probe.set_wanted(!subscriptions.is_empty());
        probe.set_request_hints(
            subscriptions.iter().any(|its| its.begins_requests),
            subscriptions.iter().any(|its| its.carries_requests),
        );
        probe.set_hints(
            subscriptions.iter().any(|its| its.tracking == Tracking::None),
            subscriptions.iter().all(|its| its.fast_path.is_some()),
        );
        Arc::make_mut(&mut self.0[id / PAGE])[id % PAGE] =
            (!subscriptions.is_empty()).then(|| Route { probe, subscriptions: subscriptions.into() });
    }

    /// Adds a subscription, unless its tracer has one on this probe. Those that have a fast path come first.
    pub fn add(&mut self, probe: &'static Probe, subscription: Subscription) {
        let subscriptions = self.subscriptions(probe.id());
        if subscriptions.iter().all(|other| other.tracer != subscription.tracer) {
            let mut subscriptions = subscriptions.to_vec();
            let rank =
                |subscription: &Subscription| (subscription.fast_path.is_none(), subscription.fast_path);
            subscriptions.insert(
                subscriptions.partition_point(|other| rank(other) <= rank(&subscription)),
                subscription,
            );
            self.set(probe, subscriptions);
        }
    }

    pub fn clear(&mut self) {
        for Route { probe, .. } in self.all() {
            probe.set_wanted(false);
            probe.set_request_hints(false, false);
        }
        self.0.clear();
    }

    pub fn remove(&mut self, tracer: &TracerState) {
        let its: Vec<_> = self
            .all()
            .filter(|route| route.subscriptions.iter().any(|subscription| subscription.is_for(tracer)))
            .cloned()
            .collect();
        for route in its {
            self.set(
                route.probe,
                route
                    .subscriptions
                    .iter()
                    .filter(|subscription| !subscription.is_for(tracer))
                    .cloned()
                    .collect(),
            );
        }
    }
}

/// A tracer's place in each thread's array of lanes, free again when this is dropped.
pub(crate) struct Slot(pub u8);

impl Slot {
    pub fn take() -> Option<Self> {
        let mut slots = lock(&SLOTS);
        (0..MAX_TRACERS).map(|slot| slot as u8).find(|slot| slots.insert(*slot)).map(Self)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        lock(&SLOTS).remove(&self.0);
    }
}
