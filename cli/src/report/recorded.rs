//! Recorded values, written as they would have been live.

use std::fmt::Write;
use tracetap_core::Datum;
use tracetap_core::text::{Bounded, CUT};
use tracetap_erlang_notation::{self as notation, Buffer, View};
use tracetap_format::value::{Mark, Name, Stored};

/// A number as a number, and anything else as its text, cut to fit the buffer.
pub fn datum(value: &Stored, is_arguments: bool, buffer: &mut [u8]) -> Datum {
    let room = buffer.len();
    let mut out = Bounded::new(buffer);
    // An error only says that the text has been cut.
    let _ = match value {
        Stored::Nothing => return Datum::Null,
        Stored::Bool(truth) => return Datum::Bool(*truth),
        Stored::Int(number) => return Datum::Int(*number),
        Stored::Float(number) => return Datum::Float(*number),
        Stored::Text(text) => out.write_str(text),
        Stored::Array(_) if is_arguments => notation::write_arguments(&mut out, Recorded(value), room),
        Stored::Array(parts) => match parts[..] {
            [Stored::Mark(Mark::Prefix), Stored::Text(text)] => write!(out, "{text}{CUT}"),
            _ => notation::write_term(&mut out, Recorded(value), room),
        },
        _ => notation::write_term(&mut out, Recorded(value), room),
    };
    Datum::Text(String::from_utf8_lossy(out.finish()).into())
}

#[derive(Clone, Copy)]
struct Recorded<'a>(&'a Stored<'a>);

impl notation::Term for Recorded<'_> {
    fn view<'a>(&'a self, _: &'a mut Buffer) -> View<'a> {
        match self.0 {
            Stored::Nothing => View::Atom("undefined"),
            Stored::Bool(truth) => View::Atom(if *truth { "true" } else { "false" }),
            Stored::Int(number) => View::Integer(*number),
            Stored::Float(number) => View::Float(*number),
            Stored::Text(text) => View::Binary(text.as_bytes(), true),
            Stored::Bytes(bytes) => View::Binary(bytes, true),
            Stored::Name(Name::Symbol, name) => View::Atom(name),
            Stored::Name(_, text) => View::Written(text),
            Stored::Mark(_) => View::Cut,
            Stored::Array(parts) => match parts[..] {
                [Stored::Mark(Mark::Prefix), Stored::Bytes(bytes)] => View::Binary(bytes, false),
                [Stored::Mark(Mark::Prefix), Stored::Text(text)] => View::Binary(text.as_bytes(), false),
                [Stored::Mark(Mark::Tuple), ..] => View::Tuple,
                [Stored::Mark(Mark::Map), ..] => View::Map,
                _ => View::List,
            },
        }
    }

    fn elements(self) -> impl Iterator<Item = (Self, bool)> {
        let parts = if let Stored::Array(parts) = self.0 { &parts[..] } else { &[] };
        let elements = parts
            .iter()
            .enumerate()
            .filter(|(_, part)| !matches!(part, Stored::Mark(mark) if *mark != Mark::Cut));
        elements
            .map(move |(index, part)| (Self(part), index > 0 && parts[index - 1] == Stored::Mark(Mark::Tail)))
    }
}
