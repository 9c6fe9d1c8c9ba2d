//! Counts the changes to the VM's code. A module is armed whole as it is loaded, so after each one the
//! VM is armed for more than the plan says, until the armer has trimmed it.

use crate::armer;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

static BEGUN: AtomicU64 = AtomicU64::new(0);
static ENDED: AtomicU64 = AtomicU64::new(0);

/// Runs on the event path, as does `end`.
pub fn begin() {
    BEGUN.fetch_add(1, SeqCst);
}

pub fn end() {
    // It may have begun before `forget`.
    let _ = ENDED.fetch_update(SeqCst, SeqCst, |ended| (ended < begun()).then_some(ended + 1));
    armer::wake();
}

#[inline]
pub fn begun() -> u64 {
    BEGUN.load(SeqCst)
}

pub fn ended() -> u64 {
    ENDED.load(SeqCst)
}

/// While no hook is armed, the end of a change cannot be seen.
pub fn forget() {
    ENDED.store(begun(), SeqCst);
}
