//! Learns which events are passed on, by standing in front of the `print` that is implied to take them.

use super::IMPLIED;
use anyhow::Result;
use std::cell::Cell;
use std::ffi::c_void;
use std::path::Path;
use std::sync::OnceLock;
use tracetap_abi::raw::TT_KEEP;
use tracetap_abi::raw::tt_backend;
use tracetap_abi::raw::tt_event;
use tracetap_abi::raw::tt_status;
use tracetap_core::Options;
use tracetap_core::backend::loader::Backend;

static PRINT: OnceLock<&Backend> = OnceLock::new();

thread_local! {
    static PASSED: Cell<bool> = const { Cell::new(false) };
}

unsafe extern "C" fn trace(instance: *mut c_void, thread: *mut c_void, event: *const tt_event) -> tt_status {
    PASSED.set(true);
    let trace = PRINT.get().and_then(|print| print.table.trace);
    // SAFETY: the core has called this in that function's place.
    trace.map_or(TT_KEEP, |trace| unsafe { trace(instance, thread, event) })
}

pub fn watch(options: &mut Options) -> Result<()> {
    let print = Backend::find(IMPLIED, Path::new("."), &options.backend_path)?;
    let table = tt_backend { trace: Some(trace), ..PRINT.get_or_init(|| print).table };
    // SAFETY: it is a loaded backend's table, with a `trace` that calls that backend's.
    Ok(unsafe { Backend::build_in(IMPLIED, &table, options) }?)
}

/// Whether this thread has had an event passed on since it last asked.
pub fn take() -> bool {
    PASSED.take()
}
