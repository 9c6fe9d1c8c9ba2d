//! The core's extension `tracetap.emit`: a backend's own probes.

use super::{tt_event, tt_setup, tt_value};
use std::ffi::c_char;

/// What `tt_setup.extension` returns for `tracetap.emit`. It lasts for ever.
#[repr(C)]
pub struct tt_emit {
    /// `sizeof(tt_emit)`.
    pub size: u32,
    /// In `create`: declares the probe `BACKEND:::name`, with at most 64 arguments, and returns its number: 0 for the
    /// backend's first, and so on. Only the later backends of the pipeline are offered it, and they may follow even if
    /// this one sets `keeps_events`.
    pub declare: unsafe extern "C" fn(
        setup: *mut tt_setup,
        name: *const c_char,
        argument_names: *const *const c_char,
        argument_count: u32,
    ) -> u32,
    /// In any callback that has an event: gives the later backends an event of that probe, before it returns. It has
    /// the task, time, caller and stack of `event`, and a weight of 1. The arguments may be live values of `event`.
    pub emit:
        unsafe extern "C" fn(event: *const tt_event, probe: u32, arguments: *const tt_value, count: u32),
}
