//! Perl's values, lent to backends. Numbers and strings are plain; a reference to an array is a list,
//! and one to a hash is a map, blessed or not. None is read in a way that could run the program's code.

use crate::hash::{Entries, Entry, TIMEOUT};
use crate::shim::{Scalar, Sv, Text, Type};
use std::fmt::{self, Write};
use std::{ptr, slice};
use tracetap_abi::raw::tt_value;
use tracetap_abi::{Kind, Value};
use tracetap_host::Lazy;
use tracetap_host::Page;
use tracetap_host::notation::Notation;
use tracetap_host::text::{Bounded, CUT};

pub const NOTATION: &str = "[\t]\t(\t)\t)\t{\t}\t, \t => \t\"\t\t1\t0\tundef";
static WORDS: Lazy<Notation> = Lazy::new(|| Notation::parse(NOTATION).expect("it has every word"));

/// How deep a value is written. It also ends a circle of references.
const DEPTH: usize = 8;

/// The longest key that is looked up, since perl must hash all of it.
const MAX_KEY: usize = 1 << 16;

/// What a live value's `bits` and `length` are.
#[derive(Clone, Copy)]
pub enum HandleKind {
    /// A scalar; and how many of an array's elements have been passed.
    Scalar = 1,
    /// The first of some scalars in a row, and how many.
    List,
    /// Its task.
    Coroutine,
    /// It stands for the entries of a hash that were too far apart to be found.
    Cut,
    /// The rest of a hash: the scalar, and the bucket that comes next. What `host` has above this number is how
    /// many of the bucket's keys and values have been passed.
    Entries,
}

enum Handle<'a> {
    Scalar(Sv<'a>, usize),
    List(&'a [Sv<'a>]),

    Coroutine(u64),
    Cut,
    Entries { hash: Sv<'a>, bucket: usize, passed: usize },
}

#[inline]
fn live_at<'a>(kind: Kind, host: u16, bits: u64, length: u32) -> Value<'a> {
    // SAFETY: each caller's handle lasts as long as the event.
    unsafe { Value::from_raw(tt_value { kind: kind as u8, flags: 0, host, length, bits }) }
}

#[inline]
pub fn live<'a>(kind: Kind, live: HandleKind, bits: u64, length: u32) -> Value<'a> {
    live_at(kind, live as u16, bits, length)
}

fn handle(value: Value<'_>) -> Handle<'_> {
    let tt_value { host, length, bits, .. } = value.raw();
    let (number, length) = (bits as usize, length as usize);
    match host {
        // SAFETY: `lend` made it, within this event.
        _ if host == HandleKind::Scalar as u16 => Handle::Scalar(unsafe { Sv::at(bits) }, length),
        _ if host == HandleKind::List as u16 => {
            // SAFETY: `lend_list` made it, within this event.
            Handle::List(unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(number), length) })
        }

        _ if host == HandleKind::Coroutine as u16 => Handle::Coroutine(bits),

        _ if host >= HandleKind::Entries as u16 => {
            let passed = usize::from(host - HandleKind::Entries as u16);
            // SAFETY: `fill_entries` made it, within this event.
            Handle::Entries { hash: unsafe { Sv::at(bits) }, bucket: length, passed }
        }
        _ => Handle::Cut,
    }
}

pub fn lend_coroutine(task: u64) -> Value<'static> {
    live(Kind::Task, HandleKind::Coroutine, task, 0).stable()
}

#[inline]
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
    live(kind, HandleKind::Scalar, sv.address(), 0)
}

#[inline]
pub fn lend_list<'a>(list: &'a [Sv<'a>]) -> Value<'a> {
    let length = u32::try_from(list.len()).unwrap_or(u32::MAX);
    live(Kind::List, HandleKind::List, list.as_ptr().expose_provenance() as u64, length)
}

fn write_text(out: &mut Bounded, text: Text) -> fmt::Result {
    if text.is_text() { WORDS.text(out, text.chars(), true) } else { WORDS.bytes(out, text.bytes(), true) }
}

/// Writes all but the contents of an array or a hash. An object has its class before it, as in `Point=`.
#[inline(never)]
fn write_head(out: &mut Bounded, scalar: &Scalar) -> fmt::Result {
    if !scalar.class.bytes().is_empty() {
        write!(out, "{}=", scalar.class)?;
    }
    match scalar.is {
        Type::Undef => out.write_str(WORDS.nothing),
        Type::Int => write!(out, "{}", scalar.bits as i64),
        Type::Uint => write!(out, "{}", scalar.bits),
        Type::Float => write!(out, "{:?}", f64::from_bits(scalar.bits)),
        Type::String => write_text(out, scalar.text),
        Type::Array | Type::Hash => Ok(()),
        Type::Code => write!(out, "\\&{}", scalar.name),
        Type::Reference => write!(out, "{}({:#x})", scalar.text, scalar.bits),
        Type::Glob => write!(out, "*{}", scalar.name),
        Type::Magical => out.write_str("<magical>"),
    }
}

/// An array or a hash that is being written.
enum Open<'a> {
    List(slice::Iter<'a, Sv<'a>>),
    Hash(Entries<'a>),
}

/// Writes a scalar as far as its opening bracket, if it has one and `may_open`.
fn begin<'a>(out: &mut Bounded, sv: Sv<'a>, may_open: bool) -> Result<Option<Open<'a>>, fmt::Error> {
    let scalar = sv.read();
    write_head(out, &scalar)?;
    match scalar.is {
        Type::Array | Type::Hash if !may_open => out.write_str(CUT).map(|()| None),
        Type::Array => out.write_char('[').map(|()| Some(Open::List(scalar.items().iter()))),
        Type::Hash => out.write_char('{').map(|()| Some(Open::Hash(Entries::of(&scalar)))),
        _ => Ok(None),
    }
}

/// Writes the contents of an array or a hash, and its closing bracket. Each step writes something or spends
/// patience, and the nesting is kept in an array, so neither time nor stack depends on the value.
fn write_contents(out: &mut Bounded, outermost: Open) -> fmt::Result {
    let mut opened = [const { None }; DEPTH + 1];
    let (mut depth, mut comma, mut patience) = (0, "", TIMEOUT);
    opened[0] = Some(outermost);
    while let Some(open) = &mut opened[depth] {
        let (next, close) = match open {
            Open::List(items) => (items.next().map(|item| (None, *item)), ']'),
            Open::Hash(entries) => match entries.next(&mut patience) {
                Entry::Found(key, value) => (Some((Some(key), value)), '}'),
                Entry::TooFar => write!(out, "{comma}{CUT}").map(|()| (None, '}'))?,
                Entry::End => (None, '}'),
            },
        };
        let Some((key, value)) = next else {
            out.write_char(close)?;
            (opened[depth], depth, comma) = (None, depth.saturating_sub(1), ", ");
            continue;
        };
        out.write_str(std::mem::replace(&mut comma, ", "))?;
        key.map_or(Ok(()), |key| write_text(out, key).and_then(|()| out.write_str(" => ")))?;
        if let Some(inner) = begin(out, value, depth < DEPTH)? {
            (depth, comma) = (depth + 1, "");
            opened[depth] = Some(inner);
        }
    }
    Ok(())
}

/// Lends a hash's keys and values in turn, after `skip` of them. Returns the rest of the hash.
fn fill_entries<'a>(
    out: &mut Page<'_, 'a>,
    hash: Sv<'a>,
    mut entries: Entries<'a>,
    mut skip: usize,
) -> Value<'a> {
    let mut patience = TIMEOUT;
    let (cut, end) = (live(Kind::Other, HandleKind::Cut, 0, 0), lend_list(&[]));
    loop {
        let (bucket, place) = entries.position();
        let entry = entries.next(&mut patience);
        let pair = match entry {
            Entry::End => return end,
            _ if skip >= 2 && matches!(entry, Entry::Found(..)) => {
                skip -= 2;
                continue;
            }
            Entry::Found(key, value) => [lend_text(key), lend(value)],
            Entry::TooFar => [cut, cut],
        };
        let lent = out.fill(pair.into_iter().skip(skip));
        let passed = std::mem::take(&mut skip).saturating_add(lent);
        if passed < 2 {
            let host = u16::try_from(HandleKind::Entries as usize + 2 * place + passed);
            let rest = host
                .ok()
                .filter(|host| *host < tracetap_host::FIRST_CORE_HANDLE)
                .zip(u32::try_from(bucket).ok());
            return rest.map_or(end, |(host, bucket)| live_at(Kind::Map, host, hash.address(), bucket));
        }
        if matches!(entry, Entry::TooFar) {
            return end;
        }
    }
}

pub fn elements<'a>(cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) {
    *cursor = match handle(*cursor) {
        Handle::Scalar(hash, _) if cursor.kind() == Kind::Map => match hash.read() {
            scalar if skip / 2 >= scalar.count => lend_list(&[]),
            scalar => fill_entries(out, hash, Entries::of(&scalar), skip),
        },
        Handle::Entries { hash, bucket, passed } => {
            let entries = Entries::resume(&hash.read(), bucket, passed / 2);
            fill_entries(out, hash, entries, skip.saturating_add(passed % 2))
        }
        Handle::Scalar(array, passed) => {
            let (first, items) = (passed.saturating_add(skip), array.read().items());
            let count = out.fill(items.iter().skip(first).copied().map(lend));
            let passed = u32::try_from(first.saturating_add(count)).unwrap_or(u32::MAX);
            live(cursor.kind(), HandleKind::Scalar, array.address(), passed)
        }
        Handle::List(list) => {
            let list = &list[skip.min(list.len())..];
            lend_list(&list[out.fill(list.iter().copied().map(lend))..])
        }
        Handle::Coroutine(_) | Handle::Cut => return,
    };
}

pub fn length(value: Value) -> usize {
    match handle(value) {
        Handle::Scalar(sv, _) => sv.read().count,
        Handle::List(list) => list.len(),

        _ => 0,
    }
}

/// A hash's keys are strings, so a number stands for its digits.
pub fn lookup<'a>(map: Value<'a>, key: Value) -> Value<'a> {
    let Handle::Scalar(sv, _) = handle(map) else { return Value::NONE };
    let mut buffer = [0; 24];
    let mut digits = Bounded::new(&mut buffer);
    let written = key.as_int().and_then(|number| write!(digits, "{number}").ok());
    let key = key.as_plain_bytes().or(written.map(|()| digits.finish()));
    key.filter(|key| key.len() <= MAX_KEY)
        .and_then(|key| sv.read().hash()?.fetch(key))
        .map_or(Value::NONE, lend)
}

pub fn format<'a>(value: Value<'a>, out: &mut Bounded) -> fmt::Result {
    match handle(value) {
        Handle::Scalar(sv, _) => begin(out, sv, true)?.map_or(Ok(()), |open| write_contents(out, open)),
        Handle::List(list) => out.write_char('[').and_then(|()| write_contents(out, Open::List(list.iter()))),
        Handle::Coroutine(task) => write!(out, "coro-{task}"),
        Handle::Cut | Handle::Entries { .. } => out.write_str(CUT),
    }
}
