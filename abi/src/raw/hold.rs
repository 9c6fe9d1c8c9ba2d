//! The core's extension `tracetap.hold`: keeping events, to decide later whether they go on.

use super::{tt_event, tt_setup};

/// What `tt_setup.extension` returns for `tracetap.hold`. It lasts for ever.
///
/// A backend has a queue of held events for each task, in which the oldest is number 0. Call these functions in
/// `trace`, where they act on the queue of the event's task. What is still held when a task ends is discarded.
#[repr(C)]
pub struct tt_hold {
    /// `sizeof(tt_hold)`.
    pub size: u32,
    /// In `create`: says that the backend holds events. Do not set `keeps_events` too.
    pub open: unsafe extern "C" fn(setup: *mut tt_setup),
    /// Adds a copy of the event to the queue, after discarding the oldest if there are `most` already. It copies what
    /// the later backends will read, and cuts the values at about `size` bytes, or for 0 at 4096. False if there is no
    /// room, which is counted as a drop; and for the keeper's own events, such as a tick.
    pub hold: unsafe extern "C" fn(event: *const tt_event, most: usize, size: u32) -> bool,
    /// How many events the queue has.
    pub held: unsafe extern "C" fn(event: *const tt_event) -> usize,
    /// Takes up to `count` events out of the queue, from number `first`, and gives them in order to the later backends
    /// before it returns. Each has its own time, thread, weight, values, fields and stack. Returns how many.
    pub release: unsafe extern "C" fn(event: *const tt_event, first: usize, count: usize) -> usize,
    /// The same, but they go nowhere.
    pub discard: unsafe extern "C" fn(event: *const tt_event, first: usize, count: usize) -> usize,
    /// In `create`, after `open`: has the queues be those of requests. An event of no request cannot be held, and one
    /// that is released has its own task. It implies `TT_READS_HOPS`.
    pub by_request: unsafe extern "C" fn(setup: *mut tt_setup),
}
