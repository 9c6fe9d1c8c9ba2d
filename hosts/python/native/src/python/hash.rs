//! What Python hashes a key to, worked out without making the key.

use super::{Budget, sys};

/// What Python hashes these `bytes` to, and a `str` that has them as its characters.
pub fn of_bytes(bytes: &[u8], budget: &Budget) -> Option<isize> {
    budget.spend_on(bytes)?;
    // SAFETY: it only reads the bytes.
    let hash = || unsafe { (sys::PyHash_GetFuncDef().hash)(bytes.as_ptr(), bytes.len() as isize) };
    // In CPython, -1 stands for an error.
    Some(if bytes.is_empty() { 0 } else { Some(hash()).filter(|hash| *hash != -1).unwrap_or(-2) })
}

/// What Python hashes the `str` of this UTF-8 to. `None` for a long one that is not ASCII.
pub fn of_utf8(utf8: &[u8], budget: &Budget) -> Option<isize> {
    let mut buffer = [0; 256];
    budget.spend_on(utf8)?;
    if utf8.is_ascii() {
        return of_bytes(utf8, budget);
    }
    let codes = str::from_utf8(utf8).ok()?.chars().map(u32::from);
    let widest = codes.clone().max()?;
    let width = if widest < 1 << 8 {
        1
    } else if widest < 1 << 16 {
        2
    } else {
        4
    };
    let bytes = buffer.get_mut(..codes.clone().count() * width)?;
    for (unit, code) in bytes.chunks_exact_mut(width).zip(codes) {
        unit.copy_from_slice(&code.to_le_bytes()[..width]);
    }
    of_bytes(bytes, budget)
}

pub fn of_int(number: i128) -> isize {
    Some((number % ((1 << 61) - 1)) as isize).filter(|hash| *hash != -1).unwrap_or(-2)
}
