//! Stacks and their frames as values, the same for every host.
//!
//! A host only [walks](Values::walk_stack) its frames. A value here holds no frame, only which ones are meant, so
//! each read walks the stack again.

use super::cursor::Page;
use super::cursor::advance;
use super::handles::{FIRST_CORE_HANDLE, LAST_OF_STACKS};
use super::source::Values;
use crate::model::text::Bounded;
use crate::model::text::CUT;
use crate::model::text::write_escaped;
use std::fmt;
use std::fmt::Write;
use std::ops::ControlFlow;
use tracetap_abi::Frame;
use tracetap_abi::Kind;
use tracetap_abi::Value;
use tracetap_abi::raw::tt_value;

// What such a handle stands for. The upper half of its `bits` is the host's id for the stack. The lower half is
// the most frames to give for a stack, and otherwise the index of a frame.
const STACK: u16 = FIRST_CORE_HANDLE;
const FRAME: u16 = STACK + 1;
/// A frame, written without its file and line.
const CALLER: u16 = STACK + 2;
const MODULE: u16 = STACK + 3;
const FUNCTION: u16 = STACK + 4;

fn handle(kind: Kind, host: u16, id: u32, number: u32) -> Value<'static> {
    let bits = u64::from(id) << 32 | u64::from(number);
    // SAFETY: it holds no address.
    unsafe { Value::from_raw(tt_value { kind: kind as u8, flags: 0, host, length: 0, bits }) }
}

/// What a handle stands for, the stack's id, and its number.
fn open(value: Value) -> (u16, u32, u32) {
    let tt_value { host, bits, .. } = value.raw();
    (host, (bits >> 32) as u32, bits as u32)
}

/// A stack of at most `frames` frames, or for 0 of them all. `id` is given back to [`Values::walk_stack`], for a
/// host whose events may have several stacks.
pub fn stack(id: u32, frames: u32) -> Value<'static> {
    handle(Kind::Stack, STACK, id, if frames == 0 { u32::MAX } else { frames })
}

/// The function of the second frame of stack 0, if there is one.
pub fn caller(host: &dyn Values) -> Value<'static> {
    with_frame(host, 0, 1, |_| handle(Kind::Function, CALLER, 0, 1)).into()
}

#[inline]
pub(super) fn owns(value: Value) -> bool {
    (FIRST_CORE_HANDLE..=LAST_OF_STACKS).contains(&value.raw().host)
}

/// Visits a stack's frames until `visit` returns false. Returns whether it has visited every one.
#[inline(never)]
pub(super) fn walk(host: &dyn Values, stack: Value, mut visit: impl FnMut(&Frame) -> bool) -> bool {
    let (STACK, id, mut left) = open(stack) else { return true };
    let mut visit = |frame: &Frame| match left.checked_sub(1).filter(|_| visit(frame)) {
        Some(fewer) => {
            left = fewer;
            ControlFlow::Continue(())
        }
        None => ControlFlow::Break(()),
    };
    host.walk_stack(id, &mut visit).is_continue()
}

fn with_frame<T>(host: &dyn Values, id: u32, index: u32, read: impl FnOnce(&Frame) -> T) -> Option<T> {
    let (mut read, mut result, mut seen) = (Some(read), None, 0);
    walk(host, stack(id, 0), |frame| {
        result = read.take_if(|_| seen == index).map(|read| read(frame));
        seen += 1;
        result.is_none()
    });
    result
}

/// The frames of a stack, the parts of a frame, or the bytes of a part.
#[inline(never)]
pub(super) fn length(host: &dyn Values, value: Value, limit: usize) -> usize {
    let mut count = 0;
    match open(value) {
        (STACK, ..) => _ = walk(host, value, |_| (count += 1, count < limit).1),
        (FRAME | CALLER, ..) => count = 2,
        (part, id, index) => _ = with_frame(host, id, index, |frame| count = part_of(frame, part).len()),
    }
    count
}

fn part_of<'a>(frame: &Frame<'a>, part: u16) -> &'a str {
    if part == MODULE { frame.module } else { frame.function }
}

/// A stack's elements are its frames. A frame's are its module and its function.
#[inline(never)]
pub(super) fn elements<'a>(host: &dyn Values, cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) {
    let whole = *cursor;
    advance(cursor, skip, |start| match open(whole) {
        (STACK, id, _) => {
            let indexes = start..length(host, whole, start + out.room());
            out.fill(indexes.map(|index| handle(Kind::Function, FRAME, id, index as u32)))
        }
        (FRAME | CALLER, id, index) => out
            .fill([MODULE, FUNCTION].into_iter().skip(start).map(|part| handle(Kind::Text, part, id, index))),
        _ => 0,
    });
}

/// A frame and its parts have a text.
#[inline(never)]
pub(super) fn text<'a>(host: &dyn Values, value: Value, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let mut out = Bounded::new(buffer);
    // An error only says that the text has been cut.
    (value.kind() != Kind::Stack).then(|| format(host, value, &mut out)).map(|_| out.finish())
}

#[inline(never)]
pub(super) fn format(host: &dyn Values, value: Value, out: &mut Bounded) -> fmt::Result {
    let (what, id, index) = open(value);
    if what == STACK {
        return write_stack(host, value, out);
    }
    let write = |frame: &Frame| match what {
        FRAME => write!(out, "{frame}"),
        CALLER if !frame.module.is_empty() => write!(out, "{}", frame.name()),
        CALLER => write!(out, "{frame}"),
        part => write_escaped(out, part_of(frame, part).as_bytes()),
    };
    with_frame(host, id, index, write).unwrap_or(Ok(()))
}

/// Writes a line for each frame that fits whole, and then one that marks a cut, if there were more.
fn write_stack(host: &dyn Values, stack: Value, out: &mut Bounded) -> fmt::Result {
    let (mut separator, mut result) = ("", Ok(()));
    let is_whole = walk(host, stack, |frame| {
        let longest = frame.module.len() + frame.function.len() + frame.file_name().len() + 24;
        if !separator.is_empty() && out.room() < longest {
            return false;
        }
        result = write!(out, "{separator}{frame}");
        separator = "\n";
        result.is_ok()
    });
    if is_whole { result } else { write!(out, "{separator}{CUT}") }
}
