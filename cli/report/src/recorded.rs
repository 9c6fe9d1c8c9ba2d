//! Recorded values, written as they would have been live.

use crate::recording::Recording;
use crate::writer::Event;
use std::cell::RefCell;
use std::fmt;
use std::fmt::Write;
use tracetap_abi::Role;
use tracetap_core::Datum;
use tracetap_core::model::notation::Collection;
use tracetap_core::model::notation::Notation;
use tracetap_core::model::text::Bounded;
use tracetap_core::model::text::CUT;
use tracetap_core::model::text::write_escaped;
use tracetap_erlang_notation as erlang;
use tracetap_erlang_notation::Buffer;
use tracetap_erlang_notation::View;
use tracetap_format::value::Mark;
use tracetap_format::value::Name;
use tracetap_format::value::Stored;
use tracetap_format::value::Value;
use tracetap_format::value::Values;

impl Recording {
    /// A value's text in the recorded language, cut at `width` bytes. A text is itself, with no quotes.
    pub fn text(&self, value: Value, width: usize) -> String {
        bounded(width, |out| write(out, value, &self.header.notation, false))
    }

    /// A number as a number, and anything else as its [text](Self::text).
    pub fn datum(&self, value: Value, width: usize) -> Datum {
        match value.decode() {
            Stored::Nothing => Datum::Null,
            Stored::Bool(truth) => Datum::Bool(truth),
            Stored::Int(number) => Datum::Int(number),
            Stored::Float(number) => Datum::Float(number),
            _ => Datum::Text(self.text(value, width)),
        }
    }
}

impl Event<'_> {
    /// As [`Recording::datum`], for the argument or field of this name.
    pub fn datum(&self, name: &str, value: Value, width: usize) -> Datum {
        if self.probe.role == Role::Entry && name == "args" && value.as_array().is_some() {
            return Datum::Text(bounded(width, |out| {
                write(out, value, &self.recording.header.notation, true)
            }));
        }
        self.recording.datum(value, width)
    }
}

fn bounded(width: usize, write: impl FnOnce(&mut Bounded) -> fmt::Result) -> String {
    thread_local!(static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(width.max(buffer.len()), 0);
        let mut out = Bounded::new(&mut buffer[..width]);
        // An error only says that the text has been cut.
        let _ = write(&mut out);
        str::from_utf8(out.finish()).unwrap_or_default().into()
    })
}

/// A value with its marks understood.
pub enum Shape<'a> {
    /// Each with whether it is whole.
    Text(&'a str, bool),
    Bytes(&'a [u8], bool),
    Collection(Collection, Values<'a>),
    Other(Stored<'a>),
}

impl<'a> Shape<'a> {
    pub fn of(value: Value<'a>) -> Self {
        let parts = match value.decode() {
            Stored::Text(text) => return Self::Text(text, true),
            Stored::Bytes(bytes) => return Self::Bytes(bytes, true),
            Stored::Array(parts) => parts,
            other => return Self::Other(other),
        };
        let mut rest = parts;
        match rest.next().and_then(Value::as_mark) {
            Some(Mark::Tuple) => Self::Collection(Collection::Tuple, rest),
            Some(Mark::Map) => Self::Collection(Collection::Map, rest),
            Some(Mark::Prefix) => match rest.next().map(Value::decode) {
                Some(Stored::Text(start)) => Self::Text(start, false),
                Some(Stored::Bytes(start)) => Self::Bytes(start, false),
                _ => Self::Other(Stored::Mark(Mark::Cut)),
            },
            _ => Self::Collection(Collection::List, parts),
        }
    }
}

/// A trace that carries no notation has Erlang's, where a call's arguments are never taken for a string.
pub fn write(out: &mut Bounded, value: Value, notation: &str, is_arguments: bool) -> fmt::Result {
    match Shape::of(value) {
        Shape::Text(text, true) => out.write_str(text),
        Shape::Other(Stored::Name(Name::Stack, stack)) => tracetap_format::stack::write_text(out, stack),
        Shape::Text(start, false) => write!(out, "{start}{CUT}"),
        _ => match (Notation::parse(notation), out.room()) {
            (Some(notation), _) => write_by(&notation, out, value),
            (None, room) if is_arguments => erlang::write_arguments(out, Term(value), room),
            (None, room) => erlang::write_term(out, Term(value), room),
        },
    }
}

fn write_by(notation: &Notation, out: &mut Bounded, value: Value) -> fmt::Result {
    match Shape::of(value) {
        Shape::Text(text, whole) => notation.text(out, text.chars(), whole),
        Shape::Bytes(bytes, whole) => notation.bytes(out, bytes, whole),
        Shape::Collection(kind, elements) => {
            notation.collection(out, kind, elements, |out, element| write_by(notation, out, element))
        }
        Shape::Other(Stored::Nothing) => out.write_str(notation.nothing),
        Shape::Other(Stored::Bool(truth)) => out.write_str(notation.truth(truth)),
        Shape::Other(Stored::Int(number)) => write!(out, "{number}"),
        Shape::Other(Stored::Float(number)) => write!(out, "{number:?}"),
        Shape::Other(Stored::Name(_, text)) => write_escaped(out, text.as_bytes()),
        Shape::Other(_) => out.write_str(CUT),
    }
}

/// Each element, with whether it is an improper tail. A cut is an element.
pub fn elements(parts: Values) -> impl Iterator<Item = (Value, bool)> {
    Elements(parts).map(|(Term(element), is_tail)| (element, is_tail))
}

struct Elements<'a>(Values<'a>);

impl<'a> Iterator for Elements<'a> {
    type Item = (Term<'a>, bool);

    fn next(&mut self) -> Option<Self::Item> {
        let tail = self.0.strip(Mark::Tail);
        self.0 = tail.unwrap_or(self.0);
        Some((Term(self.0.next()?), tail.is_some()))
    }
}

#[derive(Clone, Copy)]
struct Term<'a>(Value<'a>);

impl<'v> erlang::Term for Term<'v> {
    type Elements = Elements<'v>;

    fn view<'a>(&'a self, _: &'a mut Buffer) -> View<'a> {
        match Shape::of(self.0) {
            Shape::Text(text, whole) => View::Binary(text.as_bytes(), whole),
            Shape::Bytes(bytes, whole) => View::Binary(bytes, whole),
            Shape::Collection(Collection::List, _) => View::List,
            Shape::Collection(Collection::Tuple, _) => View::Tuple,
            Shape::Collection(Collection::Map, _) => View::Map,
            Shape::Other(Stored::Nothing) => View::Atom("undefined"),
            Shape::Other(Stored::Bool(truth)) => View::Atom(if truth { "true" } else { "false" }),
            Shape::Other(Stored::Int(number)) => View::Integer(number),
            Shape::Other(Stored::Float(number)) => View::Float(number),
            Shape::Other(Stored::Name(Name::Symbol, name)) => View::Atom(name),
            Shape::Other(Stored::Name(_, text)) => View::Written(text),
            Shape::Other(_) => View::Cut,
        }
    }

    fn elements(self) -> Elements<'v> {
        Elements(if let Shape::Collection(_, parts) = Shape::of(self.0) { parts } else { Values::default() })
    }
}
