//! An event, and all that a backend can do with one.

use super::{tt_bytes, tt_field, tt_probe, tt_value};
use std::ffi::c_char;

/// One firing of a probe. `collect`, `task_end` and `finish` get one too, without arguments, so
/// that they can report.
#[repr(C)]
pub struct tt_event {
    /// `sizeof(tt_event)`.
    pub size: u32,
    /// The operating system's number for the thread.
    pub thread: u32,
    /// The functions on an event.
    pub core: *const tt_core,
    /// What fired.
    pub probe: *const tt_probe,
    /// What the backend answered to the offer of this probe.
    pub word: u64,
    /// The task's number: never 0, and no other living task's.
    pub task: u64,
    /// How many events this one stands for: 1 unless it has been sampled.
    pub weight: f64,
    /// Given `TT_READS_CALLS`: on an entry, that the tracer will see the call end; on a return or
    /// an exception, that the tracer has the entry probe too.
    pub paired: bool,
    /// How many events this is: 1 unless the backend has promised `TT_ONLY_COUNTS`.
    pub times: u64,
}

/// The functions on an event. Call them only within the callback that was lent the event, on its
/// thread. None blocks. None copies or formats anything but what it is asked for.
#[repr(C)]
pub struct tt_core {
    /// `sizeof(tt_core)`.
    pub size: u32,

    /// The argument at this place in the probe's list, or `TT_NONE`.
    pub argument: unsafe extern "C" fn(event: *const tt_event, index: u32) -> tt_value,
    /// Writes to `out` the first `count` arguments. It costs less than asking for each.
    pub arguments: unsafe extern "C" fn(event: *const tt_event, out: *mut tt_value, count: u32),
    /// The task, as the language names it.
    pub task: unsafe extern "C" fn(event: *const tt_event) -> tt_value,
    /// Nanoseconds on `CLOCK_MONOTONIC`, read once for all tracers.
    pub time: unsafe extern "C" fn(event: *const tt_event) -> u64,
    /// The function to which the traced call will return, or `TT_NONE`.
    pub caller: unsafe extern "C" fn(event: *const tt_event) -> tt_value,
    /// The task's stack, of at most `frames` frames (0 for all that the host has), or `TT_NONE`.
    pub stack: unsafe extern "C" fn(event: *const tt_event, frames: u32) -> tt_value,
    /// A field that an earlier backend added; past the last one, its name is NULL.
    pub field: unsafe extern "C" fn(event: *const tt_event, index: u32) -> tt_field,

    /// Writes to `out` up to `capacity` elements of a list, tuple, map or function, after skipping
    /// `skip`, and returns how many. `*cursor` becomes the rest, of use only to this function.
    pub elements: unsafe extern "C" fn(
        event: *const tt_event,
        cursor: *mut tt_value,
        skip: usize,
        out: *mut tt_value,
        capacity: usize,
    ) -> usize,
    /// The elements of a list or tuple, keys of a map or bytes of a text, counting up to `limit`.
    pub length: unsafe extern "C" fn(event: *const tt_event, value: tt_value, limit: usize) -> usize,
    /// What a map holds under a key, or a `TT_OTHER` that is an object under a name; or `TT_NONE`.
    pub lookup: unsafe extern "C" fn(event: *const tt_event, map: tt_value, key: tt_value) -> tt_value,
    /// The contents of a text, bytes or symbol, or of a list that the language takes for a string.
    /// They are lent in place if they can be; otherwise as much as fits is written to `buffer`, in
    /// UTF-8. `start` is NULL for any other value.
    pub text: unsafe extern "C" fn(
        event: *const tt_event,
        value: tt_value,
        buffer: *mut u8,
        capacity: usize,
    ) -> tt_bytes,
    /// Writes the value as the traced language would, in UTF-8 with no control characters (but for
    /// a stack's line ends), and returns the length. What does not fit is cut, and ends in `...`.
    pub format: unsafe extern "C" fn(
        event: *const tt_event,
        value: tt_value,
        buffer: *mut u8,
        capacity: usize,
    ) -> usize,
    /// The memory that the value takes, in the host's unit (words, in Erlang), or -1. It visits
    /// the whole value, and gives up on a huge one.
    pub memory: unsafe extern "C" fn(event: *const tt_event, value: tt_value) -> i64,

    /// Adds a field for the backends further down. A plain text is copied. False if the event
    /// already has 8 fields, or 2 KB of such text.
    pub add_field: unsafe extern "C" fn(event: *const tt_event, name: *const c_char, value: tt_value) -> bool,
    /// Multiplies the event's weight, for the backends further down.
    pub weigh: unsafe extern "C" fn(event: *const tt_event, factor: f64),

    /// Has the next `count` events on this thread, of the probes promised `TT_SKIPS`, go no further
    /// without the backend being called. False if that cannot be done, and they will come as usual.
    pub skip: unsafe extern "C" fn(event: *const tt_event, count: u64) -> bool,

    /// This backend's `task_words` words for the event's task, zero at first. They are freed when
    /// the task ends, or when a callback leaves them all zero.
    /// NULL if the task has none yet and `create` is false; or if there is no room, which
    /// is counted as a drop.
    pub task_state: unsafe extern "C" fn(event: *const tt_event, create: bool) -> *mut u64,
    /// On a paired entry, keeps a word until the call ends. False if there is no room, which is
    /// counted as a drop.
    pub remember: unsafe extern "C" fn(event: *const tt_event, word: u64) -> bool,
    /// On a return or an exception, the word that this backend kept at the entry, or 0.
    pub recall: unsafe extern "C" fn(event: *const tt_event) -> u64,
    /// The word that this backend has kept for the nearest open call round this event that has one, or 0.
    /// The event's own call is left out.
    pub recall_parent: unsafe extern "C" fn(event: *const tt_event) -> u64,
    /// The same for the outermost such call.
    pub recall_root: unsafe extern "C" fn(event: *const tt_event) -> u64,

    /// Adds `value`, `times` times, to a table's row. `keys` has a value for each of the table's
    /// keys; one that is no number is keyed by its text, with a digest if that is cut. Returns 0 if there is no room,
    /// which is counted as a drop; otherwise 1, or for `TT_RUNNING_COUNT` the key's count so far.
    pub aggregate: unsafe extern "C" fn(
        event: *const tt_event,
        table: u32,
        keys: *const tt_value,
        key_count: u32,
        value: i64,
        times: i64,
    ) -> u64,
    /// Shows the event to the user, with these fields, each cut at `width` bytes. This and the next
    /// two reach the client in the order of their events; false means a counted drop.
    pub show:
        unsafe extern "C" fn(event: *const tt_event, fields: *const tt_field, count: u32, width: u32) -> bool,
    /// Writes text to the user's output. End lines yourself.
    pub write: unsafe extern "C" fn(event: *const tt_event, text: tt_bytes) -> bool,
    /// Sends bytes to this backend's presenter (see `tt_presenter`).
    pub send: unsafe extern "C" fn(event: *const tt_event, data: tt_bytes) -> bool,
    /// Like `send`, but only in `collect` and `finish`, and what it takes is never dropped. False means
    /// that the client is behind: nothing is counted, so try again at the next `collect`. In `finish`
    /// it takes everything. Its bytes keep their own order, and not their place among other output.
    pub stream: unsafe extern "C" fn(event: *const tt_event, data: tt_bytes) -> bool,

    /// Tells the user something, on standard error.
    pub warn: unsafe extern "C" fn(event: *const tt_event, message: tt_bytes),
    /// Counts an error that the backend survives, and warns with the message unless it is empty.
    pub error: unsafe extern "C" fn(event: *const tt_event, message: tt_bytes),
    /// Counts events that the backend should have handled and could not.
    pub lose: unsafe extern "C" fn(event: *const tt_event, count: u64),
    /// How many events the whole tracer has dropped so far. Not for the event path. A call on the keeper that
    /// needs more than ten seconds shows that it is still at work by asking this.
    pub dropped: unsafe extern "C" fn(event: *const tt_event) -> u64,
    /// Stops the tracer. The `tracetap` command stops its others too, and exits with `status`.
    pub stop: unsafe extern "C" fn(event: *const tt_event, status: i32),
    /// Says why the callback is about to return `TT_FAIL`.
    pub fail: unsafe extern "C" fn(event: *const tt_event, message: tt_bytes),

    /// Visits the frames of a `TT_STACK`, innermost first, until `visit` returns false. Returns whether those were
    /// all of the task's frames. An older target lacks it: ask `TT_HAS(event->core, frames)`.
    pub frames: unsafe extern "C" fn(
        event: *const tt_event,
        stack: tt_value,
        visit: unsafe extern "C" fn(context: *mut std::ffi::c_void, frame: *const tt_frame) -> bool,
        context: *mut std::ffi::c_void,
    ) -> bool,
    /// Like `aggregate`, for a value that is any plain number: a `TT_UINT` or a `TT_FLOAT` too. This and the members
    /// after it are in every core that has `frames`.
    pub aggregate_number: unsafe extern "C" fn(
        event: *const tt_event,
        table: u32,
        keys: *const tt_value,
        key_count: u32,
        value: tt_value,
        times: i64,
    ) -> u64,
    /// Given `TT_READS_ENTRY`, on a return or an exception: the `time` at which the call began. Otherwise 0.
    pub entry_time: unsafe extern "C" fn(event: *const tt_event) -> u64,
    /// Given `TT_READS_CALLS`: whether the event's call is within another of the same function that the tracer has seen.
    pub is_recursive: unsafe extern "C" fn(event: *const tt_event) -> bool,
    /// Given `TT_SPENDS`: uses up one of `max_events`. If it is false there was none left, so do nothing with the event.
    pub spend: unsafe extern "C" fn(event: *const tt_event) -> bool,
    /// In `finish`: why the tracer has stopped, as JSON names it; and then each of its warnings, after a NUL.
    pub ending: unsafe extern "C" fn(event: *const tt_event) -> tt_bytes,
    /// Writes a number that tells the whole value from others that are written alike when they are cut. False if the
    /// value is too large for that.
    pub digest: unsafe extern "C" fn(event: *const tt_event, value: tt_value, out: *mut u64) -> bool,
    /// Whether the event is the end of a call that has raised an exception, in any language. Where a probe has the
    /// argument `raised`, declare that you read it.
    pub has_raised: unsafe extern "C" fn(event: *const tt_event) -> bool,
    /// How many times the tracer has been reconfigured. When that changes, the thread's skips have been cancelled.
    pub revision: unsafe extern "C" fn(event: *const tt_event) -> u64,
    /// Given `TT_READS_ENTRY`, as a call ends: the nanoseconds of the tracer's calls within it.
    pub inner_time: unsafe extern "C" fn(event: *const tt_event) -> u64,
    /// The id of the request that the task is working for, or 0. It is also the event's field `request`.
    pub request: unsafe extern "C" fn(event: *const tt_event) -> u64,
    /// What a task is called, or `TT_NONE`. Say in `create` which you will ask for: see `TT_READS_NAMES`.
    pub task_text: unsafe extern "C" fn(event: *const tt_event, task: tt_value, which: tt_naming) -> tt_value,
    /// Has a task's name looked up soon, off the event path. That costs the program less than `task_text`.
    pub ask_name: unsafe extern "C" fn(event: *const tt_event, task: tt_value),
    /// In `collect` and `finish`: writes to `out` the text and the name of the task that was the `index`th to be looked
    /// up. They last as long as the tracer. False if there have not been so many.
    pub named_task: unsafe extern "C" fn(event: *const tt_event, index: usize, out: *mut tt_bytes) -> bool,
}

/// One of the things that a task is called.
pub type tt_naming = u32;
/// Its name or label, or else its kind.
pub const TT_TASK_NAME: tt_naming = 0;
/// What it was started as.
pub const TT_TASK_KIND: tt_naming = 1;
/// Its kind while it is new, and after a second the task itself. So the tasks that come and go are one key.
pub const TT_TASK_GROUP: tt_naming = 2;

/// One frame of a stack. Its texts are UTF-8, and last until the visit returns.
#[repr(C)]
pub struct tt_frame {
    /// `sizeof(tt_frame)`.
    pub size: u32,
    /// The line that the frame is at; 0 if that is not known.
    pub line: u32,
    /// The module or package, as the language writes it. It is empty where the host gives only a text.
    pub module: tt_bytes,
    /// What the language writes between the module and the function.
    pub separator: tt_bytes,
    /// The function's qualified name within its module: `seq/2`, or `Cart.total`.
    pub function: tt_bytes,
    /// The path of its source; empty if that is not known.
    pub file: tt_bytes,
}
