//! The nanoseconds that this VM spends on an event before the core has it, once they have been measured.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// For a call that the library declines, on each route; 0 until it is known.
pub static PUBLIC: AtomicU32 = AtomicU32::new(0);
pub static DIRECT: AtomicU32 = AtomicU32::new(0);

/// For an event that goes on to `trace/5`.
#[inline]
pub fn public() -> u32 {
    PUBLIC.load(Relaxed) * 8 / 5
}

#[inline]
pub fn direct() -> u32 {
    DIRECT.load(Relaxed)
}
