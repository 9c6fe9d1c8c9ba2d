//! Reads what a tracer's backends have aggregated, to export it.

use super::core_str;
use super::row::Visit;
use crate::raw::{self, tt_results, tt_row, tt_table};
use crate::{Result, Row, RowFate, Setup, Table, TableKind};
use std::ffi::c_void;
use std::slice;

/// A tracer's rows, merged from every thread; see [`raw::tt_results`]. It may be kept, on any thread.
pub struct Results {
    core: &'static tt_results,
    reader: *const c_void,
}

// SAFETY: the ABI lets any thread use a reader.
unsafe impl Send for Results {}
// SAFETY: as above.
unsafe impl Sync for Results {}

/// The table that a [`Row`] is in.
#[derive(Clone, Copy)]
pub struct TableInfo<'a> {
    raw: &'a tt_table,
}

impl<'a> TableInfo<'a> {
    /// Its name, which no other of the tracer's tables has.
    pub fn name(self) -> &'a str {
        // SAFETY: the name is lent with the table.
        unsafe { core_str(self.raw.name) }
    }

    /// What it keeps; `None` for a kind that a later version has added.
    pub fn kind(self) -> Option<TableKind> {
        use TableKind::{Buckets, Count, Histogram, Max, Mean, Min, Percentiles, Sum};
        [Count, Sum, Min, Max, Mean, Histogram, Buckets, Percentiles]
            .into_iter()
            .find(|kind| *kind as u32 == self.raw.kind)
    }

    /// The name of each of a row's keys.
    pub fn key_names(self) -> impl Iterator<Item = &'a str> {
        // SAFETY: a name for each of a row's keys is lent with the table.
        (0..self.raw.key_count as usize).map(|index| unsafe { core_str(*self.raw.key_names.add(index)) })
    }

    /// What was given to [`Setup::set_bounds`].
    pub fn bounds(self) -> &'a [i64] {
        // SAFETY: the array, never NULL, is lent with the table.
        unsafe { slice::from_raw_parts(self.raw.bounds, self.raw.bound_count as usize) }
    }
}

impl Setup<'_> {
    fn results_extension(&self) -> Option<&'static tt_results> {
        // SAFETY: the extension of this name is such a table, which lasts for ever.
        unsafe { self.extension(c"tracetap.results").cast::<tt_results>().as_ref() }
    }

    /// Says what the buckets of a table of [`TableKind::Buckets`] stand for; see [`tt_results::set_bounds`].
    pub fn set_bounds(&mut self, table: Table, bounds: &[i64]) {
        if let Some(core) = self.results_extension() {
            // SAFETY: the setup is lent, and the bounds outlive the call.
            unsafe { (core.set_bounds)(self.raw, table.0, bounds.as_ptr(), bounds.len() as u32) }
        }
    }
}

impl Setup<'_> {
    /// Has the user see only the `count` greatest rows of a table, and one row for all the others.
    pub fn set_top(&mut self, table: Table, count: u32) -> Result {
        let core = self.extension(c"tracetap.results").cast::<tt_results>();
        // SAFETY: the extension of this name is such a table, or the start of one. The setup is lent.
        unsafe {
            if core.is_null() || (*core).size as usize <= std::mem::offset_of!(tt_results, set_top) {
                return Err("the target's tracetap is too old to show only the greatest rows".into());
            }
            ((*core).set_top)(self.raw, table.0, count);
        }
        Ok(())
    }
}

impl Results {
    /// Has the core keep the tracer's rows for this backend, which then ends its pipeline.
    pub fn open(setup: &mut Setup) -> Result<Self> {
        let core = setup.results_extension().ok_or("a tracer's results cannot be read here")?;
        // SAFETY: the setup is lent.
        Ok(Self { core, reader: unsafe { (core.open)(setup.raw) } })
    }

    /// Visits each row, a table at a time. Not for the event path; and the visitor must not block.
    pub fn read(&self, mut visitor: impl FnMut(TableInfo, &Row) -> RowFate) {
        // SAFETY: the reader is open, and `visit` is given the context that it expects.
        let read = |context| unsafe { (self.core.read)(self.reader, visit, context) };
        // SAFETY: the core lends the table with the row.
        let info = |table: *const tt_table| TableInfo { raw: unsafe { &*table } };
        Visit::during(|table, row| visitor(info(table), row), read);
    }
}

impl Drop for Results {
    fn drop(&mut self) {
        // SAFETY: the reader is open, and is not used again.
        unsafe { (self.core.close)(self.reader) }
    }
}

unsafe extern "C" fn visit(
    context: *mut c_void,
    table: *const tt_table,
    row: *const tt_row,
) -> raw::tt_row_fate {
    // SAFETY: `Results::read` passed this context, and the core lends the table and the row.
    unsafe { Visit::row(context, table, row) }
}
