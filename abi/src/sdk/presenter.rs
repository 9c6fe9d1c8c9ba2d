//! The part of a backend that runs where the user is.

use crate::raw::{self, tt_bytes, tt_row, tt_view, tt_wide};
use crate::{Result, Setup, Table, Value};
use std::ffi::c_void;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// Shows what a backend's instances send and aggregate; see [`raw::tt_presenter`].
///
/// Export it beside its backend: `export_backend!(MyBackend, presenter = MyPresenter)`.
pub trait Presenter: Send + Sized + 'static {
    /// Reads the backend's options, before any target is touched.
    fn create(setup: &mut Setup) -> Result<Self>;

    /// Handles what an instance [sent](crate::Event::send). Targets are numbered from 0.
    fn present(&mut self, view: &mut View, target: u32, data: &[u8]) -> Result;

    /// Every target has ended.
    fn finish(&mut self, view: &mut View) -> Result;
}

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
}

impl Row<'_> {
    /// # Safety
    /// `row` and its keys must be lent by the core for as long as the result lives.
    pub(crate) unsafe fn lent(row: *const tt_row) -> Self {
        // SAFETY: the caller's promise.
        let (row, keys) =
            unsafe { (&*row, std::slice::from_raw_parts((*row).keys.cast(), (*row).key_count as usize)) };
        let wide = |number: tt_wide| u128::from(number.high) << 64 | u128::from(number.low);
        let tt_row { bucket, count, estimate, .. } = *row;
        Self { keys, bucket, count, value: wide(row.value) as i128, squares: wide(row.squares), estimate }
    }
}

/// What becomes of a row that has been visited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum RowFate {
    /// It stays as it is.
    Stays = raw::TT_ROW_STAYS,
    /// It keeps its key, and starts again from nothing.
    Cleared = raw::TT_ROW_CLEARED,
    /// It goes.
    Removed = raw::TT_ROW_REMOVED,
}

/// A presenter's window on the merged results and the user's output.
pub struct View<'a>(*mut tt_view, PhantomData<&'a mut tt_view>);

/// A visitor of rows, and its panic, which must not unwind through the core.
struct Visit<'a> {
    visitor: &'a mut dyn FnMut(&Row) -> RowFate,
    panic: Option<Box<dyn std::any::Any + Send>>,
}

impl View<'_> {
    /// # Safety
    /// `raw` must be lent by the core for as long as the view lives.
    pub(crate) unsafe fn new(raw: *mut tt_view) -> Self {
        Self(raw, PhantomData)
    }

    fn get(&self) -> &tt_view {
        // SAFETY: lent, and never held across a call into the core.
        unsafe { &*self.0 }
    }

    fn say(&mut self, function: unsafe extern "C" fn(*mut tt_view, tt_bytes), text: &[u8]) {
        // SAFETY: the view is lent, and the text outlives the call.
        unsafe { function(self.0, tt_bytes::of(text)) }
    }

    /// Whether the user asked for JSON.
    pub fn wants_json(&self) -> bool {
        self.get().json
    }

    /// Visits each row of a table, in no particular order.
    pub fn rows(&mut self, table: Table, mut visitor: impl FnMut(&Row) -> RowFate) {
        let mut context = Visit { visitor: &mut visitor, panic: None };
        // SAFETY: the view is lent, and `visit` is given the context that it expects.
        unsafe { (self.get().rows)(self.0, table.0, visit, (&raw mut context).cast()) };
        if let Some(panic) = context.panic {
            resume_unwind(panic);
        }
    }

    /// Writes text to the user's output.
    pub fn write(&mut self, text: &str) {
        self.say(self.get().write, text.as_bytes());
    }

    /// Writes one JSON object, which has a `type`. The core adds `tracer`.
    pub fn write_json(&mut self, object: &str) {
        self.say(self.get().write_json, object.as_bytes());
    }

    /// Tells the user something, on standard error.
    pub fn warn(&mut self, message: &str) {
        self.say(self.get().warn, message.as_bytes());
    }
}

unsafe extern "C" fn visit(context: *mut c_void, row: *const tt_row) -> raw::tt_row_fate {
    // SAFETY: `View::rows` passed this context, and the core lends the row and its keys.
    let (context, row) = unsafe { (&mut *context.cast::<Visit>(), Row::lent(row)) };
    catch_unwind(AssertUnwindSafe(|| (context.visitor)(&row) as u32)).unwrap_or_else(|panic| {
        context.panic = Some(panic);
        raw::TT_ROW_STAYS
    })
}
