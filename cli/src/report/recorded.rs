//! Recorded values, written as they would have been live.

use std::fmt::{self, Write};
use tracetap_core::Datum;
use tracetap_core::notation::{Collection, Notation};
use tracetap_core::text::{Bounded, CUT, write_escaped};
use tracetap_erlang_notation::{self as notation, Buffer, View};
use tracetap_format::value::{Mark, Name, Stored};

/// A number as a number, and anything else as its text, cut to fit the buffer. A trace that carries no
/// notation has Erlang's.
pub fn datum(value: &Stored, given: Option<&Notation>, is_arguments: bool, buffer: &mut [u8]) -> Datum {
    let room = buffer.len();
    let mut out = Bounded::new(buffer);
    // An error only says that the text has been cut.
    let _ = match (value, given) {
        (Stored::Nothing, _) => return Datum::Null,
        (Stored::Bool(truth), _) => return Datum::Bool(*truth),
        (Stored::Int(number), _) => return Datum::Int(*number),
        (Stored::Float(number), _) => return Datum::Float(*number),
        (Stored::Text(text) | Stored::Name(Name::Stack, text), _) => out.write_str(text),
        (Stored::Array(parts), _) if matches!(parts[..], [Stored::Mark(Mark::Prefix), Stored::Text(_)]) => {
            parts.iter().try_for_each(|part| match part {
                Stored::Text(start) => write!(out, "{start}{CUT}"),
                _ => Ok(()),
            })
        }
        (_, Some(given)) => write_by(given, &mut out, value),
        (Stored::Array(_), _) if is_arguments => notation::write_arguments(&mut out, Recorded(value), room),
        _ => notation::write_term(&mut out, Recorded(value), room),
    };
    Datum::Text(String::from_utf8_lossy(out.finish()).into())
}

fn write_by(notation: &Notation, out: &mut Bounded, value: &Stored) -> fmt::Result {
    let (kind, elements) = match value {
        Stored::Nothing => return out.write_str(notation.nothing),
        Stored::Bool(truth) => return out.write_str(notation.truth(*truth)),
        Stored::Int(number) => return write!(out, "{number}"),
        Stored::Float(number) => return write!(out, "{number:?}"),
        Stored::Text(text) => return notation.text(out, text.chars(), true),
        Stored::Bytes(bytes) => return notation.bytes(out, bytes, true),
        Stored::Name(_, text) => return write_escaped(out, text.as_bytes()),
        Stored::Mark(_) => return out.write_str(CUT),
        Stored::Array(parts) => match &parts[..] {
            [Stored::Mark(Mark::Prefix), Stored::Text(start)] => {
                return notation.text(out, start.chars(), false);
            }
            [Stored::Mark(Mark::Prefix), Stored::Bytes(start)] => return notation.bytes(out, start, false),
            [Stored::Mark(Mark::Tuple), elements @ ..] => (Collection::Tuple, elements),
            [Stored::Mark(Mark::Map), elements @ ..] => (Collection::Map, elements),
            elements => (Collection::List, elements),
        },
    };
    notation.collection(out, kind, elements, |out, element| write_by(notation, out, element))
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
