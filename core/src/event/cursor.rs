//! How a host answers [`Values::elements`](super::source::Values::elements).

use std::mem::MaybeUninit;
use tracetap_abi::Value;
use tracetap_abi::raw::tt_value;

/// A backend's buffer for elements. It keeps its own count, so a host cannot pass off a place as written.
pub struct Page<'p, 'a> {
    places: &'p mut [MaybeUninit<Value<'a>>],
    written: usize,
}

impl<'p, 'a> Page<'p, 'a> {
    /// An empty page.
    #[inline]
    pub fn new(places: &'p mut [MaybeUninit<Value<'a>>]) -> Self {
        Self { places, written: 0 }
    }

    /// How many places have been written, from the first.
    #[inline]
    pub fn written(&self) -> usize {
        self.written
    }

    /// The places that have been written.
    #[inline]
    pub fn into_written(self) -> &'p mut [Value<'a>] {
        // SAFETY: it has counted them.
        unsafe { std::slice::from_raw_parts_mut(self.places.as_mut_ptr().cast(), self.written) }
    }

    /// How many more elements fit.
    #[inline]
    pub fn room(&self) -> usize {
        self.places.len() - self.written
    }

    /// Adds as many of the elements as fit, and returns how many. It takes no more than that from the iterator.
    #[inline]
    pub fn fill(&mut self, elements: impl Iterator<Item = Value<'a>>) -> usize {
        let free = self.places.iter_mut().skip(self.written);
        let count = free.zip(elements).map(|(place, element)| place.write(element)).count();
        self.written += count;
        count
    }

    /// The same for C, which is given the first free place and the room.
    ///
    /// # Safety
    /// `write` must write as many places as it returns, with values that last for `'a`.
    pub unsafe fn fill_with(&mut self, write: impl FnOnce(*mut tt_value, usize) -> usize) -> usize {
        let free = &mut self.places[self.written..];
        let count = write(free.as_mut_ptr().cast(), free.len()).min(free.len());
        self.written += count;
        count
    }
}

/// Moves on a cursor whose `length` is how many elements have gone by. `fill_from` is given the place
/// of the first one wanted, and returns how many it has written. A plain value has none.
#[inline]
pub fn advance(cursor: &mut Value, skip: usize, fill_from: impl FnOnce(usize) -> usize) {
    let mut raw = cursor.raw();
    if raw.host != 0 {
        let start = skip.saturating_add(raw.length as usize).min(u32::MAX as usize);
        raw.length = u32::try_from(start + fill_from(start)).unwrap_or(u32::MAX);
        // SAFETY: it is the same handle, and a live one, whose `length` is its host's own.
        *cursor = unsafe { Value::from_raw(raw) };
    }
}
