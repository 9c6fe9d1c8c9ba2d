//! What each thread counts of its own events, from which [their cost](crate::tracer::overhead) is worked out.

use super::route::MAX_TRACERS;
use super::thread::Thread;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// How many spans are being measured.
pub static MEASURERS: AtomicU64 = AtomicU64::new(0);

/// A number of events, and the nanoseconds that the VM has spent on them, in one word so that one addition keeps
/// both. It wraps round, so only the difference between two readings of a few seconds apart means anything.
#[derive(Clone, Copy, Default)]
pub struct Spending(u64);

impl Spending {
    const COST_BITS: u32 = 36;

    #[inline(always)]
    fn add_event(total: &AtomicU64, cost: u32) {
        total.store(total.load(Relaxed).wrapping_add(1 << Self::COST_BITS | u64::from(cost)), Relaxed);
    }

    pub fn read(total: &AtomicU64) -> Self {
        Self(total.load(Relaxed))
    }

    pub fn since(self, earlier: Self) -> Self {
        Self(self.0.wrapping_sub(earlier.0))
    }

    pub fn events(self) -> u64 {
        self.0 >> Self::COST_BITS
    }

    pub fn nanoseconds(self) -> u64 {
        self.0 & ((1 << Self::COST_BITS) - 1)
    }
}

/// One thread's [spending](Spending). Only that thread writes it, so nothing needs an atomic operation.
pub struct Meter {
    pub fired: AtomicU64,
    /// See [`charge`].
    pub charged: AtomicU64,
    /// The slot of the tracer that it is in, or was in last.
    serving: AtomicU8,
    /// By the tracers' slots: the events that each was given.
    pub visits: [AtomicU64; MAX_TRACERS],
}

impl Meter {
    pub fn new() -> Self {
        let visits = [const { AtomicU64::new(0) }; MAX_TRACERS];
        Self { fired: 0.into(), charged: 0.into(), serving: 0.into(), visits }
    }

    #[inline(always)]
    pub fn fire(&self, cost: u32) {
        Spending::add_event(&self.fired, cost);
    }

    #[inline(always)]
    pub fn visit(&self, slot: u8, cost: u32) {
        self.serving.store(slot, Relaxed);
        Spending::add_event(&self.visits[usize::from(slot)], cost);
    }

    /// The slot of the tracer that the thread is in, or was in last.
    pub fn serving(&self) -> u8 {
        self.serving.load(Relaxed)
    }
}

/// Counts nanoseconds that the VM spends on an event before it is known whether any probe will fire. They go to the
/// tracers that the host says [are charged](crate::tracer::host::Host::is_charged). Runs on the event path.
#[inline]
pub fn charge(cost: u32) {
    if MEASURERS.load(Relaxed) > 0
        && let Some(Thread { meter, .. }) = Thread::current()
    {
        Spending::add_event(&meter.charged, cost);
    }
}
