//! The keeper's half of the full barrier that the [protocol](super::protocol) needs.
//!
//! `membarrier` puts a barrier in every thread, so that they need none of their own. A sandbox may begin to refuse
//! it at any time. From then on each thread pays for a fence in each event.

use super::thread;
use crate::sys;
use crate::sys::PerProcess;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::time::Duration;

/// A thread that began an event just before the change had no fence, so its mark may still be in its processor's
/// store buffer. That drains within microseconds, and at each interrupt. This is two ticks of the slowest kernel.
const DRAINING: Duration = Duration::from_millis(20);

static IS_REFUSED: AtomicBool = AtomicBool::new(false);

/// Whether a thread must fence its events. A new one asks after it has joined the list and passed a fence, so it
/// either sees the change or is seen by it.
pub fn is_refused() -> bool {
    IS_REFUSED.load(Relaxed)
}

/// The heavy half of a full barrier between this thread and every thread on the event path.
pub fn barrier_everywhere() {
    static CHANGE: PerProcess<OnceLock<()>> = PerProcess::new();
    fence(SeqCst);
    if is_refused() || !sys::membarrier() {
        CHANGE.get_or_init(|| {
            IS_REFUSED.store(true, Relaxed);
            fence(SeqCst);
            thread::all().for_each(|thread| thread.require_fences());
            fence(SeqCst);
            sys::sleep(DRAINING);
        });
    }
    fence(SeqCst);
}
