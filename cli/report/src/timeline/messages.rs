//! Reads Erlang's sends and arrivals.

use super::arrows::Address;
use super::arrows::MessageKey;
use super::fingerprint::Fingerprint;
use super::fingerprint::around_origin;
use crate::writer::Event;
use tracetap_format::value::Mark;
use tracetap_format::value::Name;
use tracetap_format::value::Stored;
use tracetap_format::value::Value;
use xxhash_rust::xxh3::xxh3_64;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// An event's message.
pub struct Message<'a> {
    pub key: MessageKey,
    pub receiver: Address,
    /// The registered name to which it was sent.
    pub name: Option<&'a str>,
    /// The atom that it is, or starts with.
    pub tag: Option<&'a str>,
}

/// The atom that a term is, or starts with.
fn tag(term: Value<'_>) -> Option<&str> {
    match term.decode() {
        Stored::Name(Name::Symbol, atom) => Some(atom),
        Stored::Array(parts) => tag(parts.strip(Mark::Tuple)?.next()?),
        _ => None,
    }
}

fn address(receiver: Value) -> Address {
    match receiver.decode() {
        Stored::Name(Name::Task, pid) => {
            Address::Pid(xxh3_64(around_origin(pid).map_or(pid, |(_, rest)| rest).as_bytes()))
        }
        _ => Address::Other(xxh3_64(receiver.bytes())),
    }
}

impl<'a> Message<'a> {
    /// `None` if its arguments were not recorded.
    pub fn of(event: &Event<'a>, is_send: bool) -> Option<Self> {
        let (message, header) = (event.get("message")?, &event.recording.header);
        let (sender, receiver) = (event.get("sender")?, event.get("receiver")?);
        let here = header.node.as_bytes();
        let between = |from: &[u8], to: &[u8]| xxh3_64_with_seed(to, xxh3_64(from));
        let (is_local, way) = match (event.get("peer"), sender.decode()) {
            (Some(peer), _) => (false, between(here, peer.as_text().unwrap_or_default().as_bytes())),
            (None, Stored::Name(Name::Symbol, peer)) => (false, between(peer.as_bytes(), here)),
            // Nodes that are not distributed all have one name.
            (None, _) => (true, between(here, sender.bytes()) ^ u64::from(header.pid)),
        };
        let key = MessageKey { way, is_local, print: Fingerprint::of(message, header.size) };
        Some(Self {
            key,
            receiver: address(receiver),
            name: tag(receiver).filter(|_| is_send),
            tag: tag(message),
        })
    }
}
