//! Keeping events, to decide later whether they go on.

use crate::raw::tt_hold;
use crate::{Event, Result, Setup};
use std::ops::{Bound, RangeBounds};

/// A backend's queue of held events for each task; see [`tt_hold`]. Use it in [`trace`](crate::Backend::trace), where
/// it acts on the queue of the event's task. The oldest event is number 0.
#[derive(Clone, Copy)]
pub struct Held {
    core: &'static tt_hold,
    size: u32,
}

impl Held {
    /// Says that the backend holds events.
    pub fn open(setup: &mut Setup) -> Result<Self> {
        // SAFETY: the extension of this name is such a table, and the setup is lent.
        unsafe {
            let core: &tt_hold = setup.require(c"tracetap.hold")?;
            (core.open)(setup.raw);
            Ok(Self { core, size: 0 })
        }
    }

    /// Has the queues be those of requests, and the backend be offered `request-hop`.
    pub fn by_request(self, setup: &mut Setup) -> Self {
        // SAFETY: the setup is lent.
        unsafe { (self.core.by_request)(setup.raw) };
        self
    }

    /// Has each event's values cut at about this many bytes, in place of 4096.
    pub fn cut_at(self, size: u32) -> Self {
        Self { size, ..self }
    }

    /// Adds a copy of the event, after discarding the oldest if there are `most` already. False if there is no room,
    /// which is counted as a drop; and for a timer's event.
    #[inline]
    pub fn hold(self, event: &Event, most: usize) -> bool {
        // SAFETY: the event is lent.
        unsafe { (self.core.hold)(event.raw, most, self.size) }
    }

    /// How many events the task has.
    #[inline]
    pub fn count(self, event: &Event) -> usize {
        // SAFETY: the event is lent.
        unsafe { (self.core.held)(event.raw) }
    }

    /// Passes these events on, in order and at once; `..` is all of them. Returns how many.
    pub fn release(self, event: &Event, which: impl RangeBounds<usize>) -> usize {
        let (first, count) = first_and_count(which);
        // SAFETY: the event is lent.
        unsafe { (self.core.release)(event.raw, first, count) }
    }

    /// Forgets these events. Returns how many.
    pub fn discard(self, event: &Event, which: impl RangeBounds<usize>) -> usize {
        let (first, count) = first_and_count(which);
        // SAFETY: the event is lent.
        unsafe { (self.core.discard)(event.raw, first, count) }
    }
}

fn first_and_count(range: impl RangeBounds<usize>) -> (usize, usize) {
    let first = match range.start_bound() {
        Bound::Included(first) => *first,
        Bound::Excluded(before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(last) => last.saturating_add(1),
        Bound::Excluded(end) => *end,
        Bound::Unbounded => usize::MAX,
    };
    (first, end.saturating_sub(first))
}
