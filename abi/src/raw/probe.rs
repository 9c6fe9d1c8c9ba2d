//! Probes, and how a backend answers when it is offered one.

use super::tt_bytes;
use std::ffi::c_char;

/// What an argument holds, whatever the event. Take one that you do not know for `TT_TYPE_ANY`.
pub type tt_argument_type = u32;
/// A whole number, or `TT_NONE` when it cannot be known.
pub const TT_TYPE_INTEGER: tt_argument_type = 0;
/// Something whose text names it: a string, a task or a function.
pub const TT_TYPE_TEXT: tt_argument_type = 1;
/// Any value of the traced language.
pub const TT_TYPE_ANY: tt_argument_type = 2;

/// One argument of a probe.
#[repr(C)]
pub struct tt_argument {
    /// `sizeof(tt_argument)`.
    pub size: u32,
    /// What it holds.
    pub holds: tt_argument_type,
    /// Its name.
    pub name: *const c_char,
}

/// A probe's part in a call. Take one that you do not know for `TT_INSTANT`.
pub type tt_role = u32;
/// It has none.
pub const TT_INSTANT: tt_role = 0;
/// A call begins.
pub const TT_ENTRY: tt_role = 1;
/// A call returns.
pub const TT_RETURN: tt_role = 2;
/// A call ends in an exception.
pub const TT_EXCEPTION: tt_role = 3;

/// A probe. It and its strings never change and are never freed.
#[repr(C)]
pub struct tt_probe {
    /// `sizeof(tt_probe)`.
    pub size: u32,
    /// A small number, its own within this process.
    pub id: u32,
    /// `provider:module:function:name`, escaped so that it can be given back as a description.
    pub full_name: *const c_char,
    /// The length of `full_name`.
    pub full_name_length: u32,
    /// Its part in a call.
    pub role: tt_role,
    /// The first field, unescaped.
    pub provider: *const c_char,
    /// The second field.
    pub module: *const c_char,
    /// The third field.
    pub function: *const c_char,
    /// The fourth field.
    pub name: *const c_char,
    /// Its arguments.
    pub arguments: *const *const tt_argument,
    /// How many; at most 64.
    pub argument_count: u32,
    /// A description matches it only if that spells out its fourth field.
    pub by_name_only: bool,
    /// Another third field that it answers to, such as `seq` for `seq/2`; or empty.
    pub function_alias: *const c_char,
}

/// How often a backend wants a probe's events. A core refuses an answer that it does not know.
pub type tt_interest = u32;
/// Never. If nobody wants them, the probe is not armed.
pub const TT_NEVER: tt_interest = 0;
/// When `enabled` says so.
pub const TT_SOMETIMES: tt_interest = 1;
/// Always; `enabled` is not asked.
pub const TT_ALWAYS: tt_interest = 2;

/// The backend reads the time.
pub const TT_READS_TIME: u32 = 1;
/// The backend pairs returns with their entries, by `remember` and `recall`.
pub const TT_READS_CALLS: u32 = 2;
/// The backend reads the caller.
pub const TT_READS_CALLER: u32 = 4;
/// The backend reads the stack.
pub const TT_READS_STACK: u32 = 8;
/// The backend asks `entry_time` or `is_recursive` as calls end. It need not want their entries. Set `TT_READS_CALLS` too.
pub const TT_READS_ENTRY: u32 = 16;
/// For `tt_setup.reads`: the backend asks for tasks' names or kinds, so the host must go through all that exist.
pub const TT_READS_NAMES: u32 = 32;
/// Likewise: it asks for their groups, so the host must watch new ones.
pub const TT_READS_GROUPS: u32 = 64;
/// Likewise: it needs requests, and is to be offered `request-hop` whatever the pipeline names.
pub const TT_READS_HOPS: u32 = 128;
/// Likewise: if there are requests it is to be offered `request-hop`, and events are to have the field `hop`.
pub const TT_RECORDS_HOPS: u32 = 256;
/// Likewise: it asks where requests began; see `tt_origins`.
pub const TT_READS_ORIGINS: u32 = 512;

/// The backend only counts the probe's events, and reads nothing that could tell one from another.
/// So one event, on the keeper, may stand for `times` of them.
pub const TT_ONLY_COUNTS: u32 = 1;
/// The probe's events are among those that the backend's `skip` is to pass over.
pub const TT_SKIPS: u32 = 2;
/// With `TT_SKIPS`: the probe has a count of its own, which `skip` sets only on the probe's own events. Promise it
/// only if `TT_HAS(offer, circumstances)`.
pub const TT_SKIPS_APART: u32 = 4;
/// Under `TT_LIMITED`: an event uses up the limit only if the backend calls `spend`.
pub const TT_SPENDS: u32 = 8;

/// A later backend of the pipeline has tables, so what this one passes on may be aggregated.
pub const TT_AGGREGATED_LATER: u64 = 1;
/// The events that reach this backend use up the tracer's `max_events`.
pub const TT_LIMITED: u64 = 2;
/// The events may have fields, from an earlier backend or from a recording.
pub const TT_MAY_HAVE_FIELDS: u64 = 4;
/// An earlier backend holds, edits or emits events, so one may not be the event that the host has in hand.
pub const TT_MAY_BE_DERIVED: u64 = 8;

/// A test of a whole number in an event. It passes if the number is from `first` to `last`, a range
/// that wraps round if `last` is the smaller; and it passes if there is no such number of 64 bits.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct tt_test {
    /// `sizeof(tt_test)`.
    pub size: u32,
    /// The place of the argument.
    pub argument: u32,
    /// Which of its elements is the number; or -1, for the argument itself.
    pub element: i32,
    /// Unless it is 0, the number is first divided by this, and the remainder is tested, as in C.
    pub divisor: i64,
    /// The start of the range.
    pub first: i64,
    /// Its end.
    pub last: i64,
}

/// A probe offered to a backend, which writes its answer in the members from `interest` to `promises`.
/// They start as "always, reading every argument, the time and calls, with no promise". What is not
/// declared may read as `TT_NONE`.
#[repr(C)]
pub struct tt_offer {
    /// `sizeof(tt_offer)`.
    pub size: u32,
    /// How many `selections` there are.
    pub selection_count: u32,
    /// The backend's own selections (see `select`) that match the probe, in rising order.
    pub selections: *const u32,
    /// The probe.
    pub probe: *const tt_probe,
    /// Says why the callback is about to return `TT_FAIL`.
    pub fail: unsafe extern "C" fn(offer: *mut tt_offer, message: tt_bytes),
    /// How often the backend wants the events.
    pub interest: tt_interest,
    /// `TT_READS_` flags.
    pub reads: u32,
    /// Bit N: the backend reads argument N.
    pub arguments: u64,
    /// Comes back as `event->word` with each of the probe's events.
    pub word: u64,
    /// `TT_ONLY_COUNTS` and the flags after it. With them the host may find a cheaper way to the same results.
    pub promises: u32,
    /// Promises that the backend does nothing with an event that fails the test, so that the host
    /// need not fire it. The host may fire it all the same.
    pub require: unsafe extern "C" fn(offer: *mut tt_offer, test: *const tt_test),
    /// `TT_AGGREGATED_LATER` and the flags after it. An older target lacks it: ask
    /// `TT_HAS(offer, circumstances)`.
    pub circumstances: u64,
}
