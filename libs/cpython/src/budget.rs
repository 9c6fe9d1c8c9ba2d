//! The bound on work whose size the program's data decides: passing the holes of a sparse dict or set,
//! following colliding keys, searching slots, and comparing or measuring long texts.

use std::cell::Cell;

/// The steps that all the reads of one event share.
const STEPS: usize = 1 << 20;
/// The steps that each read has, however many the earlier ones took.
const MIN_STEPS: usize = 1 << 10;
const BYTES_IN_A_STEP: usize = 16;

/// How many more steps may be taken. A step looks at one entry, or at a few bytes.
pub struct Budget {
    left: Cell<usize>,
    has_run_out: Cell<bool>,
}

impl Default for Budget {
    fn default() -> Self {
        Self::new()
    }
}

impl Budget {
    #[inline(always)]
    pub fn new() -> Self {
        Self { left: Cell::new(STEPS), has_run_out: Cell::new(false) }
    }

    /// Begins another read.
    #[inline]
    pub fn renew(&self) {
        self.left.set(self.left.get().max(MIN_STEPS));
        self.has_run_out.set(false);
    }

    /// `None` if there are not that many left, and the read must give up.
    #[inline]
    pub fn spend(&self, steps: usize) -> Option<()> {
        let left = self.left.get().checked_sub(steps).map(|left| self.left.set(left));
        if left.is_none() {
            self.has_run_out.set(true);
        }
        left
    }

    #[inline]
    pub fn spend_on(&self, bytes: &[u8]) -> Option<()> {
        self.spend(bytes.len() / BYTES_IN_A_STEP)
    }

    /// Whether two texts are the same. False too if they are too long to compare.
    #[inline]
    pub fn equal(&self, one: &[u8], other: &[u8]) -> bool {
        one.len() == other.len()
            && (one.as_ptr() == other.as_ptr() || self.spend_on(one).is_some() && one == other)
    }

    /// Whether this read has given up on something.
    #[inline]
    pub fn has_run_out(&self) -> bool {
        self.has_run_out.get()
    }
}
