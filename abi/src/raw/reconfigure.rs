//! A backend's extension `tracetap.reconfigure`: options that can be changed while its tracer runs.

use super::{tt_setup, tt_status};
use std::ffi::c_void;

/// What `tt_backend.extension` returns for `tracetap.reconfigure`.
#[repr(C)]
pub struct tt_reconfigure {
    /// `sizeof(tt_reconfigure)`.
    pub size: u32,
    /// On the keeper, while other threads are in `trace`, so store the new values atomically. The setup's `settings` are
    /// only those that the user is changing, and nothing can be declared or asked for through it. Check them all before
    /// you change any: `TT_FAIL` refuses the change, and the tracer runs on.
    pub reconfigure: unsafe extern "C" fn(instance: *mut c_void, setup: *mut tt_setup) -> tt_status,
}
