//! Turns a live event into bytes, cutting its values at a depth and a size.

use tracetap_abi::{Event, Kind, Value};
use tracetap_format::value::{Mark, Name, Writer};

const CACHED_NAMES: usize = 256;
/// The longest text of a value that is stored as a name.
const LONGEST_NAME: usize = 1024;

#[derive(Clone, Copy)]
pub struct Limits {
    pub arguments: bool,
    pub depth: u32,
    pub size: usize,
}

/// A name as it was last encoded. Asking the host for a pid's or an atom's text is the dear part.
#[derive(Clone, Copy)]
struct Cached {
    identity: [u64; 2],
    length: u8,
    bytes: [u8; 47],
}

/// One thread's working space.
pub struct Encoder {
    out: Vec<u8>,
    names: Box<[Cached; CACHED_NAMES]>,
    text: Box<[u8; LONGEST_NAME]>,
    /// The length of `out` past which values are cut.
    limit: usize,
}

impl Default for Encoder {
    fn default() -> Self {
        let names = Box::new([Cached { identity: [0; 2], length: 0, bytes: [0; 47] }; CACHED_NAMES]);
        Self { out: Vec::with_capacity(8192), names, text: Box::new([0; LONGEST_NAME]), limit: 0 }
    }
}

impl Encoder {
    #[inline]
    fn writer(&mut self) -> Writer<'_> {
        Writer(&mut self.out)
    }

    #[inline]
    pub fn encode(&mut self, event: &Event, time: u64, limits: Limits) -> &[u8] {
        self.out.clear();
        let (probe, long) = (event.probe(), event.weight() != 1.0 || event.fields().next().is_some());
        tracetap_format::event::begin(&mut self.writer(), long, time, probe.id(), event.thread_id());
        self.limit = usize::MAX;
        self.value(event, event.task(), 0);
        self.limit = self.out.len() + limits.size;
        let count = if limits.arguments { probe.arguments().len() } else { 0 };
        let array = self.writer().open();
        (0..count).for_each(|index| self.value(event, event.argument(index), limits.depth));
        self.writer().close(array, count as u16);
        if long {
            self.writer().float(event.weight());
            self.fields(event, limits);
        }
        &self.out
    }

    fn fields(&mut self, event: &Event, limits: Limits) {
        self.limit = self.out.len() + limits.size;
        let (array, mut length) = (self.writer().open(), 0);
        for (name, value) in event.fields() {
            self.writer().text(name.to_str().unwrap_or("?"));
            self.value(event, value, limits.depth);
            length += 2;
        }
        self.writer().close(array, length);
    }

    /// A number is never cut, so that a large argument does not cost the small ones after it.
    #[inline]
    fn value<'e>(&mut self, event: &Event<'e>, value: Value<'e>, depth: u32) {
        let bits = value.raw().bits;
        match value.kind() {
            Kind::None => self.writer().nothing(),
            Kind::Bool => self.writer().bool(bits != 0),
            Kind::Int => self.writer().int(bits as i64),
            Kind::Uint => self.writer().uint(bits),
            Kind::Float => self.writer().float(f64::from_bits(bits)),
            _ if self.out.len() >= self.limit => self.writer().mark(Mark::Cut),
            Kind::Symbol => self.name(event, value, Name::Symbol),
            Kind::Task => self.name(event, value, Name::Task),
            Kind::Function => self.name(event, value, Name::Function),
            Kind::Stack => self.name(event, value, Name::Stack),
            Kind::List => self.elements(event, value, None, depth),
            Kind::Tuple => self.elements(event, value, Some(Mark::Tuple), depth),
            Kind::Map => self.elements(event, value, Some(Mark::Map), depth),
            Kind::Text | Kind::Bytes => self.contents(event, value),
            _ => self.name(event, value, Name::Other),
        }
    }

    #[inline(never)]
    fn elements<'e>(&mut self, event: &Event<'e>, value: Value<'e>, mark: Option<Mark>, depth: u32) {
        let (array, mut length) = (self.writer().open(), u16::from(mark.is_some()));
        mark.into_iter().for_each(|mark| self.writer().mark(mark));
        for element in event.elements(value) {
            length += 1;
            if depth == 0 || self.out.len() >= self.limit {
                self.writer().mark(Mark::Cut);
                break;
            }
            if element.is_tail() {
                self.writer().mark(Mark::Tail);
                length += 1;
            }
            self.value(event, element, depth - 1);
        }
        self.writer().close(array, length);
    }

    #[inline(never)]
    fn contents(&mut self, event: &Event, value: Value) {
        let Some(whole) = event.text(value, &mut self.text[..]) else {
            return self.name(event, value, Name::Other);
        };
        let kept = &whole[..whole.len().min(self.limit.saturating_sub(self.out.len()))];
        let (mut out, is_cut) = (Writer(&mut self.out), kept.len() < event.length(value, kept.len() + 1));
        if is_cut {
            let array = out.open();
            out.close(array, 2);
            out.mark(Mark::Prefix);
        }
        // A cut may fall within a character, of which at most three bytes are then left over.
        let text = kept.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        if value.kind() == Kind::Text && kept.len() - text.len() <= if is_cut { 3 } else { 0 } {
            out.text(text);
        } else {
            out.bytes(kept);
        }
    }

    #[inline]
    fn name(&mut self, event: &Event, value: Value, name: Name) {
        let slot =
            |[_, bits]: [u64; 2]| (bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize % CACHED_NAMES;
        let identity = value.identity();
        let start = self.out.len();
        if let Some(cached) = identity
            .map(|identity| &self.names[slot(identity)])
            .filter(|cached| Some(cached.identity) == identity)
        {
            // A copy of fixed length is a few moves, where one of the exact length is a call.
            self.out.extend_from_slice(&cached.bytes);
            return self.out.truncate(start + usize::from(cached.length));
        }
        self.spell(event, value, name);
        let encoded = &self.out[start..];
        if let Some(identity) = identity
            && let cached = &mut self.names[slot(identity)]
            && let Some(room) = cached.bytes.get_mut(..encoded.len())
        {
            room.copy_from_slice(encoded);
            (cached.identity, cached.length) = (identity, encoded.len() as u8);
        }
    }

    #[inline(never)]
    fn spell(&mut self, event: &Event, value: Value, name: Name) {
        let buffer = &mut self.text[..];
        let text = if name == Name::Symbol {
            event.text(value, buffer).unwrap_or_default()
        } else {
            event.format(value, buffer).as_bytes()
        };
        Writer(&mut self.out).name(name, text);
    }
}
