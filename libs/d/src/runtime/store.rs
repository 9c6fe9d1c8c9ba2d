//! The store of dynamic variables: a bounded, lock-free map from words to words.
//!
//! A bucket's entries lie in a chain of blocks that never changes while the bucket points to it. A
//! writer copies the chain, edits the copy, and swings the bucket to it with one compare-and-swap;
//! then it frees the old chain at once. A reader may so be left reading blocks that are in other
//! use. That is harmless, because blocks are atomics, and is noticed, because a bucket's word has
//! a version: the reader starts again. Whoever starts again does so because another has finished.
//!
//! Blocks are written with `Release` and read with `Acquire`. So a reader who sees a block's next
//! contents also sees the swing that freed it.

use super::zeros;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// Words of a block after its first, which has how many are used and the next block's number.
const PAYLOAD: usize = 7;

type Block = [AtomicU64; 1 + PAYLOAD];

pub(super) struct Store {
    /// Each is a version and a block's number. Blocks are numbered from 1, and 0 is none.
    buckets: Box<[AtomicU64]>,
    /// More than `limit`, so that a full store can still be edited and emptied.
    blocks: Box<[Block]>,
    limit: usize,
    /// The blocks that buckets point to.
    used: AtomicUsize,
    /// The blocks that have ever been taken.
    taken: AtomicUsize,
    /// The chain of free blocks, in a bucket's form.
    free: AtomicU64,
    hasher: foldhash::fast::RandomState,
}

/// A thread's copies of a bucket and of a new value.
#[derive(Default)]
pub(super) struct Workspace {
    bucket: Vec<u64>,
    value: Vec<u64>,
}

enum Failure {
    Raced,
    Full,
}

fn halves(word: u64) -> (usize, usize) {
    ((word >> 32) as usize, word as u32 as usize)
}

fn join(high: usize, low: usize) -> u64 {
    (high as u64) << 32 | low as u64
}

/// The next version of a bucket's word, pointing to this block.
fn pointing(word: u64, block: usize) -> u64 {
    join(halves(word).0.wrapping_add(1), block)
}

/// For a few words this is quicker than the call of `memcmp` that `==` makes.
fn same(one: &[u64], other: &[u64]) -> bool {
    one.len() == other.len() && one.iter().zip(other).all(|(one, other)| one == other)
}

/// The first entry whose key is wanted, and its value. An entry is two lengths, a key and a value.
fn find(bucket: &[u64], wanted: impl Fn(&[u64]) -> bool) -> Option<(Range<usize>, Range<usize>)> {
    let mut start = 0;
    loop {
        let (key_words, value_words) = halves(*bucket.get(start)?);
        let value = start + 1 + key_words..start + 1 + key_words + value_words;
        if wanted(&bucket[start + 1..value.start]) {
            return Some((start..value.end, value));
        }
        start = value.end;
    }
}

impl Store {
    pub fn new(bytes: usize) -> Self {
        let limit = bytes.div_ceil(size_of::<Block>());
        let reserve = if limit == 0 { 0 } else { limit / 8 + 4096 };
        Self {
            buckets: zeros(limit.next_power_of_two()),
            blocks: zeros(limit + reserve),
            limit,
            used: AtomicUsize::new(0),
            taken: AtomicUsize::new(0),
            free: AtomicU64::new(0),
            hasher: Default::default(),
        }
    }

    fn bucket(&self, key: &[u64]) -> &AtomicU64 {
        &self.buckets[self.hasher.hash_one(key) as usize & (self.buckets.len() - 1)]
    }

    fn block(&self, number: usize) -> Option<&Block> {
        self.blocks.get(number.checked_sub(1)?)
    }

    /// The key's value, which is empty if it has none.
    pub fn get<'w>(&self, key: &[u64], workspace: &'w mut Workspace) -> &'w [u64] {
        self.copy(self.bucket(key), &mut workspace.bucket);
        find(&workspace.bucket, |known| same(known, key)).map_or(&[], |(_, value)| &workspace.bucket[value])
    }

    /// Gives the key, in one atomic step, the value that `make` writes from its old one. An empty
    /// value removes it. Returns the growth in words, or `None` if there is no room.
    pub fn change(
        &self,
        key: &[u64],
        workspace: &mut Workspace,
        mut make: impl FnMut(&[u64], &mut Vec<u64>),
    ) -> Option<i64> {
        let (bucket, Workspace { bucket: words, value }) = (self.bucket(key), workspace);
        loop {
            let seen = self.copy(bucket, words);
            let (before, (entry, old)) =
                (words.len(), find(words, |known| same(known, key)).unwrap_or_default());
            value.clear();
            make(&words[old.clone()], value);
            if same(&words[old], value) {
                return Some(0);
            }
            words.drain(entry);
            if !value.is_empty() {
                words.push(join(key.len(), value.len()));
                words.extend(key.iter().chain(&*value));
            }
            match self.publish(bucket, seen, before, words) {
                Ok(()) => return Some(words.len() as i64 - before as i64),
                Err(Failure::Full) => return None,
                Err(Failure::Raced) => {}
            }
        }
    }

    /// Reads the whole store, and allocates: not for the event path.
    pub fn remove_where(&self, unwanted: impl Fn(&[u64]) -> bool) {
        let mut words = Vec::new();
        for bucket in &self.buckets {
            loop {
                let seen = self.copy(bucket, &mut words);
                let before = words.len();
                while let Some((entry, _)) = find(&words, &unwanted) {
                    words.drain(entry);
                }
                if words.len() == before
                    || !matches!(self.publish(bucket, seen, before, &words), Err(Failure::Raced))
                {
                    break;
                }
            }
        }
    }

    /// Copies a bucket's entries as they were at one moment, and returns its word of that moment.
    fn copy(&self, bucket: &AtomicU64, words: &mut Vec<u64>) -> u64 {
        'again: loop {
            words.clear();
            let seen = bucket.load(Acquire);
            let mut next = halves(seen).1;
            while let Some([link, payload @ ..]) = self.block(next) {
                let count;
                (count, next) = halves(link.load(Acquire));
                words.extend(payload.iter().take(count).map(|word| word.load(Acquire)));
                if bucket.load(Acquire) != seen {
                    continue 'again;
                }
            }
            return seen;
        }
    }

    /// Makes these the entries of a bucket that had `before` words when its word was `seen`.
    fn publish(&self, bucket: &AtomicU64, seen: u64, before: usize, words: &[u64]) -> Result<(), Failure> {
        let (old_blocks, new_blocks) = (before.div_ceil(PAYLOAD), words.len().div_ceil(PAYLOAD));
        let growth = new_blocks.saturating_sub(old_blocks);
        // Relaxed: `used` is only a tally.
        let grown = |used: usize| Some(used + growth).filter(|used| *used <= self.limit);
        if growth > 0 && self.used.fetch_update(Relaxed, Relaxed, grown).is_err() {
            return Err(Failure::Full);
        }
        let outcome = self.write_chain(words).ok_or(Failure::Full).and_then(|chain| {
            let swung = bucket.compare_exchange(seen, pointing(seen, chain), AcqRel, Relaxed);
            self.free_chain(swung.map_or(chain, |old| halves(old).1));
            swung.map(drop).map_err(|_| Failure::Raced)
        });
        let unused = if outcome.is_ok() { old_blocks.saturating_sub(new_blocks) } else { growth };
        if unused > 0 {
            self.used.fetch_sub(unused, Relaxed);
        }
        outcome
    }

    fn write_chain(&self, words: &[u64]) -> Option<usize> {
        let mut chain = 0;
        for chunk in words.chunks(PAYLOAD).rev() {
            let Some(number) = self.take_block() else {
                self.free_chain(chain);
                return None;
            };
            let link = join(chunk.len(), std::mem::replace(&mut chain, number));
            self.block(number)?
                .iter()
                .zip([link].iter().chain(chunk))
                .for_each(|(word, new)| word.store(*new, Release));
        }
        Some(chain)
    }

    fn next_of(&self, number: usize) -> Option<usize> {
        self.block(number).map(|block| halves(block[0].load(Acquire)).1)
    }

    fn take_block(&self) -> Option<usize> {
        let popped = self
            .free
            .fetch_update(AcqRel, Acquire, |free| Some(pointing(free, self.next_of(halves(free).1)?)));
        popped.map(|free| halves(free).1).ok().or_else(|| {
            let more = |taken: usize| (taken < self.blocks.len()).then_some(taken + 1);
            self.taken.fetch_update(Relaxed, Relaxed, more).ok().map(|taken| taken + 1)
        })
    }

    fn free_chain(&self, first: usize) {
        let chain =
            std::iter::successors(Some(first), |number| self.next_of(*number).filter(|next| *next != 0));
        if let Some([link, ..]) = chain.last().and_then(|last| self.block(last)) {
            let _ = self.free.fetch_update(AcqRel, Acquire, |free| {
                link.store(join(0, halves(free).1), Release);
                Some(pointing(free, first))
            });
        }
    }
}
