//! A backend that only counts a probe's events need not be called for each. The lane counts them, and
//! the keeper offers one event for them all, as it does for those that a host counts.

use crate::probe::Probe;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

const PLACES: usize = 256;

/// Each probe has one place, which follows from its number and is the first comer's for good. Only the
/// lane's thread writes them, so a count needs no atomic operation; and it never falls.
pub struct Counts([(AtomicPtr<Probe>, AtomicU64); PLACES]);

impl Counts {
    pub fn new() -> Self {
        Self([const { (AtomicPtr::new(ptr::null_mut()), AtomicU64::new(0)) }; PLACES])
    }

    /// False if the place is another probe's, so that the backend must be called after all.
    #[inline(always)]
    pub fn add(&self, probe: &'static Probe) -> bool {
        let (place, count) = &self.0[probe.id().0 as usize % PLACES];
        let owner = place.load(Relaxed);
        if !ptr::eq(owner, probe) {
            if !owner.is_null() {
                return false;
            }
            // Release: the keeper sees the probe whole.
            place.store(ptr::from_ref(probe).cast_mut(), Release);
        }
        count.store(count.load(Relaxed) + 1, Relaxed);
        true
    }

    pub fn totals(&self) -> impl Iterator<Item = (&'static Probe, u64)> {
        self.0.iter().filter_map(|(place, count)| {
            // SAFETY: a place holds null or a probe, which is never freed.
            Some((unsafe { place.load(Acquire).as_ref() }?, count.load(Relaxed)))
        })
    }
}
