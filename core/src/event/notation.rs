//! Writes a collection that the core has made, as its language would.

use super::handles::{is_live, is_the_core_s};
use super::values::AnyValues;
use crate::model::notation::{Collection, Notation};
use crate::model::text::{Bounded, CUT};
use std::fmt::{self, Write};
use std::iter;
use tracetap_abi::{Kind, Reader, Value};

/// For a host that has no notation, since it lends no collection of its own.
const PLAIN: &str = "[\t]\t(\t)\t)\t{\t}\t, \t: \t\"\tb\ttrue\tfalse\t-";
const MAX_DEPTH: u32 = 16;

impl<'a> AnyValues<'a> {
    /// Writes a value by the words of a notation.
    pub fn write_in(self, words: &str, value: Value<'a>, out: &mut Bounded) -> fmt::Result {
        let words = Notation::parse(words).or(Notation::parse(PLAIN)).ok_or(fmt::Error)?;
        write_within(&words, self, value, out, MAX_DEPTH)
    }
}

fn write_within<'a>(
    words: &Notation,
    values: AnyValues<'a>,
    value: Value<'a>,
    out: &mut Bounded,
    depth: u32,
) -> fmt::Result {
    let collection = match value.kind() {
        Kind::None => return out.write_str(words.nothing),
        Kind::Bool => return out.write_str(words.truth(value.as_bool() == Some(true))),
        Kind::Text | Kind::Bytes | Kind::Symbol if is_live(value) || value.kind() != Kind::Symbol => {
            return write_string(words, values, value, out);
        }
        _ if !is_the_core_s(value) => return values.write(value, out),
        Kind::List | Kind::Tuple | Kind::Map if depth == 0 => return out.write_str(CUT),
        Kind::List => Collection::List,
        Kind::Tuple => Collection::Tuple,
        Kind::Map => Collection::Map,
        _ => return values.write(value, out),
    };
    let mut cursor = value;
    words.collection(out, collection, iter::from_fn(|| values.next(&mut cursor)), |out, element| {
        write_within(words, values, element, out, depth - 1)
    })
}

#[inline(never)]
fn write_string<'a>(
    words: &Notation,
    values: AnyValues<'a>,
    value: Value<'a>,
    out: &mut Bounded,
) -> fmt::Result {
    let buffer = &mut [0; 1024];
    let Some(bytes) = values.text(value, buffer) else { return out.write_str(CUT) };
    let bytes = &bytes[..bytes.len().min(out.room() + char::MAX.len_utf8())];
    let is_whole = values.length(value, bytes.len() + 1) == bytes.len();
    match value.kind() {
        Kind::Text => words.text(out, bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars()), is_whole),
        Kind::Bytes => words.bytes(out, bytes, is_whole),
        _ => crate::model::text::write_escaped(out, bytes),
    }
}
