//! Perl's values, lent to backends. Numbers and strings are plain; a reference to an array is a list,
//! and one to a hash is a map, blessed or not. None is read in a way that could run the program's code.

use crate::event::Event;
use crate::shim::{Scalar, Sv, Text, Type};
use crate::stack;
use std::fmt::{self, Write};
use std::mem::MaybeUninit;
use std::sync::LazyLock;
use std::{ptr, slice};
use tracetap_abi::raw::tt_value;
use tracetap_abi::{Kind, Value};
use tracetap_core::host::{Values, fill};
use tracetap_core::notation::{Collection, Notation};
use tracetap_core::text::{Bounded, CUT};

pub const NOTATION: &str = "[\t]\t(\t)\t)\t{\t}\t, \t => \t\"\t\t1\t0\tundef";
static WORDS: LazyLock<Notation> = LazyLock::new(|| Notation::parse(NOTATION).expect("it has every word"));

/// How deep a value is written. It also ends a circle of references.
const DEPTH: u32 = 8;

/// What a live value's `bits` and `length` are.
#[derive(Clone, Copy)]
pub enum Live {
    /// A scalar, and how many of its elements have been passed.
    Scalar = 1,
    /// The first of some scalars in a row, and how many.
    List,
    /// How many frames have been passed, and how many more are wanted.
    Stack,
    /// Its place in the stack.
    Frame,
    Caller,
}

enum Handle<'a> {
    Scalar(Scalar<'a>, usize),
    List(&'a [Sv<'a>]),
    Stack { skip: usize, most: usize },
    Frame { place: usize, has_line: bool },
}

#[inline]
pub fn live<'a>(kind: Kind, live: Live, bits: u64, length: u32) -> Value<'a> {
    // SAFETY: each caller's handle lasts as long as the event.
    unsafe { Value::from_raw(tt_value { kind: kind as u8, flags: 0, host: live as u16, length, bits }) }
}

fn handle(value: Value<'_>) -> Handle<'_> {
    let tt_value { host, length, bits, .. } = value.raw();
    let (number, length) = (bits as usize, length as usize);
    match host {
        // SAFETY: `lend` made it, within this event.
        _ if host == Live::Scalar as u16 => Handle::Scalar(unsafe { Sv::at(bits) }.read(), length),
        _ if host == Live::List as u16 => {
            // SAFETY: `lend_list` made it, within this event.
            Handle::List(unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(number), length) })
        }
        _ if host == Live::Stack as u16 => Handle::Stack { skip: number, most: length },
        _ => Handle::Frame { place: number, has_line: host == Live::Frame as u16 },
    }
}

pub fn lend_text(text: Text<'_>) -> Value<'_> {
    if text.is_text() { Value::text(text.bytes()) } else { Value::bytes(text.bytes()) }
}

pub fn lend(sv: Sv<'_>) -> Value<'_> {
    let scalar = sv.read();
    let kind = match scalar.is {
        Type::Undef => return Value::NONE,
        Type::Int => return (scalar.bits as i64).into(),
        Type::Uint => return scalar.bits.into(),
        Type::Float => return f64::from_bits(scalar.bits).into(),
        Type::String => return lend_text(scalar.text),
        Type::Array => Kind::List,
        Type::Hash => Kind::Map,
        Type::Code | Type::Reference | Type::Glob | Type::Magical => Kind::Other,
    };
    live(kind, Live::Scalar, sv.address(), 0)
}

#[inline]
pub fn lend_list<'a>(list: &'a [Sv<'a>]) -> Value<'a> {
    let length = u32::try_from(list.len()).unwrap_or(u32::MAX);
    live(Kind::List, Live::List, list.as_ptr().expose_provenance() as u64, length)
}

fn write_list(out: &mut Bounded, list: &[Sv], depth: u32) -> fmt::Result {
    WORDS.collection(out, Collection::List, list, |out, item| write(out, &item.read(), depth))
}

fn write_text(out: &mut Bounded, text: Text) -> fmt::Result {
    if text.is_text() { WORDS.text(out, text.chars(), true) } else { WORDS.bytes(out, text.bytes(), true) }
}

fn write_hash(out: &mut Bounded, hash: &Scalar, depth: u32) -> fmt::Result {
    let (mut result, mut comma) = (out.write_char('{'), "");
    hash.entries(|key, value| {
        result = (out.write_str(std::mem::replace(&mut comma, ", ")))
            .and_then(|()| write_text(out, key))
            .and_then(|()| out.write_str(" => "))
            .and_then(|()| write(out, &value.read(), depth));
        result.is_ok()
    });
    result.and_then(|()| out.write_char('}'))
}

/// An object has its class before it, as in `Point={"x" => 1}`.
fn write(out: &mut Bounded, scalar: &Scalar, depth: u32) -> fmt::Result {
    if !scalar.class.bytes().is_empty() {
        write!(out, "{}=", scalar.class)?;
    }
    match scalar.is {
        Type::Undef => out.write_str(WORDS.nothing),
        Type::Int => write!(out, "{}", scalar.bits as i64),
        Type::Uint => write!(out, "{}", scalar.bits),
        Type::Float => write!(out, "{:?}", f64::from_bits(scalar.bits)),
        Type::String => write_text(out, scalar.text),
        Type::Array | Type::Hash if depth == 0 => out.write_str(CUT),
        Type::Array => write_list(out, scalar.items(), depth - 1),
        Type::Hash => write_hash(out, scalar, depth - 1),
        Type::Code => write!(out, "\\&{}", scalar.name),
        Type::Reference => write!(out, "{}({:#x})", scalar.text, scalar.bits),
        Type::Glob => write!(out, "*{}", scalar.name),
        Type::Magical => out.write_str("<magical>"),
    }
}

/// Keys and values in turn, from the one at this place.
fn fill_entries<'a>(out: &mut [MaybeUninit<Value<'a>>], hash: &Scalar<'a>, first: usize) -> usize {
    let (mut place, mut count) = (0, 0);
    hash.entries(|key, value| {
        if place + 1 >= first {
            let pair = [lend_text(key), lend(value)].into_iter().skip(first.saturating_sub(place));
            count += fill(&mut out[count..], pair);
        }
        place += 2;
        count < out.len()
    });
    count
}

impl Values for Event<'_> {
    fn elements<'a>(
        &'a self,
        cursor: &mut Value<'a>,
        skip: usize,
        out: &mut [MaybeUninit<Value<'a>>],
    ) -> usize {
        let (count, rest);
        match handle(*cursor) {
            Handle::Scalar(scalar, passed) => {
                let first = passed.saturating_add(skip);
                count = match scalar.is {
                    Type::Hash => fill_entries(out, &scalar, first),
                    _ => fill(out, scalar.items().iter().skip(first).copied().map(lend)),
                };
                let passed = u32::try_from(first.saturating_add(count)).unwrap_or(u32::MAX);
                rest = live(cursor.kind(), Live::Scalar, cursor.raw().bits, passed);
            }
            Handle::List(list) => {
                let list = &list[skip.min(list.len())..];
                count = fill(out, list.iter().copied().map(lend));
                rest = lend_list(&list[count..]);
            }
            Handle::Stack { skip: passed, most } => {
                let (first, end) = (passed + skip.min(most), passed + most);
                count = fill(out, (first..stack::depth(self, end)).map(stack::lend_frame));
                rest = live(Kind::Stack, Live::Stack, (first + count) as u64, (end - first - count) as u32);
            }
            Handle::Frame { .. } => return 0,
        }
        *cursor = rest;
        count
    }

    fn length(&self, value: Value, limit: usize) -> usize {
        match handle(value) {
            Handle::Scalar(scalar, _) => scalar.count,
            Handle::List(list) => list.len(),
            Handle::Stack { most, .. } => stack::depth(self, most.min(limit)),
            Handle::Frame { .. } => 0,
        }
    }

    /// A hash's keys are strings, so a number stands for its digits.
    fn lookup<'a>(&'a self, map: Value<'a>, key: Value) -> Value<'a> {
        let Handle::Scalar(hash, _) = handle(map) else { return Value::NONE };
        let mut buffer = [0; 24];
        let mut digits = Bounded::new(&mut buffer);
        let written = key.as_int().and_then(|number| write!(digits, "{number}").ok());
        let Some(key) = key.as_plain_bytes().or(written.map(|()| digits.finish())) else {
            return Value::NONE;
        };
        // The program may keep a key decoded, or as the bytes that it read.
        let fetch = |is_utf8| hash.fetch(self.interpreter.perl, Text::of(key, is_utf8));
        let may_be_decoded = !key.is_ascii() && str::from_utf8(key).is_ok();
        fetch(false).or_else(|| may_be_decoded.then(|| fetch(true))?).map_or(Value::NONE, lend)
    }

    fn format<'a>(&'a self, value: Value<'a>, out: &mut Bounded) -> fmt::Result {
        match handle(value) {
            Handle::Scalar(scalar, _) => write(out, &scalar, DEPTH),
            Handle::List(list) => write_list(out, list, DEPTH),
            Handle::Stack { skip, most } => stack::write(out, self, skip, most),
            Handle::Frame { place, has_line } => stack::write_one(out, self, place, has_line),
        }
    }
}
