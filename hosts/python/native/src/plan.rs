//! A function's probes, and what is done when one is reached. The host counts each itself, which under
//! the interpreter lock is one addition, and fires it only if some tracer needs more than the total.

use crate::probes::{CALL_SHAPES, RETURN};
use crate::python::{Gil, Guarded};
use std::cell::Cell;
use std::iter;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use tracetap_host::counts::HookCount;
use tracetap_host::{self as host, Family, Location, Probe, TracerState};

const AWAITING: &str = "an async function returns each time that it waits, and is entered again as it resumes; so \
    each such run between two awaits counts as a call, and the waits are in no call's time";

/// They form a list that only grows, which keepers read without the lock.
static FIRST: OnceLock<&'static Probed> = OnceLock::new();
static END: Guarded<Cell<&OnceLock<&'static Probed>>> = Guarded::new(Cell::new(&FIRST));

/// Both are in the order of [`CALL_SHAPES`].
#[derive(Default)]
pub struct Probed {
    pub counts: [HookCount; 3],
    family: OnceLock<Family>,
    /// It has been seen to be an `async def`.
    can_await: AtomicBool,
    next: OnceLock<&'static Probed>,
}

impl Probed {
    /// No tracer sees its probes until they are [introduced](introduce).
    pub fn new(gil: Gil, place: Location) -> &'static Self {
        let probed: &'static Self = Box::leak(Box::default());
        let flags = probed.counts.iter().map(|site| &site.wanted);
        probed.family.get_or_init(|| Probe::flagged(place, CALL_SHAPES.iter().copied().zip(flags)));
        END.get(gil).replace(&probed.next).get_or_init(|| probed);
        probed
    }

    #[inline]
    pub fn family(&self) -> Family {
        self.family.get().copied().unwrap_or_default()
    }

    fn plan(&self, tracers: &[Arc<TracerState>]) {
        for (site, probe) in self.counts.iter().zip(self.family()) {
            site.plan(probe, tracers);
        }
        if self.can_await.load(Relaxed) {
            let sees_returns = |tracer: &&Arc<TracerState>| tracer.demand(&self.family()[RETURN]).is_some();
            tracers.iter().filter(sees_returns).for_each(|tracer| tracer.warn(AWAITING));
        }
    }

    #[cold]
    pub fn note_awaiting(&self) {
        if !self.can_await.swap(true, Relaxed) {
            self.plan(&host::tracers());
        }
    }
}

fn all() -> impl Iterator<Item = &'static Probed> {
    iter::successors(FIRST.get().copied(), |probed| probed.next.get().copied())
}

/// Offers new probes to the tracers.
pub fn introduce(_: Gil, new: &[&'static Probed]) {
    if !new.is_empty() {
        host::introduce(&new.iter().map(|probed| probed.family()).collect::<Vec<_>>());
        let tracers = host::tracers();
        new.iter().for_each(|probed| probed.plan(&tracers));
    }
}

/// The tracers have changed. None starts before this is done.
pub fn remake(_: Gil) {
    let tracers = host::tracers();
    all().for_each(|probed| probed.plan(&tracers));
}

/// The totals of the probes that a tracer only counts.
pub fn counts(tracer: &TracerState) -> Vec<(&'static Probe, u64)> {
    let sites = all().flat_map(|probed| probed.family().iter().zip(&probed.counts));
    let reached = sites.map(|(probe, site)| (probe, site.total())).filter(|(_, count)| *count > 0);
    reached.filter(|(probe, _)| tracer.demand(probe).is_some_and(|demand| demand.only_counts)).collect()
}

pub fn explain(tracer: &TracerState) -> Vec<String> {
    let mut demands = all().flat_map(Probed::family).filter_map(|probe| tracer.demand(probe)).peekable();
    let only_counts = demands.peek().is_some() && demands.all(|demand| demand.only_counts);
    vec![
        if only_counts {
            "calls and lines are counted in the hook, and not fired"
        } else {
            "each event fires"
        }
        .into(),
    ]
}
