//! `nats://`: packs events into messages for JetStream. Each is a whole trace file, with the schemas of
//! its own probes. An event is delivered when the stream has acknowledged its message.

use crate::post::{Delivery, Failure, Receiver};
use std::collections::{BTreeSet, HashMap};
use tracetap_abi::{Probe, Result, Setup};
use tracetap_format::chunk;
use tracetap_format::event::Event;
use tracetap_nats::{Address, Credentials, Outcome, Part, Publisher};
use tracetap_recorder::{Batch, Feed, schema};

/// A larger message would be no faster, and would take longer to be acknowledged.
const MAX_MESSAGE: usize = 256 << 10;
/// More than a chunk takes beside its payload, compressed or not; and more than an end chunk does.
const CHUNK_BYTES: usize = chunk::HEAD + 32;
/// Each message has the pipeline, which may hold a whole program.
const PIPELINE_BYTES: usize = 256;

struct Nats {
    publisher: Publisher,
    packer: Packer,
    has_refused: bool,
}

#[derive(Default)]
struct Packer {
    /// Each probe, and the size of its schema once that has been needed.
    probes: HashMap<u32, (Probe, Option<usize>)>,
    draft: PendingMessage,
    /// The messages that have not been acknowledged.
    parts: Vec<Part>,
    /// How many of each have been packed.
    messages: u64,
    events: u64,
    has_ended: bool,
}

/// A message, but for its header and its end.
#[derive(Default)]
struct PendingMessage {
    chunks: Vec<u8>,
    probes: BTreeSet<u32>,
    events: u64,
    /// With the schemas, and the events that are about to join the chunks.
    size: usize,
}

/// Some of a batch's events, one after another.
#[derive(Default)]
struct Run {
    start: usize,
    first_time: u64,
    count: u32,
}

pub fn open(url: &str, setup: &Setup) -> Result<(Box<dyn Receiver>, String)> {
    let [creds, ca, cert, tls_key] = ["creds", "ca", "cert", "tls-key"].map(|name| crate::pem(setup, name));
    let address =
        Address::parse(url, &Credentials { creds: creds?, ca: ca?, cert: cert?, tls_key: tls_key? })?;
    // A forked child's random numbers may be its sibling's, and its pid and its time are not.
    let trace_id = u128::from(setup.start_wall_time()) << 64
        | u128::from(fastrand::u64(..) ^ u64::from(std::process::id()));
    let place = address.to_string();
    let publisher = Publisher::new(address, setup.node(), trace_id);
    Ok((Box::new(Nats { publisher, packer: Packer::default(), has_refused: false }), place))
}

impl Packer {
    /// What a probe's schema would add to the draft.
    fn schema_size(&mut self, probe: u32) -> usize {
        match self.probes.get_mut(&probe).filter(|_| !self.draft.probes.contains(&probe)) {
            Some((probe, size)) => *size.get_or_insert_with(|| chunk::describe(&schema(probe)).len()),
            None => 0,
        }
    }

    fn add_run(&mut self, feed: &Feed, batch: &Batch, run: &mut Run, end: usize) {
        let Run { start, first_time, count } = std::mem::take(run);
        if count > 0 {
            let (head, payload) = feed.events(first_time, count, &batch.bytes[start..end]);
            self.draft.chunks.extend_from_slice(&head);
            self.draft.chunks.extend_from_slice(&payload);
            self.draft.events += u64::from(count);
            self.draft.size += CHUNK_BYTES;
        }
    }

    /// Returns how many events are too large for a message that has `room` for its draft.
    fn add(&mut self, feed: &Feed, batch: &Batch, room: usize) -> u64 {
        let (mut rest, mut run, mut too_large) = (&batch.bytes[..], Run::default(), 0);
        let mut last_probe = None;
        while let (start, Some(event)) = (batch.bytes.len() - rest.len(), Event::read(&mut rest)) {
            let length = batch.bytes.len() - rest.len() - start;
            let mut size =
                length + if last_probe == Some(event.probe) { 0 } else { self.schema_size(event.probe) };
            if self.draft.size + size > room {
                self.add_run(feed, batch, &mut run, start);
                self.seal(feed, false);
                (size, last_probe) = (length + self.schema_size(event.probe), None);
                if size > room {
                    feed.note_loss(event.time, event.time);
                    feed.count_failed(1);
                    too_large += 1;
                    continue;
                }
            }
            if last_probe.replace(event.probe) != Some(event.probe) {
                self.draft.probes.insert(event.probe);
            }
            if run.count == 0 {
                (run.start, run.first_time) = (start, event.time);
            }
            run.count += 1;
            self.draft.size += size;
        }
        self.add_run(feed, batch, &mut run, batch.bytes.len());
        too_large
    }

    /// The first message and the last are sent even if they are empty.
    fn seal(&mut self, feed: &Feed, is_last: bool) {
        if self.draft.chunks.is_empty() && self.messages > 0 && !is_last {
            return;
        }
        let PendingMessage { chunks, probes, events, .. } = std::mem::take(&mut self.draft);
        let probes = probes.iter().filter_map(|id| self.probes.get(id)).map(|(probe, _)| probe);
        let bytes =
            [feed.opening(self.messages, probes), chunks, feed.ending(events, !is_last)].concat().into();
        self.parts.push(Part { number: self.messages, events, events_before: self.events, bytes });
        (self.messages, self.events, self.has_ended) = (self.messages + 1, self.events + events, is_last);
    }

    /// Packs all that is waiting into messages of at most `most` bytes. Returns how many events fit in none.
    fn pack(&mut self, post: &mut Delivery, most: usize) -> u64 {
        post.cut_pipeline(PIPELINE_BYTES);
        let new = post.probes()[self.probes.len()..].iter().map(|probe| (probe.id(), (*probe, None)));
        self.probes.extend(new);
        // Compression can add a byte to each 255. The chunks are the header, the last run and the end.
        let header = chunk::describe(post.header()).len();
        let room = (most - most / 128).saturating_sub(header + 4 * CHUNK_BYTES);
        self.draft.chunks = post.drops();
        self.draft.size = self.draft.chunks.len();
        post.drops_are_written();
        let too_large = post.batches().iter().map(|batch| self.add(post, batch, room)).sum();
        self.seal(post, post.is_last());
        post.release(post.batches().len());
        too_large
    }
}

impl Nats {
    fn refuse(has_refused: &mut bool, feed: &Feed, why: &str) {
        if !std::mem::replace(has_refused, true) {
            feed.error(format!("forwarder: events are dropped, since {why}"));
        }
    }

    fn flush(&mut self, feed: &Feed) -> Result {
        if self.packer.parts.is_empty() {
            return Ok(());
        }
        let mut settle = |part: Part, outcome| match outcome {
            Outcome::Stored => feed.count_delivered(part.events),
            Outcome::Refused(why) => {
                feed.count_failed(part.events);
                Self::refuse(&mut self.has_refused, feed, &format!("NATS refuses their message: {why}"));
            }
        };
        self.publisher.publish(&mut self.packer.parts, &|| feed.is_abandoned(), &mut settle)
    }
}

impl Receiver for Nats {
    fn deliver(&mut self, post: &mut Delivery) -> std::result::Result<(), Failure> {
        let most = self.publisher.room(&|| post.is_abandoned())?;
        self.flush(post)?;
        if !self.packer.has_ended && self.packer.pack(post, most.min(MAX_MESSAGE)) > 0 {
            let why = "they are larger than the server's max_payload; raise that, or lower size=";
            Self::refuse(&mut self.has_refused, post, why);
        }
        Ok(self.flush(post)?)
    }
}
