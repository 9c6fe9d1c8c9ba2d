//! Stacks. They are read in place, from perl's contexts, each time that a backend asks.

use crate::event::{Event, What};
use crate::shim::{Frame, Name, Text};
use crate::subs::is_own;
use crate::values::{Live, live};
use std::fmt::{self, Write};
use tracetap_abi::{Kind, Value};
use tracetap_core::text::{Bounded, CUT};

/// The frames of a stack whose reader has asked for no number.
const FRAMES: u32 = 100;

pub fn lend(frames: u32) -> Value<'static> {
    live(Kind::Stack, Live::Stack, 0, if frames == 0 { FRAMES } else { frames })
}

/// A frame by its place in the stack.
pub fn lend_frame<'a>(place: usize) -> Value<'a> {
    live(Kind::Function, Live::Frame, place as u64, 0)
}

pub fn lend_caller(event: &Event) -> Value<'static> {
    if depth(event, 2) == 2 { live(Kind::Function, Live::Caller, 1, 0) } else { Value::NONE }
}

/// Visits the event's frames, innermost first, until the visitor says false. Perl has no context for
/// an XS sub, so only the one that the event is about is there.
fn walk(event: &Event, mut visit: impl FnMut(&Frame) -> bool) {
    let (xs, mut start) = match event.what {
        What::Call(sub, call, _) if call.is_xs => {
            (Some(Name { package: sub.package.as_str().into(), name: sub.name.as_str().into() }), None)
        }
        What::Call(_, call, _) => (None, Some(call)),
        What::Sample(xs) => (xs.copied(), None),
        _ => (None, None),
    };
    let mut visit = |frame: &Frame| is_own(frame.name.package.bytes()) || visit(frame);
    if xs.is_none_or(|name| visit(&Frame::of(name))) {
        event.interpreter.perl.frames(|frame| visit(&start.take().map_or(*frame, |call| frame.at(call))));
    }
}

/// How many frames there are, counting up to `most`.
pub fn depth(event: &Event, most: usize) -> usize {
    let mut count = 0;
    walk(event, |_| {
        count += 1;
        count < most
    });
    count.min(most)
}

/// `Pod::Usage::pod2usage (Usage.pm:120)`.
fn write_frame(out: &mut Bounded, frame: &Frame) -> fmt::Result {
    let path = frame.file();
    // The name of a string eval may have a path within it.
    let is_path = !path.starts_with(b"(");
    let file = path.rsplit(|byte| is_path && *byte == b'/').next().unwrap_or_default();
    write!(out, "{}", frame.name)?;
    if frame.line > 0 {
        write!(out, " ({}:{})", Text::of(file, false), frame.line)?;
    }
    Ok(())
}

/// Writes a line for each of some frames, and a last one if there are more.
pub fn write(out: &mut Bounded, event: &Event, skip: usize, most: usize) -> fmt::Result {
    let (mut place, mut result) = (0_usize, Ok(()));
    walk(event, |frame| {
        let shown = place.checked_sub(skip);
        place += 1;
        let Some(shown) = shown else { return true };
        // A stack that does not fit is cut between frames.
        let longest =
            frame.name.package.bytes().len() + frame.name.name.bytes().len() + frame.file().len() + 24;
        let is_cut = shown == most || shown > 0 && out.room() < longest;
        result = out.write_str(if shown > 0 { "\n" } else { "" });
        result = result.and_then(|()| if is_cut { out.write_str(CUT) } else { write_frame(out, frame) });
        !is_cut && result.is_ok()
    });
    result
}

/// Writes one frame, or only its sub's name.
pub fn write_one(out: &mut Bounded, event: &Event, mut place: usize, has_line: bool) -> fmt::Result {
    let mut result = Ok(());
    walk(event, |frame| {
        if place == 0 {
            result = if has_line { write_frame(out, frame) } else { write!(out, "{}", frame.name) };
        }
        place = place.wrapping_sub(1);
        place != usize::MAX
    });
    result
}
