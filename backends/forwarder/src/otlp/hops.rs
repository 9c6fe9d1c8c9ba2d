//! A request as one trace, whose spans are its hops and the traced calls within them.
//!
//! Nothing is added to the program's messages, so a node that is called cannot learn the caller's trace. It has one of its
//! own, named after a token that both can work out, and the caller links the two.

use super::proto::{Link, Span};
use std::hash::{DefaultHasher, Hash, Hasher};
use tracetap_format::event::Event;

pub const PROBE: &str = "tracetap:::request-hop";
/// Above these bits, the numbers that one process gives out are alike.
const SERIAL_BITS: u32 = 32;

/// Where an event is in a request.
#[derive(Clone, Copy)]
pub struct InRequest {
    request: u64,
    pub hop: u64,
    /// It keeps apart two processes that happen on the same numbers.
    salt: u64,
    /// The program's own trace and span, if the request began in one.
    outer: Option<(u128, u64)>,
}

/// Every tracer gets the same from the same numbers.
fn mixed(numbers: impl Hash) -> [u8; 8] {
    let mut hasher = DefaultHasher::new();
    numbers.hash(&mut hasher);
    hasher.finish().max(1).to_be_bytes()
}

pub fn span_id(hop: u64) -> Vec<u8> {
    mixed(hop).into()
}

impl InRequest {
    pub fn of(event: &Event, salt: u64) -> Option<Self> {
        let field = |wanted| event.fields().find(|(name, _)| *name == wanted)?.1.as_int()?.try_into().ok();
        let outer = event.fields().find(|(name, _)| *name == "traceparent").and_then(|(_, text)| {
            let mut parts = text.as_text()?.split('-').skip(1);
            Some((
                u128::from_str_radix(parts.next()?, 16).ok()?,
                u64::from_str_radix(parts.next()?, 16).ok()?,
            ))
        });
        Some(Self { request: field("request")?, hop: field("hop")?, salt, outer })
            .filter(|its| its.request != 0)
    }

    /// The parent of the request's own call.
    pub fn outer_span_id(self) -> Vec<u8> {
        self.outer.map_or(Vec::new(), |(_, span)| span.to_be_bytes().into())
    }

    pub fn trace_id(self) -> Vec<u8> {
        if let Some((trace, _)) = self.outer {
            return trace.to_be_bytes().into();
        }
        let began_here = self.request >> SERIAL_BITS == self.hop >> SERIAL_BITS;
        [mixed((self.request, began_here.then_some(self.salt))), self.request.to_be_bytes()].concat()
    }

    /// Links the span of a call to another node with the trace that is made there, and gives that trace's root.
    pub fn link(span: &mut Span, token: u64) -> Span {
        let trace_id = [mixed((token, None::<u64>)), token.to_be_bytes()].concat();
        let link_to =
            |span: &Span| vec![Link { trace_id: span.trace_id.clone(), span_id: span.span_id.clone() }];
        let there = Span {
            trace_id,
            span_id: span_id(token),
            parent_span_id: Vec::new(),
            links: link_to(span),
            ..span.clone()
        };
        span.links = link_to(&there);
        there
    }
}
