//! On 3.11, finds the exception that is leaving a frame.
//!
//! CPython sets the exception aside before it calls the hook, in three variables of the function that makes the call:
//! its class, its value and its traceback. They are found on the stack by the traceback, which names the frame.
//! Any word there may be stale, so all are read through the kernel, and nothing is believed unless all finds agree.

use super::layout::{CLASS, CLASS_FLAGS, TRACEBACK_FRAME};
use super::sys::{self, Raw, flags};
use super::{Fields, Gil, Memory, Object};

/// How far up the stack they may be.
const WORDS: usize = 96;

/// Where the hook that hears of it is on the stack, and the frame object that it was given.
#[derive(Clone, Copy)]
pub struct Unwinding {
    pub stack: usize,
    pub frame: Raw,
}

impl Unwinding {
    /// The exception, or its class if C code has raised it and no instance has been made yet.
    ///
    /// # Safety
    /// The hook must still be running.
    pub unsafe fn exception(self, gil: Gil) -> Option<Object> {
        let memory = Memory::own();
        let stack = memory.read::<{ 8 * WORDS }>(self.stack)?;
        let word = |index: usize| stack.word(index.wrapping_mul(8));
        let living = |address: usize| {
            (address > 1 << 16 && address.is_multiple_of(8)).then_some(())?;
            memory.read::<{ TRACEBACK_FRAME + 8 }>(address).filter(|head| head.word(0) > 0)
        };
        let has = |class, flag| memory.member(class, CLASS_FLAGS).is_some_and(|its| its as u64 & flag != 0);
        let is_traceback = |index: &usize| {
            living(word(*index)).is_some_and(|head| {
                head.word(CLASS) == (&raw const sys::PyTraceBack_Type).addr()
                    && head.word(TRACEBACK_FRAME) == self.frame.addr()
            })
        };
        let beside = |[value, class]: [usize; 2]| {
            (has(living(class)?.word(CLASS), flags::CLASS) && has(class, flags::EXCEPTION)).then_some(())?;
            Some(if living(value).is_some_and(|head| has(head.word(CLASS), flags::EXCEPTION)) {
                value
            } else {
                class
            })
        };
        let sides = |at: usize| [[at + 1, at + 2], [at.wrapping_sub(1), at.wrapping_sub(2)]];
        let mut found =
            (0..WORDS).filter(is_traceback).flat_map(sides).filter_map(|pair| beside(pair.map(word)));
        let first = found.next().filter(|first| found.all(|other| other == *first))?;
        // SAFETY: the true one is among those found, and CPython holds it until the hook returns.
        unsafe { Object::borrow(gil, std::ptr::with_exposed_provenance_mut(first)) }
    }
}
