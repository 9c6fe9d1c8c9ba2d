//! A limit on memory, shared by the threads that draw on it.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Bytes left. It orders no other memory, so every access is relaxed.
pub(crate) struct Budget {
    left: AtomicUsize,
    whole: usize,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self { left: AtomicUsize::new(bytes), whole: bytes }
    }

    pub fn left(&self) -> usize {
        self.left.load(Relaxed)
    }

    /// Whether more than half has been drawn, so that idle holders should give theirs back.
    pub fn is_tight(&self) -> bool {
        self.left() < self.whole / 2
    }

    pub fn take(&self, bytes: usize) -> bool {
        self.left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).is_ok()
    }

    pub fn give(&self, bytes: usize) {
        self.left.fetch_add(bytes, Relaxed);
    }

    /// Makes room for `more` items, growing the vector only if the budget allows.
    #[inline]
    pub fn reserve<T>(&self, vector: &mut Vec<T>, more: usize) -> bool {
        vector.capacity() - vector.len() >= more || self.grow(vector, more)
    }

    #[cold]
    fn grow<T>(&self, vector: &mut Vec<T>, more: usize) -> bool {
        let (capacity, needed) = (vector.capacity(), vector.len() + more);
        let sizes = [capacity * 2, capacity + capacity / 8].map(|size| size.max(needed).max(4));
        let Some(size) = sizes.into_iter().find(|size| self.take((size - capacity) * size_of::<T>())) else {
            return false;
        };
        // The program may be at a limit of its own.
        let has_grown = vector.try_reserve_exact(size - vector.len()).is_ok();
        if !has_grown {
            self.give((size - capacity) * size_of::<T>());
        }
        has_grown
    }

    /// Frees a vector that grew by [`Self::reserve`].
    pub fn release<T>(&self, vector: &mut Vec<T>) {
        self.give(std::mem::take(vector).capacity() * size_of::<T>());
    }
}
