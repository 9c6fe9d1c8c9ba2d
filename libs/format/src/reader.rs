//! Reads chunks from any stream of bytes: a file, a pipe, a socket or one message.

use crate::chunk::{HEAD, Head, Kind, MAX_SIZE, START};
use crate::{End, Header, SIGNATURE, Schema, VERSION};
use std::borrow::Cow;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;

/// How much is asked of the input at a time.
const HELPING: usize = 256 << 10;

/// What a stream holds. Times are in nanoseconds since the attach.
#[derive(Clone, Debug, PartialEq)]
pub enum Chunk {
    Header(Header),
    Probes(Vec<Schema>),
    Names(Vec<(String, String)>),
    /// The payload is unpacked, for [`Events`](crate::event::Events).
    Events {
        time: u64,
        count: u32,
        payload: Vec<u8>,
    },
    /// `span` is when the first and the last of them happened, if whole events were lost.
    Drops {
        time: u64,
        count: u32,
        span: Option<(u64, u64)>,
    },
    End {
        time: u64,
        end: End,
    },
    /// These bytes hold no whole chunk.
    Gap(Range<u64>),
    /// The same for the stream's last bytes.
    Cut(Range<u64>),
}

impl Chunk {
    /// Decodes the chunk that is at this offset. `None` for a kind that a later version has added.
    pub fn decode(offset: u64, head: &Head, payload: Cow<[u8]>) -> Option<Self> {
        let (kind, time, count) = (head.kind?, head.time, head.count);
        let decode = |payload: Vec<u8>| match kind {
            Kind::Header => rmp_serde::from_slice(&payload).ok().map(Self::Header),
            Kind::Probes => rmp_serde::from_slice(&payload).ok().map(Self::Probes),
            Kind::Names => rmp_serde::from_slice(&payload).ok().map(Self::Names),
            Kind::Events => Some(Self::Events { time, count, payload }),
            Kind::Drops => Some(Self::Drops { time, count, span: rmp_serde::from_slice(&payload).ok() }),
            Kind::End => rmp_serde::from_slice(&payload).ok().map(|end| Self::End { time, end }),
        };
        let gap = Self::Gap(offset..offset + (HEAD + head.length) as u64);
        Some(head.unpack(payload).and_then(decode).unwrap_or(gap))
    }
}

/// What [`Chunks::next_packed`] finds.
pub enum Found<'a> {
    /// A chunk whose checksum is right, as it is stored.
    Whole { offset: u64, head: Head, payload: &'a [u8] },
    /// A [`Chunk::Gap`] or a [`Chunk::Cut`].
    Broken(Chunk),
}

/// The chunks of a stream, in its order. Signatures are passed over wherever they are, so traces can
/// be joined end to end. After damage it goes on from the next whole chunk.
pub struct Chunks<R> {
    input: R,
    /// `buffer[start..end]` is unread, and begins at `offset` in the stream.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    offset: u64,
    /// The bytes that have been checksummed to no purpose.
    wasted: u64,
    is_signed: bool,
}

/// What is at the front of the unread bytes.
enum Front {
    Signature(u8),
    Whole(Head),
    Rubbish,
    Nothing,
}

impl<R: Read> Chunks<R> {
    pub fn new(input: R) -> Self {
        Self { input, buffer: Vec::new(), start: 0, end: 0, offset: 0, wasted: 0, is_signed: false }
    }

    /// How many bytes it has got through.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Whether it has met a signature.
    pub fn is_signed(&self) -> bool {
        self.is_signed
    }

    /// The unread bytes: at least `wanted` of them, unless the input ends. Memory is taken only as
    /// they arrive, whatever a length claims.
    fn fill(&mut self, wanted: usize) -> io::Result<&[u8]> {
        while self.end - self.start < wanted {
            if self.end == self.buffer.len() {
                self.make_room();
            }
            match self.input.read(&mut self.buffer[self.end..]) {
                Ok(0) => break,
                Ok(length) => self.end += length,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(&self.buffer[self.start..self.end])
    }

    fn make_room(&mut self) {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let size = self.end + HELPING.max(self.end / 2);
        self.buffer.resize(size.max(self.buffer.len()), 0);
    }

    fn pass(&mut self, length: usize) {
        self.start += length;
        self.offset += length as u64;
    }

    fn front(&mut self) -> io::Result<Front> {
        // Checking is rationed, or a stream of heads that each claim the largest payload would take hours.
        let ration = (2 * MAX_SIZE as u64 + 8 * self.offset).saturating_sub(self.wasted);
        let unread = self.fill(HEAD)?;
        if let Some([version, ..]) = unread.strip_prefix(SIGNATURE) {
            return Ok(Front::Signature(*version));
        }
        let Some(head) = unread.first_chunk().and_then(|head| Head::parse(*head)) else {
            return Ok(if unread.is_empty() { Front::Nothing } else { Front::Rubbish });
        };
        if head.length as u64 <= ration
            && let Some(payload) = self.fill(HEAD + head.length)?.get(HEAD..HEAD + head.length)
        {
            if head.vouches_for(payload) {
                return Ok(Front::Whole(head));
            }
            self.wasted += head.length as u64;
        }
        Ok(Front::Rubbish)
    }

    /// The next chunk, checked but neither unpacked nor copied.
    pub fn next_packed(&mut self) -> io::Result<Option<Found<'_>>> {
        let mut from = self.offset;
        loop {
            let (front, offset) = (self.front()?, self.offset);
            match front {
                Front::Signature(1..=VERSION) if from == offset => {
                    self.pass(SIGNATURE.len() + 1);
                    (self.is_signed, from) = (true, self.offset);
                }
                Front::Signature(version) if from == offset && version > VERSION => {
                    let why =
                        format!("its format is version {version}, and this tracetap reads up to {VERSION}");
                    return Err(io::Error::new(ErrorKind::InvalidData, why));
                }
                Front::Nothing => {
                    return Ok((from < offset).then_some(Found::Broken(Chunk::Cut(from..offset))));
                }
                Front::Whole(_) if from < offset => return Ok(Some(Found::Broken(Chunk::Gap(from..offset)))),
                Front::Whole(head) => {
                    self.pass(HEAD + head.length);
                    let payload = &self.buffer[self.start - head.length..self.start];
                    return Ok(Some(Found::Whole { offset, head, payload }));
                }
                Front::Signature(_) | Front::Rubbish => {
                    let rest = &self.buffer[self.start + 1..self.end];
                    self.pass(1 + memchr::memchr(START, rest).unwrap_or(rest.len()));
                }
            }
        }
    }
}

impl<R: Read> Iterator for Chunks<R> {
    type Item = io::Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let chunk = match self.next_packed().transpose()? {
                Ok(Found::Whole { offset, head, payload }) => Chunk::decode(offset, &head, payload.into()),
                Ok(Found::Broken(chunk)) => Some(chunk),
                Err(error) => return Some(Err(error)),
            };
            if let Some(chunk) = chunk {
                return Some(Ok(chunk));
            }
        }
    }
}
