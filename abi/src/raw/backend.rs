//! The table that a backend exports.

use super::{tt_event, tt_offer, tt_setup};
use std::ffi::{c_char, c_void};

/// The version of this ABI. A core refuses a backend of any other.
pub const TT_ABI_VERSION: u32 = 1;

/// What a callback answers.
pub type tt_status = i32;
/// The callback did its work.
pub const TT_OK: tt_status = 0;
/// From `trace` or `enabled`: the event goes no further down the pipeline.
pub const TT_KEEP: tt_status = 0;
/// From `trace`: the event goes on to the next backend. From `enabled`: call `trace`.
pub const TT_PASS: tt_status = 1;
/// The backend cannot go on, and has said why with `fail`. Its tracer stops; others do not.
pub const TT_FAIL: tt_status = -1;

/// An option that a backend takes. The core refuses any option that is not declared.
#[repr(C)]
pub struct tt_option {
    /// `sizeof(tt_option)`.
    pub size: u32,
    /// Whether the option may be given more than once.
    pub repeatable: bool,
    /// The word before the `=`.
    pub name: *const c_char,
    /// One line for the user.
    pub about: *const c_char,
}

/// A backend: what `tracetap_backend()` returns. Every function but `trace` may be NULL.
///
/// `instance` is what `create` made, one for each use of the backend in a pipeline. `thread` is
/// what `thread_create` made, and is never used by two threads at once. "The keeper" is a thread
/// of the tracer's own, where blocking does not hold up the traced program; a call that takes ten
/// seconds there fails the tracer. "The event path" is the traced program's threads, many at once: do
/// not block, lock or allocate there.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tt_backend {
    /// `sizeof(tt_backend)`.
    pub size: u32,
    /// `TT_ABI_VERSION`.
    pub abi_version: u32,
    /// The name in messages.
    pub name: *const c_char,
    /// One line for the user.
    pub about: *const c_char,
    /// The options, ended by NULL; or NULL for none.
    pub options: *const *const tt_option,
    /// On the keeper, before anything else. After `TT_FAIL` nothing else is called.
    pub create: Option<unsafe extern "C" fn(setup: *mut tt_setup, instance: *mut *mut c_void) -> tt_status>,
    /// On any thread, at attach and when a probe appears later; perhaps twice for one probe.
    /// Without it the backend gets every event, and may read its arguments.
    pub probe: Option<unsafe extern "C" fn(instance: *mut c_void, offer: *mut tt_offer) -> tt_status>,
    /// On the event path, before `trace`, for the probes answered with `TT_SOMETIMES`.
    pub enabled: Option<
        unsafe extern "C" fn(instance: *mut c_void, thread: *mut c_void, event: *const tt_event) -> tt_status,
    >,
    /// On the event path. The event and its values are borrowed until it returns.
    pub trace: Option<
        unsafe extern "C" fn(instance: *mut c_void, thread: *mut c_void, event: *const tt_event) -> tt_status,
    >,
    /// On a traced thread, before its first event. NULL is a failure. The state may later serve
    /// another thread, when the first has ended.
    pub thread_create: Option<unsafe extern "C" fn(instance: *mut c_void) -> *mut c_void>,
    /// After `finish`, for each state that `thread_create` made.
    pub thread_destroy: Option<unsafe extern "C" fn(instance: *mut c_void, thread: *mut c_void)>,
    /// On the keeper, to read and reset a thread's state: as the tracer starts, at least twice a second,
    /// before results are read, and before `finish`. A backend that has `collect` gets two states for
    /// each thread, the keeper included; the thread writes one while the keeper collects the other.
    pub collect: Option<
        unsafe extern "C" fn(instance: *mut c_void, thread: *mut c_void, event: *const tt_event) -> tt_status,
    >,
    /// On the keeper, some time after a task that has state ends, and before that state is freed.
    /// `event->task` is the task.
    pub task_end: Option<unsafe extern "C" fn(instance: *mut c_void, event: *const tt_event) -> tt_status>,
    /// On the keeper, after the last event: flush, join threads, and report.
    pub finish: Option<unsafe extern "C" fn(instance: *mut c_void, event: *const tt_event) -> tt_status>,
    /// On any thread, last. If the attach was refused, `finish` has not been called.
    pub destroy: Option<unsafe extern "C" fn(instance: *mut c_void)>,
    /// On any thread: the table of the named extension, or NULL.
    pub extension: Option<unsafe extern "C" fn(name: *const c_char) -> *const c_void>,
}
