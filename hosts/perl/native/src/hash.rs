//! Goes through a hash's entries in bounded time.
//!
//! A hash keeps its buckets when its keys are deleted, so two keys may have millions of empty buckets between
//! them. Each read therefore has some *patience*, which an empty bucket spends and an entry earns.

use crate::shim::{Hash, HashCursor, Scalar, Sv, Text};

/// What a read starts with: some microseconds' worth.
pub const TIMEOUT: usize = 8192;
/// Enough that a hash which has not shrunk never runs out.
const EARNED: usize = 16;

#[derive(Clone, Copy)]
pub enum Entry<'a> {
    Found(Text<'a>, Sv<'a>),
    /// There may be more, but patience has run out.
    TooFar,
    End,
}

pub struct Entries<'a> {
    hash: Option<Hash<'a>>,
    bucket: usize,
    place: usize,
    /// The most that there can still be.
    left: usize,
}

impl<'a> Entries<'a> {
    pub fn of(scalar: &Scalar<'a>) -> Self {
        Self::resume(scalar, 0, 0)
    }

    /// From an earlier [position](Self::position).
    pub fn resume(scalar: &Scalar<'a>, bucket: usize, place: usize) -> Self {
        Self { hash: scalar.hash(), bucket, place, left: scalar.count }
    }

    /// The bucket, and how many of its entries have been passed.
    pub fn position(&self) -> (usize, usize) {
        (self.bucket, self.place)
    }

    pub fn next(&mut self, patience: &mut usize) -> Entry<'a> {
        let Some(hash) = self.hash.filter(|_| self.left > 0) else { return Entry::End };
        *patience += EARNED;
        let mut cursor = HashCursor { bucket: self.bucket, place: self.place, patience: *patience };
        let found = hash.next_entry(&mut cursor);
        HashCursor { bucket: self.bucket, place: self.place, patience: *patience } = cursor;
        self.left -= 1;
        match found {
            Some((key, value)) => Entry::Found(key, value),
            None if *patience == 0 => Entry::TooFar,
            None => Entry::End,
        }
    }
}
