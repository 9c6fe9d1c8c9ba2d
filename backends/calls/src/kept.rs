//! The texts of a task's open calls, kept until it is known whether they were slow.
//!
//! They are a stack in the task's words. The first word is how many of the others are in use. A text is
//! its length, and then its bytes. All that is not in use is zero, so that the core frees an idle task's.

use crate::terms::{CUT, fitting};
use std::cell::Cell;

pub const WORDS: usize = 512;

pub struct SavedWords<'a>(pub &'a [Cell<u64>]);

impl SavedWords<'_> {
    fn top(&self) -> usize {
        self.0[0].get() as usize + 1
    }

    /// How many bytes the next text may have: half of what is left, so that inner calls have some too.
    pub fn room(&self) -> usize {
        (WORDS - self.top()) / 2 * 8
    }

    /// Keeps two texts, each cut to its room. Returns their place, which is never 0.
    pub fn push(&self, texts: [&str; 2]) -> Option<usize> {
        let place = Some(self.top()).filter(|top| WORDS - top >= 8)?;
        for text in texts {
            let (top, shown) = (self.top(), fitting(text, self.room()));
            self.0[top].set((shown.len() as u64) << 1 | u64::from(shown.len() < text.len()));
            for (word, bytes) in self.0[top + 1..].iter().zip(shown.as_bytes().chunks(8)) {
                let mut padded = [0; 8];
                padded[..bytes.len()].copy_from_slice(bytes);
                word.set(u64::from_le_bytes(padded));
            }
            self.0[0].set((top + shown.len().div_ceil(8)) as u64);
        }
        Some(place)
    }

    pub fn read(&self, mut place: usize, texts: [&mut String; 2]) {
        for text in texts {
            let head = self.0[place].get() as usize;
            let (length, mut bytes) = (head >> 1, [0; WORDS * 8]);
            let words = &self.0[place + 1..][..length.div_ceil(8)];
            bytes
                .chunks_mut(8)
                .zip(words)
                .for_each(|(to, word)| to.copy_from_slice(&word.get().to_le_bytes()));
            text.push_str(str::from_utf8(&bytes[..length]).unwrap_or_default());
            text.push_str(if head & 1 == 1 { CUT } else { "" });
            place += 1 + words.len();
        }
    }

    /// Forgets the texts at a place, and those of the calls above it whose ends never came.
    pub fn pop(&self, place: usize) {
        self.0[place..self.top().max(place)].iter().for_each(|word| word.set(0));
        self.0[0].set(place as u64 - 1);
    }
}
