//! The rows of one table, as one thread adds to them; and the running counts that threads share.

use super::budget::Budget;
use crate::model::cell::Cell;
use hashbrown::HashTable;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

struct Entry {
    cell: Cell,
    hash: u64,
    bucket: i64,
    key: Span,
    label: Span,
}

#[derive(Clone, Copy)]
struct Span(u32, u32);

impl Span {
    fn append<T: Copy>(to: &mut Vec<T>, items: &[T]) -> Self {
        to.extend_from_slice(items);
        Self((to.len() - items.len()) as u32, to.len() as u32)
    }

    #[inline]
    fn of<T>(self, items: &[T]) -> &[T] {
        &items[self.0 as usize..self.1 as usize]
    }
}

/// Emptied at each reading, but keeping its memory. The index is a small part of that, and is left
/// out of the budget.
#[derive(Default)]
pub struct Rows {
    index: HashTable<u32>,
    entries: Vec<Entry>,
    keys: Vec<u64>,
    labels: Vec<u8>,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn find(&mut self, hash: u64, key: &[u64], bucket: i64) -> Option<&mut Cell> {
        let is_it = |index: &u32| {
            let entry = &self.entries[*index as usize];
            entry.bucket == bucket && entry.key.of(&self.keys).iter().eq(key)
        };
        let index = *self.index.find(hash, is_it)?;
        Some(&mut self.entries[index as usize].cell)
    }

    /// Adds an empty row, if the budget has room.
    pub fn insert(
        &mut self,
        budget: &Budget,
        hash: u64,
        key: &[u64],
        bucket: i64,
        label: &[u8],
    ) -> Option<&mut Cell> {
        let fits = budget.reserve(&mut self.entries, 1)
            && budget.reserve(&mut self.keys, key.len())
            && budget.reserve(&mut self.labels, label.len());
        if !fits {
            return None;
        }
        let (key, label) = (Span::append(&mut self.keys, key), Span::append(&mut self.labels, label));
        self.index.insert_unique(hash, self.entries.len() as u32, |index| self.entries[*index as usize].hash);
        self.entries.push(Entry { cell: Cell::default(), hash, bucket, key, label });
        self.entries.last_mut().map(|entry| &mut entry.cell)
    }

    /// Hands over each row's label, bucket and cell, and starts again.
    pub fn drain(&mut self, budget: &Budget, mut take: impl FnMut(&[u8], i64, &Cell)) {
        self.entries.iter().for_each(|entry| take(entry.label.of(&self.labels), entry.bucket, &entry.cell));
        if budget.is_tight() {
            budget.release(&mut self.entries);
            budget.release(&mut self.keys);
            budget.release(&mut self.labels);
            self.index = HashTable::new();
        }
        self.index.clear();
        self.entries.clear();
        self.keys.clear();
        self.labels.clear();
    }
}

/// Counts that all threads share, found by a 64-bit fingerprint of their key. Keys are never removed.
/// Each count stands alone, so every access is relaxed.
pub struct RunningCounts(Box<[[AtomicU64; 2]]>);

impl RunningCounts {
    const PROBES: usize = 128;

    pub fn new(bytes: usize) -> Self {
        let slots = 1 << (bytes / size_of::<[AtomicU64; 2]>()).max(1).ilog2();
        Self((0..slots).map(|_| Default::default()).collect())
    }

    /// Adds to a key's count and returns the sum. `None` if the table has no room for the key.
    pub fn add(&self, key: &[u64], times: u64) -> Option<u64> {
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        key.iter().for_each(|word| hasher.update(&word.to_ne_bytes()));
        let fingerprint = hasher.digest().max(1);
        let slots = (0..Self::PROBES)
            .map(|step| &self.0[(fingerprint as usize).wrapping_add(step) & (self.0.len() - 1)]);
        let claim = |owner: &AtomicU64| match owner.load(Relaxed) {
            0 => owner
                .compare_exchange(0, fingerprint, Relaxed, Relaxed)
                .err()
                .is_none_or(|other| other == fingerprint),
            other => other == fingerprint,
        };
        let [_, count] = slots.into_iter().find(|[owner, _]| claim(owner))?;
        Some(count.fetch_add(times, Relaxed).wrapping_add(times))
    }
}
