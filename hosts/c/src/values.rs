//! Live values and stacks, read through the program's callbacks. A value keeps in `length` how many of its elements
//! have been passed.

use crate::event::Event;
use crate::host::{Callbacks, Embedder, HOST};
use std::fmt::Write;
use std::mem::MaybeUninit;
use std::ops::ControlFlow;
use std::{fmt, iter};
use tracetap_abi::raw::tt_value;
use tracetap_abi::{Kind, Value};
use tracetap_host as host;
use tracetap_host::notation::Collection;
use tracetap_host::text::{Bounded, CUT, write_escaped};
use tracetap_host::{Frame, Page, Values};

/// How deep a value is written. It also ends a circle of references.
const DEPTH: u32 = 8;
/// The most that is written of a frame, or of a text that is not lent in place.
const MAX_LENGTH: usize = 512;
/// How many elements are asked for at once. There is a page on the stack for each level of `DEPTH`.
const PAGE: usize = 2;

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

impl Event<'_> {
    /// Its text, and whether that is whole.
    pub fn frame<'b>(&self, place: u32, buffer: &'b mut [u8]) -> Option<(&'b [u8], bool)> {
        let frame = callbacks().frame.filter(|_| !self.raw.context.is_null())?;
        // SAFETY: the header's contract.
        let length = unsafe { frame(self.raw, place, buffer.as_mut_ptr(), buffer.len()) };
        (length > 0).then(|| (&buffer[..length.min(buffer.len() - 1)], length < buffer.len()))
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

    #[inline(never)]
    fn write_text(&self, out: &mut Bounded, value: Value) -> fmt::Result {
        let (words, mut buffer) = (&embedder().words, [0; MAX_LENGTH]);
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
        let (words, tt_value { bits, .. }) = (&embedder().words, value.raw());
        let collection = match value.kind() {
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
    #[inline(never)]
    fn elements<'a>(&'a self, cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) {
        let raw = cursor.raw();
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
        // SAFETY: the header's contract.
        callbacks().length.map_or(0, |length| unsafe { length(self.raw, value.raw(), limit) })
    }

    fn lookup<'a>(&'a self, map: Value<'a>, key: Value) -> Value<'a> {
        let can_hold = matches!(map.kind(), Kind::Map | Kind::Other);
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

    fn notation(&self) -> &str {
        embedder().notation
    }

    /// The program gives only the text of each frame.
    fn walk_stack(&self, _: u32, visit: &mut dyn FnMut(&Frame) -> ControlFlow<()>) -> ControlFlow<()> {
        let (mut given, mut escaped) = ([0; MAX_LENGTH], [0; MAX_LENGTH]);
        for index in 0..=u32::MAX {
            let Some((text, is_whole)) = self.frame(index, &mut given) else { break };
            let mut out = Bounded::new(&mut escaped);
            // An error only says that the text has been cut.
            let _ =
                write_escaped(&mut out, text).and_then(|()| out.write_str(if is_whole { "" } else { CUT }));
            visit(&Frame::label(str::from_utf8(out.finish()).unwrap_or_default()))?;
        }
        ControlFlow::Continue(())
    }
}
