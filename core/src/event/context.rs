//! The event that backends are lent: the ABI's struct, and behind it what the core needs to answer
//! their questions. One is made for each event, on the stack, and serves every tracer.

use super::clock::Clock;
use super::lane::Half;
use super::services;
use super::state::TracerState;
use super::tasks::TaskEntry;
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

/// A thread's working space, so that no event needs any of its own.
pub struct Scratch {
    clock: Clock,
    pub fields: [tt_field; 8],
    pub field_text: [u8; 2048],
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
            fields: [tt_field { name: ptr::null(), value: tt_value::default() }; 8],
            field_text: [0; 2048],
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
        }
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

    /// The task's entry in the tracer's table. A failure to create one is a counted drop.
    pub fn hold_task(&mut self, create: bool) -> Option<&mut TaskEntry<'a>> {
        if S::DEFERRED {
            self.tally().lose(Loss::Deferred, create.into());
        } else if self.task.is_none() {
            self.needs_reset = true;
            let tracer = self.tracer();
            self.task = tracer.tasks.hold(self.raw.task, create);
            if create && self.task.is_none() && tracer.may_reuse_tasks.load(Relaxed) {
                self.task = tracer.tasks.take_over(self.raw.task, S::has_ended);
            }
            if create && self.task.as_ref().is_none_or(|task| task.is_new && tracer.tasks.is_crowded(task)) {
                tracer.wake_keeper();
            }
            if create && self.task.is_none() {
                self.tally().lose(Loss::TaskState, 1);
            }
        }
        self.task.as_mut()
    }
}
