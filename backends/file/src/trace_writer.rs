//! The thread that writes the files.

use crate::destination::Destination;
use std::{io, thread};
use tracetap_recorder::{Batch, Feed};

/// Room kept for the last chunk of a file that rotates.
const END_BYTES: usize = 64;

struct TraceWriter {
    feed: Feed,
    destination: Destination,
    /// The probes, the names and the events in the present file.
    probes: usize,
    names: usize,
    events: u64,
    has_complained: bool,
}

pub fn write(feed: Feed, destination: Destination) {
    TraceWriter { feed, destination, probes: 0, names: 0, events: 0, has_complained: false }.run();
}

impl TraceWriter {
    fn run(mut self) {
        self.attempt(|trace_writer| trace_writer.destination.begin().and_then(|()| trace_writer.introduce()));
        while !self.feed.is_abandoned() {
            let closing = self.feed.is_closing();
            self.attempt(Self::record_drops);
            match self.feed.take() {
                Some(batch) => {
                    if batch.count == 0 || self.attempt(|trace_writer| trace_writer.record_events(&batch)) {
                        self.feed.count_delivered(batch.count.into());
                    } else {
                        self.feed.fail(&batch);
                    }
                    self.feed.release(batch);
                }
                None if closing => {
                    self.attempt(|trace_writer| {
                        trace_writer.introduce().and_then(|()| trace_writer.end(false))
                    });
                    return;
                }
                None => thread::park(),
            }
        }
    }

    /// A failure costs only what was being written: a full disk may have room again later.
    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> io::Result<()>) -> bool {
        let Err(error) = work(self) else { return true };
        if !self.feed.is_abandoned() && !std::mem::replace(&mut self.has_complained, true) {
            self.feed.error(format!("file: {}", self.destination.describe_error(&error)));
        }
        false
    }

    fn write(&mut self, pieces: &[&[u8]]) -> io::Result<()> {
        self.destination.write(pieces, || !self.feed.is_abandoned())
    }

    /// Gives the present file its header, and the schemas that it lacks.
    fn introduce(&mut self) -> io::Result<()> {
        let probes = self.feed.probes();
        if self.destination.size == 0 {
            self.names = 0;
            self.write(&[&self.feed.opening(self.destination.part, probes)])?;
        } else if self.probes < probes.len() {
            self.write(&[&self.feed.later_probes(&probes[self.probes..])])?;
        }
        self.probes = self.feed.probes().len();
        let names = self.feed.later_names(&mut self.names);
        if names.is_empty() { Ok(()) } else { self.write(&[&names]) }
    }

    fn record_events(&mut self, batch: &Batch) -> io::Result<()> {
        let (head, payload) = self.feed.events(batch.first_time, batch.count, &batch.bytes);
        if self.events > 0 && self.destination.is_full(head.len() + payload.len() + END_BYTES) {
            self.attempt(|trace_writer| trace_writer.end(true));
            self.destination.rotate();
            self.events = 0;
        }
        self.introduce()?;
        self.write(&[&head, &payload])?;
        self.events += u64::from(batch.count);
        Ok(())
    }

    fn record_drops(&mut self) -> io::Result<()> {
        let drops = self.feed.drops();
        if !drops.is_empty() {
            self.introduce()?;
            self.write(&[&drops])?;
            self.feed.drops_are_written();
        }
        Ok(())
    }

    fn end(&mut self, continued: bool) -> io::Result<()> {
        self.write(&[&self.feed.ending(self.events, continued)])
    }
}
