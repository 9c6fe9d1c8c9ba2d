//! What each thread counts of its own events, from which [their cost](crate::tracer::overhead) is worked out.

use super::counts::count;
use super::route::MAX_TRACERS;
use super::thread::Thread;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

/// How many spans are being measured.
pub static MEASURERS: AtomicU64 = AtomicU64::new(0);

/// One thread's counts. Only that thread writes them, so none needs an atomic operation.
pub struct Meter {
    pub fired: AtomicU64,
    /// Halves of the events that the host has let the VM go on with, whether they then fired or not.
    pub admitted: AtomicU64,
    /// The slot of the tracer that it is in, or was in last.
    serving: AtomicU8,
    pub visits: [AtomicU64; MAX_TRACERS],
    /// The events that the host has turned away on each tracer's behalf.
    pub discards: [AtomicU64; MAX_TRACERS],
}

impl Meter {
    pub fn new() -> Self {
        let [visits, discards] = [(); 2].map(|()| [const { AtomicU64::new(0) }; MAX_TRACERS]);
        Self { fired: 0.into(), admitted: 0.into(), serving: 0.into(), visits, discards }
    }

    #[inline]
    pub fn fire(&self) {
        count(&self.fired);
    }

    #[inline]
    pub fn visit(&self, slot: u8) {
        self.serving.store(slot, Relaxed);
        count(&self.visits[usize::from(slot)]);
    }

    /// The slot of the tracer that the thread is in, or was in last.
    pub fn serving(&self) -> u8 {
        self.serving.load(Relaxed)
    }

    #[inline]
    pub fn discard(&self, slot: u8) {
        count(&self.discards[usize::from(slot)]);
    }
}

/// Counts an event that the VM may yet filter out unseen. A VM that asks twice of one event gives one
/// half each time. Runs on the event path.
#[inline]
pub fn admit(halves: u64) {
    if MEASURERS.load(Relaxed) > 0
        && let Some(Thread { meter, .. }) = Thread::current()
    {
        meter.admitted.store(meter.admitted.load(Relaxed) + halves, Relaxed);
    }
}
