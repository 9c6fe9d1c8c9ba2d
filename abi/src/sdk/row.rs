//! Rows of tables, as presenters and exporters visit them.

use crate::Value;
use crate::raw::{self, tt_row, tt_row_fate, tt_wide};
use std::any::Any;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// One row of a table, merged from every thread and target. A histogram has a row for each bucket.
#[non_exhaustive]
pub struct Row<'a> {
    /// The key, as plain values.
    pub keys: &'a [Value<'a>],
    /// In a histogram, the bucket.
    pub bucket: i64,
    /// The sum of `times`.
    pub count: i64,
    /// The sum, the least or the greatest value.
    pub value: i128,
    /// For a mean, the sum of squares.
    pub squares: u128,
    /// How many events `count` stands for: the same, unless they were sampled.
    pub estimate: f64,
    /// What floats have added to `value`.
    pub floats: f64,
    /// What they have added to `squares`.
    pub float_squares: f64,
    /// The sum of the values, each as often as its event's weight says.
    pub sum_estimate: f64,
    /// The same for their squares.
    pub squares_estimate: f64,
}

impl Row<'_> {
    /// # Safety
    /// `lent` and its keys must be lent by the core for as long as the result lives.
    unsafe fn lent(lent: *const tt_row) -> Self {
        // SAFETY: the caller's promise. The core's struct may be shorter than ours, and zero is valid in each member.
        let (row, keys) = unsafe {
            let mut row: tt_row = std::mem::zeroed();
            let size = size_of::<tt_row>().min(lent.cast::<u32>().read() as usize);
            lent.cast::<u8>().copy_to((&raw mut row).cast(), size);
            let keys = std::slice::from_raw_parts(row.keys.cast(), row.key_count as usize);
            (row, keys)
        };
        let wide = |number: tt_wide| u128::from(number.high) << 64 | u128::from(number.low);
        let tt_row { bucket, count, estimate, floats, float_squares, sum_estimate, squares_estimate, .. } =
            row;
        let (value, squares) = (wide(row.value) as i128, wide(row.squares));
        Self {
            keys,
            bucket,
            count,
            value,
            squares,
            estimate,
            floats,
            float_squares,
            sum_estimate,
            squares_estimate,
        }
    }
}

/// What becomes of a row that has been visited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
pub enum RowFate {
    /// It stays as it is.
    Stays = raw::TT_ROW_STAYS,
    /// It keeps its key, and starts again from nothing.
    Cleared = raw::TT_ROW_CLEARED,
    /// It goes.
    Removed = raw::TT_ROW_REMOVED,
}

/// A visitor of rows, each with a `T`; and its panic, which must not unwind through the core.
pub(crate) struct Visit<'a, T> {
    visitor: &'a mut dyn FnMut(T, &Row) -> RowFate,
    panic: Option<Box<dyn Any + Send>>,
}

impl<T> Visit<'_, T> {
    /// Lends `call` a context for [`Visit::row`].
    pub fn during(mut visitor: impl FnMut(T, &Row) -> RowFate, call: impl FnOnce(*mut c_void)) {
        let mut context = Visit { visitor: &mut visitor, panic: None };
        call((&raw mut context).cast());
        if let Some(panic) = context.panic {
            resume_unwind(panic);
        }
    }

    /// # Safety
    /// `context` must be lent by [`Visit::during`] with the same `T`, and `row` by the core.
    pub unsafe fn row(context: *mut c_void, with: T, row: *const tt_row) -> tt_row_fate {
        // SAFETY: the caller's promise.
        let (context, row) = unsafe { (&mut *context.cast::<Self>(), Row::lent(row)) };
        catch_unwind(AssertUnwindSafe(|| (context.visitor)(with, &row) as u32)).unwrap_or_else(|panic| {
            context.panic = Some(panic);
            raw::TT_ROW_STAYS
        })
    }
}
