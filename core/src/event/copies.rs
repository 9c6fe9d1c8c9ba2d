//! Values that the core has stored in words: those of a held event, and those that a backend has built.
//!
//! A value is an *item*. A number is its own two words, and so is a handle that will last. Anything else is two words
//! that are marked `INLINE`, whose `length` is that of its text and whose `bits` count the words that follow. Those are a
//! word with its number of elements and its original length, its text, and an item for each element. Nothing in an item is
//! an address within it, so it can be moved while it is not being read.

use super::cursor::Page;
use super::handles::{self, COPY, COPY_REST, CUT_MARK, INLINE, is_live};
use super::stacks;
use super::values::AnyValues;
use crate::model::text::{Bounded, CUT, write_escaped};
use std::fmt::{self, Write};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::ControlFlow;
use std::{ptr, slice};
use tracetap_abi::raw::{TT_TAIL, tt_value};
use tracetap_abi::{Frame, Kind, Reader, Value};

// An inline item's flags, beside `TT_TAIL` and `ARGUMENTS`.
/// It was a plain text, and is lent as one.
const WAS_PLAIN: u8 = 0x08;
/// Its text is how it is written, and not its contents.
const IS_WRITTEN: u8 = 0x10;
const IS_CUT: u8 = 0x20;
/// Its text is a stack's frames: for each, its line, and then each of its four parts after that part's length.
const HAS_FRAMES: u8 = 0x40;

/// The words of an inline item before its text.
const HEAD: usize = 3;
const MAX_DEPTH: u32 = 16;
const PAGE: usize = 8;
const MAX_WRITTEN: usize = 1024;
const MAX_STACK: usize = 8 << 10;
/// A list or a text that has been cut is measured this far. The length of a longer one is not known.
const MAX_MEASURED: usize = 4096;

#[derive(Clone, Copy)]
pub struct Item<'a>(*const u64, PhantomData<&'a [u64]>);

impl<'a> Item<'a> {
    /// # Safety
    /// An item must start there, and stay as it is for `'a`.
    pub unsafe fn at(start: *const u64) -> Self {
        Self(start, PhantomData)
    }

    /// # Safety
    /// The value must be a `COPY` or a `COPY_REST`.
    pub unsafe fn of(value: Value<'a>) -> Self {
        Self(ptr::with_exposed_provenance(value.raw().bits as usize), PhantomData)
    }

    fn head(self) -> tt_value {
        // SAFETY: every item starts with a value's two words.
        unsafe { self.0.cast::<tt_value>().read() }
    }

    /// Where the item after it starts, if there is one.
    pub fn end(self) -> *const u64 {
        let head = self.head();
        self.0.wrapping_add(2 + if head.host == INLINE { head.bits as usize } else { 0 })
    }

    pub fn lend(self) -> Value<'a> {
        let head = self.head();
        let raw = match head.host {
            INLINE if head.flags & (WAS_PLAIN | IS_CUT) == WAS_PLAIN => tt_value {
                host: 0,
                flags: head.flags & TT_TAIL,
                bits: self.text().as_ptr().expose_provenance() as u64,
                ..head
            },
            INLINE => tt_value { host: COPY, length: 0, bits: self.0.expose_provenance() as u64, ..head },
            _ => head,
        };
        // SAFETY: it is a value that lasts, or leads into the item.
        unsafe { Value::from_raw(raw) }
    }

    pub fn has_frames(self) -> bool {
        self.head().host == INLINE && self.head().flags & HAS_FRAMES != 0
    }
}

/// Of an inline item.
impl<'a> Item<'a> {
    fn text(self) -> &'a [u8] {
        // SAFETY: its text is there.
        unsafe { slice::from_raw_parts(self.0.add(HEAD).cast(), self.head().length as usize) }
    }

    fn count_and_length(self) -> [u32; 2] {
        // SAFETY: that word is there.
        let word = unsafe { self.0.add(2).read() };
        [word as u32, (word >> 32) as u32]
    }

    pub fn length(self) -> usize {
        Some(self.count_and_length()[1])
            .filter(|length| *length < u32::MAX)
            .map_or(usize::MAX, |length| length as usize)
    }

    pub fn is_written(self) -> bool {
        self.head().flags & IS_WRITTEN != 0
    }

    /// Its contents, or their start, if it is a kind of string.
    pub fn as_plain(self) -> Option<Value<'a>> {
        let head = tt_value {
            host: 0,
            flags: 0,
            bits: self.text().as_ptr().expose_provenance() as u64,
            ..self.head()
        };
        // SAFETY: it leads to the item's text.
        let plain = unsafe { Value::from_raw(head) };
        plain.as_plain_bytes().filter(|_| !self.is_written()).map(|_| plain)
    }

    /// Writes its text.
    pub fn write(self, out: &mut Bounded) -> fmt::Result {
        match str::from_utf8(self.text()) {
            Ok(text) if self.is_written() => return out.write_str(text),
            _ => write_escaped(out, self.text())?,
        }
        out.write_str(if self.head().flags & IS_CUT != 0 { CUT } else { "" })
    }

    /// A cursor over its elements, whose `length` is how many are left.
    pub fn rest(self) -> Value<'a> {
        let first = self.0.wrapping_add(HEAD + self.text().len().div_ceil(8));
        cursor(self.head().kind, first, self.count_and_length()[0])
    }

    /// See `Values::walk_stack`.
    pub fn walk_frames(self, visit: &mut dyn FnMut(&Frame) -> ControlFlow<()>) -> ControlFlow<()> {
        let mut rest = self.text();
        while let Some((line, after)) = rest.split_first_chunk() {
            rest = after;
            let [module, separator, function, file] = [(); 4].map(|()| {
                let (length, after) = rest.split_first_chunk().unwrap_or((&[0; 2], &[]));
                let (part, after) = after.split_at(u16::from_ne_bytes(*length).into());
                rest = after;
                str::from_utf8(part).unwrap_or_default()
            });
            visit(&Frame::new(module, separator, function).at(file, u32::from_ne_bytes(*line)))?;
        }
        if self.head().flags & IS_CUT != 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

fn cursor<'a>(kind: u8, next: *const u64, left: u32) -> Value<'a> {
    // SAFETY: it leads to `left` items, within one that its caller has been lent.
    unsafe {
        Value::from_raw(tt_value {
            kind,
            flags: 0,
            host: COPY_REST,
            length: left,
            bits: next.expose_provenance() as u64,
        })
    }
}

/// Lends the elements that a cursor has left, and returns the rest.
pub fn elements<'a>(rest: Value<'a>, skip: usize, out: &mut Page<'_, 'a>) -> Value<'a> {
    // SAFETY: only a `COPY_REST` comes here, and an item is read only while some are left.
    let (mut item, mut left) = (unsafe { Item::of(rest) }, rest.raw().length);
    let items = std::iter::from_fn(|| {
        left = left.checked_sub(1)?;
        let value = item.lend();
        item.0 = item.end();
        Some(value)
    });
    out.fill(items.skip(skip));
    cursor(rest.raw().kind, item.0, left)
}

/// Begins an inline item for a value, and returns its place.
fn open(out: &mut Vec<u64>, kind: Kind, flags: u8, text: &[u8]) -> usize {
    let head = tt_value { kind: kind as u8, flags, host: INLINE, length: text.len() as u32, bits: 0 };
    // SAFETY: it is only taken apart again.
    let (start, [head, _]) = (out.len(), handles::words(unsafe { Value::from_raw(head) }));
    out.extend([head, 0, 0]);
    let (words, rest) = text.as_chunks();
    out.extend(words.iter().map(|word| u64::from_ne_bytes(*word)));
    if !rest.is_empty() {
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        out.push(u64::from_ne_bytes(last));
    }
    start
}

fn close(out: &mut [u64], start: usize, count: usize, length: usize) {
    out[start + 1] = (out.len() - start - 2) as u64;
    out[start + 2] = count as u64 | (length.min(u32::MAX as usize) as u64) << 32;
}

/// The words that [`store`] takes.
pub fn size_of_stored(value: Value) -> usize {
    value.as_plain_bytes().map_or(2, |text| HEAD + text.len().div_ceil(8))
}

/// Adds an item that lasts only as long as the event: all that is copied is a plain text.
pub fn store(out: &mut Vec<u64>, value: Value) {
    match value.as_plain_bytes() {
        Some(text) => {
            let start = open(out, value.kind(), value.raw().flags & TT_TAIL | WAS_PLAIN, text);
            close(out, start, 0, text.len());
        }
        None => out.extend(handles::words(value)),
    }
}

/// The words that [`store_collection`] takes.
pub fn size_of_collection(elements: &[Value]) -> usize {
    HEAD + elements.iter().copied().map(size_of_stored).sum::<usize>()
}

/// The same as [`store`], for a new collection.
pub fn store_collection(out: &mut Vec<u64>, kind: Kind, elements: &[Value]) {
    let start = open(out, kind, 0, &[]);
    elements.iter().for_each(|element| store(out, *element));
    close(out, start, elements.len(), elements.len() / handles::marks_of(kind));
}

/// Adds items that outlast their event.
pub struct Copier<'c, 'a> {
    pub values: AnyValues<'a>,
    pub out: &'c mut Vec<u64>,
    /// Working space.
    pub buffer: &'c mut [u8],
    /// Values are cut when `out` has this many words.
    pub limit: usize,
}

impl<'a> Copier<'_, 'a> {
    #[inline(always)]
    pub fn copy(&mut self, value: Value<'a>, is_arguments: bool) {
        match value.kind() {
            _ if value.identity().is_some() => self.out.extend(handles::words(value)),
            Kind::Stack if stacks::owns(value) => self.copy_frames(value),
            _ => self.copy_inline(value, if is_arguments { handles::ARGUMENTS } else { 0 }, MAX_DEPTH),
        }
    }

    #[inline(never)]
    fn copy_inline(&mut self, value: Value<'a>, flags: u8, depth: u32) {
        let flags = flags | value.raw().flags & TT_TAIL;
        let start = match value.kind() {
            _ if value.raw().host == handles::CUT => return self.out.extend(handles::words(value)),
            Kind::Text | Kind::Bytes | Kind::Symbol if self.copy_contents(value, flags) => return,
            Kind::List | Kind::Tuple | Kind::Map => open(self.out, value.kind(), flags, &[]),
            kind => open(
                self.out,
                kind,
                flags | IS_WRITTEN,
                self.values.format(value, &mut self.buffer[..MAX_WRITTEN]).as_bytes(),
            ),
        };
        let (mut cursor, mut count, mut tails, unit) = (value, 0, 0, handles::marks_of(value.kind()));
        loop {
            let places = &mut [MaybeUninit::uninit(); PAGE];
            let page = self.values.page(&mut cursor, 0, places);
            for &mut element in &mut *page {
                if count % unit == 0
                    && (depth == 0 || self.out.len() >= self.limit || element.raw().host == handles::CUT)
                {
                    (0..unit).for_each(|_| self.out.extend(handles::words(CUT_MARK)));
                    let length = self.measure(value);
                    return close(self.out, start, count + unit, length);
                }
                match element.identity() {
                    Some(_) => self.out.extend(handles::words(element)),
                    None => self.copy_inline(element, 0, depth.saturating_sub(1)),
                }
                (count, tails) = (count + 1, tails + usize::from(element.is_tail()));
            }
            if page.len() < PAGE {
                return close(self.out, start, count, count / unit - tails);
            }
        }
    }

    fn measure(&self, value: Value<'a>) -> usize {
        let most = if matches!(value.kind(), Kind::List | Kind::Text) { MAX_MEASURED } else { usize::MAX };
        Some(self.values.length(value, most)).filter(|length| *length < most).unwrap_or(usize::MAX)
    }

    /// False if it has none, as a string of bits has not.
    #[inline(never)]
    fn copy_contents(&mut self, value: Value<'a>, flags: u8) -> bool {
        // A map's key is of no use if it is cut, and most are short.
        let room = (self.limit.saturating_sub(self.out.len()) * 8).clamp(64, self.buffer.len());
        let Some(whole) = self.values.text(value, &mut self.buffer[..room]) else { return false };
        let mut kept = &whole[..whole.len().min(room)];
        let is_cut = self.values.length(value, kept.len() + 1) > kept.len();
        if is_cut && value.kind() == Kind::Text {
            kept = kept.utf8_chunks().next().map_or(kept, |chunk| chunk.valid().as_bytes());
        }
        let flags = flags | if is_live(value) { 0 } else { WAS_PLAIN } | if is_cut { IS_CUT } else { 0 };
        let (start, kept) = (open(self.out, value.kind(), flags, kept), kept.len());
        let length = if is_cut { self.measure(value) } else { kept };
        close(self.out, start, 0, length);
        true
    }

    #[inline(never)]
    fn copy_frames(&mut self, stack: Value<'a>) {
        let (mut length, buffer) = (0, &mut self.buffer[..MAX_STACK]);
        let is_whole = stacks::walk(self.values.0, stack, |frame| {
            let mut rest = &mut buffer[length..];
            let mut put = |bytes: &[u8]| std::io::Write::write_all(&mut rest, bytes).is_ok();
            let parts = [frame.module, frame.separator, frame.function, frame.file];
            let fits = put(&frame.line.to_ne_bytes())
                && parts.iter().all(|part| put(&(part.len() as u16).to_ne_bytes()) && put(part.as_bytes()));
            length = if fits { MAX_STACK - rest.len() } else { length };
            fits
        });
        let start =
            open(self.out, Kind::Stack, HAS_FRAMES | if is_whole { 0 } else { IS_CUT }, &buffer[..length]);
        close(self.out, start, 0, 0);
        self.limit += self.out.len() - start;
    }
}
