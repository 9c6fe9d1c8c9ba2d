//! Bounds the bytes that wait in the [mailboxes](super::mailboxes) which events are sent to.
//!
//! A backend limits how many messages wait, which is enough for small ones. Large ones are added up here.
//! The VM tells only a queue's length, so each that is left is taken to be as large as the largest.

use crate::enif::Immediate;
use crate::enif::extent::Extent;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// The most bytes of large messages that may wait for one process.
const MAX_WAITING: usize = 128 << 20;
const SMALL: usize = 8 << 10;
/// About what a part of a term takes.
const PART_BYTES: usize = 16;

/// None of these orders other memory.
struct Backlog {
    /// 0 in a free place.
    pid: AtomicU64,
    bytes: AtomicUsize,
    largest: AtomicUsize,
}

/// Any further process is sent only small messages.
static BACKLOGS: [Backlog; 256] =
    [const { Backlog { pid: AtomicU64::new(0), bytes: AtomicUsize::new(0), largest: AtomicUsize::new(0) } };
        256];

fn find(pid: Immediate) -> Option<&'static Backlog> {
    BACKLOGS.iter().find(|backlog| backlog.pid.load(Relaxed) == pid.bits())
}

/// Gives the process a place, which may be that of one that has ended.
pub fn open(pid: Immediate) {
    let take = |old: u64| (old == 0 || !Immediate::of_task(old).is_alive()).then_some(pid.bits());
    if find(pid).is_none()
        && let Some(backlog) =
            BACKLOGS.iter().find(|its| its.pid.fetch_update(Relaxed, Relaxed, take).is_ok())
    {
        backlog.bytes.store(0, Relaxed);
    }
}

/// Whether a message of these parts may be sent now; if so, it is counted. Binaries are not copied, so
/// while nothing waits they may be of any size.
pub fn admit(pid: Immediate, parts: [Extent; 2]) -> bool {
    let total = |bytes: fn(Extent) -> usize| parts.map(bytes).into_iter().fold(0, usize::saturating_add);
    let bytes = total(|part| part.bytes.saturating_add(part.parts * PART_BYTES));
    let copied = bytes.saturating_sub(total(|part| part.binary_bytes));
    let add = |waiting: usize| {
        Some(waiting.saturating_add(bytes))
            .filter(|all| *all <= MAX_WAITING || waiting == 0 && copied <= MAX_WAITING)
    };
    bytes <= SMALL
        || find(pid).is_some_and(|backlog| {
            backlog
                .bytes
                .fetch_update(Relaxed, Relaxed, add)
                .inspect(|_| _ = backlog.largest.fetch_max(bytes, Relaxed))
                .is_ok()
        })
}

/// Has the queue's length read, and takes off what that shows to have left it.
pub fn measure(pid: Immediate, read_length: impl FnOnce() -> Option<i64>) -> Option<i64> {
    let Some(backlog) = find(pid) else { return read_length() };
    // Read first, so that a message which the length has missed still counts.
    let (before, largest) = (backlog.bytes.load(Relaxed), backlog.largest.swap(0, Relaxed));
    let length = read_length();
    let left = length.map_or(before, |length| before.min(largest.saturating_mul(length.max(0) as usize)));
    let _ = backlog.bytes.fetch_update(Relaxed, Relaxed, |now| Some(now.saturating_sub(before - left)));
    backlog.largest.fetch_max(largest.min(left), Relaxed);
    length
}
