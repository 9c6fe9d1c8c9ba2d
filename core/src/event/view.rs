//! One thread's view of the routes, which it renews when they are published again, or a gate opens or closes.

use super::dispatch::arrive;
use super::lane::Lane;
use super::route::{Routes, Saving, Stop};
use super::thread::Thread;
use crate::board::{EDITION, ROUTES};
use crate::probe::ProbeId;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

const RECENT: usize = 64;
/// Any further tracer that has a saving on one probe is offered its events as others are.
const MOST_SAVERS: usize = 6;

/// All that an event needs of a stop that has a [`Saving`], whose gate is open.
#[derive(Clone, Copy)]
pub struct Saver {
    /// In the thread's lane, which is freed only after a later edition and a grace period.
    pub count: *const AtomicU64,
    pub slot: u8,
    pub skips: bool,
}

/// A probe's stops. They are in the view's routes for as long as the edition is the latest.
#[repr(C, align(128))]
pub struct Recent {
    probe: ProbeId,
    saver_count: u32,
    edition: u64,
    stops: *const [Stop],
    savers: [Saver; MOST_SAVERS],
}

impl Recent {
    const NONE: Self = Self {
        probe: ProbeId(0),
        saver_count: 0,
        edition: u64::MAX,
        stops: &[],
        savers: [Saver { count: ptr::null(), slot: 0, skips: false }; MOST_SAVERS],
    };

    #[inline(always)]
    pub fn stops(&self) -> &[Stop] {
        // SAFETY: it is lent only when it is of the view's edition, and as the view is.
        unsafe { &*self.stops }
    }

    /// One for each of the first stops.
    #[inline(always)]
    pub fn savers(&self) -> &[Saver] {
        // SAFETY: `look_up` counts those that it has put there.
        unsafe { self.savers.get_unchecked(..self.saver_count as usize) }
    }
}

pub struct View {
    /// The probes that have fired lately, each at a place that follows from its number.
    recent: [Recent; RECENT],
    edition: u64,
    routes: Arc<Routes>,
}

impl View {
    /// # Safety
    /// `view` must be valid for writes.
    pub unsafe fn write_latest(view: *mut Self) {
        // SAFETY: the caller's promise.
        unsafe {
            (0..RECENT).for_each(|index| (&raw mut (*view).recent[index]).write(Recent::NONE));
            (&raw mut (*view).edition).write(EDITION.latest());
            (&raw mut (*view).routes).write(ROUTES.load_full());
        }
    }

    /// An edition never comes back, so what is recent need not be cleared.
    pub fn routes(&mut self) -> &Routes {
        if self.edition != EDITION.glance() {
            (self.edition, self.routes) = (EDITION.latest(), ROUTES.load_full());
        }
        &self.routes
    }

    #[inline(always)]
    pub fn recent(&self, probe: ProbeId) -> Option<&Recent> {
        let recent = &self.recent[probe.0 as usize % RECENT];
        (recent.probe == probe && recent.edition == EDITION.glance()).then_some(recent)
    }

    /// # Safety
    /// It must be the view of the calling thread, which is within a passage.
    #[inline(never)]
    pub unsafe fn look_up(&mut self, thread: &Thread, probe: ProbeId) -> &Recent {
        self.routes();
        let (stops, recent) = (self.routes.stops(probe), &mut self.recent[probe.0 as usize % RECENT]);
        (recent.probe, recent.edition, recent.stops, recent.saver_count) = (probe, self.edition, stops, 0);
        let saver = |stop: &Stop| {
            let saving = stop.saving?;
            // SAFETY: the stop has been found within this passage, and the thread is our own.
            let lane = unsafe { arrive(thread, stop).and_then(|_| Lane::of(thread, stop.slot)) }?;
            let count = match saving {
                Saving::Counts => lane.counts.of(self.routes.probe(probe)?)?,
                Saving::Skips => &lane.counts.skipped,
            };
            Some(Saver { count, slot: stop.slot, skips: saving == Saving::Skips })
        };
        for (place, saver) in recent.savers.iter_mut().zip(stops.iter().map_while(saver)) {
            *place = saver;
            recent.saver_count += 1;
        }
        recent
    }
}
