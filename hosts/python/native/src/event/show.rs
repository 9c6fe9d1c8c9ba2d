//! Writes objects as `repr` writes the built-in types, without calling any `__repr__`. The work is in
//! proportion to the room, however large the object, and nesting takes none of the thread's stack.

use crate::python::{Budget, Dict, MAX_NAME, Object, Set, Text, View};
use std::fmt;
use std::fmt::Write;
use std::sync::LazyLock;
use tracetap_host::notation::{Collection, Notation};
use tracetap_host::text::{Bounded, CUT, write_escaped};

pub const WORDS: &str = "[\t]\t(\t)\t,)\t{\t}\t, \t: \t'\tb\tTrue\tFalse\t?";
/// Objects nested deeper are cut.
const MAX_DEPTH: usize = 32;

static NOTATION: LazyLock<Notation> = LazyLock::new(|| Notation::parse(WORDS).expect("it has every word"));

/// A collection whose opening bracket has been written.
#[derive(Clone, Copy)]
struct Open<'g> {
    collection: Object<'g>,
    close: &'static str,
    position: usize,
    /// How many elements or keys have been begun.
    count: usize,
    /// That of the key that is being written.
    value: Option<Object<'g>>,
}

impl<'g> Open<'g> {
    /// The next element, and what is written before it.
    fn next(&mut self, budget: &Budget) -> Option<(&'static str, Object<'g>)> {
        if let Some(value) = self.value.take() {
            return Some((": ", value));
        }
        let element = match (Dict::of(self.collection), Set::of(self.collection)) {
            _ if self.is_whole() => None,
            (Some(dict), _) => dict.next(&mut self.position, budget).map(|[key, value]| {
                self.value = Some(value);
                key
            }),
            (_, Some(set)) => set.next(&mut self.position, budget),
            _ => self.collection.item(self.count),
        }?;
        let comma = self.comma();
        self.count += 1;
        Some((comma, element))
    }

    fn comma(&self) -> &'static str {
        if self.count == 0 { "" } else { ", " }
    }

    fn is_whole(&self) -> bool {
        self.count >= Set::of(self.collection).map_or(self.collection.size(), Set::size)
    }

    /// Elements are missing if the budget has run out, or if C code has yet to fill them in.
    fn close(&self, out: &mut Bounded) -> fmt::Result {
        if !self.is_whole() {
            write!(out, "{}{CUT}", self.comma())?;
        }
        out.write_str(self.close)
    }
}

/// A text that stands alone has no quotes, as a plain one has none.
pub fn object(out: &mut Bounded, object: Object, budget: &Budget) -> fmt::Result {
    match object.as_text() {
        Some(text) => unquoted(out, text),
        None => nested(out, object, budget),
    }
}

pub fn parameters<'g>(
    out: &mut Bounded,
    parameters: impl Iterator<Item = (Object<'g>, Option<Object<'g>>)>,
    budget: &Budget,
) -> fmt::Result {
    let elements = parameters.flat_map(|(name, value)| [Some(name), value]);
    NOTATION.collection(out, Collection::Map, elements, |out, element| match element {
        Some(element) => nested(out, element, budget),
        None => out.write_str(NOTATION.nothing),
    })
}

fn unquoted(out: &mut Bounded, text: Text) -> fmt::Result {
    text.chars().try_for_each(|c| write_escaped(out, c.encode_utf8(&mut [0; 4]).as_bytes()))
}

fn nested(out: &mut Bounded, object: Object, budget: &Budget) -> fmt::Result {
    let Some(outermost) = begin(out, object, budget)? else { return Ok(()) };
    let (mut open, mut depth) = ([outermost; MAX_DEPTH], 1);
    while let Some(innermost) = open[..depth].last_mut() {
        let Some((before, element)) = innermost.next(budget) else {
            innermost.close(out)?;
            depth -= 1;
            continue;
        };
        out.write_str(before)?;
        if depth == MAX_DEPTH {
            out.write_str(CUT)?;
        } else if let Some(inner) = begin(out, element, budget)? {
            open[depth] = inner;
            depth += 1;
        }
    }
    Ok(())
}

/// Writes an object, or only its opening bracket if it has elements.
fn begin<'g>(out: &mut Bounded, object: Object<'g>, budget: &Budget) -> Result<Option<Open<'g>>, fmt::Error> {
    let open = |out: &mut Bounded, collection, [open, close]: [&'static str; 2]| {
        out.write_str(open).map(|()| Some(Open { collection, close, position: 0, count: 0, value: None }))
    };
    match object.view() {
        View::None => out.write_str("None"),
        View::Bool(truth) => out.write_str(NOTATION.truth(truth)),
        View::Int(number) => write!(out, "{number}"),
        View::BigInt(number) => write!(out, "{number}"),
        View::Float(number) => write!(out, "{number:?}"),
        View::Text(text) => NOTATION.text(out, text.chars(), true),
        View::Bytes(bytes) => NOTATION.bytes(out, bytes, true),
        View::List => return open(out, object, ["[", "]"]),
        View::Tuple => return open(out, object, ["(", if object.size() == 1 { ",)" } else { ")" }]),
        View::Dict => return open(out, object, ["{", "}"]),
        View::Other => {
            let name = object.class().class_name().unwrap_or_default();
            match (object.exception_arguments(), Set::of(object).map(Set::size)) {
                (Some(arguments), _) => {
                    class_name(out, name)?;
                    return open(out, arguments, ["(", ")"]);
                }
                (_, Some(0)) => write!(out, "{}()", name.escape_ascii()),
                (_, Some(_)) if name == b"set" => return open(out, object, ["{", "}"]),
                (_, Some(_)) => return open(out, object, ["frozenset({", "})"]),
                _ => opaque(out, object, budget),
            }
        }
    }
    .map(|()| None)
}

fn opaque(out: &mut Bounded, object: Object, budget: &Budget) -> fmt::Result {
    if let Some(function) = object.function_name() {
        out.write_str("<function ")?;
        unquoted(out, function)?;
        write!(out, " at {:p}>", object.raw())
    } else if object.class_name().is_some() {
        out.write_str("<class '")?;
        class(out, object, budget)?;
        out.write_str("'>")
    } else {
        out.write_char('<')?;
        class(out, object.class(), budget)?;
        write!(out, " object at {:p}>", object.raw())
    }
}

fn class(out: &mut Bounded, class: Object, budget: &Budget) -> fmt::Result {
    let name = class.class_name().unwrap_or_default();
    if let Some(module) =
        class.class_module(budget).filter(|module| !name.contains(&b'.') && !module.is(b"builtins"))
    {
        unquoted(out, module)?;
        out.write_char('.')?;
    }
    class_name(out, name)
}

fn class_name(out: &mut Bounded, name: &[u8]) -> fmt::Result {
    write_escaped(out, name)?;
    out.write_str(if name.len() == MAX_NAME { CUT } else { "" })
}
