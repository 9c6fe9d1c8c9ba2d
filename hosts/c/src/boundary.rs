//! What comes in from C, and how errors go back.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use tracetap_host::Error;
use tracetap_host::c::{c_string, copy_sized};

pub type Result<T = ()> = std::result::Result<T, Error>;

thread_local!(static ERROR: RefCell<CString> = RefCell::default());

/// Does one function's work. An error or a panic is kept for `tracetap_error`.
pub fn attempt<T>(work: impl FnOnce() -> Result<T>) -> Option<T> {
    keeping_errno(|| {
        let outcome =
            catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err("tracetap has panicked".into()));
        outcome.map_err(|error| ERROR.try_with(|last| last.replace(c_string(&error.to_string())))).ok()
    })
}

/// A VM declares its probes within its hooks, where the program may be about to read `errno`.
#[inline(always)]
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: it is this thread's own, for as long as the thread lives.
    unsafe {
        let errno = libc::__errno_location();
        let kept = *errno;
        let result = work();
        *errno = kept;
        result
    }
}

#[unsafe(no_mangle)]
extern "C" fn tracetap_error() -> *const c_char {
    ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"the thread is ending".as_ptr())
}

/// A copy of a struct that starts with its size. What the original lacks is zero, as is all of NULL.
///
/// # Safety
/// It must have as many bytes as it says, and zero must suit each member.
pub unsafe fn sized<T>(original: *const T, name: &str) -> Result<T> {
    // SAFETY: the caller's promise.
    unsafe {
        match original.cast::<u32>().as_ref() {
            None => Ok(std::mem::zeroed()),
            Some(..4) => Err(format!("set the size of the {name} to sizeof({name})").into()),
            Some(_) => Ok(copy_sized(original)),
        }
    }
}

/// Whether such a struct sets a member that only a later header has.
///
/// # Safety
/// It must be NULL, or have as many bytes as it says.
pub unsafe fn is_longer<T>(original: *const T) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let size = original.cast::<u32>().as_ref().map_or(0, |size| *size as usize);
        (size_of::<T>()..size).any(|place| *original.cast::<u8>().add(place) != 0)
    }
}
