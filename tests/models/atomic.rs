//! Loom's atomics and fences, of which the one on any line of the protocol can be weakened.
//!
//! Loom has no `membarrier`. That call, with the compiler fence on the event path, stands for a full fence
//! on each side, and is modelled as that pair. That the kernel keeps this promise is taken on trust.

use std::cell::Cell;
use std::panic::Location;
use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};

// Loom runs all of a model's threads on the test's own.
thread_local! {
    /// The line whose operation is to be relaxed, or whose fence is to be left out.
    pub static WEAKENED: Cell<Option<u32>> = const { Cell::new(None) };
}

#[track_caller]
fn granted(asked: Ordering) -> Ordering {
    if WEAKENED.get() == Some(Location::caller().line()) { Relaxed } else { asked }
}

#[track_caller]
pub fn fence(order: Ordering) {
    if granted(order) != Relaxed {
        loom::sync::atomic::fence(order);
    }
}

pub use fence as compiler_fence;

#[track_caller]
pub fn barrier_everywhere() {
    fence(SeqCst);
}

macro_rules! atomic {
    ($name:ident($number:ty): $($write:ident -> $answer:ty),*) => {
        #[derive(Default)]
        pub struct $name(loom::sync::atomic::$name);

        impl $name {
            pub fn new(value: $number) -> Self {
                Self(value.into())
            }

            #[track_caller]
            pub fn load(&self, order: Ordering) -> $number {
                self.0.load(granted(order))
            }

            $(#[track_caller]
            pub fn $write(&self, value: $number, order: Ordering) -> $answer {
                self.0.$write(value, granted(order))
            })*
        }
    };
}

atomic!(AtomicU8(u8): fetch_and -> u8, fetch_or -> u8, fetch_xor -> u8);
atomic!(AtomicU64(u64): store -> (), fetch_add -> u64);
