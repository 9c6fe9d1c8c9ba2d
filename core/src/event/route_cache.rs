//! One thread's cache of the routes, which it renews when they are published again, or a gate opens or closes.

use super::dispatch::open_half;
use super::lane::Lane;
use super::route::FastPath;
use super::route::GENERATION;
use super::route::ROUTES;
use super::route::Routes;
use super::route::Subscription;
use super::thread::Thread;
use crate::model::probe::ProbeId;
use crate::sys::stack::with_ample_stack;
use std::cell::Cell;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

const CACHED_ROUTES: usize = 64;
/// Any further tracer that has a fast path on one probe is offered its events as others are.
const MAX_FAST_COUNTS: usize = 4;

/// All that an event needs of a subscription that has a [`FastPath`], whose gate is open.
#[derive(Clone, Copy)]
pub struct FastCount {
    /// In the thread's lane, which is freed only after a later generation and a grace period.
    pub count: *const AtomicU64,
    /// If the tracer skips events, how many more; which is in the lane too. Otherwise null.
    pub skips_left: *const Cell<u64>,
    pub slot: u8,
}

/// A probe's subscriptions. They are in the cache's routes for as long as the generation is the latest.
#[repr(C, align(128))]
pub struct CachedRoute {
    probe: ProbeId,
    fast_count_length: u32,
    generation: u64,
    subscriptions: *const [Subscription],
    fast_counts: [FastCount; MAX_FAST_COUNTS],
}

impl CachedRoute {
    const NONE: Self = Self {
        probe: ProbeId(0),
        fast_count_length: 0,
        generation: u64::MAX,
        subscriptions: &[],
        fast_counts: [FastCount { count: ptr::null(), skips_left: ptr::null(), slot: 0 }; MAX_FAST_COUNTS],
    };

    #[inline(always)]
    pub fn subscriptions(&self) -> &[Subscription] {
        // SAFETY: it is lent only when it is of the cache's generation, and as the cache is.
        unsafe { &*self.subscriptions }
    }

    /// One for each of the first subscriptions.
    #[inline(always)]
    pub fn fast_counts(&self) -> &[FastCount] {
        // SAFETY: `look_up` counts those that it has put there.
        unsafe { self.fast_counts.get_unchecked(..self.fast_count_length as usize) }
    }
}

pub struct RouteCache {
    /// The probes that have fired lately, each at a place that follows from its number.
    cached: [CachedRoute; CACHED_ROUTES],
    generation: u64,
    routes: Arc<Routes>,
}

impl RouteCache {
    /// # Safety
    /// `route_cache` must be valid for writes.
    pub unsafe fn write_latest(route_cache: *mut Self) {
        // SAFETY: the caller's promise.
        unsafe {
            (0..CACHED_ROUTES)
                .for_each(|index| (&raw mut (*route_cache).cached[index]).write(CachedRoute::NONE));
            (&raw mut (*route_cache).generation).write(GENERATION.latest());
            (&raw mut (*route_cache).routes).write(ROUTES.load_full());
        }
    }

    /// A generation never comes back, so what is recent need not be cleared.
    pub fn routes(&mut self) -> &Routes {
        if self.generation != GENERATION.peek() {
            self.renew();
        }
        &self.routes
    }

    /// A thread's first use of `ROUTES` allocates, which may take more stack than the thread has.
    #[cold]
    #[inline(never)]
    fn renew(&mut self) {
        let latest = || (GENERATION.latest(), ROUTES.load_full());
        (self.generation, self.routes) = with_ample_stack(latest).unwrap_or_else(latest);
    }

    #[inline(always)]
    pub fn cached_route(&self, probe: ProbeId) -> Option<&CachedRoute> {
        let cached = &self.cached[probe.0 as usize % CACHED_ROUTES];
        (cached.probe == probe && cached.generation == GENERATION.peek()).then_some(cached)
    }

    /// # Safety
    /// It must be the cache of the calling thread, which is under a guard.
    #[inline(never)]
    pub unsafe fn look_up(&mut self, thread: &Thread, probe: ProbeId) -> &CachedRoute {
        self.routes();
        let (subscriptions, cached) =
            (self.routes.subscriptions(probe), &mut self.cached[probe.0 as usize % CACHED_ROUTES]);
        (cached.probe, cached.generation, cached.subscriptions, cached.fast_count_length) =
            (probe, self.generation, subscriptions, 0);
        let fast_count = |subscription: &Subscription| {
            let fast_path = subscription.fast_path?;
            // SAFETY: the subscription has been found under this guard, and the thread is our own.
            let lane =
                unsafe { open_half(thread, subscription).and_then(|_| Lane::of(thread, subscription.slot)) }?;
            let (count, skips_left) = match fast_path {
                FastPath::Counts => (lane.counts.of(self.routes.probe(probe)?)?, ptr::null()),
                // SAFETY: as above.
                FastPath::Skips => (
                    &lane.counts.skipped,
                    ptr::from_ref(unsafe { lane.counts.skips_left(probe, subscription) }?),
                ),
            };
            Some(FastCount { count, skips_left, slot: subscription.slot })
        };
        for (place, fast_count) in
            cached.fast_counts.iter_mut().zip(subscriptions.iter().map_while(fast_count))
        {
            *place = fast_count;
            cached.fast_count_length += 1;
        }
        cached
    }
}
