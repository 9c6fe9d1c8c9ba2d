//! Writes objects as `repr` writes the built-in types and dataclasses, without calling any `__repr__`. The work is in
//! proportion to the room, however large the object, and nesting takes none of the thread's stack.

use crate::python::sys::flags;
use crate::python::{Budget, Dict, FieldName, MAX_NAME, Object, Set, Text, View, standard};
use std::fmt;
use std::fmt::Write;
use tracetap_host::Lazy;
use tracetap_host::notation::{Collection, Notation};
use tracetap_host::text::{Bounded, CUT, write_escaped};

pub const WORDS: &str = "[\t]\t(\t)\t,)\t{\t}\t, \t: \t'\tb\tTrue\tFalse\t?";
/// Objects nested deeper are cut.
const MAX_DEPTH: usize = 32;
/// An instance within this many others shows no fields, since one of a framework's may lead to all the program.
const MAX_INSTANCE_DEPTH: usize = 2;
const MAX_FIELDS: usize = 64;

static NOTATION: Lazy<Notation> = Lazy::new(|| Notation::parse(WORDS).expect("it has every word"));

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
    /// Its elements are an instance's fields.
    is_instance: bool,
}

/// One of an instance's fields. Those that it keeps to itself do not count: the ones whose names start with `_`, and the
/// ones that a dataclass or a pydantic model leaves out of its `repr`.
#[inline(never)]
fn field<'g>(instance: Object<'g>, mut place: usize, budget: &Budget) -> Option<(FieldName<'g>, Object<'g>)> {
    let declared = declared_fields(instance.class(), budget);
    instance.find_field(budget, &mut |name| {
        let shows = || name.find_in(declared?, budget)?.find_attribute(b"repr", budget);
        let is_hidden =
            name.is_private() || shows().is_some_and(|shows| shows.is(Object::truth(shows.gil(), false)));
        !is_hidden && !budget.has_run_out() && place.checked_sub(1).map(|left| place = left).is_none()
    })
}

#[inline(never)]
fn declared_fields<'g>(class: Object<'g>, budget: &Budget) -> Option<Dict<'g>> {
    let tables: [&[u8]; 3] = [b"__dataclass_fields__", b"__pydantic_fields__", b"model_fields"];
    class
        .lineage()
        .find_map(|class| tables.iter().find_map(|name| Dict::of(class.namespace()?.get(name, budget)?)))
}

impl<'g> Open<'g> {
    fn new(collection: Object<'g>, close: &'static str) -> Self {
        Self { collection, close, position: 0, count: 0, value: None, is_instance: false }
    }

    /// Writes what comes before the next element or field, and returns that.
    fn advance(&mut self, out: &mut Bounded, budget: &Budget) -> Result<Option<Object<'g>>, fmt::Error> {
        if !self.is_instance {
            return self
                .next(budget)
                .map(|(before, element)| out.write_str(before).map(|()| element))
                .transpose();
        }
        let Some((name, value)) = field(self.collection, self.count, budget) else { return Ok(None) };
        out.write_str(self.comma())?;
        self.count += 1;
        match name {
            _ if self.count > MAX_FIELDS => return out.write_str(CUT).map(|()| None),
            FieldName::Slot(name) => write_escaped(out, name)?,
            FieldName::Key(name) => unquoted(out, name)?,
        }
        out.write_char('=').map(|()| Some(value))
    }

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
        if !self.is_instance && !self.is_whole() {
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

/// Those that are known of a function in C, which may have more.
pub fn arguments<'g>(
    out: &mut Bounded,
    mut known: impl Iterator<Item = Object<'g>>,
    budget: &Budget,
) -> fmt::Result {
    out.write_char('(')?;
    known.try_for_each(|argument| nested(out, argument, budget).and_then(|()| out.write_str(", ")))?;
    out.write_str("?)")
}

fn unquoted(out: &mut Bounded, text: Text) -> fmt::Result {
    standard::unquoted(out, text.chars())
}

fn nested(out: &mut Bounded, object: Object, budget: &Budget) -> fmt::Result {
    let Some(outermost) = begin(out, object, 0, budget)? else { return Ok(()) };
    let (mut open, mut depth) = ([outermost; MAX_DEPTH], 1);
    while let Some(innermost) = open[..depth].last_mut() {
        let Some(element) = innermost.advance(out, budget)? else {
            innermost.close(out)?;
            depth -= 1;
            continue;
        };
        let instances = open[..depth].iter().filter(|open| open.is_instance).count();
        if depth == MAX_DEPTH {
            out.write_str(CUT)?;
        } else if let Some(inner) = begin(out, element, instances, budget)? {
            open[depth] = inner;
            depth += 1;
        }
    }
    Ok(())
}

/// Writes an object, or only its opening bracket if it has elements. It is within so many `instances`.
fn begin<'g>(
    out: &mut Bounded,
    object: Object<'g>,
    instances: usize,
    budget: &Budget,
) -> Result<Option<Open<'g>>, fmt::Error> {
    let open = |out: &mut Bounded, collection, [open, close]: [&'static str; 2]| {
        out.write_str(open).map(|()| Some(Open::new(collection, close)))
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
                _ => match standard::write(out, object, budget) {
                    Some(written) => written,
                    None if has_fields(object, budget) => {
                        class_name(out, name)?;
                        let is_open = instances < MAX_INSTANCE_DEPTH;
                        if is_open { out.write_char('(') } else { write!(out, "({CUT})") }?;
                        return Ok(is_open.then_some(Open { is_instance: true, ..Open::new(object, ")") }));
                    }
                    None => opaque(out, object, budget),
                },
            }
        }
    }
    .map(|()| None)
}

/// Whether it is an instance of a class that the program has defined, with something to show.
fn has_fields(object: Object, budget: &Budget) -> bool {
    let is_instance =
        object.has(flags::HEAP_TYPE) && !object.has(flags::IMMUTABLE) && object.namespace().is_none();
    is_instance && field(object, 0, budget).is_some()
}

#[inline(never)]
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
