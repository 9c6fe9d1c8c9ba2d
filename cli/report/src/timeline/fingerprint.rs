//! A number for a message that is the same where it is sent and where it arrives.
//!
//! Three things differ between the two: a pid, port or reference starts with a number that each node
//! picks for its origin; a map's keys come in each node's own order; and so a large message is cut at
//! different places. The fingerprint leaves all three out.

use tracetap_format::value::Mark;
use tracetap_format::value::Name;
use tracetap_format::value::Stored;
use tracetap_format::value::Value;
use tracetap_format::value::Values;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// What a value costs besides its text. No value takes twice its cost in a file.
const COST: usize = 8;
/// The part of a long text or binary that counts.
const MAX_LENGTH: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint {
    pub hash: u64,
    /// If so, no message of another exchange is like it.
    pub has_reference: bool,
}

struct Reading {
    print: Fingerprint,
    room: usize,
}

impl Fingerprint {
    /// `size` is where the trace cuts an event's arguments.
    pub fn of(message: Value, size: u32) -> Self {
        let print = Self { hash: 0, has_reference: false };
        let mut reading = Reading { print, room: (size as usize).saturating_sub(MAX_LENGTH) / 3 };
        reading.value(message);
        reading.print
    }
}

/// `<9.1.0>` is `<` and `.1.0>`.
pub fn around_origin(text: &str) -> Option<(&str, &str)> {
    let start = ["<", "#Ref<", "#Port<"].into_iter().find(|start| text.starts_with(start))?;
    Some((start, &text[text.find('.')?..]))
}

impl Reading {
    fn add(&mut self, bytes: &[u8]) {
        self.print.hash = xxh3_64_with_seed(bytes, self.print.hash);
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.room.checked_sub(COST + bytes).map(|room| self.room = room)
    }

    /// `None` where it stops, which is before any place at which the message may have been cut.
    fn value(&mut self, value: Value) -> Option<()> {
        match value.decode() {
            Stored::Name(Name::Task | Name::Other, text) => {
                let (start, rest) = around_origin(text).unwrap_or(("", text));
                self.spend(rest.len())?;
                self.print.has_reference |= start == "#Ref<";
                [start, rest].iter().for_each(|part| self.add(part.as_bytes()));
            }
            Stored::Bytes(bytes) => {
                self.add(&bytes[..bytes.len().min(MAX_LENGTH).min(self.room)]);
                self.spend(bytes.len())?;
            }
            Stored::Array(parts) => {
                if let Some(mut start) = parts.strip(Mark::Prefix) {
                    return self.value(start.next()?).and(None);
                }
                self.spend(0)?;
                self.add(b"[");
                match parts.strip(Mark::Map) {
                    Some(pairs) => self.map(pairs)?,
                    None => { parts }.try_for_each(|part| self.value(part))?,
                }
                self.add(b"]");
            }
            _ => {
                self.spend(value.bytes().len())?;
                self.add(value.bytes());
            }
        }
        Some(())
    }

    /// A map counts whole, or not at all.
    fn map(&mut self, mut pairs: Values) -> Option<()> {
        let (mut inner, mut sum) = (Self { ..*self }, 0u64);
        while let Some(key) = pairs.next() {
            inner.print.hash = 0;
            [key].into_iter().chain(pairs.next()).try_for_each(|part| inner.value(part))?;
            sum = sum.wrapping_add(inner.print.hash);
        }
        (self.room, self.print.has_reference) = (inner.room, inner.print.has_reference);
        self.add(&sum.to_le_bytes());
        Some(())
    }
}
