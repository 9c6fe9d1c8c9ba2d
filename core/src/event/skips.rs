//! A sampler can say how many events on a thread it will not look at. The core counts those down, and calls no
//! backend for them.

use super::context::EventContext;
use super::route::Subscription;
use super::thread::Thread;
use crate::event::source::Source;

impl Thread {
    /// Uses up one of a tracer's skips, if it has any left.
    #[inline]
    pub(super) fn take_skip(&self, slot: u8) -> bool {
        let left = &self.skips[usize::from(slot)];
        left.get().checked_sub(1).map(|fewer| left.set(fewer)).is_some()
    }
}

impl<S: Source> EventContext<'_, S> {
    /// For a subscription that skips: whether this event is passed over.
    #[inline]
    pub fn is_skipped(&mut self, subscription: &Subscription) -> bool {
        let is_skipped = self.thread.take_skip(subscription.slot);
        if is_skipped {
            self.tally().offered += 1;
        } else {
            (self.needs_reset, self.may_skip) = (true, true);
        }
        is_skipped
    }

    pub fn skip(&mut self, count: u64) -> bool {
        let is_able = self.may_skip && self.stage == 0;
        if is_able {
            self.thread.skips[usize::from(self.tracer().slot.0)].set(count);
        }
        is_able
    }
}
