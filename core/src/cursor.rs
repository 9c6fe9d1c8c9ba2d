//! How a host answers [`Values::elements`](crate::host::Values::elements).

#![allow(unsafe_code, reason = "the boundary between a host's values and the ABI's handles")]

use std::mem::MaybeUninit;
use tracetap_abi::Value;

/// Writes as many of the elements as fit, and returns how many.
#[inline]
pub fn fill<'a>(out: &mut [MaybeUninit<Value<'a>>], elements: impl Iterator<Item = Value<'a>>) -> usize {
    out.iter_mut().zip(elements).map(|(place, element)| place.write(element)).count()
}

/// Moves on a cursor whose `length` is how many elements have gone by. `fill_from` is given the place
/// of the first one wanted, and returns how many it has written. A plain value has none.
#[inline]
pub fn advance(cursor: &mut Value, skip: usize, fill_from: impl FnOnce(usize) -> usize) -> usize {
    let mut raw = cursor.raw();
    if raw.host == 0 {
        return 0;
    }
    let start = skip.saturating_add(raw.length as usize).min(u32::MAX as usize);
    let count = fill_from(start);
    raw.length = u32::try_from(start + count).unwrap_or(u32::MAX);
    // SAFETY: it is the same handle, and a live one, whose `length` is its host's own.
    *cursor = unsafe { Value::from_raw(raw) };
    count
}
