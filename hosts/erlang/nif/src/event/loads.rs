//! Counts the changes to the VM's code. A module is armed whole as it is loaded, so after each one the
//! VM is armed for more than the plan says, until the armer has trimmed it.

use crate::vm::wakeup::ARMER;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// How many changes have begun, and how many have ended.
struct Loads {
    begun: AtomicU64,
    ended: AtomicU64,
}

static LOADS: Loads = Loads { begun: AtomicU64::new(0), ended: AtomicU64::new(0) };

static IS_WATCHED: AtomicBool = AtomicBool::new(false);

/// Says whether the armer is to look at new code at once.
pub fn watch(is_watched: bool) {
    IS_WATCHED.store(is_watched, SeqCst);
}

/// Runs on the event path, as does `end`.
pub fn begin() {
    LOADS.begun.fetch_add(1, SeqCst);
}

pub fn end() {
    // It may have begun before `forget`.
    let _ = LOADS.ended.fetch_update(SeqCst, SeqCst, |ended| (ended < begun()).then_some(ended + 1));
    if IS_WATCHED.load(SeqCst) {
        ARMER.replan();
    }
}

#[inline]
pub fn begun() -> u64 {
    LOADS.begun.load(SeqCst)
}

pub fn ended() -> u64 {
    LOADS.ended.load(SeqCst)
}

/// While no hook is armed, the end of a change cannot be seen.
pub fn forget() {
    LOADS.ended.store(begun(), SeqCst);
}
