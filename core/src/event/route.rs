//! Routes: for each probe, the tracers that want it and the backends to call. All that can be
//! decided before an event is decided here.

use crate::probe::{Probe, ProbeId};
use crate::tracer::live::Live;
use std::ffi::c_void;
use std::sync::Arc;
use tracetap_abi::raw::{tt_event, tt_status, tt_test};

/// Routes come in pages, so that a new probe costs a copy of one page and not of them all.
const PAGE: usize = 256;

pub type Callback = unsafe extern "C" fn(*mut c_void, *mut c_void, *const tt_event) -> tt_status;

/// One backend, as it answered for one probe.
#[derive(Clone, Copy)]
pub struct Step {
    pub trace: Callback,
    /// Present only if it wants the probe sometimes.
    pub enabled: Option<Callback>,
    pub instance: *mut c_void,
    pub word: u64,
    pub stage: u8,
    /// Reaching it uses up one of the tracer's `max_events`.
    pub limited: bool,
}

/// What a stop does to the tracer's record of the task's open calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tracking {
    None,
    Opens,
    Closes,
}

/// How a stop may deal with an event without calling a backend.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Saving {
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
    /// It has no use for those that fail this.
    pub test: Option<tt_test>,
}

/// One tracer on one probe. With no steps, it is there only to keep track of calls.
#[derive(Clone)]
pub struct Stop {
    /// Valid until a grace period after the stop has been removed.
    pub tracer: *const Live,
    pub steps: Arc<[Step]>,
    pub slot: u8,
    /// The bytes of stack that a thread must have left for the steps.
    pub stack: u32,
    pub saving: Option<Saving>,
    /// Its step, if it has just one, and no limit, filter, skips or calls to track.
    pub only_step: Option<Step>,
    pub tracking: Tracking,
    /// On a return or an exception: the tracer has the entry probe too.
    pub paired: bool,
    pub demand: Demand,
}

// SAFETY: a `Live` is `Sync`, and the ABI lets any thread use a backend's instance.
unsafe impl Send for Step {}
// SAFETY: as above.
unsafe impl Sync for Step {}
// SAFETY: as above.
unsafe impl Send for Stop {}
// SAFETY: as above.
unsafe impl Sync for Stop {}

impl Stop {
    pub fn leads_to(&self, tracer: &Live) -> bool {
        std::ptr::eq(self.tracer, tracer)
    }
}

#[derive(Clone)]
pub struct Route {
    pub probe: &'static Probe,
    pub stops: Arc<[Stop]>,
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
    pub fn stops(&self, probe: ProbeId) -> &[Stop] {
        self.route(probe).map_or(&[], |route| &route.stops)
    }

    pub fn stop(&self, probe: ProbeId, tracer: &Live) -> Option<&Stop> {
        self.stops(probe).iter().find(|stop| stop.leads_to(tracer))
    }

    pub fn has_test(&self, tracer: &Live) -> bool {
        self.all()
            .flat_map(|route| route.stops.iter())
            .any(|stop| stop.leads_to(tracer) && stop.demand.test.is_some())
    }

    fn all(&self) -> impl Iterator<Item = &Route> {
        self.0.iter().flat_map(|page| page.iter().flatten())
    }

    fn set(&mut self, probe: &'static Probe, stops: Vec<Stop>) {
        let id = probe.id().0 as usize;
        while self.0.len() <= id / PAGE {
            self.0.push(Arc::new([const { None }; PAGE]));
        }
        probe.set_wanted(!stops.is_empty());
        Arc::make_mut(&mut self.0[id / PAGE])[id % PAGE] =
            (!stops.is_empty()).then(|| Route { probe, stops: stops.into() });
    }

    /// Adds a stop, unless its tracer has one on this probe. Those that have a saving come first.
    pub fn add(&mut self, probe: &'static Probe, stop: Stop) {
        let stops = self.stops(probe.id());
        if stops.iter().all(|other| other.tracer != stop.tracer) {
            let mut stops = stops.to_vec();
            let rank = |stop: &Stop| (stop.saving.is_none(), stop.saving);
            stops.insert(stops.partition_point(|other| rank(other) <= rank(&stop)), stop);
            self.set(probe, stops);
        }
    }

    pub fn clear(&mut self) {
        self.all().for_each(|route| route.probe.set_wanted(false));
        self.0.clear();
    }

    pub fn remove(&mut self, tracer: &Live) {
        let its: Vec<_> = self
            .all()
            .filter(|route| route.stops.iter().any(|stop| stop.leads_to(tracer)))
            .cloned()
            .collect();
        for route in its {
            self.set(
                route.probe,
                route.stops.iter().filter(|stop| !stop.leads_to(tracer)).cloned().collect(),
            );
        }
    }
}
