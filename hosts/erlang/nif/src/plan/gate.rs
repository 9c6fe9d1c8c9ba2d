//! Turns a call away in `enabled/3`, before the VM has run its match spec or made its event.
//!
//! There it is not known which function was called, and the answer is for every tracer. So there is
//! a gate only while one tracer has all the calls that fire. It turns away the tasks that the tracer
//! has not selected. It also turns away the calls that a sampler skips, but only while no module
//! has been loaded and not yet trimmed, whose calls would be taken for the sampler's.

use super::{loads, mode_of};
use crate::enif::Immediate;
use crate::filter::Filter;
use crate::functions::{Function, Mode};
use crate::probes::TAPS;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use tracetap_core::host::{Demand, Live, Watch};

const NONE: u64 = u64::MAX;

static WATCH: AtomicU64 = AtomicU64::new(NONE);
/// How many loads had begun when the VM was last known to be armed for the sampler alone.
static TRIMMED: AtomicU64 = AtomicU64::new(NONE);

#[derive(Clone, Copy, PartialEq)]
pub struct Gate {
    watch: Watch,
    pub skips: bool,
}

impl Gate {
    pub fn plan(tracers: &[Arc<Live>], functions: &[&'static Function]) -> Option<Self> {
        let mut of_calls = tracers.iter().filter(|tracer| mode_of(tracer) != Mode::Off);
        let tracer = of_calls.next().filter(|tracer| !tracer.settings.noplan)?;
        if of_calls.next().is_some() || TAPS.iter().any(|tap| (tap.wanted)() != Mode::Off) {
            return None;
        }
        let is_skipped = |demand: Demand| demand.skips && demand.test.is_none();
        // A call must be one event: not none, nor one for each of two probes.
        let is_one_skip = |function: &&Function| {
            let mut demands =
                function.entries().chain(function.ends()).filter_map(|probe| tracer.demand(probe));
            demands.next().is_none_or(is_skipped) && demands.next().is_none()
        };
        let skips = mode_of(tracer) == Mode::Entries
            && Filter::clauses(tracer, None).is_none()
            && functions.iter().all(is_one_skip);
        let probe = functions
            .iter()
            .flat_map(|function| function.entries())
            .find(|probe| tracer.demand(probe).is_some())?;
        (skips || Filter::selection(tracer).is_some())
            .then(|| Self { watch: Watch::new(tracer, probe), skips })
    }

    /// The VM is armed as planned, and has been trimmed since this many loads had ended.
    pub fn set(self, loads: Option<u64>) {
        WATCH.store(self.watch.0, SeqCst);
        TRIMMED.store(loads.filter(|_| self.skips).unwrap_or(NONE), SeqCst);
    }
}

pub fn remove() {
    WATCH.store(NONE, SeqCst);
    TRIMMED.store(NONE, SeqCst);
}

/// Whether there is a gate, and whether it is for a sampler.
pub fn state() -> Option<bool> {
    (WATCH.load(SeqCst) != NONE).then(|| TRIMMED.load(SeqCst) != NONE)
}

#[inline]
pub fn turns_away(task: Immediate) -> bool {
    let watch = WATCH.load(SeqCst);
    watch != NONE && ask(Watch(watch), task)
}

/// Apart, so that `enabled/3` saves no registers while there is no gate.
#[inline(never)]
fn ask(watch: Watch, task: Immediate) -> bool {
    watch.turns_away(task.bits(), TRIMMED.load(SeqCst) == loads::begun())
}
