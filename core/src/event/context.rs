//! The event that backends are lent: the ABI's struct, and behind it what the core needs to answer
//! their questions. One is made for each event, on the stack, and serves every tracer.

use super::calls::CallFacts;
use super::clock::Clock;
use super::derive::Onward;
use super::lane::Half;
use super::patches::Patch;
use super::services;
use super::state::TracerState;
use super::tasks::{TaskEntry, Tasks};
use super::thread::Thread;
use crate::backend::stage::BackendCall;
use crate::backend::stage::Callback;
use crate::event::source::Source;
use crate::model::pipeline::MAX_STAGES;
use crate::model::probe::Probe;
use crate::model::summary::Loss;
use crate::model::summary::Tally;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::raw::tt_event;
use tracetap_abi::raw::tt_field;
use tracetap_abi::raw::tt_status;
use tracetap_abi::raw::tt_value;

/// The fields that backends have added to one event, and their texts.
pub struct Fields {
    pub all: [tt_field; 8],
    pub text: [u8; 2048],
}

#[cold]
#[inline(never)]
pub fn new_fields() -> Box<Fields> {
    Box::new(Fields { all: [tt_field { name: ptr::null(), value: tt_value::default() }; 8], text: [0; 2048] })
}

/// A thread's working space, so that no event needs any of its own.
pub struct Scratch {
    clock: Clock,
    pub fields: Box<Fields>,
    /// For the events that are derived within another.
    #[expect(clippy::vec_box, reason = "a field's text must not move")]
    pub spare_fields: Vec<Box<Fields>>,
    /// The values that backends have [made](super::derive::edit) in this event.
    pub made: Vec<u64>,
    /// An event that is being [held](super::derive::hold), before it is known to fit.
    pub record: Vec<u64>,
    /// A key, as [`super::keys`] spells it.
    pub key: Vec<u64>,
    /// A row's label or a record, before it is known to fit.
    pub bytes: Vec<u8>,
    /// One value's text.
    pub text: Box<[u8]>,
}

impl Default for Scratch {
    fn default() -> Self {
        Self {
            clock: Clock::default(),
            fields: new_fields(),
            spare_fields: Vec::new(),
            made: Vec::new(),
            record: Vec::new(),
            key: Vec::with_capacity(64),
            bytes: Vec::new(),
            text: vec![0; 64 << 10].into(),
        }
    }
}

/// `raw` comes first, so a backend's pointer to that is a pointer to this.
#[repr(C)]
pub struct EventContext<'a, S> {
    pub raw: tt_event,
    pub source: &'a S,
    pub probe: &'static Probe,
    pub(super) thread: &'static Thread,
    tracer: *const TracerState,
    half: *mut Half,
    /// 0 until someone asks.
    time: u64,
    pub stage: u8,
    /// Whether any of the members below, the weight or the pairing needs putting back.
    pub needs_reset: bool,
    /// If the present subscription is one that skips, its count.
    pub skips_left: Option<&'a std::cell::Cell<u64>>,
    pub field_count: usize,
    pub field_text_used: usize,
    /// The task's entry in the present tracer's table, once it has been needed.
    pub task: Option<TaskEntry<'a>>,
    /// The call that this event opens or closes, if the tracer keeps track of it.
    pub call: Option<super::calls::Call>,
    /// The arguments and fields that have been replaced.
    pub edits: Option<&'a Patch<'a>>,
    /// If the present stage is a [relay](super::derive), the way on from it.
    pub onward: Option<&'a Onward>,
    /// After a relay, what was known of the event's call before it.
    pub facts: Option<CallFacts>,
    /// How many relays come before the present stage.
    pub segment: u8,
    /// The present stage has held the event; and it has asked for a value for which there was no room.
    pub was_held: bool,
    pub lacked_room: bool,
}

impl<'a, S: Source> EventContext<'a, S> {
    /// # Safety
    /// `thread` must be the caller's own record, and [`Self::set_tracer`] must be called before anything else.
    #[inline(always)]
    pub unsafe fn new(thread: &'static Thread, probe: &'static Probe, source: &'a S) -> Self {
        let raw = tt_event {
            size: size_of::<tt_event>() as u32,
            thread: thread.id(),
            core: services::table::<S>(),
            probe: &probe.raw,
            word: 0,
            task: source.task_id(),
            weight: source.weight(),
            paired: false,
            times: 1,
        };
        let (tracer, half) = (ptr::null(), ptr::null_mut());
        Self {
            raw,
            source,
            probe,
            thread,
            tracer,
            half,
            time: 0,
            stage: 0,
            needs_reset: false,
            skips_left: None,
            field_count: 0,
            field_text_used: 0,
            task: None,
            call: None,
            edits: None,
            onward: None,
            facts: None,
            segment: 0,
            was_held: false,
            lacked_room: false,
        }
    }

    /// Another event, for the same tracer on the same thread.
    ///
    /// # Safety
    /// This one must not be used while that lives.
    pub(super) unsafe fn for_another<'b, T: Source>(
        &self,
        probe: &'static Probe,
        source: &'b T,
    ) -> EventContext<'b, T> {
        // SAFETY: the caller's promise.
        let context = unsafe { EventContext::new(self.thread, probe, source) };
        EventContext { tracer: self.tracer, half: self.half, ..context }
    }

    /// Turns to the next tracer.
    ///
    /// # Safety
    /// `half` must be from `Lane::half` for that tracer, and this thread's alone until the next turn.
    #[inline]
    pub unsafe fn set_tracer(&mut self, tracer: &'a TracerState, half: *mut Half) {
        (self.tracer, self.half) = (tracer, half);
    }

    /// Undoes what one tracer did to the event, before the next sees it.
    #[inline]
    pub fn reset(&mut self) {
        if self.needs_reset {
            self.reset_all();
        }
    }

    #[inline(never)]
    fn reset_all(&mut self) {
        (self.needs_reset, self.skips_left) = (false, None);
        (self.raw.weight, self.raw.paired) = (self.source.weight(), false);
        (self.field_count, self.field_text_used, self.task, self.call) = (0, 0, None, None);
        (self.edits, self.onward) = (None, None);
        self.buffers().1.made.clear();
    }

    /// Calls a backend with its state for this thread.
    #[inline]
    pub fn call(&mut self, callback: Callback, backend_call: &BackendCall) -> tt_status {
        let state = self.half().states[usize::from(backend_call.stage) % MAX_STAGES];
        self.call_with(callback, backend_call, state)
    }

    #[inline]
    pub fn call_with(
        &mut self,
        callback: Callback,
        backend_call: &BackendCall,
        state: *mut c_void,
    ) -> tt_status {
        (self.stage, self.raw.word) = (backend_call.stage, backend_call.word);
        // SAFETY: the instance and the state are this backend's, and the event outlives the call.
        unsafe { callback(backend_call.instance, state, ptr::from_mut(self).cast()) }
    }

    #[inline]
    pub fn tracer(&self) -> &'a TracerState {
        // SAFETY: set by `set_tracer`, before anything else is done.
        unsafe { &*self.tracer }
    }

    #[inline]
    pub fn half(&mut self) -> &mut Half {
        self.buffers().0
    }

    #[inline]
    pub fn buffers(&mut self) -> (&mut Half, &mut Scratch) {
        // SAFETY: both are this thread's alone while it is in the event, and it is in only one.
        unsafe { (&mut *self.half, &mut *self.thread.scratch.get()) }
    }

    #[inline]
    pub fn tally(&mut self) -> &mut Tally {
        &mut self.half().tally
    }

    #[inline]
    pub fn time(&mut self) -> u64 {
        if self.time == 0 {
            self.time = self.source.time().unwrap_or_else(|| self.buffers().1.clock.now());
        }
        self.time
    }

    /// Uses up one of the tracer's `max_events`. If there was none left, the event does not count as offered.
    pub fn spend(&mut self) -> bool {
        let is_left = self.tracer().spend_event();
        self.tally().offered = self.tally().offered.saturating_sub((!is_left).into());
        is_left
    }

    /// The task's entry in the present segment's table. A failure to create one is a counted drop.
    #[inline]
    pub fn hold_task(&mut self, create: bool) -> Option<&mut TaskEntry<'a>> {
        if self.task.is_none() {
            (self.needs_reset, self.task) =
                (true, self.task_entry(self.tracer().tasks_of(self.segment), create, Loss::TaskState));
        }
        self.task.as_mut()
    }

    #[inline]
    pub(super) fn task_entry<N>(
        &mut self,
        table: &'a Tasks<N>,
        create: bool,
        loss: Loss,
    ) -> Option<TaskEntry<'a, N>> {
        if self.source.is_deferred() {
            self.tally().lose(Loss::Deferred, create.into());
            return None;
        }
        let (tracer, mut entry) = (self.tracer(), table.hold(self.raw.task, create));
        if create && entry.is_none() && tracer.may_reuse_tasks.load(Relaxed) {
            entry = table.take_over(self.raw.task, S::has_ended);
        }
        if create && entry.as_ref().is_none_or(|task| task.is_new && table.is_crowded(task)) {
            tracer.wake_keeper();
        }
        if create && entry.is_none() {
            self.tally().lose(loss, 1);
        }
        entry
    }
}
