//! Lends a recorded event to backends as its host did, and notes where they ask for what it lacks.

#![allow(unsafe_code, reason = "the boundary between recorded values and the ABI's handles")]

use crate::recorded;
use crate::recorded::Shape;
use crate::writer::Event;
use std::cell::Cell;
use std::ffi::CStr;
use std::fmt;
use std::ops::ControlFlow;
use tracetap_abi::Frame;
use tracetap_abi::Kind;
use tracetap_abi::Role;
use tracetap_abi::Value;
use tracetap_abi::raw::tt_value;
use tracetap_erlang_notation::elixir::split_function;
use tracetap_erlang_notation::is_printable;
use tracetap_erlang_notation::values::{text_of_list, write_value};
use tracetap_format::stack;
use tracetap_format::value as format;
use tracetap_format::value::Mark;
use tracetap_format::value::Name;
use tracetap_format::value::Stored;
use tracetap_host as host;
use tracetap_host::AnyValues;
use tracetap_host::Page;
use tracetap_host::Source;
use tracetap_host::Values;
use tracetap_host::advance;
use tracetap_host::notation::Collection;
use tracetap_host::text::Bounded;
use tracetap_host::text::CUT;
use xxhash_rust::xxh3::xxh3_64;

/// A handle's `bits` hold where its value lies in the event's bytes. In a cursor, `length` is how many elements have gone by.
const VALUE: u16 = 1;
/// The same, for a call's arguments.
const ARGUMENTS: u16 = 2;

/// What a backend has asked for in vain.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Unrecorded {
    Arguments,
    Cut,
    Stack,
    Caller,
    Insides,
    Memory,
}

impl Unrecorded {
    const ALL: [Self; 6] =
        [Self::Arguments, Self::Cut, Self::Stack, Self::Caller, Self::Insides, Self::Memory];

    pub fn warning(self, probe: &str) -> String {
        let what = match self {
            Self::Arguments => "arguments, which were not recorded; record without args=none",
            Self::Cut => "a value that was cut when it was recorded; record with a greater size= or depth=",
            Self::Stack => "a stack, which was not recorded; record through 'sampler every=1 stack=true'",
            Self::Caller => "the caller, which a trace does not hold",
            Self::Insides => "a part of an object or function, of which a trace holds only the text",
            Self::Memory => "the memory that a value takes, which a trace does not hold",
        };
        format!("results may differ from a live run's: first at {probe}, it has read {what}")
    }
}

pub struct RecordedValues<'a> {
    pub event: &'a Event<'a>,
    pub task: u64,
    pub level: Option<u32>,
    pub is_alias: bool,
    pub fields: &'a [&'static CStr],
    /// A bit for each [`Unrecorded`].
    pub lacks: Cell<u8>,
}

/// A task's number follows from its text, so nothing need be kept for it.
pub fn task_number(text: &str) -> u64 {
    text.parse().map_or_else(|_| hashed(text.as_bytes()), |number: i128| hashed(&number.to_le_bytes()))
}

pub fn number_of(task: format::Value) -> u64 {
    match task.decode() {
        Stored::Int(number) => hashed(&number.to_le_bytes()),
        Stored::Text(text) | Stored::Name(_, text) => task_number(text),
        _ => hashed(task.bytes()),
    }
}

fn hashed(bytes: &[u8]) -> u64 {
    xxh3_64(bytes).clamp(1, u64::MAX - 1)
}

/// Whether this is the text of one of Erlang's native records.
fn is_record(text: &str) -> bool {
    text.starts_with('#') && text.contains('{')
}

fn has_cut(value: format::Value) -> bool {
    match value.decode() {
        Stored::Mark(mark) => matches!(mark, Mark::Cut | Mark::Prefix),
        Stored::Array(mut parts) => parts.any(has_cut),
        _ => false,
    }
}

impl<'a> RecordedValues<'a> {
    /// Those that have been noted since it was last asked.
    pub fn take_lacks(&self) -> impl Iterator<Item = Unrecorded> + use<> {
        let lacks = self.lacks.take();
        Unrecorded::ALL.into_iter().filter(move |lack| lacks >> *lack as u8 & 1 == 1)
    }

    fn lack<T: Default>(&self, lack: Unrecorded) -> T {
        self.lacks.set(self.lacks.get() | 1 << lack as u8);
        T::default()
    }

    fn is_erlang(&self) -> bool {
        self.event.recording.header.notation.is_empty()
    }

    /// Where a value lies in the event's bytes.
    fn offset(&self, value: format::Value) -> u32 {
        (value.bytes().as_ptr().addr() - self.event.stored.bytes.as_ptr().addr()) as u32
    }

    fn value_at(&self, offset: u32) -> Option<format::Value<'a>> {
        format::Value::read(&mut self.event.stored.bytes.get(offset as usize..)?)
    }

    fn handle(&self, kind: Kind, host: u16, value: format::Value) -> Value<'a> {
        let bits = self.offset(value).into();
        // SAFETY: the handle holds no address.
        unsafe { Value::from_raw(tt_value { kind: kind as u8, flags: 0, host, length: 0, bits }) }
    }

    fn open(&self, value: Value) -> Option<format::Value<'a>> {
        let tt_value { host: VALUE | ARGUMENTS, bits, .. } = value.raw() else { return None };
        self.value_at(bits as u32)
    }

    fn lend(&self, value: format::Value<'a>, host: u16) -> Value<'a> {
        let kind = match Shape::of(value) {
            Shape::Other(Stored::Nothing) => return Value::NONE,
            Shape::Other(Stored::Bool(truth)) => return truth.into(),
            Shape::Other(Stored::Int(number)) if number < 0 => return (number as i64).into(),
            Shape::Other(Stored::Int(number)) => return (number as u64).into(),
            Shape::Other(Stored::Float(number)) => return number.into(),
            Shape::Other(Stored::Mark(_)) => return self.lack(Unrecorded::Cut),
            Shape::Text(text, true) => return text.into(),
            Shape::Text(..) => Kind::Text,
            Shape::Bytes(..) => Kind::Bytes,
            Shape::Collection(Collection::List, _) => Kind::List,
            Shape::Collection(Collection::Tuple, _) => Kind::Tuple,
            Shape::Collection(Collection::Map, _) => Kind::Map,
            Shape::Other(Stored::Name(Name::Symbol, _)) => Kind::Symbol,
            Shape::Other(Stored::Name(Name::Task, _)) => Kind::Task,
            Shape::Other(Stored::Name(Name::Function, _)) => Kind::Function,
            Shape::Other(Stored::Name(Name::Stack, _)) => return host::stack(self.offset(value), 0),
            Shape::Other(_) => Kind::Other,
        };
        self.handle(kind, host, value)
    }

    /// A collection's elements as far as its cut, each with whether it is a tail. The cut is noted if
    /// it is reached.
    fn parts(&self, parts: format::Values<'a>) -> impl Iterator<Item = (format::Value<'a>, bool)> {
        recorded::elements(parts)
            .take_while(|(part, _)| part.as_mark().is_none() || self.lack(Unrecorded::Cut))
    }

    /// An Erlang function's module, name and arity.
    fn function_parts(&self, text: &'a str) -> Option<[Value<'a>; 3]> {
        let (module, name, arity) = split_function(text).filter(|_| self.is_erlang())?;
        Some([Value::symbol(module), Value::symbol(name), arity.parse::<u32>().ok()?.into()])
    }

    /// By the rules of the recorded language: only Erlang tells a symbol from a text, and only Perl
    /// takes a number for its digits.
    fn is_key(&self, key: format::Value, wanted: Value) -> bool {
        if let Some(wanted) = self.open(wanted) {
            return key == wanted;
        }
        let is_symbol = wanted.kind() == Kind::Symbol;
        let is_named = |name: &[u8], as_symbol| {
            wanted.as_plain_bytes() == Some(name) && (is_symbol == as_symbol || !self.is_erlang())
        };
        match key.decode() {
            Stored::Name(Name::Symbol, name) => {
                is_named(name.as_bytes(), true)
                    || wanted.as_bool().is_some_and(|truth| name.parse() == Ok(truth))
            }
            Stored::Text(text)
                if self.event.recording.header.language == "perl" && wanted.as_int().is_some() =>
            {
                wanted.as_int().is_some_and(|number| number.to_string() == text)
            }
            Stored::Text(text) => is_named(text.as_bytes(), false),
            Stored::Bytes(bytes) => is_named(bytes, false),
            _ => wanted.identity().is_some() && self.lend(key, VALUE).identity() == wanted.identity(),
        }
    }

    /// A list of characters as UTF-8, as much of it as fits.
    fn string<'b>(&self, parts: format::Values<'a>, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        let mut length = 0;
        for (part, is_tail) in self.parts(parts) {
            let character = char::from_u32(part.as_int()?.try_into().ok()?);
            let character = character.filter(|character| !is_tail && is_printable(*character))?;
            let Some(room) = buffer.get_mut(length..length + character.len_utf8()) else { break };
            length += character.encode_utf8(room).len();
        }
        Some(&buffer[..length])
    }
}

impl Values for RecordedValues<'_> {
    fn elements<'a>(&'a self, cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) {
        let whole = *cursor;
        advance(cursor, skip, |start| match self.open(whole).map(Shape::of) {
            Some(Shape::Collection(_, parts)) => {
                let lend = |(part, is_tail)| match self.lend(part, VALUE) {
                    element if is_tail => element.tail(),
                    element => element,
                };
                out.fill(self.parts(parts).skip(start).map(lend))
            }

            Some(Shape::Other(Stored::Name(Name::Function, text))) => match self.function_parts(text) {
                Some(parts) => out.fill(parts.into_iter().skip(start)),
                None => self.lack(Unrecorded::Insides),
            },
            Some(Shape::Other(Stored::Name(Name::Other, text))) if self.is_erlang() && is_record(text) => {
                self.lack(Unrecorded::Insides)
            }
            _ => 0,
        })
    }

    fn length(&self, value: Value, limit: usize) -> usize {
        let (length, is_whole) = match self.open(value).map(Shape::of) {
            Some(Shape::Collection(Collection::Map, parts)) => {
                return self.parts(parts).step_by(2).take(limit).count();
            }
            Some(Shape::Collection(_, parts)) => {
                return self.parts(parts).take(limit).filter(|(_, is_tail)| !is_tail).count();
            }
            Some(Shape::Text(text, is_whole)) => (text.len(), is_whole),
            Some(Shape::Bytes(bytes, is_whole)) => (bytes.len(), is_whole),
            Some(Shape::Other(Stored::Name(Name::Symbol, name))) => (name.len(), true),

            Some(Shape::Other(Stored::Name(Name::Function, _))) if self.is_erlang() => (3, true),
            _ => (0, true),
        };
        if !is_whole && length < limit {
            self.lack::<()>(Unrecorded::Cut);
        }
        length
    }

    fn lookup<'a>(&'a self, map: Value<'a>, key: Value) -> Value<'a> {
        let mut parts = match self.open(map).map(Shape::of) {
            Some(Shape::Collection(Collection::Map, parts)) => self.parts(parts).map(|(part, _)| part),
            Some(Shape::Other(Stored::Name(Name::Other, text))) if !self.is_erlang() || is_record(text) => {
                return self.lack(Unrecorded::Insides);
            }
            _ => return Value::NONE,
        };
        let mut pairs = std::iter::from_fn(|| Some((parts.next()?, parts.next()?)));
        // Where a call's arguments are a map, they answer to their places as well as their names.
        let found = match key.as_uint().filter(|_| map.raw().host == ARGUMENTS) {
            Some(place) => pairs.nth(place as usize),
            None => pairs.find(|(its, _)| self.is_key(*its, key)),
        };
        found.map_or(Value::NONE, |(_, value)| self.lend(value, VALUE))
    }

    fn text<'a>(&'a self, value: Value<'a>, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let (bytes, is_whole) = match Shape::of(self.open(value)?) {
            Shape::Text(text, is_whole) => (text.as_bytes(), is_whole),
            Shape::Bytes(bytes, is_whole) => (bytes, is_whole),
            Shape::Other(Stored::Name(Name::Symbol, name)) => (name.as_bytes(), true),
            Shape::Collection(Collection::List, parts) if self.is_erlang() && value.raw().host == VALUE => {
                return self.string(parts, buffer);
            }
            _ => return None,
        };
        if !is_whole {
            self.lack::<()>(Unrecorded::Cut);
        }
        Some(bytes)
    }

    fn format<'a>(&'a self, value: Value<'a>, out: &mut Bounded) -> fmt::Result {
        let Some(stored) = self.open(value) else { return Ok(()) };
        // A text that does not fit was cut here before its recorded cut could show.
        recorded::write(out, stored, &self.event.recording.header.notation, value.raw().host == ARGUMENTS)?;
        if has_cut(stored) || stored.as_text().is_some_and(|name| name.len() > 1000 && name.ends_with(CUT)) {
            self.lack::<()>(Unrecorded::Cut);
        }
        Ok(())
    }

    fn write_by_parts<'a>(
        &self,
        values: AnyValues<'a>,
        value: Value<'a>,
        is_arguments: bool,
        out: &mut Bounded,
    ) -> fmt::Result {
        if self.is_erlang() {
            write_value(out, &values, value, is_arguments, out.room())
        } else {
            values.write_in(&self.event.recording.header.notation, value, out)
        }
    }

    fn text_of_list<'a>(&self, values: AnyValues<'a>, list: Value<'a>, buffer: &mut [u8]) -> Option<usize> {
        self.is_erlang().then(|| text_of_list(&values, list, buffer))?
    }

    fn walk_stack(&self, offset: u32, visit: &mut dyn FnMut(&Frame) -> ControlFlow<()>) -> ControlFlow<()> {
        let (mut frames, is_cut) =
            stack::frames(self.value_at(offset).and_then(format::Value::as_text).unwrap_or_default());
        frames.try_for_each(|frame| visit(&frame))?;
        if is_cut { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn memory(&self, _: Value) -> Option<u64> {
        self.lack(Unrecorded::Memory)
    }
}

impl Source for RecordedValues<'_> {
    fn task_id(&self) -> u64 {
        self.task
    }

    fn task(&self) -> Value<'_> {
        self.lend(self.event.task, VALUE)
    }

    fn argument(&self, index: usize) -> Value<'_> {
        match self.event.arguments().nth(index) {
            Some(("args", value)) if self.event.probe.role == Role::Entry => self.lend(value, ARGUMENTS),
            Some((_, value)) => self.lend(value, VALUE),
            None => self.lack(Unrecorded::Arguments),
        }
    }

    fn field_count(&self) -> usize {
        self.fields.len()
    }

    fn field(&self, index: usize) -> Option<(&'static CStr, Value<'_>)> {
        Some((self.fields.get(index)?, self.lend(self.event.fields().nth(index)?.1, VALUE)))
    }

    fn time(&self) -> Option<u64> {
        Some(self.event.recording.header.start_time.saturating_add(self.event.elapsed))
    }

    fn weight(&self) -> f64 {
        self.event.weight
    }

    fn is_alias(&self) -> bool {
        self.is_alias
    }

    fn level(&self) -> Option<u32> {
        self.level
    }

    fn caller(&self) -> Value<'_> {
        self.lack(Unrecorded::Caller)
    }

    fn stack(&self, frames: u32) -> Value<'_> {
        match self.event.fields().find(|(name, _)| *name == "stack").map(|(_, stack)| (stack, stack.decode()))
        {
            Some((stack, Stored::Name(Name::Stack, _))) => host::stack(self.offset(stack), frames),
            Some((_, Stored::Nothing)) => Value::NONE,
            _ => self.lack(Unrecorded::Stack),
        }
    }
}
