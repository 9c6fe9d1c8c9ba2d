//! What a backend is told, and may ask for, when it is created.

use super::{tt_bytes, tt_status};
use std::ffi::{c_char, c_void};

/// What a table keeps for each key. Every kind also counts. A core refuses one that it does not know.
pub type tt_table_kind = u32;
/// The count alone.
pub const TT_COUNT: tt_table_kind = 0;
/// A count that all threads share, so that `aggregate` can return it. Dearer than `TT_COUNT`.
pub const TT_RUNNING_COUNT: tt_table_kind = 1;
/// The sum.
pub const TT_SUM: tt_table_kind = 2;
/// The least value.
pub const TT_MIN: tt_table_kind = 3;
/// The greatest value.
pub const TT_MAX: tt_table_kind = 4;
/// The sum and the sum of squares, for a mean and a standard deviation.
pub const TT_MEAN: tt_table_kind = 5;
/// A count for each power of two; a value is rounded towards zero.
pub const TT_HISTOGRAM: tt_table_kind = 6;
/// A count for each value: a histogram whose buckets the backend has chosen.
pub const TT_BUCKETS: tt_table_kind = 7;
/// Percentiles, each within 1%, and the greatest value. A row's `bucket` is 0 for zero. For a value above zero it is
/// `TT_BUCKET_OF_ONE` plus `64 * log2(value)`, rounded up; and for one below zero, the negative of that. Its `value`
/// is the greatest in the bucket. Not in release 0.1.0.
pub const TT_PERCENTILES: tt_table_kind = 8;
/// See `TT_PERCENTILES`.
pub const TT_BUCKET_OF_ONE: i64 = 131072;

/// One `name=value` from the pipeline. Its layout never changes.
#[repr(C)]
pub struct tt_setting {
    /// The option.
    pub name: *const c_char,
    /// Its value, in UTF-8, without quotes.
    pub value: *const c_char,
}

/// Lent to `create`. Nothing in it may be kept.
#[repr(C)]
pub struct tt_setup {
    /// `sizeof(tt_setup)`.
    pub size: u32,
    /// How many `settings` there are.
    pub setting_count: u32,
    /// The options given, in their order.
    pub settings: *const tt_setting,
    /// The whole pipeline, as the user wrote it.
    pub pipeline: *const c_char,
    /// The traced language: `erlang`, `python`, `perl`, `native`, or what another VM calls itself.
    pub language: *const c_char,
    /// How the language writes values, for a reader that does not know it; or empty. These words, with a
    /// tab between each two: the start and end of a list; of a tuple; the end of a tuple of one; the start
    /// and end of a map; what parts elements; what parts a key from its value; the quote; what goes before
    /// quoted bytes; true; false; and nothing. More may follow.
    pub notation: *const c_char,
    /// The node's name, or the machine's.
    pub node: *const c_char,
    /// The name of the traced process's executable. Ask for this and the next four here, and not of the
    /// system: in a replay they are those that were recorded.
    pub program: *const c_char,
    /// The traced process.
    pub pid: u32,
    /// Its parent.
    pub parent_pid: u32,
    /// Its user.
    pub uid: u32,
    /// Its group.
    pub gid: u32,
    /// Where the user stands: relative paths start here.
    pub directory: *const c_char,
    /// When the tracer was attached, on the clock of `time`.
    pub start_time: u64,
    /// The same moment in nanoseconds since 1970.
    pub start_wall_time: u64,
    /// The events come from a recording, as fast as they are taken. No program waits for `trace`, so it
    /// should wait where it would otherwise drop.
    pub is_replay: bool,
    /// Set this to the number of 64-bit words wanted from `task_state`.
    pub task_words: u32,
    /// Set this if `trace` never passes an event on, so that no `print` is implied after it.
    pub keeps_events: bool,
    /// Set `TT_READS_CALLER` and `TT_READS_STACK` here if any offer may be so answered. Code that is
    /// loaded later can fire before its probes are offered, and would otherwise lack them at first.
    pub reads: u32,
    /// Says why the callback is about to return `TT_FAIL`.
    pub fail: unsafe extern "C" fn(setup: *mut tt_setup, message: tt_bytes),
    /// Declares a table of results with at most 16 keys, and returns its number for `aggregate`:
    /// 0 for the backend's first, and so on. The core merges it across threads and nodes.
    pub table: unsafe extern "C" fn(
        setup: *mut tt_setup,
        name: *const c_char,
        kind: tt_table_kind,
        key_names: *const *const c_char,
        key_count: u32,
    ) -> u32,
    /// Selects probes by a description. Selections are numbered from 0, and `probe` is told which
    /// match. `BEGIN`, `END` and `tick-N` so selected come straight to this backend, on the keeper:
    /// they are its timers. Other selections choose the tracer's probes if its pipeline names none.
    /// On `TT_FAIL` the core has recorded why.
    pub select: unsafe extern "C" fn(setup: *mut tt_setup, description: *const c_char) -> tt_status,
    /// Changes a setting of the tracer, as `-x name=value` does, unless the user has given it.
    /// On `TT_FAIL` the core has recorded why.
    pub configure:
        unsafe extern "C" fn(setup: *mut tt_setup, name: *const c_char, value: *const c_char) -> tt_status,
    /// The table of the extension of this name, such as `tracetap.results`; or NULL if this core has none.
    pub extension: unsafe extern "C" fn(name: *const c_char) -> *const c_void,
    /// Set this if `enabled` or `trace` may take more than 2 KB of stack, beside what the core's functions take:
    /// to how much more, up to 512 KB. On a thread that has too little left, events are then dropped and counted.
    /// It is later than the first release, so ask `TT_HAS(setup, extra_stack)`.
    pub extra_stack: usize,
    /// Set this to 1 if `task_end` has nothing to do. An ended task's state can then serve a new task at once, where room is
    /// short. Ask `TT_HAS(setup, ignores_task_end)`.
    pub ignores_task_end: u64,
    /// 1 if the user has asked, by `-x backtrace`, that a failure's message have a backtrace. Ask
    /// `TT_HAS(setup, wants_backtrace)`.
    pub wants_backtrace: u64,
}
