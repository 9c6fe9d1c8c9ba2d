//! Events that a backend has made for the stages after it: by [editing](edit) one, [holding](hold) one and releasing it
//! later, or [emitting](emit) its own.
//!
//! A stage that holds or emits is a *relay*. The stages after it form a *segment*, which sees the task's events in
//! another order and number than those before. So a segment has its own state for each task, and its own record of open
//! calls. What is known of a call at the start of the pipeline goes along with each event, as its [`CallFacts`].
//!
//! A subscription's calls end at the first relay. That one's [`Onward`] has the next segment's.

pub mod edit;
pub mod emit;
pub mod extensions;
pub mod hold;
mod source;

pub(super) use source::Derived;

use super::calls::{CallFacts, CallRecord};
use super::context::EventContext;
use super::dispatch::{call_backend, call_stage};
use super::source::Source;
use super::tasks::Tasks;
use crate::backend::stage::BackendCall;
use crate::model::probe::Probe;
use crate::model::summary::Loss;
use std::mem;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// What a tracer has for each of its relays.
pub struct Relay {
    /// The state of the segment after it.
    pub tasks: Tasks<CallRecord>,
    /// Whether any stage of that segment pairs calls.
    pub tracks_calls: AtomicBool,
    /// Each task's held events.
    pub queues: Tasks<u64>,
    /// For each probe that it has declared.
    pub emitted: OnceLock<Vec<Onward>>,
}

/// The way on from a relay, for the events of one probe. It lasts as long as the tracer.
pub struct Onward {
    pub probe: &'static Probe,
    /// The number of the segment. That of its relay is one less.
    pub segment: u8,
    pub calls: Vec<BackendCall>,
    /// What those calls, and all later ones, will read.
    pub reads: u32,
    pub arguments: u64,
    /// It is the keeper that fires the probe.
    pub is_the_keeper_s: bool,
}

/// Calls a stage that does more than keep an event or pass it on. Returns whether the next call in its list is to be made.
#[inline(never)]
pub(super) fn call_special_stage<S: Source>(context: &mut EventContext<S>, call: &BackendCall) -> bool {
    // SAFETY: it is null, or the tracer's.
    let (onward, before) =
        (unsafe { call.onward.cast::<Onward>().as_ref() }, (context.field_count, context.edits));
    (context.needs_reset, context.onward, context.was_held) = (true, onward, false);
    let mut passes = call_backend(context, call);
    if call.passes_all {
        (context.field_count, context.edits) = before;
        passes = context.tracer().failure.get().is_none();
    }
    if mem::take(&mut context.lacked_room) {
        context.tally().lose(Loss::Edit, 1);
        passes = false;
    }
    let Some(onward) = onward else { return passes };
    if passes || !context.was_held {
        let facts = context.call_facts(onward.reads);
        if passes { context.go_onward(onward, facts) } else { context.forgo(onward, facts) }
    }
    false
}

impl<'a, S: Source> EventContext<'a, S> {
    fn relay_before(&self, onward: &Onward) -> &'a Relay {
        &self.tracer().relays[usize::from(onward.segment) - 1]
    }

    /// Takes the event through the next segment.
    fn go_onward(&mut self, onward: &Onward, facts: CallFacts) {
        let outer =
            (self.task.take(), self.call.take(), self.segment, self.facts.replace(facts), self.raw.paired);
        (self.segment, self.raw.paired) = (onward.segment, facts.is_paired());
        let is_tracked = self.relay_before(onward).tracks_calls.load(Relaxed) && self.join_call(facts);
        if self.tracer().failure.get().is_none() {
            onward.calls.iter().all(|call| call_stage(self, call));
        }
        if is_tracked && onward.probe.shape.ends_a_call() {
            self.close_call();
        }
        (self.task, self.call, self.segment, self.facts, self.raw.paired) = outer;
    }

    /// The next segment will never see this event. If it ends a call whose entry that has seen, the call is over.
    #[inline]
    fn forgo(&mut self, onward: &Onward, facts: CallFacts) {
        let relay = self.relay_before(onward);
        if onward.probe.shape.ends_a_call() && relay.tracks_calls.load(Relaxed) {
            relay.tasks.hold(self.raw.task, false).iter_mut().for_each(|task| facts.end_in(task.notes()));
        }
    }

    /// Takes another event of the same task through the next segment, within a backend's callback for this one.
    fn run_derived(&mut self, onward: &Onward, source: &Derived, thread: u32, facts: CallFacts) {
        let scratch = self.buffers().1;
        let spare = scratch.spare_fields.pop().unwrap_or_else(super::context::new_fields);
        let (own_fields, made) = (mem::replace(&mut scratch.fields, spare), scratch.made.len());
        // SAFETY: the thread, the tracer and the half are this event's, which waits meanwhile.
        let mut context = unsafe { self.for_another(onward.probe, source) };
        context.raw.thread = thread;
        run(&mut context, onward, facts);
        drop(context);
        let scratch = self.buffers().1;
        let spare = mem::replace(&mut scratch.fields, own_fields);
        scratch.spare_fields.push(spare);
        scratch.made.truncate(made);
    }
}

/// It is not generic, so that the services are made for derived events only once.
#[inline(never)]
fn run(context: &mut EventContext<Derived>, onward: &Onward, facts: CallFacts) {
    context.go_onward(onward, facts);
}
