//! A sampler can say how many events on a thread it will not look at. The count is the core's, so
//! the same events are passed over whether the core does it or a host that asks before it has even
//! made the event.

use super::context::EventContext;
use super::dispatch::open_half;
use super::route::Subscription;
use super::state::TracerState;
use super::thread::Thread;
use crate::event::source::Source;
use crate::model::probe::{Probe, ProbeId};
use std::sync::atomic::Ordering::Relaxed;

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

/// A host's way to a tracer's skips. It fits in 40 bits, and is harmless once the tracer has gone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SkipHandle(pub u64);

impl SkipHandle {
    /// `probe` is any that the tracer has.
    pub fn new(tracer: &TracerState, probe: &Probe) -> Self {
        Self(u64::from(probe.id().0) << 8 | u64::from(tracer.slot.0))
    }

    /// Whether the tracer would look at this thread's next event.
    #[inline]
    pub fn is_due(self) -> bool {
        let slot = usize::from(self.0 as u8);
        // Until the thread has a lane, the count is that of the slot's last tracer.
        Thread::current()
            .is_some_and(|thread| thread.skips[slot].get() == 0 || thread.lanes[slot].load(Relaxed).is_null())
    }

    /// For an event that no other tracer wants: whether it need not be made. That is so if its task is
    /// not one of the tracer's; or if it `may_skip` and does, which counts the event as offered.
    #[inline]
    pub fn rejects(self, task: u64, may_skip: bool) -> bool {
        let ask = || {
            let thread = Thread::current()?;
            let mut guard = thread.enter()?;
            let subscription = guard
                .route(ProbeId((self.0 >> 8) as u32))
                .subscriptions()
                .iter()
                .find(|subscription| subscription.slot == self.0 as u8)?;
            // SAFETY: the subscription was found under this guard, and the half is this thread's to write.
            unsafe {
                let (tracer, half) = open_half(thread, subscription)?;
                if tracer.filter.as_ref().is_some_and(|filter| !filter.admits(task)) {
                    return Some(());
                }
                (may_skip && thread.take_skip(subscription.slot)).then(|| (*half).tally.offered += 1)
            }
        };
        ask().and(Thread::current()).map(|thread| thread.meter.discard(self.0 as u8)).is_some()
    }
}
