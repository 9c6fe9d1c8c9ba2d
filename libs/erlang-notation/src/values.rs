//! Terms that are read as the ABI's values: by a backend, or by the core where it has made or changed one.

use crate::{Buffer, CUT, Term, View, is_printable};
use std::fmt::{self, Write};
use tracetap_abi::{Kind, Reader, Value};

pub struct LiveTerm<'a, 'e, R>(pub &'a R, pub Value<'e>);

impl<R> Copy for LiveTerm<'_, '_, R> {}

impl<R> Clone for LiveTerm<'_, '_, R> {
    fn clone(&self) -> Self {
        *self
    }
}

/// Its value is a cursor.
pub struct Elements<'a, 'e, R>(LiveTerm<'a, 'e, R>);

impl<'a, 'e, R: Reader<'e>> Iterator for Elements<'a, 'e, R> {
    type Item = (LiveTerm<'a, 'e, R>, bool);

    fn next(&mut self) -> Option<Self::Item> {
        let LiveTerm(reader, cursor) = &mut self.0;
        reader.next(cursor).map(|element| (LiveTerm(*reader, element), element.is_tail()))
    }
}

impl<'v, 'e, R: Reader<'e>> Term for LiveTerm<'v, 'e, R> {
    type Elements = Elements<'v, 'e, R>;

    fn view<'a>(&'a self, buffer: &'a mut Buffer) -> View<'a> {
        let Self(reader, value) = *self;
        let number = value.as_int().map(i128::from).or(value.as_uint().map(i128::from));
        match (value.kind(), number, value.as_float()) {
            (_, Some(number), _) => View::Integer(number),
            (_, _, Some(number)) => View::Float(number),
            (Kind::None, ..) => View::Atom("undefined"),
            (Kind::List, ..) => View::List,
            (Kind::Tuple, ..) => View::Tuple,
            (Kind::Map, ..) => View::Map,
            (Kind::Symbol, ..) => View::Atom(
                reader.text(value, buffer).and_then(|name| str::from_utf8(name).ok()).unwrap_or("?"),
            ),
            // A bit string has no text. Of a binary that starts within a byte, only the start is lent.
            (Kind::Text | Kind::Bytes, ..) if reader.text(value, &mut []).is_some() => {
                let bytes = reader.text(value, buffer).unwrap_or_default();
                View::Binary(bytes, reader.length(value, bytes.len() + 1) == bytes.len())
            }
            (Kind::Other, ..)
                if reader.next(&mut { value }).is_some_and(|first| first.kind() == Kind::Symbol) =>
            {
                View::Record
            }
            _ => Some(reader.format(value, buffer))
                .filter(|text| *text != CUT)
                .map_or(View::Cut, View::Written),
        }
    }

    fn elements(self) -> Self::Elements {
        Elements(self)
    }

    fn struct_name(self) -> Option<Self> {
        let name = self.0.lookup(self.1, Value::symbol("__struct__"));
        (name.kind() == Kind::Symbol).then_some(Self(self.0, name))
    }
}

/// Writes a value as Erlang does. `out` is expected to fail once it has had `room` bytes.
pub fn write_value<'e>(
    out: &mut impl Write,
    reader: &impl Reader<'e>,
    value: Value<'e>,
    is_arguments: bool,
    room: usize,
) -> fmt::Result {
    let write = if is_arguments { crate::write_arguments } else { crate::write_term };
    write(out, LiveTerm(reader, value), room)
}

/// If a list is a string, writes as much of it as fits in UTF-8, and returns the length.
pub fn text_of_list<'e>(reader: &impl Reader<'e>, list: Value<'e>, buffer: &mut [u8]) -> Option<usize> {
    let mut length = 0;
    for (LiveTerm(_, element), is_tail) in LiveTerm(reader, list).elements() {
        if element.kind() == Kind::Other && length > 0 && reader.format(element, &mut [0; 4]) == CUT {
            break;
        }
        let character =
            char::from_u32(element.as_int()?.try_into().ok()?).filter(|it| !is_tail && is_printable(*it))?;
        let Some(room) = buffer.get_mut(length..length + character.len_utf8()) else { break };
        length += character.encode_utf8(room).len();
    }
    Some(length)
}
