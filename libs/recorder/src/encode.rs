//! Turns a live event into bytes, cutting its values at a depth and a size.

use std::io::Write;
use std::mem::MaybeUninit;
use std::sync::LazyLock;
use tracetap_abi::{Batch, Event, Kind, Probe, Value};
use tracetap_format::stack;
use tracetap_format::stack::Paths;
use tracetap_format::value::{Mark, Name, Writer};
use tracetap_secrets::{MASK, Names, Symbols, mask_text, may_be_name};

const CACHED_NAMES: usize = 256;
/// The bytes that most names fit in, and those that the path of a source file does.
const SHORT_NAME: usize = 47;
const MAX_CACHED: usize = 175;
/// The longest text of a value that is stored as a name.
const MAX_NAME: usize = 1024;
const MAX_STACK: usize = 20 << 10;
const MAX_FIELD_NAME: usize = 128;

#[derive(Clone, Copy)]
pub struct Limits {
    pub arguments: bool,
    pub depth: u32,
    pub size: usize,
    /// Present if secrets are to be masked: whether the language [has flat lists](tracetap_secrets::has_flat_lists).
    pub masks: Option<bool>,
}

pub static SECRETS: LazyLock<Names> = LazyLock::new(Names::usual);

/// The places of a probe's arguments that are named as secrets.
pub fn secret_arguments(probe: Probe) -> impl Iterator<Item = usize> {
    probe
        .arguments()
        .iter()
        .enumerate()
        .filter(|(_, its)| SECRETS.has(its.name().to_bytes()))
        .map(|(place, _)| place)
}

/// A name as it was last encoded. Asking the host for a pid's or an atom's text is the dear part.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Cached {
    identity: [u64; 2],
    length: u8,
    bytes: [u8; MAX_CACHED],
}

#[inline]
fn slot([_, bits]: [u64; 2]) -> usize {
    (bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize % CACHED_NAMES
}

/// In a probe's word: it has an argument that is to be masked.
pub const HAS_SECRETS: u64 = 1 << 62;

#[cold]
fn masked_arguments<'r, 'e>(event: &Event<'e>, room: &'r mut [MaybeUninit<Value<'e>>]) -> &'r [Value<'e>] {
    let arguments = event.arguments_mut(room);
    secret_arguments(event.probe()).for_each(|place| arguments[place] = MASK.into());
    arguments
}

#[cold]
#[inline(never)]
fn new_batch() -> Box<Batch> {
    Box::default()
}

/// One thread's working space.
pub struct Encoder {
    names: Box<[Cached; CACHED_NAMES]>,
    text: Box<[u8]>,
    /// One for each level of nesting that has been met, and is not being encoded.
    #[expect(clippy::vec_box, reason = "one is taken out without being copied to the stack")]
    batches: Vec<Box<Batch>>,
    /// The position past which values are cut.
    limit: usize,
    masks: Option<bool>,
    symbols: Symbols,
    last_task: u64,
}

impl Default for Encoder {
    fn default() -> Self {
        let names = Box::new([Cached { identity: [0; 2], length: 0, bytes: [0; MAX_CACHED] }; CACHED_NAMES]);
        Self {
            names,
            text: vec![0; MAX_STACK].into(),
            batches: Vec::new(),
            limit: 0,
            masks: None,
            symbols: Symbols::default(),
            last_task: 0,
        }
    }
}

impl Limits {
    /// The depth by default, which fits in any backend's share of the stack.
    pub const DEPTH: u32 = 16;

    /// The stack that any further levels take.
    pub fn extra_stack(self) -> usize {
        self.depth.saturating_sub(Self::DEPTH) as usize * 256
    }

    /// The most bytes that an event can take. Its arguments, and its fields, may each pass their limit
    /// by one name, by the marks of each level, and by the numbers and field names that follow.
    #[inline]
    pub fn largest_event(self) -> usize {
        self.size + self.size.max(MAX_STACK) + 8 * MAX_NAME
    }
}

/// What is not inlined takes the buffer and the position, and returns the new position, so that the
/// caller's writer need not be in memory.
impl Encoder {
    /// Returns the event's length.
    #[inline]
    pub fn encode(&mut self, buffer: &mut [u8], event: &Event, time: u64, limits: Limits) -> usize {
        let (task, room) = (event.task(), &mut [MaybeUninit::uninit(); 64]);
        let arguments = match limits.arguments {
            false => &[],
            true if event.word() & HAS_SECRETS != 0 => masked_arguments(event, room),
            true => event.arguments(room),
        };
        // A task that is a number has no entry among the names.
        if task.as_int().is_some()
            && std::mem::replace(&mut self.last_task, event.task_id()) != event.task_id()
        {
            event.ask_name(task);
        }
        self.masks = limits.masks;
        let long = event.weight() != 1.0 || event.fields().next().is_some();
        let out = &mut Writer { buffer, at: 0 };
        tracetap_format::event::begin(out, long, time, event.probe().id(), event.thread_id());
        self.limit = limits.size;
        self.value(out, event, task, 0);
        self.limit = out.at + limits.size;
        let array = out.open();
        for argument in arguments {
            self.value(out, event, *argument, limits.depth);
        }
        out.close(array, arguments.len() as u16);
        if long { self.weight_and_fields(out.buffer, out.at, event, limits) } else { out.at }
    }

    #[inline(never)]
    fn weight_and_fields(&mut self, buffer: &mut [u8], at: usize, event: &Event, limits: Limits) -> usize {
        let out = &mut Writer { buffer, at };
        out.float(event.weight());
        self.limit = out.at + limits.size.max(MAX_STACK);
        let (array, mut length) = (out.open(), 0);
        for (name, value) in event.fields() {
            out.text(name.to_str().ok().filter(|name| name.len() <= MAX_FIELD_NAME).unwrap_or("?"));
            let is_secret = self.masks.is_some() && SECRETS.has(name.to_bytes());
            self.value(out, event, if is_secret { MASK.into() } else { value }, limits.depth);
            length += 2;
        }
        out.close(array, length);
        out.at
    }

    /// The commonest values are tried first.
    #[inline(always)]
    fn value<'e>(&mut self, out: &mut Writer, event: &Event<'e>, value: Value<'e>, depth: u32) {
        if let Some(number) = value.as_int() {
            return out.int(number);
        }
        let room = self.limit.saturating_sub(out.at);
        match value.kind() {
            Kind::Symbol | Kind::Task | Kind::Function if room > 0 && self.copy_cached(out, value) => {}
            Kind::Text
                if value.as_plain_bytes().is_some_and(|text| text.len() < room && out.short_ascii(text)) => {}
            Kind::List | Kind::Tuple | Kind::Map if room > 0 => {
                out.at = self.elements(out.buffer, out.at, event, value, depth);
            }
            Kind::None => out.nothing(),
            _ => out.at = self.other(out.buffer, out.at, event, value),
        }
    }

    #[inline(always)]
    fn copy_cached(&self, out: &mut Writer, value: Value) -> bool {
        let Some(identity) = value.identity() else { return false };
        let (cached, start) = (&self.names[slot(identity)], out.at);
        if cached.identity == identity {
            // A copy of fixed length is a few moves, where one of the exact length is a call.
            out.raw(&cached.bytes[..SHORT_NAME]);
            if usize::from(cached.length) > SHORT_NAME {
                out.raw(&cached.bytes[SHORT_NAME..cached.length.into()]);
            }
            out.at = start + usize::from(cached.length);
        }
        cached.identity == identity
    }

    #[inline(never)]
    fn elements<'e>(
        &mut self,
        buffer: &mut [u8],
        at: usize,
        event: &Event<'e>,
        value: Value<'e>,
        depth: u32,
    ) -> usize {
        let out = &mut Writer { buffer, at };
        let (array, mut length) = (out.open(), 0);
        if value.kind() != Kind::List {
            out.mark(if value.kind() == Kind::Map { Mark::Map } else { Mark::Tuple });
            length += 1;
        }
        let mut batch = self.batches.pop().unwrap_or_else(new_batch);
        let mut is_secret = false;
        for (index, element) in (&mut event.elements_in(value, &mut batch)).enumerate() {
            length += 1;
            if depth == 0 || out.at >= self.limit {
                out.mark(Mark::Cut);
                break;
            }
            if element.is_tail() {
                out.mark(Mark::Tail);
                length += 1;
            }
            self.value(out, event, if is_secret { MASK.into() } else { element }, depth - 1);
            is_secret = self.masks.is_some_and(|has_flat_lists| {
                !is_secret
                    && may_be_name(value.kind(), index, has_flat_lists)
                    && self.symbols.is_name(&SECRETS, event, element)
            });
        }
        self.batches.push(batch);
        out.close(array, length);
        out.at
    }

    /// A number is never cut, so that a large argument does not cost the small ones after it.
    #[inline(never)]
    fn other(&mut self, buffer: &mut [u8], at: usize, event: &Event, value: Value) -> usize {
        let (out, bits) = (&mut Writer { buffer, at }, value.raw().bits);
        match value.kind() {
            Kind::Bool => out.bool(bits != 0),
            Kind::Uint => out.uint(bits),
            Kind::Float => out.float(f64::from_bits(bits)),
            _ if at >= self.limit => out.mark(Mark::Cut),
            Kind::Text | Kind::Bytes => self.contents(out, event, value),
            _ if self.copy_cached(out, value) => {}
            Kind::Symbol => self.name(out, event, value, Name::Symbol),
            Kind::Task => self.name(out, event, value, Name::Task),
            Kind::Function => self.name(out, event, value, Name::Function),
            Kind::Stack => {
                let room = (self.limit - at).clamp(MAX_NAME, MAX_STACK);
                out.name(Name::Stack, stack::record(event, value, Paths::Whole, &mut self.text[..room]));
            }
            _ => self.written(out, event, value),
        }
        out.at
    }

    /// A value that has only its text, in which there may be secrets. One that stands for a cut is recorded as that.
    fn written(&mut self, out: &mut Writer, event: &Event, value: Value) {
        let (buffer, masked) = self.text.split_at_mut(MAX_NAME);
        let (text, mut rest) = (event.format(value, buffer), &mut masked[..MAX_NAME]);
        match text {
            "..." => out.mark(Mark::Cut),
            _ if self.masks.is_some()
                && mask_text(&SECRETS, text, |part| _ = rest.write_all(part.as_bytes())) =>
            {
                let length = MAX_NAME - rest.len();
                out.name(Name::Other, &masked[..length]);
            }
            _ => out.name(Name::Other, text.as_bytes()),
        }
    }

    fn contents(&mut self, out: &mut Writer, event: &Event, value: Value) {
        let Some(whole) = event.text(value, &mut self.text[..MAX_NAME]) else {
            return self.name(out, event, value, Name::Other);
        };
        let kept = &whole[..whole.len().min(self.limit - out.at)];
        let is_cut = kept.len() < event.length(value, kept.len() + 1);
        if is_cut {
            let array = out.open();
            out.close(array, 2);
            out.mark(Mark::Prefix);
        }
        // A cut may fall within a character, of which at most three bytes are then left over.
        let text =
            (value.kind() == Kind::Text).then(|| kept.utf8_chunks().next().map_or("", |chunk| chunk.valid()));
        match text.filter(|text| kept.len() - text.len() <= if is_cut { 3 } else { 0 }) {
            Some(text) => out.text(text),
            None => out.bytes(kept),
        }
    }

    fn name(&mut self, out: &mut Writer, event: &Event, value: Value, name: Name) {
        let (buffer, start) = (&mut self.text[..MAX_NAME], out.at);
        let text = if name == Name::Symbol {
            event.text(value, buffer).unwrap_or_default()
        } else {
            event.format(value, buffer).as_bytes()
        };
        out.name(name, &text[..text.len().min(MAX_NAME)]);
        if name == Name::Task {
            event.ask_name(value);
        }
        let encoded = &out.buffer[start..out.at];
        if let Some(identity) = value.identity()
            && let cached = &mut self.names[slot(identity)]
            && let Some(room) = cached.bytes.get_mut(..encoded.len())
        {
            room.copy_from_slice(encoded);
            (cached.identity, cached.length) = (identity, encoded.len() as u8);
        }
    }
}
