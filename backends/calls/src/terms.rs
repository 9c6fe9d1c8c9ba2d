//! Writes an event's live terms, through the ABI.

use std::fmt::{self, Write};
use tracetap_abi::{Event, Value};
use tracetap_erlang_notation::values::LiveTerm;
use tracetap_erlang_notation::{Style, Term};

pub const CUT: &str = "...";

/// Adds to a text until it is `end` bytes long, and then fails.
struct BoundedText<'a> {
    text: &'a mut String,
    end: usize,
}

impl Write for BoundedText<'_> {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        let fitting = fitting(more, self.end.saturating_sub(self.text.len()));
        self.text.push_str(fitting);
        if fitting.len() == more.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

/// As many whole characters as take at most `bytes`.
pub fn fitting(text: &str, bytes: usize) -> &str {
    (0..=bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// Adds a term to the text, within the style's room and `most`. False if that is reached.
pub fn write<'e>(text: &mut String, style: Style, event: &Event<'e>, value: Value<'e>, most: usize) -> bool {
    let end = most.min(text.len() + style.room);
    if style.write(&mut BoundedText { text, end }, LiveTerm(event, value)).is_err() {
        text.push_str(CUT);
    }
    text.len() < most
}

/// Adds a call's arguments, with commas between them. Each has a room of its own.
pub fn write_arguments<'e>(text: &mut String, style: Style, event: &Event<'e>, list: Value<'e>, most: usize) {
    for (index, (LiveTerm(_, argument), _)) in LiveTerm(event, list).elements().enumerate() {
        text.push_str(if index == 0 { "" } else { ", " });
        if !write(text, style, event, argument, most) {
            break;
        }
    }
}
