//! Holds the events that are passed to so many a second, over all threads.

use fastrand::Rng;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const SECOND: u64 = 1_000_000_000;
/// A rate may run this far ahead of itself, so that a short burst is passed whole.
const BURST: u64 = SECOND / 10;
/// With fewer events for each halving of the chance, the estimate of a burst would be too rough to use.
const MIN_STEP: u64 = 8;

pub struct Rate {
    /// Nanoseconds for each event passed.
    spacing: AtomicU64,
    /// Until when the rate has been used up.
    used_until: AtomicU64,
}

impl Rate {
    pub fn new(events_a_second: u64) -> Self {
        Self { spacing: SECOND.div_ceil(events_a_second).into(), used_until: AtomicU64::new(0) }
    }

    /// What the old rate had run ahead is forgotten.
    pub fn set(&self, events_a_second: u64) {
        self.spacing.store(SECOND.div_ceil(events_a_second), Relaxed);
        self.used_until.store(0, Relaxed);
    }

    /// Passes the first event for which there is room, and so never too many.
    pub fn has_room(&self, now: u64) -> bool {
        let spacing = self.spacing.load(Relaxed);
        let ahead = BURST.max(spacing) - spacing;
        let claim = |until: u64| (until <= now + ahead).then(|| until.max(now) + spacing);
        self.used_until.fetch_update(Relaxed, Relaxed, claim).is_ok()
    }

    /// Gives each event a chance, which halves with each step that the rate is ahead of itself, and returns a chosen
    /// one's weight. The chance is never 0 and does not depend on the event, so estimates are unbiased.
    pub fn draw(&self, now: u64, random: &mut Rng) -> Option<f64> {
        let spacing = self.spacing.load(Relaxed);
        let step = BURST.max(spacing * MIN_STEP);
        let weight = 1u64 << (self.used_until.load(Relaxed).saturating_sub(now) / step).min(62);
        (random.u64(..) & (weight - 1) == 0).then(|| {
            let _ = self.used_until.fetch_update(Relaxed, Relaxed, |until| Some(until.max(now) + spacing));
            weight as f64
        })
    }
}
