//! One thread's view of the routes, which it renews when they are published again.

use super::route::{Routes, Stop};
use crate::board::{EDITION, ROUTES};
use crate::probe::ProbeId;
use std::slice::Iter;
use std::sync::Arc;

const RECENT: usize = 64;

/// A probe's stops. They are in the view's routes for as long as the edition is the latest.
#[repr(align(32))]
struct Recent {
    probe: ProbeId,
    edition: u64,
    stops: Iter<'static, Stop>,
}

pub struct View {
    /// The probes that have fired lately, each at a place that follows from its number.
    recent: [Recent; RECENT],
    edition: u64,
    routes: Arc<Routes>,
}

impl View {
    pub fn latest() -> Self {
        let edition = EDITION.latest();
        let recent = [(); RECENT].map(|()| Recent { probe: ProbeId(0), edition: u64::MAX, stops: [].iter() });
        Self { recent, edition, routes: ROUTES.load_full() }
    }

    pub fn routes(&mut self) -> &Routes {
        if self.edition != EDITION.glance() {
            *self = Self::latest();
        }
        &self.routes
    }

    #[inline(always)]
    pub fn stops(&mut self, probe: ProbeId) -> Iter<'_, Stop> {
        let place = probe.0 as usize % RECENT;
        if self.recent[place].probe != probe || self.recent[place].edition != EDITION.glance() {
            self.look_up(probe);
        }
        self.recent[place].stops.clone()
    }

    #[cold]
    #[inline(never)]
    fn look_up(&mut self, probe: ProbeId) {
        let stops: *const [Stop] = self.routes().stops(probe);
        // SAFETY: the routes are let go only with all that is recent, and the stops are lent as the view is.
        let stops = unsafe { &*stops }.iter();
        self.recent[probe.0 as usize % RECENT] = Recent { probe, edition: self.edition, stops };
    }
}
