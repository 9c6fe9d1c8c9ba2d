//! How the threads that fire probes and the keepers keep out of each other's way, with no lock.
//!
//! A thread sets its [`Mark`], then reads the [`Generation`] and a [`Gate`]; a keeper changes one of those,
//! then reads the marks. One of them must see the other's write, which takes a full barrier on both sides.
//! `membarrier` lets the keeper pay for both, so an event costs two plain stores.
//!
//! `tests/models` compiles this file with loom's atomics, so it takes them from its parent and uses nothing
//! else of the core.

use super::atomic::AtomicU8;
use super::atomic::AtomicU64;
use super::atomic::compiler_fence;
use super::atomic::fence;
use super::barrier_everywhere;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::AcqRel;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::Ordering::Release;
use std::sync::atomic::Ordering::SeqCst;

/// Says whether a thread is in an event, and in which.
#[derive(Default)]
pub struct Mark {
    /// Odd while it is.
    sequence: AtomicU64,
    /// It changes at most once, and [the barrier](super::barrier_everywhere) waits until that has been seen.
    needs_fence: AtomicBool,
}

impl Mark {
    /// The keeper can no longer pay for both sides of the barrier.
    pub fn require_fences(&self) {
        self.needs_fence.store(true, Relaxed);
    }

    pub fn is_in_event(&self) -> bool {
        self.sequence.load(Relaxed) & 1 == 1
    }

    /// Begins an event, and returns what to leave with. `None` if the thread is already in one.
    #[inline(always)]
    pub fn enter(&self) -> Option<u64> {
        let sequence = self.sequence.load(Relaxed);
        if sequence & 1 == 1 {
            return None;
        }
        // Release: a keeper that waits for the last event may see this, and never the leaving before it.
        self.sequence.store(sequence + 1, Release);
        if self.needs_fence.load(Relaxed) {
            fence(SeqCst)
        } else {
            compiler_fence(SeqCst)
        }
        Some(sequence + 2)
    }

    /// Release: a keeper that sees the thread gone sees all that it wrote.
    #[inline(always)]
    pub fn leave(&self, end: u64) {
        self.sequence.store(end, Release);
    }

    /// Acquire: if it has moved on, the keeper sees all that it wrote before.
    fn sequence(&self) -> u64 {
        self.sequence.load(Acquire)
    }
}

/// The threads that a keeper has given up waiting for, each with the number of the event that it is stuck in.
#[derive(Default)]
pub struct Stuck<'a>(Vec<(&'a Mark, u64)>);

impl<'a> Stuck<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, mark: &Mark) -> bool {
        self.0.iter().any(|(stuck, _)| ptr::eq(*stuck, mark))
    }

    /// Waits until every thread has left the event that it was in, or is known to be stuck. The threads are
    /// listed after the barrier, so one that is too new for the list sees the keeper's change. `wait` says
    /// whether its condition has come to hold in time.
    pub fn await_grace<Marks: Iterator<Item = &'a Mark>>(
        &mut self,
        list: impl FnOnce() -> Marks,
        wait: impl Fn(&dyn Fn() -> bool) -> bool,
    ) {
        barrier_everywhere();
        self.0.retain(|(mark, sequence)| mark.sequence() == *sequence);
        for mark in list() {
            let sequence = mark.sequence();
            if sequence & 1 == 1 && !self.has(mark) && !wait(&|| mark.sequence() != sequence) {
                self.0.push((mark, sequence));
            }
        }
    }
}

/// Which half of each lane is being written, and whether events are let in at all.
pub struct Gate(AtomicU8);

impl Gate {
    const SIDE: u8 = 1;
    const UNOPENED: u8 = 2;
    const CLOSED: u8 = 4;

    pub fn unopened() -> Self {
        Self(AtomicU8::new(Self::UNOPENED))
    }

    /// Acquire: the thread sees the half as the keeper left it.
    #[inline]
    pub fn open_side(&self) -> Option<usize> {
        Some(self.0.load(Acquire).into()).filter(|gate| *gate <= Self::SIDE.into())
    }

    pub fn side(&self) -> usize {
        (self.0.load(Relaxed) & Self::SIDE).into()
    }

    pub fn has_opened(&self) -> bool {
        self.0.load(Relaxed) & Self::UNOPENED == 0
    }

    pub fn open(&self) {
        self.0.fetch_and(!Self::UNOPENED, Release);
    }

    /// Turns to the other side, and returns the one that was being written.
    pub fn turn(&self) -> usize {
        (self.0.fetch_xor(Self::SIDE, AcqRel) & Self::SIDE).into()
    }

    /// False if it was closed already. Relaxed: it hands nothing over, and a grace period follows.
    pub fn close(&self) -> bool {
        self.0.fetch_or(Self::CLOSED, Relaxed) & Self::CLOSED == 0
    }
}

/// How many times the routes have been published, or a gate has opened or closed.
pub struct Generation(pub AtomicU64);

impl Generation {
    /// Tells of routes that are in place.
    pub fn advance(&self) {
        self.0.fetch_add(1, Release);
    }

    /// Acquire: routes that are loaded after this are of this generation, or a later one.
    pub fn latest(&self) -> u64 {
        self.0.load(Acquire)
    }

    /// Enough to tell whether a view is out of date, but not to renew it.
    #[inline(always)]
    pub fn peek(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
