//! A stage: one backend's instance in one pipeline.

use super::monitor::in_backend;
use super::monitor::watched;
use crate::backend::loader::Backend;
use crate::model::description::Description;
use crate::model::probe::Probe;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use tracetap_abi::raw;
use tracetap_abi::raw::tt_bytes;
use tracetap_abi::raw::tt_event;
use tracetap_abi::raw::tt_offer;
use tracetap_abi::raw::tt_status;
use tracetap_abi::raw::tt_test;
use tracetap_abi::raw::tt_value;

pub struct Stage {
    pub backend: &'static Backend,
    pub instance: *mut c_void,
    pub index: u8,
    /// Its tables, among the tracer's.
    pub tables: Range<usize>,
    pub first_task_word: usize,
    pub selections: Vec<Description>,
    /// What it may read of any probe.
    pub reads: u32,
    /// None of the events that it is given goes past it.
    pub keeps_events: bool,
    /// The stack that it takes beyond any backend's share.
    pub extra_stack: usize,
    /// It is to be told of a task's end before that task's state is freed.
    pub awaits_task_end: bool,
    pub derives: Derives,
    /// How many relays come before it.
    pub segment: u8,
    /// It has `pass=true`, so each event goes on, whatever it answers.
    pub passes_all: bool,
}

pub type MemberFilter = unsafe extern "C" fn(*mut c_void, *const tt_event, tt_value, tt_value) -> tt_value;

/// How a backend makes events for the stages after it.
#[derive(Default)]
pub struct Derives {
    pub holds: bool,
    pub holds_by_request: bool,
    pub edits: bool,
    pub emits: Vec<&'static Probe>,
    pub member_filter: Option<MemberFilter>,
}

// SAFETY: the ABI lets any thread use an instance.
unsafe impl Send for Stage {}
// SAFETY: as above.
unsafe impl Sync for Stage {}

pub type Callback = unsafe extern "C" fn(*mut c_void, *mut c_void, *const tt_event) -> tt_status;

/// How to call one stage with the events of one probe.
#[derive(Clone, Copy)]
pub struct BackendCall {
    pub trace: Callback,
    /// Present only if it wants the probe sometimes.
    pub enabled: Option<Callback>,
    pub instance: *mut c_void,
    pub word: u64,
    pub stage: u8,
    /// Reaching it uses up one of the tracer's `max_events`.
    pub limited: bool,
    /// The stage edits events, passes them all, or is a relay.
    pub is_special: bool,
    pub passes_all: bool,
    /// For a relay, the calls after it, which the event path knows the type of. Otherwise null.
    pub onward: *const c_void,
}

// SAFETY: the ABI lets any thread use a backend's instance.
unsafe impl Send for BackendCall {}
// SAFETY: as above.
unsafe impl Sync for BackendCall {}

/// What a backend that wants a probe has said of it.
pub struct Answer {
    pub backend_call: BackendCall,
    pub reads: u32,
    pub arguments: u64,
    pub promises: u32,
}

impl Answer {
    /// In place of `promises`: it makes none, since it is not called.
    pub const UNWANTED: u32 = 1 << 31 | raw::TT_ONLY_COUNTS;

    /// For a stage that passes every event on, and does not want these.
    pub fn unwanted(stage: &Stage) -> Self {
        extern "C" fn let_by(_: *mut c_void, _: *mut c_void, _: *const tt_event) -> tt_status {
            raw::TT_PASS
        }
        Self {
            backend_call: BackendCall { trace: let_by, ..stage.backend_call() },
            reads: 0,
            arguments: 0,
            promises: Self::UNWANTED,
        }
    }
}

/// `raw` comes first, so a backend's pointer to that is a pointer to this.
#[repr(C)]
struct OfferContext {
    raw: tt_offer,
    failure: String,
}

/// A backend makes its test itself too, and no host has a cheaper place for it.
extern "C" fn require(_: *mut tt_offer, _: *const tt_test) {}

unsafe extern "C" fn fail(offer: *mut tt_offer, message: tt_bytes) {
    // SAFETY: a backend passes back the offer that it was lent, and lends the message.
    unsafe {
        (*offer.cast::<OfferContext>()).failure =
            String::from_utf8_lossy(message.get().unwrap_or_default()).into()
    }
}

impl Stage {
    /// Calls one of its functions off the event path, so that it can be named if it does not return.
    pub fn call<T>(&self, function: &'static str, call: impl FnOnce() -> T) -> T {
        in_backend(self.backend.name.as_str(), function, call)
    }

    /// Whether it holds or emits events.
    pub fn is_relay(&self) -> bool {
        self.derives.holds || !self.derives.emits.is_empty()
    }

    pub fn ends_the_pipeline(&self) -> bool {
        self.keeps_events && !self.is_relay()
    }

    pub fn selects(&self, probe: &Probe) -> bool {
        self.selections.iter().any(|selection| selection.matches(probe))
    }

    /// A call that calls this stage, with no word and no limit.
    pub fn backend_call(&self) -> BackendCall {
        let trace = self.backend.table.trace.expect("the loader refuses a table with no trace");
        BackendCall {
            trace,
            enabled: None,
            instance: self.instance,
            word: 0,
            stage: self.index,
            limited: false,
            is_special: self.derives.edits || self.passes_all || self.is_relay(),
            passes_all: self.passes_all,
            onward: ptr::null(),
        }
    }

    /// Offers the backend a probe.
    pub fn ask(&self, probe: &'static Probe, circumstances: u64) -> Result<Option<Answer>, String> {
        let selections: Vec<u32> = (0..)
            .zip(&self.selections)
            .filter(|(_, selection)| selection.matches(probe))
            .map(|(number, _)| number)
            .collect();
        let raw = tt_offer {
            size: size_of::<tt_offer>() as u32,
            selection_count: selections.len() as u32,
            selections: selections.as_ptr(),
            probe: &probe.raw,
            fail,
            interest: raw::TT_ALWAYS,
            reads: raw::TT_READS_TIME | raw::TT_READS_CALLS,
            arguments: u64::MAX,
            word: 0,
            promises: 0,
            require,
            circumstances,
        };
        let mut lent = OfferContext { raw, failure: String::new() };
        // SAFETY: the instance is this backend's, and the offer outlives the call.
        let call =
            || self.backend.table.probe.map(|ask| unsafe { ask(self.instance, (&raw mut lent).cast()) });
        let status = self.call("probe", call);
        if status.is_some_and(|status| status != raw::TT_OK) {
            return Err(Some(lent.failure)
                .filter(|why| !why.is_empty())
                .unwrap_or_else(|| format!("it failed on {}", probe.full_name)));
        }
        let tt_offer { interest, reads, arguments, word, promises, .. } = lent.raw;
        if interest > raw::TT_ALWAYS {
            return Err("it answered an offer with an interest that this tracetap does not have".into());
        }
        let enabled = self.backend.table.enabled.filter(|_| interest == raw::TT_SOMETIMES);
        Ok((interest != raw::TT_NEVER).then(|| Answer {
            backend_call: BackendCall { enabled, word, ..self.backend_call() },
            reads,
            arguments,
            promises,
        }))
    }

    /// The state for each half of a new lane.
    pub fn thread_states(&self) -> Option<[*mut c_void; 2]> {
        let Some(create) = self.backend.table.thread_create else { return Some([ptr::null_mut(); 2]) };
        // SAFETY: the instance is this backend's.
        let create = || Some(unsafe { create(self.instance) }).filter(|state| !state.is_null());
        let create = || self.call("thread_create", create);
        let first = create()?;
        Some([first, if self.backend.table.collect.is_some() { create()? } else { first }])
    }

    /// # Safety
    /// They must be from [`Self::thread_states`], and never be used again.
    pub unsafe fn destroy_thread_states(&self, [first, second]: [*mut c_void; 2]) {
        let states = [Some(first), (second != first).then_some(second)];
        for (destroy, state) in
            states.into_iter().filter_map(|state| self.backend.table.thread_destroy.zip(state))
        {
            // SAFETY: the caller's promise.
            self.call("thread_destroy", || unsafe { destroy(self.instance, state) });
        }
    }
}

impl Drop for Stage {
    /// Whoever lets go of a tracer last does this, and may be one of the program's threads. If there is no thread
    /// to do it on, the instance is leaked.
    fn drop(&mut self) {
        let (backend, instance) = (self.backend, self.instance.expose_provenance());
        if let Some(destroy) = backend.table.destroy {
            // SAFETY: the instance is this backend's, and is not used again.
            let destroy = move || unsafe { destroy(ptr::with_exposed_provenance_mut(instance)) };
            let _ = watched(move || in_backend(backend.name.as_str(), "destroy", destroy));
        }
    }
}
