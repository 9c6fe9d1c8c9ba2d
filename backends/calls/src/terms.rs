//! Writes an event's live terms, through the ABI.

use std::fmt::{self, Write};
use tracetap_abi::{Event, Kind, Value};
use tracetap_erlang_notation::{Buffer, Style, Term, View};

pub const CUT: &str = "...";

#[derive(Clone, Copy)]
struct LiveTerm<'a, 'e>(&'a Event<'e>, Value<'e>);

/// It asks for each element by its place, which keeps it small.
struct Elements<'a, 'e> {
    whole: LiveTerm<'a, 'e>,
    next: u32,
}

impl<'a, 'e> Iterator for Elements<'a, 'e> {
    type Item = (LiveTerm<'a, 'e>, bool);

    fn next(&mut self) -> Option<Self::Item> {
        let LiveTerm(event, whole) = self.whole;
        let element = event.element(whole, self.next as usize);
        self.next += 1;
        (element.kind() != Kind::None).then_some((LiveTerm(event, element), element.is_tail()))
    }
}

impl<'v, 'e> Term for LiveTerm<'v, 'e> {
    type Elements = Elements<'v, 'e>;

    fn view<'a>(&'a self, buffer: &'a mut Buffer) -> View<'a> {
        let Self(event, value) = *self;
        let number = value.as_int().map(i128::from).or(value.as_uint().map(i128::from));
        match (value.kind(), number, value.as_float()) {
            (_, Some(number), _) => View::Integer(number),
            (_, _, Some(number)) => View::Float(number),
            (Kind::List, ..) => View::List,
            (Kind::Tuple, ..) => View::Tuple,
            (Kind::Map, ..) => View::Map,
            (Kind::Symbol, ..) => View::Atom(
                event.text(value, buffer).and_then(|name| str::from_utf8(name).ok()).unwrap_or("?"),
            ),
            // A bit string has no text. Of a binary that starts within a byte, only the start is lent.
            (Kind::Bytes, ..) if event.text(value, &mut []).is_some() => {
                let bytes = event.text(value, buffer).unwrap_or_default();
                View::Binary(bytes, event.length(value, bytes.len() + 1) == bytes.len())
            }
            (Kind::Other, ..) if event.element(value, 0).kind() == Kind::Symbol => View::Record,
            _ => View::Written(event.format(value, buffer)),
        }
    }

    fn elements(self) -> Self::Elements {
        Elements { whole: self, next: 0 }
    }

    fn scan(self) -> impl Iterator<Item = (Self, bool)> {
        let Self(event, value) = self;
        event.elements(value).map(move |element| (Self(event, element), element.is_tail()))
    }

    fn struct_name(self) -> Option<Self> {
        let name = self.0.lookup(self.1, Value::symbol("__struct__"));
        (name.kind() == Kind::Symbol).then_some(Self(self.0, name))
    }
}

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
