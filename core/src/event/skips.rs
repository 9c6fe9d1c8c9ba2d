//! A sampler can say how many events on a thread it will not look at. The core counts those down, and calls no
//! backend for them.

use super::context::EventContext;
use super::lane::Lane;
use super::route::Subscription;
use crate::event::source::Source;
use std::cell::Cell;

/// Uses up one skip, if any is left.
#[inline(always)]
pub fn take(left: &Cell<u64>) -> bool {
    left.get().checked_sub(1).map(|fewer| left.set(fewer)).is_some()
}

impl<S: Source> EventContext<'_, S> {
    /// For a subscription that skips: whether this event is passed over.
    #[inline]
    pub fn is_skipped(&mut self, subscription: &Subscription) -> bool {
        // SAFETY: this is the record's own thread, in an event.
        let left = unsafe {
            Lane::of(self.thread, subscription.slot)
                .and_then(|lane| lane.counts.skips_left(self.probe.id(), subscription))
        };
        let is_skipped = left.is_some_and(take);
        if is_skipped {
            self.tally().offered += 1;
        } else {
            (self.needs_reset, self.skips_left) = (true, left);
        }
        is_skipped
    }

    pub fn revision(&self) -> u64 {
        let tracer = self.tracer();
        // SAFETY: this is the record's own thread, in an event.
        unsafe {
            Lane::of(self.thread, tracer.slot.0).map_or(0, |lane| lane.counts.catch_up(&tracer.revision))
        }
    }

    pub fn skip(&mut self, count: u64) -> bool {
        self.skips_left.filter(|_| self.stage == 0).map(|left| left.set(count)).is_some()
    }
}
