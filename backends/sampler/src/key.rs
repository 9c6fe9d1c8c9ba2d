//! Chooses all the events of one key in N. The choice follows from the key's text, so every node makes the same one.

use tracetap_abi::{ArgumentPath, Event, Kind, Value};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Keys that begin alike for this long are chosen together.
const MAX_KEY: usize = 1024;

pub enum Key {
    Task,
    Request,
    Argument(ArgumentPath),
}

/// The last key that a thread has met, and its hash. A task fires many events before it yields.
pub type LastKey = Option<([u64; 2], u64)>;

impl Key {
    pub fn parse(text: &str) -> Option<Self> {
        match text {
            "task" => Some(Self::Task),
            "request" => Some(Self::Request),
            _ => ArgumentPath::parse(text).map(Self::Argument),
        }
    }

    /// `None` if the event has no such key. `place` is that of the key's argument.
    #[inline]
    pub fn hash(&self, event: &Event, place: Option<usize>, seed: u64, last: &mut LastKey) -> Option<u64> {
        let key = match self {
            Self::Task => event.task(),
            // What belongs to no request is never chosen.
            Self::Request => {
                return Some(
                    event.request().map_or(u64::MAX, |id| xxh3_64_with_seed(&id.to_le_bytes(), seed)),
                );
            }
            Self::Argument(path) => path.read(event, place),
        };
        match (key.identity(), *last) {
            _ if key.kind() == Kind::None => None,
            (Some(identity), Some((known, hash))) if identity == known => Some(hash),
            (identity, _) => {
                Some(hash_of_text(event, key, seed)).inspect(|hash| *last = identity.zip(Some(*hash)))
            }
        }
    }
}

/// A string goes by its contents, and a number by its digits, so each language agrees with the others.
#[inline(never)]
fn hash_of_text(event: &Event, key: Value, seed: u64) -> u64 {
    let buffer = &mut [0; MAX_KEY];
    match event.text(key, buffer) {
        Some(text) => xxh3_64_with_seed(&text[..text.len().min(MAX_KEY)], seed),
        None => xxh3_64_with_seed(event.format(key, buffer).as_bytes(), seed),
    }
}
