//! Counts that a host keeps in its hook. For a tracer that only counts, an event then costs one addition.
//!
//! The hook [counts](HookCount::count) every event of a wanted probe, and fires one only if some tracer needs more
//! than the total. That event must say that it [is counted](tracetap_core::host::Source::is_counted).

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use tracetap_core::host::{Probe, TracerState};

/// One probe's count. Only one thread at a time may add to it, and none of its members orders other memory.
#[derive(Default)]
#[repr(C)]
pub struct HookCount {
    total: AtomicU64,
    fires: AtomicBool,
    /// Whether any tracer wants the probe. A host can have the core keep it true, by [`Probe::flagged`].
    pub wanted: AtomicBool,
}

impl HookCount {
    #[inline(always)]
    pub fn is_wanted(&self) -> bool {
        self.wanted.load(Relaxed)
    }

    /// Counts an event. True if it must be fired as well.
    #[inline(always)]
    pub fn count(&self) -> bool {
        self.total.store(self.total.load(Relaxed) + 1, Relaxed);
        self.fires.load(Relaxed)
    }

    /// Whether its events are fired.
    #[inline(always)]
    pub fn fires(&self) -> bool {
        self.fires.load(Relaxed)
    }

    /// For [`Host::counts`](tracetap_core::host::Host::counts).
    pub fn total(&self) -> u64 {
        self.total.load(Relaxed)
    }

    /// Decides whether events must be fired. Call it once the probe is introduced, and whenever the tracers change.
    pub fn plan(&self, probe: &Probe, tracers: &[Arc<TracerState>]) {
        let mut demands = tracers.iter().filter_map(|tracer| tracer.demand(probe));
        self.fires.store(probe.is_wanted() && demands.any(|demand| !demand.only_counts), Relaxed);
    }
}
