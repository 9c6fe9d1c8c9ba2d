//! Writes objects as `repr` writes the built-in types, without calling any `__repr__`. The work is in
//! proportion to the room, however large the object.

use crate::python::{Object, View};
use std::fmt::{self, Write};
use std::sync::LazyLock;
use tracetap_core::notation::{Collection, Notation};
use tracetap_core::text::{Bounded, CUT, write_escaped};

pub const WORDS: &str = "[\t]\t(\t)\t,)\t{\t}\t, \t: \t'\tb\tTrue\tFalse\t?";
/// Objects nested deeper are cut, to spare the thread's stack.
const DEEPEST: u32 = 32;
/// The digits of a longer `int` take too long to work out.
const LONGEST_INT_BITS: usize = 2048;

static NOTATION: LazyLock<Notation> = LazyLock::new(|| Notation::parse(WORDS).expect("it has every word"));

/// A text that stands alone has no quotes, as a plain one has none.
pub fn object(out: &mut Bounded, object: Object) -> fmt::Result {
    match object.as_text() {
        Some(text) => {
            text.chars().try_for_each(|c| write_escaped(out, c.encode_utf8(&mut [0; 4]).as_bytes()))
        }
        None => nested(out, object, DEEPEST),
    }
}

pub fn parameters<'g>(
    out: &mut Bounded,
    parameters: impl Iterator<Item = (Object<'g>, Option<Object<'g>>)>,
) -> fmt::Result {
    let elements = parameters.flat_map(|(name, value)| [Some(name), value]);
    NOTATION.collection(out, Collection::Map, elements, |out, element| match element {
        Some(element) => nested(out, element, DEEPEST),
        None => out.write_str(NOTATION.nothing),
    })
}

fn nested(out: &mut Bounded, object: Object, depth: u32) -> fmt::Result {
    let Some(depth) = depth.checked_sub(1) else { return out.write_str(CUT) };
    let element = |out: &mut Bounded, element| nested(out, element, depth);
    match object.view() {
        View::None => out.write_str("None"),
        View::Bool(truth) => out.write_str(NOTATION.truth(truth)),
        View::Int(number) => write!(out, "{number}"),
        View::BigInt => match object.digits(LONGEST_INT_BITS) {
            Ok(digits) => out.write_str(&digits),
            Err(bits) => write!(out, "<int of {bits} bits>"),
        },
        View::Float(number) => write!(out, "{number:?}"),
        View::Text(text) => NOTATION.text(out, text.chars(), true),
        View::Bytes(bytes) => NOTATION.bytes(out, bytes, true),
        View::List => NOTATION.collection(out, Collection::List, object.items(), element),
        View::Tuple => NOTATION.collection(out, Collection::Tuple, object.items(), element),
        View::Dict => NOTATION.collection(out, Collection::Map, object.pairs().flatten(), element),
        View::Other => other(out, object, depth),
    }
}

fn other(out: &mut Bounded, object: Object, depth: u32) -> fmt::Result {
    let name = object.class().class_name().unwrap_or_default();
    if let Some(arguments) = object.exception_arguments() {
        write_escaped(out, name)?;
        between(out, ["(", ")"], arguments.items(), depth)
    } else if let Some(mut elements) = object.as_set().map(Iterator::peekable) {
        match (elements.peek(), name) {
            (None, _) => write!(out, "{}()", name.escape_ascii()),
            (_, b"set") => between(out, ["{", "}"], elements, depth),
            _ => between(out, ["frozenset({", "})"], elements, depth),
        }
    } else if let Some(function) = object.function_name() {
        out.write_str("<function ")?;
        write_escaped(out, function.encode(&mut [0; 256]))?;
        write!(out, " at {:p}>", object.raw())
    } else if object.class_name().is_some() {
        out.write_str("<class '")?;
        class(out, object)?;
        out.write_str("'>")
    } else {
        out.write_char('<')?;
        class(out, object.class())?;
        write!(out, " object at {:p}>", object.raw())
    }
}

fn between<'g>(
    out: &mut Bounded,
    [open, close]: [&str; 2],
    elements: impl Iterator<Item = Object<'g>>,
    depth: u32,
) -> fmt::Result {
    out.write_str(open)?;
    for (count, element) in elements.enumerate() {
        out.write_str(if count == 0 { "" } else { ", " })?;
        nested(out, element, depth)?;
    }
    out.write_str(close)
}

fn class(out: &mut Bounded, class: Object) -> fmt::Result {
    let name = class.class_name().unwrap_or_default();
    if let Some(module) =
        class.class_module().filter(|module| !name.contains(&b'.') && !module.is(b"builtins"))
    {
        write_escaped(out, module.encode(&mut [0; 256]))?;
        out.write_char('.')?;
    }
    write_escaped(out, name)
}
