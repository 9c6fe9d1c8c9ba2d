//! The part of a backend that runs where the user is.

use super::row::Visit;
use crate::raw::{tt_bytes, tt_row, tt_row_fate, tt_view};
use crate::{Result, Row, RowFate, Setup, Table};
use std::ffi::c_void;
use std::marker::PhantomData;

/// Shows what a backend's instances send and aggregate; see [`raw::tt_presenter`](crate::raw::tt_presenter).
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

/// A presenter's window on the merged results and the user's output.
pub struct View<'a>(*mut tt_view, PhantomData<&'a mut tt_view>);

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
        // SAFETY: the view is lent, and `visit` is given the context that it expects.
        Visit::during(
            |(), row| visitor(row),
            |context| unsafe { (self.get().rows)(self.0, table.0, visit, context) },
        );
    }

    /// Writes text to the user's output.
    pub fn write(&mut self, text: &str) {
        self.say(self.get().write, text.as_bytes());
    }

    /// The text of a task, function, stack or value as the user should see it.
    pub fn spell(&mut self, text: &[u8]) -> Vec<u8> {
        // SAFETY: the view is lent, and starts with its size in every release. What `spell` lends is copied at once.
        unsafe {
            let has_it = self.0.cast::<u32>().read() as usize > std::mem::offset_of!(tt_view, spell);
            has_it
                .then(|| ((*self.0).spell)(self.0, tt_bytes::of(text)).get())
                .flatten()
                .unwrap_or(text)
                .into()
        }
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

unsafe extern "C" fn visit(context: *mut c_void, row: *const tt_row) -> tt_row_fate {
    // SAFETY: `View::rows` passed this context, and the core lends the row.
    unsafe { Visit::row(context, (), row) }
}
