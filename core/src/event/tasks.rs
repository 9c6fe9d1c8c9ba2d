//! State for each task, wherever the task runs: a bounded table that needs no lock.
//!
//! A task's entry lies in a short window of one of a few tiers, each made when the last has filled.
//! A thread holds an entry by swapping its key for `HELD`, and nobody waits for it: the events of
//! one task do not overlap. An entry that is left empty is free at once.

use super::budget::Budget;
use crate::model::hash::scatter;
use std::cell::UnsafeCell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::Ordering::Release;

const FREE: u64 = 0;
const HELD: u64 = u64::MAX;
const WINDOW: usize = 16;
const FIRST_TIER: usize = 256;
const SHORT_LIST: usize = 4;

/// Each task has some words and a list of `N`.
pub struct Tasks<N> {
    tiers: [OnceLock<Option<Tier<N>>>; 10],
    words: usize,
    pub(crate) budget: Budget,
}

struct Tier<N> {
    keys: Box<[AtomicU64]>,
    /// For each window, the furthest step that an entry of its own has ever been at. Most tasks have no entry, and this
    /// spares them the search of a whole window.
    reaches: Box<[AtomicU8]>,
    notes: Box<[UnsafeCell<Vec<N>>]>,
    words: Box<[UnsafeCell<u64>]>,
}

// SAFETY: an entry's cells are used only by the thread that holds it.
unsafe impl<N: Send> Sync for Tier<N> {}

/// One task's entry, the holder's alone until it is dropped.
pub struct TaskEntry<'a, N = super::calls::CallRecord> {
    task: u64,
    pub(crate) is_new: bool,
    key: &'a AtomicU64,
    notes: &'a mut Vec<N>,
    words: &'a [UnsafeCell<u64>],
}

impl<N> TaskEntry<'_, N> {
    #[inline]
    pub fn notes(&mut self) -> &mut Vec<N> {
        self.notes
    }

    /// The words, which stay valid for as long as this does.
    #[inline]
    pub fn words(&self) -> &[std::cell::Cell<u64>] {
        // SAFETY: a `Cell` is an `UnsafeCell`, and these are the holder's alone.
        unsafe { std::slice::from_raw_parts(self.words.as_ptr().cast(), self.words.len()) }
    }

    pub fn clear(&mut self) {
        self.notes.clear();
        self.words().iter().for_each(|word| word.set(0));
    }
}

impl<N> Drop for TaskEntry<'_, N> {
    #[inline]
    fn drop(&mut self) {
        let empty = self.notes.is_empty() && self.words().iter().all(|word| word.get() == 0);
        // Release: the next holder, on any thread, sees the entry as it was left.
        self.key.store(if empty { FREE } else { self.task }, Release);
    }
}

impl<N> Tier<N> {
    /// Holds the entry at `index` for `task`, if its key is the one `expected`.
    #[inline(always)]
    fn hold(&self, index: usize, expected: u64, task: u64, words: usize) -> Option<TaskEntry<'_, N>> {
        let key = &self.keys[index];
        if key.load(Relaxed) != expected || key.compare_exchange(expected, HELD, Acquire, Relaxed).is_err() {
            return None;
        }
        // SAFETY: the swap has made the entry ours.
        let notes = unsafe { &mut *self.notes[index].get() };
        Some(TaskEntry {
            task,
            is_new: expected == FREE,
            key,
            notes,
            words: &self.words[index * words..][..words],
        })
    }

    #[inline(always)]
    fn window_of(&self, task: u64) -> usize {
        (scatter(task) >> 36) as usize & (self.keys.len() - WINDOW - 1)
    }

    #[inline(always)]
    fn find(&self, task: u64, words: usize) -> Option<TaskEntry<'_, N>> {
        let start = self.window_of(task);
        for index in start..start + 1 + usize::from(self.reaches[start].load(Relaxed)) {
            if self.keys[index].load(Relaxed) == task {
                return self.hold(index, task, task, words);
            }
        }
        None
    }

    /// Gives a task the first entry of its window whose key is `wanted`.
    #[inline(always)]
    fn claim(&self, task: u64, words: usize, wanted: impl Fn(u64) -> bool) -> Option<TaskEntry<'_, N>> {
        let start = self.window_of(task);
        for step in 0..WINDOW {
            let key = self.keys[start + step].load(Relaxed);
            if wanted(key)
                && let Some(entry) = self.hold(start + step, key, task, words)
            {
                if usize::from(self.reaches[start].load(Relaxed)) < step {
                    self.reaches[start].fetch_max(step as u8, Relaxed);
                }
                return Some(entry);
            }
        }
        None
    }
}

impl<N> Tasks<N> {
    /// A table that takes at most this many bytes.
    pub fn new(words: usize, bytes: usize) -> Self {
        Self { tiers: Default::default(), words, budget: Budget::new(bytes) }
    }

    fn made(&self) -> impl Iterator<Item = &Tier<N>> {
        self.tiers.iter().map_while(|tier| tier.get()?.as_ref())
    }

    /// Holds a task's entry. `None` if it has none and is not to have one, or there is no room.
    #[inline]
    pub fn hold(&self, task: u64, create: bool) -> Option<TaskEntry<'_, N>> {
        // These numbers would match an entry that is another thread's, or nobody's.
        if task == FREE || task == HELD {
            return None;
        }
        for tier in &self.tiers {
            let Some(Some(tier)) = tier.get() else { break };
            if let Some(entry) = tier.find(task, self.words) {
                return Some(entry);
            }
        }
        for (rank, tier) in self.tiers.iter().enumerate().take_while(|_| create) {
            let tier = tier.get_or_init(|| self.make_tier(rank)).as_ref()?;
            if let Some(entry) = tier.claim(task, self.words, |key| key == FREE) {
                return Some(entry);
            }
        }
        None
    }

    /// Where there is no room: gives a task the entry of one that has ended, and that the keeper has yet to free.
    #[cold]
    pub(crate) fn take_over(&self, task: u64, has_ended: fn(u64) -> bool) -> Option<TaskEntry<'_, N>> {
        let is_left = |owner| ![FREE, HELD].contains(&owner) && has_ended(owner);
        let mut entry = self.made().find_map(|tier| tier.claim(task, self.words, is_left))?;
        entry.clear();
        Some(entry)
    }

    /// A tier takes at most half of what is left, so that its lists have room to grow.
    #[cold]
    fn make_tier(&self, rank: usize) -> Option<Tier<N>> {
        let entry = size_of::<u64>() * (1 + self.words) + size_of::<Vec<N>>();
        let count = (FIRST_TIER << (2 * rank)).min(1 << (self.budget.left() / 2 / entry).checked_ilog2()?);
        // The last windows run past the others' end.
        let count = count + WINDOW;
        (crate::sys::has_memory(2 * count * entry) && self.budget.take(count * entry)).then(|| Tier {
            keys: (0..count).map(|_| AtomicU64::new(FREE)).collect(),
            reaches: (0..count).map(|_| AtomicU8::new(0)).collect(),
            notes: (0..count).map(|_| UnsafeCell::default()).collect(),
            words: (0..count * self.words).map(|_| UnsafeCell::new(0)).collect(),
        })
    }

    /// Adds to a held entry's list; false if there is no room.
    #[inline]
    pub fn push(&self, held: &mut TaskEntry<N>, note: N) -> bool {
        self.budget.reserve(held.notes, 1).then(|| held.notes.push(note)).is_some()
    }

    /// Whether a held entry is beyond the first tier, so that it is worth looking for tasks that have ended.
    #[inline]
    pub(crate) fn is_crowded(&self, held: &TaskEntry<N>) -> bool {
        self.made()
            .next()
            .is_some_and(|first| !first.keys.as_ptr_range().contains(&std::ptr::from_ref(held.key)))
    }

    /// The tasks that have an entry, but for those in an event just now.
    pub fn tasks(&self) -> Vec<u64> {
        let keys = self.made().flat_map(|tier| tier.keys.iter().map(|key| key.load(Relaxed)));
        keys.filter(|key| ![FREE, HELD].contains(key)).collect()
    }

    /// Whether half of its memory is taken.
    pub fn is_tight(&self) -> bool {
        self.budget.is_tight()
    }

    /// Forgets every task but those in an event just now, and frees their lists.
    pub fn clear(&self) {
        for mut held in self.tasks().into_iter().filter_map(|task| self.hold(task, false)) {
            held.clear();
            self.budget.release(held.notes());
        }
    }

    /// Frees the entries of tasks that have ended.
    pub(crate) fn forget(&self, ended: &[u64]) {
        ended.iter().filter_map(|task| self.hold(*task, false)).for_each(|mut held| held.clear());
        self.trim();
    }

    /// If memory is short, frees the long lists that free entries keep for their next task.
    pub fn trim(&self) {
        for tier in self.made().filter(|_| self.budget.is_tight()) {
            for mut free in (0..tier.keys.len()).filter_map(|index| tier.hold(index, FREE, FREE, self.words))
            {
                if free.notes.capacity() > SHORT_LIST {
                    self.budget.release(free.notes());
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_number_leads_to_an_entry_that_is_being_held() {
        let tasks = Tasks::<()>::new(1, 1 << 20);
        let held: Vec<_> = (1..=FIRST_TIER as u64).map(|task| tasks.hold(task, true).unwrap()).collect();
        assert!([FREE, HELD].into_iter().all(|task| tasks.hold(task, true).is_none()));
        drop(held);
    }
}
