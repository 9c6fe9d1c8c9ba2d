//! The forwarder's own thread. It offers what is waiting to the receiver, and after a failure offers it
//! again, less and less often. Meanwhile the buffers fill, and then new events are dropped.

use std::fmt::Display;
use std::ops::{Deref, DerefMut};
use std::thread;
use std::time::{Duration, Instant};
use tracetap_recorder::{Batch, Feed};

/// No more batches are offered at once than make up this many bytes.
const BATCH: usize = 2 << 20;
const MAX_SILENCE: Duration = Duration::from_secs(1);
const FIRST_BACK_OFF: Duration = Duration::from_millis(50);
const MAX_BACK_OFF: Duration = Duration::from_secs(2);

/// One kind of place that events can go.
pub trait Receiver: Send {
    /// Sends the batches, [releases](Delivery::release) them and [counts](Feed::count_delivered) their events.
    /// It is called when there is something new, at least once a second, and [last](Delivery::is_last).
    /// It must return soon after the feed is [abandoned](Feed::is_abandoned).
    fn deliver(&mut self, post: &mut Delivery) -> Result<(), Failure>;
}

/// The receiver is to be tried again, with the batches that it has not released still at the front.
pub struct Failure {
    pub why: String,
    /// How long the receiver asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl<T: Display> From<T> for Failure {
    fn from(why: T) -> Self {
        Self { why: why.to_string(), retry_after: None }
    }
}

/// What is to be delivered.
pub struct Delivery {
    feed: Feed,
    batches: Vec<Batch>,
    is_last: bool,
}

impl Deref for Delivery {
    type Target = Feed;

    fn deref(&self) -> &Feed {
        &self.feed
    }
}

impl DerefMut for Delivery {
    fn deref_mut(&mut self) -> &mut Feed {
        &mut self.feed
    }
}

impl Delivery {
    /// The oldest first. Some may have no events.
    pub fn batches(&self) -> &[Batch] {
        &self.batches
    }

    /// Is done with this many batches at the front.
    pub fn release(&mut self, batches: usize) {
        self.batches.drain(..batches).for_each(|batch| self.feed.release(batch));
    }

    /// Whether the tracer has ended, and no more events will come.
    pub fn is_last(&self) -> bool {
        self.is_last
    }

    /// False if it took all that was waiting.
    fn fill(&mut self) -> bool {
        self.is_last = self.feed.is_closing();
        let mut bytes: usize = self.batches.iter().map(|batch| batch.bytes.len().max(1024)).sum();
        while bytes < BATCH {
            let Some(batch) = self.feed.take() else { return false };
            bytes += batch.bytes.len().max(1024);
            self.batches.push(batch);
        }
        true
    }

    fn rest(&self, time: Duration) {
        let start = Instant::now();
        while let Some(left) = time.checked_sub(start.elapsed()).filter(|_| !self.is_abandoned()) {
            thread::park_timeout(left);
        }
    }
}

pub fn run(feed: Feed, mut receiver: Box<dyn Receiver>, place: &str) {
    let mut post = Delivery { feed, batches: Vec::new(), is_last: false };
    // The user hears of an outage once for each reason, and of its end.
    let (mut back_off, mut reasons) = (FIRST_BACK_OFF, Vec::new());
    while !post.is_abandoned() {
        let has_more = post.fill();
        match receiver.deliver(&mut post) {
            Ok(()) => {
                if !std::mem::take(&mut reasons).is_empty() {
                    post.warn(format!("forwarder: {place} is taking events again"));
                }
                back_off = FIRST_BACK_OFF;
                if post.is_last {
                    return;
                } else if !has_more {
                    thread::park_timeout(MAX_SILENCE);
                }
            }
            Err(_) if post.is_abandoned() => {}
            Err(Failure { why, retry_after }) => {
                if reasons.len() < 4 && !reasons.contains(&why) {
                    post.error(format!("forwarder: cannot deliver to {place}, and will try again: {why}"));
                    reasons.push(why);
                }
                // By chance, a fleet does not come back all at once.
                post.rest(retry_after.unwrap_or_default().max(back_off.mul_f64(0.5 + fastrand::f64() / 2.0)));
                back_off = MAX_BACK_OFF.min(back_off * 2);
            }
        }
    }
}
