//! The safe side of the ABI.
//!
//! Each wrapper holds a pointer that the core lent to a callback, and a lifetime that ends with
//! that callback. Only [`export`] makes them, which is what every `SAFETY` note here rests on.

pub mod backend;
pub mod edit;
pub mod emit;
pub mod event;
pub mod export;
pub mod frame;
pub mod hold;
pub mod mailboxes;
pub mod origins;
mod panics;
pub mod path;
pub mod percentiles;
pub mod presenter;
pub mod probe;
pub mod reader;
pub mod results;
pub mod row;
pub mod setup;
pub(crate) mod task;
pub mod testing;
pub mod threads;
pub mod value;

use crate::raw::tt_bytes;
use std::ffi::{CStr, c_char};

impl tt_bytes {
    /// "There is none."
    pub const NONE: Self = Self { start: std::ptr::null(), length: 0 };

    /// Lends a slice.
    #[inline]
    pub fn of(bytes: &[u8]) -> Self {
        Self { start: bytes.as_ptr(), length: bytes.len() }
    }

    /// The bytes, if there are any.
    ///
    /// # Safety
    /// They must stay valid and unchanged for `'a`.
    #[inline]
    pub unsafe fn get<'a>(self) -> Option<&'a [u8]> {
        // SAFETY: the caller's promise.
        (!self.start.is_null()).then(|| unsafe { std::slice::from_raw_parts(self.start, self.length) })
    }
}

/// # Safety
/// `text` must be a string from the core that lasts for `'a`.
unsafe fn core_str<'a>(text: *const c_char) -> &'a str {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_str().unwrap_or_default()
}
