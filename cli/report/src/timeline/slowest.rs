//! Keeps the slowest requests of a trace.

use crate::lines::show;
use crate::writer::Event;
use std::cmp::Reverse;
use tracetap_client::requests::Request;
use tracetap_client::requests::Requests;

const KEPT: usize = 200;
/// How long after a request has ended its hops may still end, in nanoseconds.
const SETTLING: u64 = 1_000_000_000;
const WIDTH: usize = 128;

#[derive(Default)]
pub struct Slowest {
    requests: Requests,
    kept: Vec<Request>,
    count: u64,
    next_look: u64,
}

impl Slowest {
    pub fn add(&mut self, hop: &Event) {
        self.requests.add(&show(hop, WIDTH));
        if hop.time >= self.next_look {
            self.next_look = hop.time + SETTLING / 4;
            self.take_ended(hop.time.saturating_sub(SETTLING));
        }
    }

    fn take_ended(&mut self, by: u64) {
        let ended = self.requests.take_ended(by);
        self.count += ended.len() as u64;
        self.kept.extend(ended);
        self.kept.sort_by_key(|request| Reverse(request.duration()));
        self.kept.truncate(KEPT);
    }

    /// The slowest, and how many there were in all.
    pub fn finish(&mut self) -> (Vec<Request>, u64) {
        self.take_ended(u64::MAX);
        (std::mem::take(&mut self.kept), self.count)
    }
}
