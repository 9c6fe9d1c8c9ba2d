//! The fields that say where an event is in a request.

use crate::value::Value;
use tracetap_abi::Origin;

/// Above these bits, the numbers that one process gives out are alike.
const SERIAL_BITS: u32 = 32;

/// The fields `request`, `hop` and `traceparent`.
#[derive(Clone, Copy)]
pub struct RequestFields {
    /// If the request has come from another node, this is the token of that call.
    pub request: u64,
    /// The hop that the task was in.
    pub hop: u64,
    /// The program's own trace and span, if the request began here in one.
    pub outer: Option<(u128, u64)>,
}

impl RequestFields {
    /// `None` if the event is of no request.
    pub fn read<'a>(fields: impl Iterator<Item = (&'a str, Value<'a>)>) -> Option<Self> {
        let (mut request, mut hop, mut outer) = (None, None, None);
        for (name, value) in fields {
            match name {
                "request" => request = value.as_int(),
                "hop" => hop = value.as_int(),
                "traceparent" => outer = value.as_text().and_then(trace_and_span),
                _ => {}
            }
        }
        let request = request?.try_into().ok().filter(|id| *id != 0)?;
        Some(Self { request, hop: hop?.try_into().ok()?, outer })
    }

    /// `None` unless the request began in the event's own process, which has this id.
    pub fn origin(self, pid: u64) -> Option<Origin> {
        let trace = self.outer.map_or([0; 2], |(trace, _)| [(trace >> 64) as u64, trace as u64]);
        (self.request >> SERIAL_BITS == self.hop >> SERIAL_BITS).then_some(Origin {
            request: self.request,
            pid,
            trace,
        })
    }
}

fn trace_and_span(traceparent: &str) -> Option<(u128, u64)> {
    let mut parts = traceparent.split('-').skip(1);
    Some((u128::from_str_radix(parts.next()?, 16).ok()?, u64::from_str_radix(parts.next()?, 16).ok()?))
}
