//! Takes one event along its probe's route.

use super::counts::count;
use super::firing::Firing;
use super::lane::{Half, Lane};
use super::route::{Step, Stop, Tracking};
use super::thread::{Passage, Thread};
use super::view::Recent;
use crate::board::ROUTES;
use crate::host::{Filter, Source};
use crate::os::stack::{SPARE_BYTES, Spare};
use crate::probe::Probe;
use crate::results::summary::Loss;
use crate::tracer::live::Live;
use tracetap_abi::raw::{TT_KEEP, TT_PASS, tt_status};

/// The stack that an event needs where it reaches a backend: 16 KB for the host, the core and the stock backends,
/// and room for the frame of a signal that comes meanwhile.
pub(crate) const STACK_BUDGET: usize = (16 + 4) << 10;

/// Offers an event to each tracer that wants its probe.
///
/// Each call here is the last thing done, so an event that no backend sees saves no register.
#[inline(always)]
pub fn fire<S: Source>(probe: &'static Probe, source: &S) {
    let Some(thread) = Thread::known() else { return fire_first(probe, source) };
    let Some(mut passage) = thread.enter() else { return reentered(probe) };
    thread.meter.fire();
    match passage.recent(probe.id()) {
        // SAFETY: it has been found within this passage.
        Some(route) => unsafe { follow(passage, &*route, probe, source) },
        None => find_and_follow(passage, probe, source),
    }
}

#[cold]
#[inline(never)]
fn fire_first<S: Source>(probe: &'static Probe, source: &S) {
    if Thread::current().is_some() {
        fire(probe, source);
    }
}

#[cold]
#[inline(never)]
fn find_and_follow<S: Source>(mut passage: Passage<'static>, probe: &'static Probe, source: &S) {
    let route: *const Recent = passage.route(probe.id());
    // SAFETY: it has been found within this passage.
    unsafe { follow(passage, &*route, probe, source) }
}

/// Deals with the event for each saver, and offers it to the other stops.
///
/// # Safety
/// The route must have been found within the passage.
#[inline(always)]
unsafe fn follow<S: Source>(passage: Passage<'static>, route: &Recent, probe: &'static Probe, source: &S) {
    let (thread, mut saved) = (passage.thread, 0);
    while let Some(saver) = route.savers().get(saved)
        && if saver.skips { thread.take_skip(saver.slot) } else { source.weight() == 1.0 }
    {
        if saver.skips || !source.is_counted() {
            // SAFETY: the caller's promise.
            count(unsafe { &*saver.count });
        }
        thread.meter.visit(saver.slot);
        saved += 1;
    }
    if saved < route.stops().len() {
        // SAFETY: the caller's promise.
        unsafe { offer(passage, &route.stops()[saved..], probe, source) };
    }
}

/// Takes the event to each stop, on a stack of which the size is known.
///
/// # Safety
/// The stops must have been found within the passage.
#[inline(never)]
unsafe fn offer<S: Source>(passage: Passage<'static>, stops: &[Stop], probe: &'static Probe, source: &S) {
    let thread = passage.thread;
    // SAFETY: the caller's promise.
    unsafe {
        match thread.stack.get().room() {
            Some(room) => offer_within(room, thread, stops, probe, source),
            None => offer_on_a_spare_stack(thread, stops, probe, source),
        }
    }
}

/// The thread is on a stack that it was not started with, as in a coroutine, and that may be of any size.
///
/// # Safety
/// As for [`offer_within`].
#[cold]
#[inline(never)]
unsafe fn offer_on_a_spare_stack<S: Source>(
    thread: &'static Thread,
    stops: &[Stop],
    probe: &'static Probe,
    source: &S,
) {
    // SAFETY: the caller's promise.
    let offer = |room| unsafe { offer_within(room, thread, stops, probe, source) };
    match thread.spare_stack.take().or_else(Spare::take) {
        Some(mut spare) => {
            spare.run(&mut || offer(SPARE_BYTES));
            thread.spare_stack.set(Some(spare));
        }
        None => offer(0),
    }
}

/// Makes the event that backends are lent, and takes it to each stop that `room` bytes of stack are enough for.
///
/// # Safety
/// The thread must be the caller's, and the stops must have been found within its present passage.
#[inline(always)]
unsafe fn offer_within<S: Source>(
    room: usize,
    thread: &'static Thread,
    stops: &[Stop],
    probe: &'static Probe,
    source: &S,
) {
    // SAFETY: the caller's promise, and it is turned to each tracer before it is used.
    let mut firing = unsafe { Firing::new(thread, probe, source) };
    for stop in stops {
        if room < stop.stack as usize {
            if !(stop.demand.only_counts && source.is_counted()) {
                // SAFETY: the caller's promise.
                unsafe { miss(stop, Loss::Stack) };
            }
            continue;
        }
        // SAFETY: the caller's promise.
        let Some((tracer, half)) = (unsafe { arrive(thread, stop) }) else { continue };
        thread.meter.visit(stop.slot);
        if stop.demand.only_counts && source.is_counted() {
            continue;
        }
        // SAFETY: `arrive` has found them for this thread.
        unsafe { firing.turn_to(tracer, half) };
        let Some(step) = &stop.only_step else {
            visit(&mut firing, stop);
            continue;
        };
        firing.tally().offered += 1;
        // An only step is the first stage's.
        let status = firing.call(step.trace, &Step { stage: 0, ..*step });
        settle(&mut firing, step, status);
        firing.tidy();
    }
}

/// Offers an event to one tracer alone: the one at this address, if it still wants the probe.
pub fn fire_at<S: Source>(address: usize, probe: &'static Probe, source: &S) {
    let Some(thread) = Thread::current() else { return };
    let Some(mut passage) = thread.enter() else { return reentered(probe) };
    let stops = passage.route(probe.id()).stops();
    if let Some(stop) = stops.iter().find(|stop| stop.tracer.addr() == address).map(std::ptr::from_ref) {
        // SAFETY: the stop was found within this passage.
        unsafe { offer(passage, std::slice::from_ref(&*stop), probe, source) };
    }
}

/// The stop's tracer and the half to write, if its gate is open.
///
/// # Safety
/// The stop must have been found within the thread's present passage.
#[inline]
pub(super) unsafe fn arrive<'a>(thread: &Thread, stop: &Stop) -> Option<(&'a Live, *mut Half)> {
    // SAFETY: the tracer outlives the passage, and the thread is our own.
    unsafe {
        let tracer = &*stop.tracer;
        Some((tracer, Lane::half(thread, stop.slot, tracer, tracer.gate.open_side()?)?))
    }
}

#[inline(never)]
fn visit<S: Source>(firing: &mut Firing<S>, stop: &Stop) {
    let source = firing.source;
    let admitted = || firing.tracer().filter.as_deref().is_none_or(|filter| source.passes(filter));
    let offered = match stop.tracking {
        Tracking::None => admitted() && !(stop.demand.skips && firing.is_skipped(stop)),
        Tracking::Opens if source.is_alias() => admitted() && firing.rejoin_call(),
        Tracking::Opens if admitted() => {
            firing.open_call();
            true
        }
        Tracking::Opens => {
            firing.pass_over_call();
            false
        }
        Tracking::Closes => firing.find_call(stop.paired),
    };
    if offered && !stop.steps.is_empty() {
        firing.tally().offered += 1;
        stop.steps.iter().all(|step| take_step(firing, step));
    }
    if stop.tracking == Tracking::Closes {
        firing.close_call();
    }
    firing.tidy();
}

/// Calls one backend, and says whether the event is passed on to the next.
#[inline]
pub(crate) fn take_step<S: Source>(firing: &mut Firing<S>, step: &Step) -> bool {
    let mut status = step.enabled.map_or(TT_PASS, |enabled| firing.call(enabled, step));
    if status == TT_PASS {
        if step.limited && !firing.tracer().spend_event() {
            firing.tally().offered -= 1;
            return false;
        }
        status = firing.call(step.trace, step);
    }
    settle(firing, step, status);
    status == TT_PASS
}

/// Deals with the answer that ends an event's way through a tracer.
#[inline]
pub(crate) fn settle<S: Source>(firing: &mut Firing<S>, step: &Step, status: tt_status) {
    if status != TT_KEEP && status != TT_PASS {
        firing.tracer().fail(step.stage.into(), "it failed, and gave no reason");
    }
}

/// Counts an event that the host has had to give up, once for each tracer of any of these probes.
#[cold]
pub fn forgo(probes: &[&'static Probe], loss: Loss) {
    forgo_where(probes, loss, |_| true);
}

/// The same, leaving out each tracer that has a filter which the event would not have passed.
#[cold]
pub fn forgo_where(probes: &[&'static Probe], loss: Loss, passes: impl Fn(&dyn Filter) -> bool) {
    let Some(thread) = Thread::current() else { return };
    let Some(mut passage) = thread.enter() else { return };
    let mut counted = [false; crate::board::MOST_TRACERS];
    let routes = passage.routes();
    for stop in probes.iter().flat_map(|probe| routes.stops(probe.id())) {
        if stop.steps.is_empty() || std::mem::replace(&mut counted[usize::from(stop.slot)], true) {
            continue;
        }
        // SAFETY: the stop was found within this passage, and the half is this thread's to write.
        unsafe {
            if let Some((_, half)) =
                arrive(thread, stop).filter(|(tracer, _)| tracer.filter.as_deref().is_none_or(&passes))
            {
                (*half).tally.offered += 1;
                (*half).tally.lose(loss, 1);
            }
        }
    }
}

/// A probe has fired within a backend's callback. Following it could loop for ever, so it is dropped.
#[cold]
fn reentered(probe: &Probe) {
    // SAFETY: the thread is within its outer passage.
    ROUTES.load().stops(probe.id()).iter().for_each(|stop| unsafe { miss(stop, Loss::Reentry) });
}

/// Counts an event as dropped without touching the thread's lane.
///
/// # Safety
/// The thread must be within a passage, and the stop from routes that it has read since that began.
#[cold]
unsafe fn miss(stop: &Stop, loss: Loss) {
    // SAFETY: the caller's promise.
    let tracer = unsafe { &*stop.tracer };
    if tracer.gate.open_side().is_some() && !stop.steps.is_empty() {
        tracer.miss(loss, 1);
    }
}
