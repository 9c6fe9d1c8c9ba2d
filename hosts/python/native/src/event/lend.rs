//! Lends live objects to backends as values, and reads them where they lie.

#![allow(unsafe_code, reason = "the boundary between objects and the ABI's handles")]

use super::stack::{self, Place};
use super::{Event, show};
use crate::python::{Object, View};
use crate::tasks;
use std::mem::MaybeUninit;
use std::{fmt, ptr};
use tracetap_abi::raw::tt_value;
use tracetap_abi::{Kind, Value};
use tracetap_core::host::{self, Values};
use tracetap_core::text::Bounded;

// What a handle's `bits` hold. In a cursor, `length` is how many elements have gone by.
const OBJECT: u16 = 1;
/// Nothing: it is the parameters of the thread's innermost frame.
const CALL: u16 = 2;
/// An asyncio task's number.
const TASK: u16 = 3;
/// The address of a `Name`.
pub(super) const FUNCTION: u16 = 4;
/// The most frames.
pub(super) const STACK: u16 = 5;

pub const PARAMETERS: Value = handle(Kind::Map, CALL, 0);

#[inline]
pub(super) const fn handle<'a>(kind: Kind, host: u16, bits: usize) -> Value<'a> {
    // SAFETY: called only with what outlives the event.
    unsafe { Value::from_raw(tt_value { kind: kind as u8, flags: 0, host, length: 0, bits: bits as u64 }) }
}

pub fn task(number: u64) -> Value<'static> {
    handle(Kind::Task, TASK, number as usize).stable()
}

#[inline(never)]
pub fn object(object: Object) -> Value {
    let live = |kind| handle(kind, OBJECT, object.raw().expose_provenance());
    match object.view() {
        View::None => Value::symbol("None").stable(),
        View::Bool(truth) => truth.into(),
        View::Int(number) => number.into(),
        View::Float(number) => number.into(),
        View::Text(text) => text
            .as_ascii()
            .filter(|ascii| ascii.len() <= u32::MAX as usize)
            .map_or(live(Kind::Text), Value::text),
        View::Bytes(_) => live(Kind::Bytes),
        View::List => live(Kind::List),
        View::Tuple => live(Kind::Tuple),
        View::Dict => live(Kind::Map),
        View::BigInt => unsigned(object).map_or(live(Kind::Other), Value::from),
        View::Other => live(Kind::Other),
    }
}

#[cold]
fn unsigned(big: Object) -> Option<u64> {
    big.digits(64).ok()?.parse().ok()
}

/// Writes the elements from where the cursor stands, and moves it on.
#[inline]
pub(super) fn fill<'a>(
    cursor: &mut Value<'a>,
    skip: usize,
    out: &mut [MaybeUninit<Value<'a>>],
    elements: impl Iterator<Item = Value<'a>>,
) -> usize {
    fill_from(cursor, skip, out, |start| elements.skip(start))
}

#[inline]
fn fill_from<'a, I: Iterator<Item = Value<'a>>>(
    cursor: &mut Value<'a>,
    skip: usize,
    out: &mut [MaybeUninit<Value<'a>>],
    elements: impl FnOnce(usize) -> I,
) -> usize {
    host::advance(cursor, skip, |start| host::fill(out, elements(start)))
}

impl<'g> Event<'g> {
    #[inline]
    fn open(&self, value: Value) -> Option<Object<'g>> {
        let tt_value { host, bits, .. } = value.raw();
        // SAFETY: the ABI lets a backend pass back only the handles that this event has lent, and no
        // Python code runs before it is over.
        (host == OBJECT).then(|| unsafe {
            Object::borrow(self.thread.gil(), ptr::with_exposed_provenance_mut(bits as usize))
        })?
    }

    #[inline]
    fn parameter(&self, index: usize) -> Option<(Object<'g>, Option<Object<'g>>)> {
        self.thread.frame()?.parameter(index)
    }

    fn parameters(&self) -> impl Iterator<Item = (Object<'g>, Option<Object<'g>>)> {
        (0..).map_while(|index| self.parameter(index))
    }

    /// Their names and values in turn, from the one at this place.
    #[inline(always)]
    fn fill_parameters<'a>(&'a self, start: usize, out: &mut [MaybeUninit<Value<'a>>]) -> usize {
        let (Some(frame), mut count) = (self.thread.frame(), 0) else { return 0 };
        while count < out.len()
            && let Some((name, value)) = frame.parameter((start + count) / 2)
        {
            if (start + count).is_multiple_of(2) {
                let ascii = name.as_text().and_then(|name| name.as_ascii());
                out[count].write(ascii.map_or_else(|| object(name), Value::text));
                count += 1;
            }
            if let Some(place) = out.get_mut(count) {
                place.write(value.map(object).into());
                count += 1;
            }
        }
        count
    }

    #[inline(never)]
    fn other_elements<'a>(
        &'a self,
        cursor: &mut Value<'a>,
        skip: usize,
        out: &mut [MaybeUninit<Value<'a>>],
    ) -> usize {
        match self.open(*cursor) {
            Some(dict) if cursor.kind() == Kind::Map => {
                fill_from(cursor, skip, out, |start| dict.pairs().flatten().skip(start).map(object))
            }
            Some(list) => fill_from(cursor, skip, out, |start| {
                (start..).map_while(move |index| list.item(index)).map(object)
            }),
            None if stack::holds(*cursor) => stack::elements(cursor, self.places(), skip, out),
            None => 0,
        }
    }

    fn places(&self) -> impl Iterator<Item = Place<'g>> {
        self.frames().map(|(frame, record)| Place {
            name: &record.function.name,
            file: record.file,
            line: record.line(frame),
        })
    }

    /// Whether a dict's key is this value, by what the two hold and never by `__eq__`.
    fn is_key(&self, key: Object, wanted: Value) -> bool {
        match (key.view(), self.open(wanted).map(|wanted| (wanted, wanted.view()))) {
            (View::Text(key), Some((_, View::Text(wanted)))) => key.chars().eq(wanted.chars()),
            (View::Bytes(key), Some((_, View::Bytes(wanted)))) => key == wanted,
            (_, Some((wanted, _))) => key.is(wanted),
            (View::Bytes(key), None) => wanted.as_plain_bytes() == Some(key),
            (View::Text(key), None) => wanted.as_plain_bytes().is_some_and(|wanted| key.is(wanted)),
            _ => object(key).identity().is_some_and(|key| wanted.identity() == Some(key)),
        }
    }

    fn find(&self, within: Value, key: Value) -> Option<Object<'g>> {
        if within.raw().host == CALL {
            return match key.as_int() {
                Some(index) => self.parameter(index.try_into().ok()?)?.1,
                None => self.parameters().find(|(name, _)| self.is_key(*name, key))?.1,
            };
        }
        let (found, name) = (self.open(within)?, key.as_plain_bytes());
        match within.kind() {
            Kind::Map => name.and_then(|name| found.get(name)).or_else(|| {
                (name.is_none() || !found.has_plain_keys())
                    .then(|| found.search(|its| self.is_key(its, key)))?
            }),
            _ => found.attribute(name?),
        }
    }
}

impl Values for Event<'_> {
    #[inline]
    fn elements<'a>(
        &'a self,
        cursor: &mut Value<'a>,
        skip: usize,
        out: &mut [MaybeUninit<Value<'a>>],
    ) -> usize {
        if cursor.raw().host == CALL {
            return host::advance(cursor, skip, |start| self.fill_parameters(start, out));
        }
        self.other_elements(cursor, skip, out)
    }

    fn length(&self, value: Value, limit: usize) -> usize {
        match self.open(value).map(|found| (found, found.view())) {
            Some((_, View::Bytes(bytes))) => bytes.len(),
            Some((_, View::Text(text))) => text.chars().take(limit).map(char::len_utf8).sum(),
            Some((found, _)) => found.size(),
            None if stack::holds(value) => stack::length(value, self.places(), limit),
            None if value.raw().host == CALL => self.parameters().count(),
            None => 0,
        }
    }

    fn lookup<'a>(&'a self, map: Value<'a>, key: Value) -> Value<'a> {
        self.find(map, key).map(object).into()
    }

    fn text<'a>(&'a self, value: Value<'a>, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        match self.open(value)?.view() {
            View::Text(text) => Some(text.encode(buffer)),
            View::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    fn format<'a>(&'a self, value: Value<'a>, out: &mut Bounded) -> fmt::Result {
        match (self.open(value), value.raw().host) {
            (Some(found), _) => show::object(out, found),
            (_, CALL) => show::parameters(out, self.parameters()),
            (_, TASK) => tasks::write_name(self.thread.gil(), out, value.raw().bits),
            _ => stack::format(value, self.places(), out),
        }
    }
}
