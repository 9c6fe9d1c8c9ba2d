//! A backend that only counts a probe's events need not be called for each. The lane counts them, and
//! the keeper offers one event for them all, as it does for those that a host counts.

use crate::model::probe::Probe;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

const PLACES: usize = 256;

/// Only the lane's thread writes them, so a count needs no atomic operation; and it never falls.
pub struct Counts {
    /// Each probe has one place, which follows from its number and is the first comer's for good.
    places: [(AtomicPtr<Probe>, AtomicU64); PLACES],
    /// The events that the tracer has [skipped](super::skips), and how many of those its keeper knows of.
    pub skipped: AtomicU64,
    skipped_before: AtomicU64,
}

/// Adds one to a count that only this thread writes.
#[inline(always)]
pub fn count(counter: &AtomicU64) {
    counter.store(counter.load(Relaxed) + 1, Relaxed);
}

impl Counts {
    pub fn new() -> Self {
        let places = [const { (AtomicPtr::new(ptr::null_mut()), AtomicU64::new(0)) }; PLACES];
        Self { places, skipped: 0.into(), skipped_before: 0.into() }
    }

    /// The probe's count. `None` if the place is another probe's, so that the backend must be called after all.
    pub fn of(&self, probe: &'static Probe) -> Option<&AtomicU64> {
        let (place, count) = &self.places[probe.id().0 as usize % PLACES];
        if place.load(Relaxed).is_null() {
            // Release: the keeper sees the probe whole.
            place.store(ptr::from_ref(probe).cast_mut(), Release);
        }
        ptr::eq(place.load(Relaxed), probe).then_some(count)
    }

    /// For the keeper: how many have been skipped since it last asked.
    pub fn newly_skipped(&self) -> u64 {
        let skipped = self.skipped.load(Relaxed);
        skipped - self.skipped_before.swap(skipped, Relaxed)
    }

    pub fn totals(&self) -> impl Iterator<Item = (&'static Probe, u64)> {
        self.places.iter().filter_map(|(place, count)| {
            // SAFETY: a place holds null or a probe, which is never freed.
            Some((unsafe { place.load(Acquire).as_ref() }?, count.load(Relaxed)))
        })
    }
}
