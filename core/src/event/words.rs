//! A bounded table of words by key, which any thread may read and change with no lock.
//!
//! A key lies in a short window of one of a few tiers, each made when the last has filled and four times its size.
//! Unlike [`Tasks`](super::tasks::Tasks) it gives nobody an entry to themselves, so it holds only numbers.

use crate::model::hash::scatter;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

/// Neither can be a key.
const FREE: u64 = 0;
const FILLING: u64 = u64::MAX;
const WINDOW: usize = 8;
const FIRST_TIER: usize = 256;

struct Tier<const WORDS: usize> {
    keys: Box<[AtomicU64]>,
    words: Box<[[AtomicU64; WORDS]]>,
}

pub struct WordMap<const WORDS: usize, const TIERS: usize>([OnceLock<Option<Tier<WORDS>>>; TIERS]);

impl<const WORDS: usize> Tier<WORDS> {
    #[cold]
    fn new(rank: usize) -> Option<Self> {
        let count = FIRST_TIER << (2 * rank);
        crate::sys::has_memory(16 * count * (1 + WORDS)).then(|| Self {
            keys: (0..count).map(|_| AtomicU64::new(FREE)).collect(),
            words: (0..count).map(|_| [const { AtomicU64::new(0) }; WORDS]).collect(),
        })
    }

    #[inline]
    fn window(&self, key: u64) -> impl Iterator<Item = (&AtomicU64, &[AtomicU64; WORDS])> {
        let start = (scatter(key) >> 36) as usize & (self.keys.len() - WINDOW);
        self.keys[start..][..WINDOW].iter().zip(&self.words[start..])
    }
}

impl<const WORDS: usize, const TIERS: usize> Default for WordMap<WORDS, TIERS> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const WORDS: usize, const TIERS: usize> WordMap<WORDS, TIERS> {
    pub const fn new() -> Self {
        Self([const { OnceLock::new() }; TIERS])
    }

    #[inline]
    fn made(&self) -> impl Iterator<Item = &Tier<WORDS>> {
        self.0.iter().map_while(|tier| tier.get()?.as_ref())
    }

    /// There are several only if they were added at once. Acquire: the words are as `add` has left them.
    #[inline]
    fn slots(&self, key: u64) -> impl Iterator<Item = (&AtomicU64, &[AtomicU64; WORDS])> {
        let tiers = self.made().take_while(move |_| key != FREE && key != FILLING);
        tiers.flat_map(move |tier| tier.window(key)).filter(move |(its, _)| its.load(Acquire) == key)
    }

    /// The words of each entry that has this key. They are its own only until it is removed.
    #[inline]
    pub fn entries(&self, key: u64) -> impl Iterator<Item = &[AtomicU64; WORDS]> {
        self.slots(key).map(|(_, words)| words)
    }

    #[inline]
    pub fn find(&self, key: u64) -> Option<&[AtomicU64; WORDS]> {
        self.entries(key).next()
    }

    /// A copy of its words, for a thread that cannot know whether it is being removed.
    #[inline]
    pub fn read(&self, key: u64) -> Option<[u64; WORDS]> {
        let (its, words) = self.slots(key).next()?;
        let copy = words.each_ref().map(|word| word.load(Relaxed));
        // With the fence in `add`: if a word is already another key's, that key's claim is seen.
        fence(Acquire);
        (its.load(Relaxed) == key).then_some(copy)
    }

    /// Adds an entry, without looking for one that has the key. False if there is no room.
    pub fn add(&self, key: u64, words: [u64; WORDS]) -> bool {
        let tiers =
            self.0.iter().enumerate().map_while(|(rank, tier)| tier.get_or_init(|| Tier::new(rank)).as_ref());
        let claims = |its: &AtomicU64| {
            its.load(Relaxed) == FREE && its.compare_exchange(FREE, FILLING, Acquire, Relaxed).is_ok()
        };
        let Some((its, room)) = tiers.flat_map(|tier| tier.window(key)).find(|(its, _)| claims(its)) else {
            return false;
        };
        fence(Release);
        room.iter().zip(words).for_each(|(place, word)| place.store(word, Relaxed));
        its.store(key, Release);
        true
    }

    #[inline]
    pub fn remove(&self, key: u64) {
        self.slots(key).for_each(|(its, _)| _ = its.compare_exchange(key, FREE, Release, Relaxed));
    }

    pub fn keys(&self) -> impl Iterator<Item = u64> {
        let all = self.made().flat_map(|tier| &tier.keys).map(|key| key.load(Relaxed));
        all.filter(|key| ![FREE, FILLING].contains(key))
    }

    pub fn clear(&self) {
        self.keys().for_each(|key| self.remove(key));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_never_gets_the_words_of_another_key() {
        let map = WordMap::<2, 1>::new();
        std::thread::scope(|scope| {
            scope.spawn(|| (1..200_000).for_each(|key| _ = (map.add(key, [key, !key]), map.remove(key - 1))));
            for key in (0..2000).flat_map(|_| map.keys().collect::<Vec<_>>()) {
                assert!(map.read(key).is_none_or(|words| words == [key, !key]));
            }
        });
        assert_eq!(map.keys().collect::<Vec<_>>(), [199_999]);
    }

    #[test]
    fn it_is_bounded() {
        let map = WordMap::<0, 2>::new();
        assert_eq!((1..10_000).filter(|key| map.add(*key, [])).count(), 5 * FIRST_TIER);
    }
}
