//! A recorded stack: a line for each frame, innermost first, and a last line `...` if it was cut.
//!
//! A line is the parts of a [`Frame`] with tabs between them, or else it is the frame's text. Format 1 has only
//! texts, as has a host that gives no parts.

use std::{fmt, io};
use tracetap_abi::{Event, Frame, Value};

/// The line that ends a stack which was cut.
const CUT: &str = "...";

/// How much is kept of the path of each frame's file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Paths {
    Whole,
    OnlyNames,
}

/// Writes a live stack into the buffer. One that does not fit loses whole frames, from the outermost.
#[inline(never)]
pub fn record<'b>(event: &Event, stack: Value, paths: Paths, buffer: &'b mut [u8]) -> &'b [u8] {
    let (room, mut length) = (buffer.len() - CUT.len(), 0);
    let is_whole = event.frames(stack, |frame| {
        let frame = if paths == Paths::Whole { *frame } else { frame.at(frame.file_name(), frame.line) };
        let mut rest = &mut buffer[length..room];
        write_line(&mut rest, &frame).map(|()| length = room - rest.len()).is_ok()
    });
    match is_whole {
        Some(true) => &buffer[..length.saturating_sub(1)],
        Some(false) => {
            buffer[length..][..CUT.len()].copy_from_slice(CUT.as_bytes());
            &buffer[..length + CUT.len()]
        }
        // The host is of a release that gives only a text.
        None => event.format(stack, buffer).as_bytes(),
    }
}

/// The same for frames that are at hand.
pub fn of_frames<'a>(frames: impl Iterator<Item = Frame<'a>>, is_cut: bool) -> String {
    let mut stack = Vec::new();
    frames.for_each(|frame| _ = write_line(&mut stack, &frame));
    String::from_utf8_lossy(&stack).into_owned() + if is_cut { CUT } else { "" }
}

fn write_line(out: &mut impl io::Write, frame: &Frame) -> io::Result<()> {
    if frame.module.is_empty() {
        return writeln!(out, "{frame}");
    }
    for part in [frame.module, frame.separator, frame.function, frame.file] {
        // A label is displayed with its tabs and line ends escaped.
        write!(out, "{}\t", Frame::label(part))?;
    }
    writeln!(out, "{}", frame.line)
}

/// The frames of a stack, and whether it was cut. A line that is a text is a [label](Frame::label).
pub fn frames(stack: &str) -> (impl DoubleEndedIterator<Item = Frame<'_>>, bool) {
    let mut lines = stack.lines();
    let is_cut = stack.ends_with(CUT) && lines.next_back().is_some();
    (lines.map(|line| read_parts(line).unwrap_or(Frame::label(line))), is_cut)
}

fn read_parts(line: &str) -> Option<Frame<'_>> {
    let mut parts = line.split('\t');
    Some(
        Frame::new(parts.next()?, parts.next()?, parts.next()?)
            .at(parts.next()?, parts.next()?.parse().ok()?),
    )
}

/// Writes a stack as its host would: a line for each frame.
pub fn write_text(out: &mut impl fmt::Write, stack: &str) -> fmt::Result {
    let (frames, is_cut) = frames(stack);
    let mut lines = frames.chain(is_cut.then_some(Frame::label(CUT))).enumerate();
    lines.try_for_each(|(index, frame)| write!(out, "{}{frame}", if index == 0 { "" } else { "\n" }))
}

/// Gives a frame that is only the text `function (file:line)` its file and its line.
pub fn with_location(frame: Frame<'_>) -> Frame<'_> {
    let text = Some(frame.function).filter(|_| frame.module.is_empty());
    text.and_then(read_text).unwrap_or(frame)
}

fn read_text(text: &str) -> Option<Frame<'_>> {
    let (start, line) = text.strip_suffix(')')?.rsplit_once(':')?;
    // Both a file's name and a function's may have brackets of their own.
    let mut depth = 0;
    let (open, _) = start.char_indices().rev().find(|(_, character)| {
        depth += i32::from(*character == ')') - i32::from(*character == '(');
        depth < 0
    })?;
    Some(Frame::label(start[..open].strip_suffix(' ')?).at(&start[open + 1..], line.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_comes_back_in_its_parts_whatever_they_hold() {
        let odd = Frame::new("my (app", ":", "a\tb\n").at("/srv/x (1).py:2)", 7);
        let (plain, mut stack) = (Frame::new("lists", ":", "seq/2"), Vec::new());
        for frame in [odd, plain, Frame::label("[gc]")] {
            write_line(&mut stack, &frame).unwrap();
        }
        let stack = String::from_utf8(stack).unwrap() + CUT;
        let (read, is_cut) = frames(&stack);
        let escaped = Frame::new("my (app", ":", "a\\tb\\n").at(odd.file, 7);
        assert_eq!((read.collect::<Vec<_>>(), is_cut), (vec![escaped, plain, Frame::label("[gc]")], true));
    }

    #[test]
    fn a_frame_that_was_recorded_as_text_is_given_its_location() {
        for (text, function, file, line) in [
            ("lists:seq/2 (lists.erl:243)", "lists:seq/2", "lists.erl", 243),
            ("lists:seq/2", "lists:seq/2", "", 0),
            ("m:'test (slow)'/0 (my app (copy)/m.erl:7)", "m:'test (slow)'/0", "my app (copy)/m.erl", 7),
            ("main:__ANON__ ((eval 3):1)", "main:__ANON__", "(eval 3)", 1),
        ] {
            assert_eq!(with_location(Frame::label(text)), Frame::label(function).at(file, line));
        }
    }
}
