//! The core's extension `tracetap.results`: the way for a backend to export what its tracer's other backends
//! have aggregated.

use super::{tt_row, tt_row_fate, tt_setup, tt_table_kind};
use std::ffi::{c_char, c_void};

/// One of a tracer's tables, as its backend declared it.
#[repr(C)]
pub struct tt_table {
    /// `sizeof(tt_table)`.
    pub size: u32,
    /// What it keeps. A `TT_RUNNING_COUNT` is given as a `TT_COUNT`. Pass over a kind that you do not know.
    pub kind: tt_table_kind,
    /// Its name, which no other of the tracer's tables has.
    pub name: *const c_char,
    /// The name of each of a row's keys.
    pub key_names: *const *const c_char,
    /// How many `key_names` there are.
    pub key_count: u32,
    /// How many `bounds` there are.
    pub bound_count: u32,
    /// What was given to `set_bounds`.
    pub bounds: *const i64,
}

/// What `tt_setup.extension` returns for `tracetap.results`. It lasts for ever.
#[repr(C)]
pub struct tt_results {
    /// `sizeof(tt_results)`.
    pub size: u32,
    /// In `create`: says that the values of one of the backend's `TT_BUCKETS` tables are the numbers of
    /// buckets. Bucket N holds what is above bound N - 1 and at most bound N; bucket `count` holds the rest.
    pub set_bounds: unsafe extern "C" fn(setup: *mut tt_setup, table: u32, bounds: *const i64, count: u32),
    /// In `create`: has the core keep the tracer's rows for this backend, and returns a reader of them. The
    /// backend ends its pipeline. It may follow one that keeps its events, and is then offered no probe.
    pub open: unsafe extern "C" fn(setup: *mut tt_setup) -> *const c_void,
    /// On any thread, but not on the event path: calls `visit` with each row, a table at a time. They are
    /// merged from every thread of this program, up to the keeper's last reading; in `finish` they are whole.
    /// A row's fate affects only this reader. The keeper waits meanwhile, so `visit` must not block.
    pub read: unsafe extern "C" fn(
        reader: *const c_void,
        visit: unsafe extern "C" fn(
            context: *mut c_void,
            table: *const tt_table,
            row: *const tt_row,
        ) -> tt_row_fate,
        context: *mut c_void,
    ),
    /// Frees a reader, which may outlive its tracer.
    pub close: unsafe extern "C" fn(reader: *const c_void),
    /// In `create`: has the user see only the `count` greatest rows of one of the backend's tables, and one row for all
    /// the others. An older target lacks it: ask `TT_HAS(results, set_top)`.
    pub set_top: unsafe extern "C" fn(setup: *mut tt_setup, table: u32, count: u32),
}
