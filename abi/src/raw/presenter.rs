//! The extension `tracetap.presenter`: the part of a backend that runs where the user is.

use super::{tt_bytes, tt_setup, tt_status, tt_value};
use std::ffi::c_void;

/// A 128-bit number, in two's complement where it is signed. Its layout never changes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tt_wide {
    /// The low half.
    pub low: u64,
    /// The high half.
    pub high: u64,
}

/// One row of a table, merged from every thread and target. A histogram has a row for each bucket.
#[repr(C)]
pub struct tt_row {
    /// `sizeof(tt_row)`.
    pub size: u32,
    /// How many `keys` there are.
    pub key_count: u32,
    /// The key, as plain values.
    pub keys: *const tt_value,
    /// In a histogram, the bucket.
    pub bucket: i64,
    /// The sum of `times`.
    pub count: i64,
    /// The sum, the least or the greatest value; signed.
    pub value: tt_wide,
    /// For `TT_MEAN`, the sum of squares; unsigned.
    pub squares: tt_wide,
    /// How many events `count` stands for: the same, unless they were sampled.
    pub estimate: f64,
    /// What floats have added to `value`. This and the members after it are not in release 0.1.0: ask
    /// `TT_HAS(row, floats)`.
    pub floats: f64,
    /// What they have added to `squares`.
    pub float_squares: f64,
    /// The sum of the values, each as often as its event's weight says.
    pub sum_estimate: f64,
    /// The same for their squares.
    pub squares_estimate: f64,
}

/// What becomes of a row that has been visited.
pub type tt_row_fate = u32;
/// It stays as it is.
pub const TT_ROW_STAYS: tt_row_fate = 0;
/// It keeps its key, and starts again from nothing.
pub const TT_ROW_CLEARED: tt_row_fate = 1;
/// It goes.
pub const TT_ROW_REMOVED: tt_row_fate = 2;

/// A presenter's window on the merged results and the user's output, lent for one callback.
#[repr(C)]
pub struct tt_view {
    /// `sizeof(tt_view)`.
    pub size: u32,
    /// Whether the user asked for JSON.
    pub json: bool,
    /// Calls `visit` with each row of one of the backend's tables, in no particular order. `visit`
    /// must not use the view.
    pub rows: unsafe extern "C" fn(
        view: *mut tt_view,
        table: u32,
        visit: unsafe extern "C" fn(context: *mut c_void, row: *const tt_row) -> tt_row_fate,
        context: *mut c_void,
    ),
    /// Writes text to the user's output.
    pub write: unsafe extern "C" fn(view: *mut tt_view, text: tt_bytes),
    /// Writes one JSON object, which has a `type`. The core adds `tracer`.
    pub write_json: unsafe extern "C" fn(view: *mut tt_view, object: tt_bytes),
    /// Tells the user something, on standard error.
    pub warn: unsafe extern "C" fn(view: *mut tt_view, message: tt_bytes),
    /// Says why the callback is about to return `TT_FAIL`.
    pub fail: unsafe extern "C" fn(view: *mut tt_view, message: tt_bytes),
    /// The text of a task, function, stack or value as the user should see it: with a task's name, and in Elixir where
    /// that is written. It lasts until the next call. Release 0.1.0 lacks it: ask `TT_HAS(view, spell)`.
    pub spell: unsafe extern "C" fn(view: *mut tt_view, text: tt_bytes) -> tt_bytes,
}

/// What `extension("tracetap.presenter")` returns.
///
/// A backend has an instance in each target, and one presenter for them all: in the `tracetap`
/// command, or in a program that traces itself. The presenter gets what the instances
/// `send`, and shows their tables itself. One thread calls it at a time, never the event path.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tt_presenter {
    /// `sizeof(tt_presenter)`.
    pub size: u32,
    /// Called before any target is touched, with the backend's options. Tables and selections
    /// asked for here are checked, and have no other effect.
    pub create: unsafe extern "C" fn(setup: *mut tt_setup, instance: *mut *mut c_void) -> tt_status,
    /// Called with each `send`. Targets are numbered from 0. The tables already hold all that the
    /// sending target had aggregated by then.
    pub present: unsafe extern "C" fn(
        instance: *mut c_void,
        view: *mut tt_view,
        target: u32,
        data: tt_bytes,
    ) -> tt_status,
    /// Called when every target has ended.
    pub finish: unsafe extern "C" fn(instance: *mut c_void, view: *mut tt_view) -> tt_status,
    /// Called last.
    pub destroy: unsafe extern "C" fn(instance: *mut c_void),
}
