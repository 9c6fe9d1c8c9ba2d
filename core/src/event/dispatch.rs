//! Takes one event from the host to the backends of each tracer that wants it.
//!
//! 1. [`fire`] marks the thread as being in an event, and finds the probe's *subscriptions*: one for each tracer
//!    that wants the probe.
//! 2. [`deliver`] handles the subscriptions that need no backend, because the tracer only counts the event or its
//!    sampler is skipping it. Most events end there.
//! 3. [`call_tracers`] takes the event to each of the other tracers, and [`run_pipeline`] through that one's stages.
//!
//! All of it runs on the traced program's threads. The functions are split, and marked for inlining or against it,
//! so that an event which ends at step 2 saves no register.

use super::context::EventContext;
use super::counts::count;
use super::derive;
use super::drops;
use super::lane::Half;
use super::lane::Lane;
use super::route::Subscription;
use super::route::Tracking;
use super::route_cache::CachedRoute;
use super::route_cache::FastCount;
use super::skips;
use super::source::Source;
use super::state::TracerState;
use super::thread::EventGuard;
use super::thread::Thread;
use crate::backend::stage::BackendCall;
use crate::model::probe::Probe;
use crate::model::summary::Loss;
use crate::sys::stack::SPARE_BYTES;
use crate::sys::stack::SpareStack;
use std::ptr;
use std::slice;
use tracetap_abi::raw::TT_KEEP;
use tracetap_abi::raw::TT_PASS;
use tracetap_abi::raw::tt_status;

/// The stack that an event needs where it reaches a backend: 16 KB for the host, the core and the stock backends,
/// and room for the frame of a signal that comes meanwhile.
pub(crate) const STACK_BUDGET: usize = (16 + 4) << 10;

/// Gives an event to each tracer that wants its probe.
#[inline(always)]
pub fn fire<S: Source>(probe: &'static Probe, source: &S) {
    let Some(thread) = Thread::known() else { return fire_on_new_thread(probe, source) };
    // No tracer's state is freed while the guard lives. If there is one already, a backend has caused this event.
    let Some(mut guard) = thread.enter() else { return drops::count_reentry(probe) };
    thread.meter.fire(source.cost());
    match guard.cached_route(probe.id()) {
        // SAFETY: the route was found under this guard.
        Some(route) => unsafe { deliver(guard, &*route, probe, source) },
        None => look_up_and_deliver(guard, probe, source),
    }
}

#[cold]
#[inline(never)]
fn fire_on_new_thread<S: Source>(probe: &'static Probe, source: &S) {
    // This makes the thread's record, unless there is no memory, or the process is the child of a `fork`.
    match Thread::current() {
        Some(_) => fire(probe, source),
        None => drops::count_without_record(),
    }
}

#[cold]
#[inline(never)]
fn look_up_and_deliver<S: Source>(mut guard: EventGuard<'static>, probe: &'static Probe, source: &S) {
    let route: *const CachedRoute = guard.route(probe.id());
    // SAFETY: the route was found under this guard.
    unsafe { deliver(guard, &*route, probe, source) }
}

/// Does what [`fire`] would, if that is only to count the event, so that a host need not make one. False if it has
/// done nothing. `cost` is as for [`Source::cost`].
#[inline(always)]
pub fn try_count(probe: &'static Probe, cost: u32) -> bool {
    let Some(thread) = probe.may_be_only_counted().then(Thread::known).flatten() else { return false };
    let Some(mut guard) = thread.enter() else { return false };
    // SAFETY: the route was found under this guard.
    let Some(route) = guard.cached_route(probe.id()).map(|route| unsafe { &*route }) else { return false };
    // SAFETY: as above.
    let (all, skips_left) = (route.fast_counts(), |fast: &FastCount| unsafe { fast.skips_left.as_ref() });
    if all.len() < route.subscriptions().len()
        || all.iter().filter_map(skips_left).any(|left| left.get() == 0)
    {
        return false;
    }
    thread.meter.fire(cost);
    for fast in all {
        skips_left(fast).map(skips::take);
        // SAFETY: as above.
        count(unsafe { &*fast.count });
        thread.meter.visit(fast.slot, cost);
    }
    true
}

/// Gives an event to one tracer alone: the one at this address, if it still wants the probe.
pub fn fire_at<S: Source>(address: usize, probe: &'static Probe, source: &S) {
    let Some(thread) = Thread::current() else { return drops::count_without_record() };
    let Some(mut guard) = thread.enter() else { return drops::count_reentry(probe) };
    let mut subscriptions = guard.route(probe.id()).subscriptions().iter();
    if let Some(found) = subscriptions.find(|its| its.tracer.addr() == address).map(ptr::from_ref) {
        // SAFETY: the subscription was found under this guard.
        unsafe { call_tracers(guard, slice::from_ref(&*found), probe, source) };
    }
}

/// Counts the event for each tracer that needs no more than that, and calls the others.
///
/// Those tracers' subscriptions come first in a route, and the cache has a pointer straight to each one's counter.
///
/// # Safety
/// The route must have been found under the guard.
#[inline(always)]
unsafe fn deliver<S: Source>(
    guard: EventGuard<'static>,
    route: &CachedRoute,
    probe: &'static Probe,
    source: &S,
) {
    let (thread, mut done) = (guard.thread, 0);
    while let Some(fast) = route.fast_counts().get(done) {
        // SAFETY: the caller's promise.
        let skips_left = unsafe { fast.skips_left.as_ref() };
        // A sampler that has no skips left wants this event, and a plain counter cannot hold a weight.
        if !skips_left.map_or_else(|| source.weight() == 1.0, skips::take) {
            break;
        }
        // If the host has counted the event itself, the tracer gets it from the host's total.
        if skips_left.is_some() || !source.is_counted() {
            // SAFETY: the caller's promise.
            count(unsafe { &*fast.count });
        }
        thread.meter.visit(fast.slot, source.cost());
        done += 1;
    }
    if done < route.subscriptions().len() {
        // SAFETY: the caller's promise.
        unsafe { call_tracers(guard, &route.subscriptions()[done..], probe, source) };
    }
}

/// Calls each tracer's backends, on a stack whose size is known.
///
/// # Safety
/// The subscriptions must have been found under the guard.
#[inline(never)]
unsafe fn call_tracers<S: Source>(
    guard: EventGuard<'static>,
    subscriptions: &[Subscription],
    probe: &'static Probe,
    source: &S,
) {
    let thread = guard.thread;
    // SAFETY: the caller's promise.
    unsafe {
        match thread.stack.get().room() {
            Some(room) => call_each(room, thread, subscriptions, probe, source),
            None => call_each_on_spare_stack(thread, subscriptions, probe, source),
        }
    }
}

/// The thread is not on the stack that it was started with, as in a coroutine, so this one may be of any size.
///
/// # Safety
/// As for [`call_each`].
#[cold]
#[inline(never)]
unsafe fn call_each_on_spare_stack<S: Source>(
    thread: &'static Thread,
    subscriptions: &[Subscription],
    probe: &'static Probe,
    source: &S,
) {
    // SAFETY: the caller's promise.
    let call = |room| unsafe { call_each(room, thread, subscriptions, probe, source) };
    match thread.spare_stack.take().or_else(SpareStack::take) {
        Some(mut spare) => {
            spare.run(&mut || call(SPARE_BYTES));
            thread.spare_stack.set(Some(spare));
        }
        None => call(0),
    }
}

/// Makes the event that backends see, and takes it to each tracer for which `room` bytes of stack are enough.
///
/// # Safety
/// The thread must be the caller's, and the subscriptions must have been found under its present guard.
#[inline(always)]
unsafe fn call_each<S: Source>(
    room: usize,
    thread: &'static Thread,
    subscriptions: &[Subscription],
    probe: &'static Probe,
    source: &S,
) {
    // SAFETY: the caller's promise, and `set_tracer` is called before it is used.
    let mut context = unsafe { EventContext::new(thread, probe, source) };
    for subscription in subscriptions {
        let is_counted_by_host = || subscription.demand.only_counts && source.is_counted();
        if room < subscription.stack as usize {
            if !is_counted_by_host() {
                // SAFETY: the caller's promise.
                unsafe { drops::count_without_lane(subscription, Loss::Stack) };
            }
            continue;
        }
        // SAFETY: the caller's promise.
        let Some((tracer, half)) = (unsafe { open_half(thread, subscription) }) else { continue };
        thread.meter.visit(subscription.slot, source.cost());
        if is_counted_by_host() {
            continue;
        }
        // SAFETY: `open_half` has found them for this thread.
        unsafe { context.set_tracer(tracer, half) };
        match &subscription.only_call {
            // What `run_pipeline` comes to for one backend that wants every event. That backend is stage 0, and
            // saying so here lets the compiler find its state with no arithmetic.
            Some(call) => {
                context.tally().offered += 1;
                let status = context.call(call.trace, &BackendCall { stage: 0, ..*call });
                check_status(&mut context, call, status);
                context.reset();
            }
            None => run_pipeline(&mut context, subscription),
        }
    }
}

/// A subscription's tracer, and the buffers in which this thread is to write for it. `None` if the tracer has not
/// started, or has stopped.
///
/// # Safety
/// The subscription must have been found under the thread's present guard.
#[inline]
pub(super) unsafe fn open_half<'a>(
    thread: &Thread,
    subscription: &Subscription,
) -> Option<(&'a TracerState, *mut Half)> {
    // SAFETY: the tracer outlives the guard, and the thread is our own.
    unsafe {
        let tracer = &*subscription.tracer;
        Some((tracer, Lane::half(thread, subscription.slot, tracer, tracer.gate.open_side()?)?))
    }
}

/// Takes the event through one tracer: its filter, its record of open calls, and then each of its stages.
#[inline(never)]
fn run_pipeline<S: Source>(context: &mut EventContext<S>, subscription: &Subscription) {
    let source = context.source;
    let passes_filter = || context.tracer().filter.as_deref().is_none_or(|filter| source.passes(filter));
    let is_offered = match subscription.tracking {
        Tracking::None => passes_filter() && !(subscription.demand.skips && context.is_skipped(subscription)),
        Tracking::Opens if source.is_alias() => passes_filter() && context.rejoin_call(),
        Tracking::Opens if passes_filter() => {
            context.open_call(subscription.keeps_time);
            true
        }
        Tracking::Opens => {
            context.ignore_call();
            false
        }
        // A return is offered only if its entry passed the filter.
        Tracking::Closes => context.find_call(subscription.paired),
    };
    if is_offered && !subscription.calls.is_empty() && (!subscription.adds_request || context.add_request()) {
        context.tally().offered += 1;
        source.reveal(subscription.reveals);
        subscription.calls.iter().all(|call| call_stage(context, call));
        source.reveal(false);
    }
    if subscription.tracking == Tracking::Closes {
        context.close_call();
    }
    context.reset();
}

/// Returns whether the event goes on to the next call in this one's list.
#[inline]
pub(crate) fn call_stage<S: Source>(context: &mut EventContext<S>, call: &BackendCall) -> bool {
    if call.is_special { derive::call_special_stage(context, call) } else { call_backend(context, call) }
}

/// Calls one backend's `enabled` and then its `trace`. Returns whether it has passed the event on.
#[inline]
pub(super) fn call_backend<S: Source>(context: &mut EventContext<S>, call: &BackendCall) -> bool {
    let mut status = call.enabled.map_or(TT_PASS, |enabled| context.call(enabled, call));
    if status == TT_PASS {
        if call.limited && !context.spend() {
            return false;
        }
        status = context.call(call.trace, call);
    }
    check_status(context, call, status);
    status == TT_PASS
}

/// Stops the tracer if a backend has failed. If the backend has given a reason, that one is kept.
#[inline]
pub(crate) fn check_status<S: Source>(context: &mut EventContext<S>, call: &BackendCall, status: tt_status) {
    if status != TT_KEEP && status != TT_PASS {
        context.tracer().fail(call.stage.into(), "it failed, and gave no reason");
    }
}
