//! A function's probes, and what is done when one is reached. The host counts each itself, which under
//! the interpreter lock is one addition, and fires it only if some tracer needs more than the total. In a free-threaded
//! build each is fired, and the core counts it for its thread.

use crate::probes::SUSPEND;
use crate::python::layout::is_free_threaded;
use crate::python::{Gil, Guarded};
use std::cell::Cell;
use std::iter;
use std::sync::{Arc, OnceLock};
use tracetap_host::counts::HookCount;
use tracetap_host::{self as host, Family, Location, Probe, Shape, TracerState};

/// The probes of the functions that are coroutines.
pub static OF_COROUTINES: std::sync::Mutex<std::collections::BTreeSet<host::ProbeId>> =
    std::sync::Mutex::new(std::collections::BTreeSet::new());

/// They form a list that only grows, which keepers read without the lock.
static FIRST: OnceLock<&'static Probed> = OnceLock::new();
static END: Guarded<Cell<&OnceLock<&'static Probed>>> = Guarded::new(Cell::new(&FIRST));

#[derive(Default)]
pub struct Probed {
    /// In the order of [`CALL_SHAPES`](crate::probes::CALL_SHAPES).
    pub counts: [HookCount; 5],
    family: OnceLock<Family>,
    /// The probes of its waits, once it has been seen to be an `async def`.
    waits: OnceLock<Family>,
    next: OnceLock<&'static Probed>,
}

impl Probed {
    pub fn new(gil: Gil) -> &'static Self {
        let probed: &'static Self = Box::leak(Box::default());
        END.with(gil, |end| end.replace(&probed.next)).get_or_init(|| probed);
        probed
    }

    /// Makes those of its probes that it lacks, and returns them. No tracer sees them until they are
    /// [introduced](introduce).
    pub fn complete(&'static self, place: Location, shapes: &[&'static Shape]) -> Vec<Family> {
        let (own, waits) = shapes.split_at(shapes.len().min(SUSPEND));
        let parts = [(&self.family, own, 0), (&self.waits, waits, SUSPEND)];
        let lacking =
            parts.into_iter().filter(|(family, shapes, _)| family.get().is_none() && !shapes.is_empty());
        let make = |(family, shapes, first): (&OnceLock<Family>, &[&'static Shape], usize)| {
            let flags = self.counts[first..].iter().map(|count| &count.wanted);
            *family.get_or_init(|| Probe::flagged(place, shapes.iter().copied().zip(flags)))
        };
        let made: Vec<_> = lacking.map(make).collect();
        host::lock(&OF_COROUTINES).extend(
            made.iter().filter(|_| !waits.is_empty()).flat_map(|family| family.iter().map(Probe::id)),
        );
        made
    }

    #[inline]
    pub fn probe(&self, shape: usize) -> Option<&'static Probe> {
        if shape < SUSPEND { self.family.get()?.get(shape) } else { self.waits.get()?.get(shape - SUSPEND) }
    }

    /// A wanted probe has been reached. True if it is to be fired.
    #[inline(always)]
    pub fn count(&self, shape: usize) -> bool {
        is_free_threaded() || self.counts[shape].count()
    }

    #[inline(always)]
    pub fn fires(&self, shape: usize) -> bool {
        if is_free_threaded() { self.counts[shape].is_wanted() } else { self.counts[shape].fires() }
    }

    #[inline]
    pub fn can_wait(&self) -> bool {
        self.waits.get().is_some()
    }

    fn sites(&self) -> impl Iterator<Item = (&'static Probe, &HookCount)> {
        self.counts.iter().enumerate().filter_map(|(shape, count)| Some((self.probe(shape)?, count)))
    }

    fn plan(&self, tracers: &[Arc<TracerState>]) {
        self.sites().for_each(|(probe, site)| site.plan(probe, tracers));
    }
}

fn all() -> impl Iterator<Item = &'static Probed> {
    iter::successors(FIRST.get().copied(), |probed| probed.next.get().copied())
}

/// Offers new probes to the tracers.
pub fn introduce(_: Gil, new: &[(&'static Probed, Family)]) {
    if !new.is_empty() {
        host::introduce(&new.iter().map(|(_, family)| *family).collect::<Vec<_>>());
        let tracers = host::tracers();
        new.iter().for_each(|(probed, _)| probed.plan(&tracers));
    }
}

/// The tracers have changed. None starts before this is done.
pub fn remake(_: Gil) {
    let tracers = host::tracers();
    all().for_each(|probed| probed.plan(&tracers));
}

/// The totals of the probes that a tracer only counts.
pub fn counts(tracer: &TracerState) -> Vec<(&'static Probe, u64)> {
    let sites = all().flat_map(Probed::sites);
    let reached = sites.map(|(probe, site)| (probe, site.total())).filter(|(_, count)| *count > 0);
    reached.filter(|(probe, _)| tracer.demand(probe).is_some_and(|demand| demand.only_counts)).collect()
}

pub fn explain(tracer: &TracerState) -> Vec<String> {
    let mut demands = all().flat_map(Probed::sites).filter_map(|(probe, _)| tracer.demand(probe)).peekable();
    let only_counts =
        !is_free_threaded() && demands.peek().is_some() && demands.all(|demand| demand.only_counts);
    vec![
        if only_counts {
            "calls and lines are counted in the hook, and not fired"
        } else {
            "each event fires"
        }
        .into(),
    ]
}
