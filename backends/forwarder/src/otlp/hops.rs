//! A request as one trace, whose spans are its hops and the traced calls within them.
//!
//! A node that is called learns only later whose request the call was, so its events [wait](Visitors) for that. If it never
//! learns, the call is a trace of its own.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use tracetap_abi::{Origin, Origins};
use tracetap_format::event::Event;
use tracetap_format::request::RequestFields;

pub const PROBE: &str = "tracetap:::request-hop";

/// Where an event is in a request.
#[derive(Clone, Copy)]
pub struct InRequest {
    request: u64,
    pub hop: u64,
    /// `None` if it began on another node, which has not said so.
    origin: Option<Origin>,
    /// The program's own span, if the request began here in one.
    outer_span: Option<u64>,
}

/// Every tracer gets the same from the same numbers.
fn mixed(numbers: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    numbers.hash(&mut hasher);
    hasher.finish().max(1)
}

pub fn span_id(hop: u64) -> Vec<u8> {
    mixed(hop).to_be_bytes().into()
}

impl InRequest {
    /// `pid` keeps apart two processes that happen on the same numbers.
    pub fn of(event: &Event, pid: u64, origins: Origins) -> Option<Self> {
        let fields @ RequestFields { request, hop, outer } = RequestFields::read(event.fields())?;
        let origin = fields.origin(pid).or_else(|| origins.find(request));
        Some(Self { request, hop, origin, outer_span: outer.map(|(_, span)| span) })
    }

    /// The span above a hop that has this parent. Empty if there is none in its trace.
    pub fn parent_span_id(self, parent: Option<u64>) -> Vec<u8> {
        match parent {
            Some(token) if token == self.request && self.origin.is_none() => Vec::new(),
            Some(hop) => span_id(hop),
            None => self.outer_span.map_or(Vec::new(), |span| span.to_be_bytes().into()),
        }
    }

    pub fn trace_id(self) -> Vec<u8> {
        let halves = match self.origin.unwrap_or(Origin { request: self.request, ..Origin::default() }) {
            Origin { request, pid, trace: [0, 0] } => [false, true].map(|half| mixed((half, request, pid))),
            Origin { trace, .. } => trace,
        };
        halves.map(u64::to_be_bytes).concat()
    }
}

/// The encoded events of the requests whose origins are not yet known.
#[derive(Default)]
pub struct Visitors {
    /// By request: the time of its first event, and all of them end to end.
    events: BTreeMap<u64, (u64, Vec<u8>)>,
    bytes: usize,
}

impl Visitors {
    /// Enough for a note that has had to wait for another. In nanoseconds.
    const PATIENCE: u64 = 2_000_000_000;
    const ROOM: usize = 8 << 20;
    /// What a request takes beside its events.
    const OVERHEAD: usize = 80;

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// Keeps the event, if it must wait.
    pub fn keep(&mut self, request: InRequest, time: u64, encoded: &[u8]) -> bool {
        if request.origin.is_none() {
            let (_, events) = self.events.entry(request.request).or_insert((time, Vec::new()));
            self.bytes -= Self::size(events);
            events.extend(encoded);
            self.bytes += Self::size(events);
        }
        request.origin.is_none()
    }

    fn size(events: &Vec<u8>) -> usize {
        if events.is_empty() { 0 } else { Self::OVERHEAD + events.capacity() }
    }

    pub fn is_full(&self) -> bool {
        self.bytes > Self::ROOM
    }

    /// Those that need wait no longer at this time. If it is full, the older half go too.
    pub fn release(&mut self, now: u64, origins: Origins) -> Vec<Vec<u8>> {
        let was_full = self.is_full();
        let mut released = self.take(|request, since| {
            now.saturating_sub(since) > Self::PATIENCE || origins.find(request).is_some()
        });
        if was_full && self.bytes > Self::ROOM / 2 {
            let mut times: Vec<_> = self.events.values().map(|(since, _)| *since).collect();
            let median = *times.select_nth_unstable(self.events.len() / 2).1;
            released.extend(self.take(|_, since| since <= median));
        }
        released
    }

    fn take(&mut self, goes: impl Fn(u64, u64) -> bool) -> Vec<Vec<u8>> {
        let mut gone = Vec::new();
        self.events.retain(|request, (since, events)| {
            if goes(*request, *since) {
                self.bytes -= Self::size(events);
                gone.push(std::mem::take(events));
            }
            !events.is_empty()
        });
        gone
    }
}
