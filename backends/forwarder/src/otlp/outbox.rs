//! Gathers spans, log records and metrics into requests, which wait here until they have been answered.

use super::proto::{Export, KeyValue, OfResource, OfScope, Pairs, Scope};
use super::settings::Signal;
use super::values::{attribute, text};
use prost::Message;
use std::collections::VecDeque;
use std::time::Instant;

/// A request is closed once it has this many bytes.
pub const FULL: usize = 512 << 10;
/// The characters of the pipeline that tell this tracer's data from another's.
const PIPELINE_SHOWN: usize = 256;

pub struct Request {
    pub signal: Signal,
    pub body: Vec<u8>,
    /// Its spans, log records or data points; and the events that went into them.
    pub items: u64,
    pub events: u64,
    pub made: Instant,
}

#[derive(Default)]
struct Open {
    messages: Vec<Vec<u8>>,
    bytes: usize,
    items: u64,
    events: u64,
}

pub struct Outbox {
    envelope: Export,
    open: [Open; 3],
    /// The oldest first.
    pub requests: VecDeque<Request>,
}

impl Outbox {
    pub fn new(resource: Vec<KeyValue>, pipeline: &str) -> Self {
        let pipeline: String = pipeline.chars().take(PIPELINE_SHOWN).collect();
        let scope = Scope {
            name: "tracetap".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            attributes: vec![attribute("tracetap.pipeline", text(pipeline))],
        };
        let of_resource = OfResource {
            resource: Pairs { pairs: resource },
            of_scope: OfScope { scope, items: Vec::new() },
        };
        Self { envelope: Export { of_resource }, open: Default::default(), requests: VecDeque::new() }
    }

    pub fn add(&mut self, signal: Signal, message: &impl Message, items: u64, events: u64) {
        let (open, message) = (&mut self.open[signal as usize], message.encode_to_vec());
        (open.bytes, open.items, open.events) =
            (open.bytes + message.len(), open.items + items, open.events + events);
        open.messages.push(message);
        if open.bytes >= FULL {
            self.close(signal);
        }
    }

    /// Makes a request of what has been added, if anything has.
    pub fn close(&mut self, signal: Signal) {
        let Open { messages, items, events, .. } = std::mem::take(&mut self.open[signal as usize]);
        if !messages.is_empty() {
            self.envelope.of_resource.of_scope.items = messages;
            let body = self.envelope.encode_to_vec();
            self.requests.push_back(Request { signal, body, items, events, made: Instant::now() });
        }
    }
}
