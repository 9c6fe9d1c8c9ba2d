//! Rejects a call in `enabled/3`, before the VM has run its match spec or made its event.
//!
//! It rejects the tasks that the one tracer of calls has not selected. It also rejects the calls that its sampler
//! skips, but not while a module has been loaded and not yet trimmed, whose calls would be taken for the sampler's.

use super::loads;
use crate::enif::Immediate;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use tracetap_host::SkipHandle;

const NONE: u64 = u64::MAX;

pub struct ActivePrefilter {
    tracer: AtomicU64,
    /// How many loads had begun when the VM was last known to be armed for the sampler alone.
    trimmed: AtomicU64,
}

pub static PREFILTER: ActivePrefilter =
    ActivePrefilter { tracer: AtomicU64::new(NONE), trimmed: AtomicU64::new(NONE) };

impl ActivePrefilter {
    /// With `trimmed`, it rejects skipped calls too, until more loads than that have begun.
    pub fn set(&self, tracer: SkipHandle, trimmed: Option<u64>) {
        self.tracer.store(tracer.0, SeqCst);
        self.trimmed.store(trimmed.unwrap_or(NONE), SeqCst);
    }

    pub fn remove(&self) {
        self.set(SkipHandle(NONE), None);
    }

    pub fn is_set(&self) -> bool {
        self.tracer.load(SeqCst) != NONE
    }

    pub fn is_for_a_sampler(&self) -> bool {
        self.is_set() && self.trimmed.load(SeqCst) != NONE
    }

    #[inline]
    pub fn rejects(&self, task: Immediate) -> bool {
        let tracer = self.tracer.load(SeqCst);
        tracer != NONE && self.ask(SkipHandle(tracer), task)
    }

    /// Not inlined, so that `enabled/3` saves no registers while there is no prefilter.
    #[inline(never)]
    fn ask(&self, tracer: SkipHandle, task: Immediate) -> bool {
        tracer.rejects(task.bits(), self.trimmed.load(SeqCst) == loads::begun())
    }
}
