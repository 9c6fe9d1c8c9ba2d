//! Strings and structs, as they come from C and go to it.

use std::ffi::CStr;
use std::ffi::CString;
use std::ffi::c_char;

/// The text for C, which cannot hold a NUL.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

/// Empty for NULL.
///
/// # Safety
/// It must be NULL or end in NUL.
pub unsafe fn string(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into() }
}

/// The items of an array that ends in NULL; none for NULL.
///
/// # Safety
/// It must be such an array, for as long as this is used.
pub unsafe fn ended<T>(array: *const *const T) -> impl Iterator<Item = *const T> {
    // SAFETY: the caller's promise, and nothing is read past the NULL.
    let item = move |index| unsafe { *array.add(index) };
    (0..).take_while(move |_| !array.is_null()).map(item).take_while(|item| !item.is_null())
}

/// Copies a struct that starts with its size. What the original is too short to hold is zero.
///
/// # Safety
/// `original` must have as many bytes as it says, and zero must suit every member that it lacks.
pub unsafe fn copy_sized<T>(original: *const T) -> T {
    let mut copy = std::mem::MaybeUninit::<T>::zeroed();
    // SAFETY: the caller's promise.
    unsafe {
        let size = (*original.cast::<u32>() as usize).min(size_of::<T>());
        std::ptr::copy_nonoverlapping(original.cast::<u8>(), copy.as_mut_ptr().cast(), size);
        copy.assume_init()
    }
}
