//! Chunks: the MessagePack array `[kind, compression, time, count, checksum, payload]`, with each
//! member in its widest form, so that a reader can find the next one after damage.

use serde::Serialize;
use std::borrow::Cow;

/// The bytes before the payload.
pub const HEAD: usize = 29;
/// How every chunk starts.
pub(crate) const START: u8 = 0x96;
/// No payload is larger, before or after it is unpacked.
pub const MAX_SIZE: usize = 64 << 20;
/// The same for a chunk of events, of which a reader holds many at once.
const MAX_EVENTS: usize = 1 << 20;
const CHECKSUM: std::ops::Range<usize> = 20..24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// A [`Header`](crate::Header).
    Header = 1,
    /// An array of [`Schema`](crate::Schema)s.
    Probes = 2,
    /// `count` [events](crate::event) of one thread, in order, the first at `time`.
    Events = 3,
    /// The tracer has dropped `count` more events, as of `time`. A payload is the first's and the last's times.
    Drops = 4,
    /// An [`End`](crate::End).
    End = 5,
    /// An array of pairs: a task's text, and its name.
    Names = 6,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Compression {
    #[default]
    None = 0,
    /// An LZ4 block after its unpacked size, in four bytes, the lowest first.
    Lz4 = 1,
}

/// A chunk's head.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    /// `None` for a kind that a later version has added.
    pub kind: Option<Kind>,
    /// Nanoseconds since the attach.
    pub time: u64,
    pub count: u32,
    pub length: usize,
    bytes: [u8; HEAD],
}

fn checksum(head: &[u8; HEAD], payload: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&head[..CHECKSUM.start - 1]);
    hasher.update(payload);
    hasher.finalize().to_be_bytes()
}

fn largest(kind: Option<Kind>) -> usize {
    if kind == Some(Kind::Events) { MAX_EVENTS } else { MAX_SIZE }
}

/// A chunk's head and its payload, to be written one after the other.
pub fn pack(
    kind: Kind,
    compression: Compression,
    time: u64,
    count: u32,
    payload: &[u8],
) -> ([u8; HEAD], Cow<'_, [u8]>) {
    let payload = match compression {
        Compression::None => Cow::Borrowed(payload),
        Compression::Lz4 => lz4_flex::compress_prepend_size(payload).into(),
    };
    let mut head = *b"\x96\xcc.\xcc.\xcf........\xce....\xce....\xc6....";
    (head[2], head[4]) = (kind as u8, compression as u8);
    head[6..14].copy_from_slice(&time.to_be_bytes());
    head[15..19].copy_from_slice(&count.to_be_bytes());
    head[25..].copy_from_slice(&(payload.len() as u32).to_be_bytes());
    let checksum = checksum(&head, &payload);
    head[CHECKSUM].copy_from_slice(&checksum);
    (head, payload)
}

/// The payload of a header, probes or end: structs are maps, so that they can gain members.
pub fn describe(what: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(what).unwrap_or_default()
}

impl Head {
    /// `None` if these bytes are no head.
    pub fn parse(bytes: [u8; HEAD]) -> Option<Self> {
        let number = |range: std::ops::Range<usize>| {
            bytes[range].iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte))
        };
        let (markers, length) =
            ([0, 1, 3, 5, 14, 19, 24].map(|place| bytes[place]), number(25..HEAD) as usize);
        let kind = [Kind::Header, Kind::Probes, Kind::Events, Kind::Drops, Kind::End, Kind::Names]
            .into_iter()
            .find(|kind| *kind as u8 == bytes[2]);
        (markers == *b"\x96\xcc\xcc\xcf\xce\xce\xc6" && length <= largest(kind)).then(|| Self {
            kind,
            time: number(6..14),
            count: number(15..19) as u32,
            length,
            bytes,
        })
    }

    pub fn vouches_for(&self, payload: &[u8]) -> bool {
        checksum(&self.bytes, payload) == self.bytes[CHECKSUM]
    }

    /// `None` if the payload cannot be unpacked.
    pub fn unpack(&self, payload: Cow<[u8]>) -> Option<Vec<u8>> {
        const NONE: u8 = Compression::None as u8;
        const LZ4: u8 = Compression::Lz4 as u8;
        match self.bytes[4] {
            NONE => Some(payload.into_owned()),
            LZ4 => {
                let (size, block) = lz4_flex::block::uncompressed_size(&payload)
                    .ok()
                    .filter(|(size, _)| *size <= largest(self.kind))?;
                lz4_flex::decompress(block, size).ok()
            }
            _ => None,
        }
    }
}
