//! The way from the traced threads to the writer: a fixed number of buffers, going round.
//!
//! Nobody ever blocks on these channels, so sending on one takes no lock. The writer is woken by
//! `unpark`.

use bytes::{Bytes, BytesMut};
use crossbeam_channel::{Receiver, Sender, bounded};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread::Thread;
use tracetap_format::event::Events;

/// The largest event fits in a buffer.
const BUFFER: usize = 96 << 10;
/// Parts of buffers may fill this many places in the queue; the rest are for whole ones.
const MAX_PARTS: usize = 4096;

/// Some of one thread's events.
pub struct Batch {
    pub bytes: BytesMut,
    pub first_time: u64,
    pub last_time: u64,
    pub count: u32,
    /// It is the end of its buffer, which can be used again when it has been written.
    is_last: bool,
    is_unordered: bool,
}

impl Batch {
    /// A backend that holds events passes on one task's after another's later ones. A chunk has them in the order of time.
    pub fn put_in_order(&mut self) {
        if self.is_unordered {
            let mut events: Vec<_> = Events(&self.bytes).map(|event| (event.time, event.bytes)).collect();
            events.sort_by_key(|(time, _)| *time);
            let ordered: Vec<u8> = events.iter().flat_map(|(_, bytes)| *bytes).copied().collect();
            self.first_time = events.first().map_or(self.first_time, |(time, _)| *time);
            self.bytes.copy_from_slice(&ordered);
        }
    }
}

/// The buffer that a thread is filling.
#[derive(Default)]
pub struct OpenBatch {
    buffer: Option<BytesMut>,
    filled: usize,
    first_time: u64,
    last_time: u64,
    count: u32,
    is_unordered: bool,
}

/// The traced threads' end.
pub struct Queue {
    full: Sender<Batch>,
    empty: Receiver<BytesMut>,
    writer: Thread,
    most_buffers: usize,
    made: AtomicUsize,
    sent: AtomicU64,
}

/// The writer's end.
pub struct Inbox {
    pub full: Receiver<Batch>,
    empty: Sender<BytesMut>,
}

/// The writer's end, and a way to make the other once the writer's thread exists.
pub fn new(memory: usize) -> (Inbox, impl FnOnce(Thread) -> Queue) {
    let most_buffers = memory / BUFFER;
    let ((send_full, full), (empty, take_empty)) =
        (bounded(MAX_PARTS + most_buffers + 1), bounded(most_buffers));
    (Inbox { full, empty }, move |writer| Queue {
        full: send_full,
        empty: take_empty,
        writer,
        most_buffers,
        made: 0.into(),
        sent: 0.into(),
    })
}

/// `None` if the program is at its limit of memory.
fn new_buffer() -> Option<BytesMut> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(BUFFER).ok()?;
    bytes.resize(BUFFER, 0);
    Some(Bytes::from(bytes).into())
}

impl Inbox {
    /// Sends a written batch's buffer round again. Its earlier parts have come, and gone, before it.
    pub fn recycle(&self, Batch { mut bytes, is_last, .. }: Batch) {
        if is_last {
            bytes.clear();
            // If the buffer cannot be had back, this makes a new one.
            let _ = bytes.try_reclaim(BUFFER);
            bytes.resize(BUFFER, 0);
            let _ = self.empty.try_send(bytes);
        }
    }
}

impl Queue {
    /// Has `encode` add an event of at most `room` bytes; false if there was no buffer for it.
    #[inline]
    pub fn append(
        &self,
        filling: &mut OpenBatch,
        time: u64,
        room: usize,
        encode: impl FnOnce(&mut [u8]) -> usize,
    ) -> bool {
        if filling.buffer.as_ref().is_none_or(|buffer| buffer.len() - filling.filled < room) {
            self.change_buffer(filling);
        }
        let Some(buffer) = &mut filling.buffer else { return false };
        filling.filled += encode(&mut buffer[filling.filled..]);
        if filling.count == 0 {
            (filling.first_time, filling.last_time, filling.is_unordered) = (time, time, false);
        }
        filling.is_unordered |= time < filling.last_time;
        (filling.last_time, filling.count) = (time.max(filling.last_time), filling.count + 1);
        true
    }

    #[cold]
    fn change_buffer(&self, filling: &mut OpenBatch) {
        if let Some(full) = filling.buffer.take() {
            self.send(filling, full, true);
        }
        filling.buffer = self.take_buffer();
    }

    pub fn has_buffer(&self) -> bool {
        !self.empty.is_empty()
    }

    fn take_buffer(&self) -> Option<BytesMut> {
        let may_make = || {
            self.made
                .fetch_update(Relaxed, Relaxed, |made| (made < self.most_buffers).then_some(made + 1))
                .is_ok()
        };
        self.empty.try_recv().ok().or_else(|| may_make().then(new_buffer).flatten())
    }

    /// Sends what a thread has so far. The thread keeps the rest of its buffer unless the writer is
    /// far behind, or buffers are short. So the queue always has room.
    pub fn send_part(&self, filling: &mut OpenBatch) {
        let keeps = self.full.len() < MAX_PARTS
            && (self.made.load(Relaxed) < self.most_buffers || !self.empty.is_empty());
        match filling.buffer.take() {
            Some(mut buffer) if keeps => {
                if filling.count > 0 {
                    let part = buffer.split_to(filling.filled);
                    self.send(filling, part, false);
                }
                filling.buffer = Some(buffer);
            }
            Some(buffer) => self.send(filling, buffer, true),
            None => {}
        }
    }

    #[cold]
    fn send(&self, filling: &mut OpenBatch, mut bytes: BytesMut, is_last: bool) {
        bytes.truncate(std::mem::take(&mut filling.filled));
        let count = std::mem::take(&mut filling.count);
        self.sent.fetch_add(count.into(), Relaxed);
        // It fails only if the writer has gone, and what was sent but not written is counted at the end.
        let OpenBatch { first_time, last_time, is_unordered, .. } = *filling;
        let _ = self.full.try_send(Batch { bytes, first_time, last_time, count, is_last, is_unordered });
        self.writer.unpark();
    }

    /// How many events have been sent.
    pub fn sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }
}
