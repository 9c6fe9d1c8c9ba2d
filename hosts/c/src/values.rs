//! Live values. The program's are read through its callbacks, and keep in `length` how many of their
//! elements have been passed. A stack and its frames are ours, made from the program's `frame`.

use crate::event::Event;
use crate::host::{Callbacks, Embedder, HOST};
use std::fmt::{self, Write};
use std::iter;
use std::mem::MaybeUninit;
use tracetap_abi::raw::tt_value;
use tracetap_abi::{Kind, Value};
use tracetap_core::host::{self, Page, Values};
use tracetap_core::notation::Collection;
use tracetap_core::text::{Bounded, CUT, write_escaped};

/// In `host`. A stack has its first frame in `bits`, and how many are wanted in `length`; a frame has
/// its place in `bits`.
const OURS: u16 = u16::MAX;
/// The frames of a stack whose reader has asked for no number.
const FRAMES: u32 = 100;
/// How deep a value is written. It also ends a circle of references.
const DEPTH: u32 = 8;
/// The most that is written of a frame, or of a text that is not lent in place.
const LONGEST: usize = 512;
/// How many elements are asked for at once. There is a page on the stack for each level of `DEPTH`.
const PAGE: usize = 8;

/// A tracer is what calls these, and there is none before there is a host.
fn embedder() -> &'static Embedder {
    HOST.wait()
}

fn callbacks() -> &'static Callbacks {
    &embedder().callbacks
}

fn value<'a>(raw: tt_value) -> Value<'a> {
    // SAFETY: each is the program's or ours, and lasts as long as the event.
    unsafe { Value::from_raw(raw) }
}

fn ours<'a>(kind: Kind, bits: u32, length: u32) -> Value<'a> {
    value(tt_value { kind: kind as u8, flags: 0, host: OURS, length, bits: bits.into() })
}

pub fn lend_stack<'a>(event: &Event, frames: u32) -> Value<'a> {
    lend_frame(event, 0)
        .map_or(Value::NONE, |_| ours(Kind::Stack, 0, if frames == 0 { FRAMES } else { frames }))
}

pub fn lend_frame<'a>(event: &Event, place: u32) -> Option<Value<'a>> {
    event.frame(place, &mut [0; 2]).map(|_| ours(Kind::Function, place, 0))
}

impl Event<'_> {
    /// Its text, and whether that is whole.
    fn frame<'b>(&self, place: u32, buffer: &'b mut [u8]) -> Option<(&'b [u8], bool)> {
        let frame = callbacks().frame.filter(|_| self.has_stack())?;
        // SAFETY: the header's contract.
        let length = unsafe { frame(self.raw, place, buffer.as_mut_ptr(), buffer.len()) };
        (length > 0).then(|| (&buffer[..length.min(buffer.len() - 1)], length < buffer.len()))
    }

    fn frames<'a>(&self, stack: tt_value, skip: usize) -> impl Iterator<Item = Value<'a>> {
        let first = stack.bits as u32;
        (first..first.saturating_add(stack.length)).skip(skip).map_while(|place| lend_frame(self, place))
    }

    /// Its contents or its description, and whether that is whole.
    fn describe<'b>(&self, value: Value<'b>, buffer: &'b mut [u8]) -> Option<(&'b [u8], bool)> {
        if value.raw().host == 0 {
            return Some((value.as_plain_bytes()?, true));
        }
        let start = buffer.as_mut_ptr();
        // SAFETY: the header's contract.
        unsafe {
            let mut text = callbacks().text?(self.raw, value.raw(), start, buffer.len());
            let is_cut = text.start == start && text.length >= buffer.len();
            text.length = if is_cut { buffer.len() } else { text.length };
            Some((text.get()?, !is_cut))
        }
    }

    fn each<'a>(&'a self, mut cursor: Value<'a>) -> impl Iterator<Item = Value<'a>> {
        let (mut page, mut next, mut end) = ([MaybeUninit::uninit(); PAGE], PAGE, PAGE);
        iter::from_fn(move || {
            if next == PAGE {
                let mut out = Page::new(&mut page);
                self.elements(&mut cursor, 0, &mut out);
                (next, end) = (0, out.written());
            }
            let element = page[..end].get(next)?;
            next += 1;
            // SAFETY: the first `end` places have been written.
            Some(unsafe { element.assume_init() })
        })
    }

    /// A line for each frame, and a last one if there are more. It is cut between frames.
    #[inline(never)]
    fn write_frames(&self, out: &mut Bounded, first: u32, most: u32, marks_more: bool) -> fmt::Result {
        let mut buffer = [0; LONGEST];
        for shown in 0..most.saturating_add(marks_more.into()) {
            let Some((text, is_whole)) = self.frame(first.saturating_add(shown), &mut buffer) else { break };
            out.write_str(if shown > 0 { "\n" } else { "" })?;
            if shown == most || shown > 0 && out.room() <= text.len() + CUT.len() {
                return out.write_str(CUT);
            }
            write_escaped(out, text)?;
            out.write_str(if is_whole { "" } else { CUT })?;
        }
        Ok(())
    }

    #[inline(never)]
    fn write_text(&self, out: &mut Bounded, value: Value) -> fmt::Result {
        let (words, mut buffer) = (&embedder().words, [0; LONGEST]);
        let (text, is_whole) = self.describe(value, &mut buffer).unwrap_or((b"?", true));
        let text = &text[..text.len().min(out.room() + char::MAX.len_utf8())];
        match (value.kind(), str::from_utf8(text)) {
            (Kind::Text, Ok(text)) => words.text(out, text.chars(), is_whole),
            (Kind::Text, Err(error))
                if error.error_len().is_none() && (!is_whole || text.len() > out.room()) =>
            {
                words.text(out, text.utf8_chunks().flat_map(|chunk| chunk.valid().chars()), false)
            }
            (Kind::Text | Kind::Bytes, _) => words.bytes(out, text, is_whole),
            _ => write_escaped(out, text).and_then(|()| out.write_str(if is_whole { "" } else { CUT })),
        }
    }

    /// `left` is how many more values may be visited, since in some notations a value can take no room.
    fn write<'a>(&'a self, out: &mut Bounded, value: Value<'a>, depth: u32, left: &mut usize) -> fmt::Result {
        *left = left.checked_sub(1).ok_or_else(|| out.write_str(CUT).err().unwrap_or_default())?;
        let (words, tt_value { host, length, bits, .. }) = (&embedder().words, value.raw());
        let collection = match value.kind() {
            Kind::Stack if host == OURS => return self.write_frames(out, bits as u32, length, true),
            Kind::Function if host == OURS => return self.write_frames(out, bits as u32, 1, false),
            Kind::None => return out.write_str(words.nothing),
            Kind::Bool => return out.write_str(words.truth(bits != 0)),
            Kind::Int => return write!(out, "{}", bits as i64),
            Kind::Uint => return write!(out, "{bits}"),
            Kind::Float => return write!(out, "{:?}", f64::from_bits(bits)),
            Kind::List | Kind::Tuple | Kind::Map if depth == 0 => return out.write_str(CUT),
            Kind::List => Collection::List,
            Kind::Tuple => Collection::Tuple,
            Kind::Map => Collection::Map,
            _ => return self.write_text(out, value),
        };
        words.collection(out, collection, self.each(value), |out, element| {
            self.write(out, element, depth - 1, left)
        })
    }
}

impl Values for Event<'_> {
    fn elements<'a>(&'a self, cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) {
        let raw = cursor.raw();
        if raw.host == OURS {
            let count = out.fill(self.frames(raw, skip));
            let passed = skip.saturating_add(count).min(raw.length as usize) as u32;
            *cursor = ours(Kind::Stack, (raw.bits as u32).saturating_add(passed), raw.length - passed);
            return;
        }
        let has_elements = matches!(cursor.kind(), Kind::List | Kind::Tuple | Kind::Map);
        let Some(elements) = callbacks().elements.filter(|_| has_elements) else { return };
        host::advance(cursor, skip, |first| {
            // A cursor cannot count further.
            let most = u32::MAX as usize - first;
            // SAFETY: the header's contract.
            unsafe {
                out.fill_with(|places, room| elements(self.raw, raw, first, places, room.min(most)).min(most))
            }
        })
    }

    fn length(&self, value: Value, limit: usize) -> usize {
        match value.raw() {
            stack @ tt_value { host: OURS, .. } => self.frames(stack, 0).take(limit).count(),
            // SAFETY: the header's contract.
            raw => callbacks().length.map_or(0, |length| unsafe { length(self.raw, raw, limit) }),
        }
    }

    fn lookup<'a>(&'a self, map: Value<'a>, key: Value) -> Value<'a> {
        let can_hold = matches!(map.kind(), Kind::Map | Kind::Other) && key.raw().host != OURS;
        // SAFETY: the header's contract.
        let found = callbacks()
            .lookup
            .filter(|_| can_hold)
            .map(|lookup| unsafe { lookup(self.raw, map.raw(), key.raw()) });
        found.map_or(Value::NONE, value)
    }

    fn text<'a>(&'a self, value: Value<'a>, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let is_text = matches!(value.kind(), Kind::Text | Kind::Bytes | Kind::Symbol);
        is_text.then(|| self.describe(value, buffer))?.map(|(text, _)| text)
    }

    fn format<'a>(&'a self, value: Value<'a>, out: &mut Bounded) -> fmt::Result {
        let mut left = out.room() + 1;
        self.write(out, value, DEPTH, &mut left)
    }
}
