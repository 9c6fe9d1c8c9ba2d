//! Speculative buffers, which any thread may append to, commit or discard without a lock.
//!
//! One word says all about a buffer: its phase, how many threads are writing, and how much is
//! taken. Ending a speculation only sets its phase. The ending is carried out by whoever then finds
//! no writer left: the thread that ended it, or else the last writer. Every change of the word is
//! `AcqRel`, so that thread sees all that the writers wrote.

use super::variables::{pack, unpack};
use super::zeros;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const FREE: u64 = 0;
const TAKEN: u64 = (1 << 32) - 1;
const WRITER: u64 = 1 << 32;
/// The task that began it has ended. Another may yet commit it, so it goes only when its buffer is needed.
const ORPHANED: u64 = 1 << 60;
const ACTIVE: u64 = 1 << 61;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u64)]
pub(super) enum Ending {
    Commit = 1 << 62,
    Discard = 1 << 63,
}

pub(super) struct Full;

pub(super) struct Speculations {
    states: Box<[AtomicU64]>,
    /// The task that began each, until that ends it; or 0.
    owners: Box<[AtomicU64]>,
    /// Each buffer's words: for each message, its length and then its bytes.
    words: Box<[AtomicU64]>,
    words_each: usize,
}

/// The ending that is due in this state.
fn due(state: u64) -> Option<Ending> {
    [Ending::Commit, Ending::Discard].into_iter().find(|ending| state & !TAKEN == *ending as u64)
}

impl Speculations {
    pub fn new(count: usize, bytes_each: usize) -> Self {
        let words_each = bytes_each.div_ceil(8);
        Self { states: zeros(count), owners: zeros(count), words: zeros(count * words_each), words_each }
    }

    fn buffer(&self, place: usize) -> &[AtomicU64] {
        &self.words[place * self.words_each..][..self.words_each]
    }

    /// Takes a free buffer, or else an orphaned one that nobody is writing.
    pub fn begin(&self, task: u64) -> Option<usize> {
        let take = |phase: u64| {
            let is_idle = |now: u64| (now & !TAKEN == phase).then_some(ACTIVE);
            self.states.iter().position(|state| state.fetch_update(AcqRel, Relaxed, is_idle).is_ok())
        };
        take(FREE)
            .or_else(|| take(ACTIVE | ORPHANED))
            .inspect(|place| self.owners[*place].store(task, Relaxed))
    }

    /// False if the task is not the speculation's owner.
    pub fn disown(&self, place: usize, task: u64) -> bool {
        self.owners[place].compare_exchange(task, 0, Relaxed, Relaxed).is_ok()
    }

    pub fn orphan_those_of(&self, task: u64) {
        for place in (0..self.states.len())
            .filter(|place| self.owners[*place].load(Relaxed) == task && self.disown(*place, task))
        {
            let _ = self.states[place]
                .fetch_update(AcqRel, Relaxed, |now| (now & ACTIVE != 0).then_some(now | ORPHANED));
        }
    }

    pub fn is_active(&self, place: usize) -> bool {
        self.states[place].load(Relaxed) & ACTIVE != 0
    }

    /// Appends a message, unless the speculation has ended. Returns an ending to carry out.
    pub fn append(&self, place: usize, message: &[u8]) -> Result<Option<Ending>, Full> {
        let (state, needed) = (&self.states[place], 1 + message.len().div_ceil(8) as u64);
        let fits = |now: u64| now & ACTIVE != 0 && (now & TAKEN) + needed <= self.words_each as u64;
        let start =
            match state.fetch_update(AcqRel, Acquire, |now| fits(now).then_some(now + WRITER + needed)) {
                Ok(before) => (before & TAKEN) as usize,
                Err(now) => return if now & ACTIVE != 0 { Err(Full) } else { Ok(None) },
            };
        let words = [message.len() as u64].into_iter().chain(pack(message));
        self.buffer(place)[start..].iter().zip(words).for_each(|(word, new)| word.store(new, Relaxed));
        Ok(due(state.fetch_sub(WRITER, AcqRel) - WRITER))
    }

    /// Ends a speculation, if it is active. Returns an ending to carry out.
    pub fn end(&self, place: usize, ending: Ending) -> Option<Ending> {
        let ended = |state: u64| (state & !(ACTIVE | ORPHANED)) + ending as u64;
        let before =
            self.states[place].fetch_update(AcqRel, Acquire, |now| (now & ACTIVE != 0).then(|| ended(now)));
        due(ended(before.ok()?))
    }

    /// For the thread that carries out an ending: visits each message, by way of `staging`.
    pub fn read(&self, place: usize, staging: &mut Vec<u8>, mut visit: impl FnMut(&[u8])) {
        let taken = (self.states[place].load(Acquire) & TAKEN) as usize;
        let mut words = self.buffer(place)[..taken].iter().map(|word| word.load(Relaxed));
        while let Some(length) = words.next() {
            staging.clear();
            unpack(&mut words, length as usize, staging);
            visit(staging);
        }
    }

    /// For the thread that carries out an ending, last.
    pub fn free(&self, place: usize) {
        self.states[place].store(FREE, Release);
    }
}
