//! Counts the events that cannot be delivered, for each tracer that would have had them.

use super::dispatch::open_half;
use super::route::MAX_TRACERS;
use super::route::ROUTES;
use super::route::Subscription;
use super::source::Filter;
use super::thread::Thread;
use crate::model::probe::Probe;
use crate::model::summary::Loss;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// How many events have fired on threads for whose records there was no memory. Such a thread cannot read the routes,
/// so every tracer counts them all.
pub static WITHOUT_RECORD: AtomicU64 = AtomicU64::new(0);

#[cold]
pub fn count_without_record() {
    WITHOUT_RECORD.fetch_add(1, Relaxed);
}

/// Counts an event that the host has had to give up, once for each tracer of any of these probes.
#[cold]
pub fn count_drop(probes: &[&'static Probe], loss: Loss) {
    count_drop_where(probes, loss, |_| true);
}

/// The same, leaving out each tracer that has a filter which the event would not have passed.
#[cold]
pub fn count_drop_where(probes: &[&'static Probe], loss: Loss, passes: impl Fn(&dyn Filter) -> bool) {
    let Some(thread) = Thread::current() else { return count_without_record() };
    let Some(mut guard) = thread.enter() else { return };
    let mut counted = [false; MAX_TRACERS];
    let routes = guard.routes();
    for subscription in probes.iter().flat_map(|probe| routes.subscriptions(probe.id())) {
        if subscription.calls.is_empty()
            || std::mem::replace(&mut counted[usize::from(subscription.slot)], true)
        {
            continue;
        }
        // SAFETY: the subscription was found under this guard, and the half is this thread's to write.
        unsafe {
            if let Some((_, half)) = open_half(thread, subscription)
                .filter(|(tracer, _)| tracer.filter.as_deref().is_none_or(&passes))
            {
                (*half).tally.offered += 1;
                (*half).tally.lose(loss, 1);
            }
        }
    }
}

/// A probe has fired within a backend's callback. Following it could loop for ever, so it is dropped.
#[cold]
pub(super) fn count_reentry(probe: &Probe) {
    // SAFETY: the thread is under its outer guard.
    ROUTES
        .load()
        .subscriptions(probe.id())
        .iter()
        .for_each(|subscription| unsafe { count_without_lane(subscription, Loss::Reentry) });
}

/// Counts an event as dropped without touching the thread's lane.
///
/// # Safety
/// The thread must be under a guard, and the subscription from routes that it has read since that began.
#[cold]
pub(super) unsafe fn count_without_lane(subscription: &Subscription, loss: Loss) {
    // SAFETY: the caller's promise.
    let tracer = unsafe { &*subscription.tracer };
    if tracer.gate.open_side().is_some() && !subscription.calls.is_empty() {
        tracer.miss(loss, 1);
    }
}
