//! The core's side of the extension `tracetap.results`: rows that are kept in the traced program, for the
//! backend that exports them. They are apart from the client's, which a presenter may clear.

#![allow(unsafe_code, reason = "the boundary with backends")]

use crate::backend::rows::show_row;
use crate::event::state::Export;
use crate::sys::c::c_string;
use crate::sys::lock;
use crate::tracer::setup::open_results;
use crate::tracer::setup::set_bounds;
use crate::tracer::setup::set_top;
use std::ffi::c_void;
use std::sync::Arc;
use tracetap_abi::raw::tt_results;
use tracetap_abi::raw::tt_row;
use tracetap_abi::raw::tt_row_fate;
use tracetap_abi::raw::tt_table;

pub static EXTENSION: tt_results =
    tt_results { size: size_of::<tt_results>() as u32, set_bounds, open: open_results, read, close, set_top };

unsafe extern "C" fn read(
    reader: *const c_void,
    visit: unsafe extern "C" fn(*mut c_void, *const tt_table, *const tt_row) -> tt_row_fate,
    context: *mut c_void,
) {
    // SAFETY: a backend passes back a reader that it has not closed.
    let export = unsafe { &*reader.cast::<Export>() };
    let mut totals = lock(&export.totals);
    for (number, info) in (0..).zip(export.tables.get().into_iter().flatten()) {
        let (name, keys) =
            (c_string(&info.name), info.keys.iter().map(|key| c_string(key)).collect::<Vec<_>>());
        let key_names: Vec<_> = keys.iter().map(|key| key.as_ptr()).collect();
        let table = tt_table {
            size: size_of::<tt_table>() as u32,
            kind: info.kind.raw(),
            name: name.as_ptr(),
            key_names: key_names.as_ptr(),
            key_count: key_names.len() as u32,
            bound_count: info.bounds.len() as u32,
            bounds: info.bounds.as_ptr(),
        };
        totals.retain(number, |key, bucket, cell| {
            // SAFETY: the visitor and its context belong together, and the table and the row outlive the call.
            show_row(key, bucket, cell, |row| unsafe { visit(context, &table, row) })
        });
    }
}

unsafe extern "C" fn close(reader: *const c_void) {
    // SAFETY: a backend passes back a reader that it will not use again.
    drop(unsafe { Arc::from_raw(reader.cast::<Export>()) });
}
