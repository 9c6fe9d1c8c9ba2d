//! Writes an event's live terms, through the ABI.

use std::fmt::{self, Write};
use tracetap_abi::{Event, Kind, Value};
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

/// Adds a value of Python's or of Perl's, as its host writes that, and a string in quotes.
pub fn write_hosted(text: &mut String, event: &Event, value: Value, buffer: &mut [u8], most: usize) {
    let quote = match (value.kind(), event.probe().provider()) {
        (Kind::Text, "perl") => "\"",
        (Kind::Text, _) => "'",
        _ => "",
    };
    let (written, mut out) = (event.format(value, buffer), BoundedText { text, end: most });
    let mut parts = written.split(|c| quote.starts_with(c));
    let first = write!(out, "{quote}{}", parts.next().unwrap_or_default());
    if first
        .and_then(|()| parts.try_for_each(|part| write!(out, "\\{quote}{part}")))
        .and_then(|()| out.write_str(quote))
        .is_err()
    {
        text.push_str(CUT);
    }
}

/// Adds a call's arguments so. Python's have names, and of a function in C there may be more than are known.
pub fn write_hosted_arguments<'e>(
    text: &mut String,
    event: &Event<'e>,
    all: Value<'e>,
    buffer: &mut [u8],
    most: usize,
) {
    let has_names = all.kind() == Kind::Map;
    for (index, element) in event.elements(all).enumerate() {
        let is_name = has_names && index % 2 == 0;
        text.push_str(if index == 0 {
            ""
        } else if has_names && !is_name {
            "="
        } else {
            ", "
        });
        match is_name {
            true => text.push_str(fitting(event.format(element, buffer), most.saturating_sub(text.len()))),
            false => write_hosted(text, event, element, buffer, most),
        }
        if text.len() >= most {
            return;
        }
    }
    if !has_names && event.probe().provider() == "python" {
        text.push_str(if text.is_empty() { "?" } else { ", ?" });
    }
}
