//! Lends made-up events to the core, as a VM's host does: numbers and an argument's own text are plain,
//! and all else is a handle.

#![allow(unsafe_code, reason = "the boundary between terms and the ABI's handles")]

use super::events::Event;
use super::term::NOTATION;
use super::term::Term;
use std::fmt;
use std::ptr;
use std::sync::LazyLock;
use tracetap_abi::Kind;
use tracetap_abi::Value;
use tracetap_abi::raw::TT_STABLE;
use tracetap_abi::raw::tt_value;
use tracetap_erlang_notation::values::{text_of_list, write_value};
use tracetap_host::AnyValues;
use tracetap_host::Page;
use tracetap_host::Source;
use tracetap_host::Values;
use tracetap_host::advance;
use tracetap_host::notation::Notation;
use tracetap_host::text::Bounded;

static WORDS: LazyLock<Notation> = LazyLock::new(|| Notation::parse(NOTATION).expect("it has every word"));

/// Oversees what one event lends. The unit does nothing.
pub trait ValueObserver {
    /// What marks the event's handles; never 0.
    fn mark(&self) -> u16 {
        1
    }

    /// Where the backend is to find this text.
    fn place<'a>(&'a self, text: &'a [u8]) -> &'a [u8] {
        text
    }

    /// The backend has passed back a handle with another event's mark.
    fn saw_stale(&self) {}
}

impl ValueObserver for () {}

/// A handle's `bits` are its term's address. In a cursor, `length` is how many elements have gone by.
pub struct EventValues<'a, L> {
    pub event: &'a Event,
    pub task_id: u64,
    pub time: Option<u64>,
    pub observer: &'a L,
}

impl<L: ValueObserver> EventValues<'_, L> {
    fn lend(&self, term: &'static Term) -> Value<'_> {
        let kind = match term {
            Term::None => return Value::NONE,
            Term::Bool(truth) => return (*truth).into(),
            Term::Int(number) => return i64::try_from(*number).map_or((*number as u64).into(), Value::from),
            Term::Float(number) => return (*number).into(),
            Term::Tail(term) => return self.lend(term).tail(),
            Term::Text(kind, _) | Term::Parts(kind, _) => *kind,
        };
        let is_stable = matches!(kind, Kind::Symbol | Kind::Task | Kind::Function);
        let (flags, host) = if is_stable { (TT_STABLE, 1) } else { (0, self.observer.mark()) };
        let bits = ptr::from_ref(term).expose_provenance() as u64;
        // SAFETY: terms are never freed.
        unsafe { Value::from_raw(tt_value { kind: kind as u8, flags, host, length: 0, bits }) }
    }

    fn open(&self, value: Value) -> &'static Term {
        let tt_value { flags, host, bits, .. } = value.raw();
        if host == 0 {
            return &Term::None;
        }
        if flags & TT_STABLE == 0 && host != self.observer.mark() {
            self.observer.saw_stale();
        }
        // SAFETY: the ABI lets a backend pass back only the handles that `lend` has made.
        unsafe { &*ptr::with_exposed_provenance(bits as usize) }
    }

    fn is_key(&self, term: &'static Term, key: Value) -> bool {
        match (term, key.as_plain_bytes()) {
            (Term::Text(kind, text), Some(wanted)) => *kind == key.kind() && text == wanted,
            _ => (self.lend(term).kind(), self.lend(term).raw().bits) == (key.kind(), key.raw().bits),
        }
    }
}

fn words(term: &Term) -> u64 {
    match term {
        Term::Text(Kind::Text | Kind::Bytes, text) => 2 + text.len().div_ceil(8) as u64,
        Term::Parts(_, parts) => parts.iter().map(|part| 1 + words(part)).sum::<u64>() + 1,
        _ => 0,
    }
}

impl<L: ValueObserver> Values for EventValues<'_, L> {
    fn elements<'a>(&'a self, cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) {
        let parts = self.open(*cursor).parts();
        advance(cursor, skip, |start| out.fill(parts.iter().skip(start).map(|part| self.lend(part))));
    }

    fn length(&self, value: Value, _limit: usize) -> usize {
        match self.open(value) {
            Term::Text(Kind::Text | Kind::Bytes | Kind::Symbol, text) => text.len(),
            Term::Parts(Kind::Map, parts) => parts.len() / 2,
            term => term.parts().iter().filter(|part| !matches!(part, Term::Tail(_))).count(),
        }
    }

    fn lookup<'a>(&'a self, map: Value<'a>, key: Value) -> Value<'a> {
        let Term::Parts(Kind::Map, parts) = self.open(map) else { return Value::NONE };
        let pair = parts.as_chunks().0.iter().find(|[its, _]| self.is_key(its, key));
        pair.map_or(Value::NONE, |[_, value]| self.lend(value))
    }

    fn text<'a>(&'a self, value: Value<'a>, _buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let Term::Text(Kind::Text | Kind::Bytes | Kind::Symbol, text) = self.open(value) else { return None };
        Some(self.observer.place(text))
    }

    fn format<'a>(&'a self, value: Value<'a>, out: &mut Bounded) -> fmt::Result {
        self.open(value).write(out, &WORDS)
    }

    fn write_by_parts<'a>(
        &self,
        values: AnyValues<'a>,
        value: Value<'a>,
        is_arguments: bool,
        out: &mut Bounded,
    ) -> fmt::Result {
        write_value(out, &values, value, is_arguments, out.room())
    }

    fn text_of_list<'a>(&self, values: AnyValues<'a>, list: Value<'a>, buffer: &mut [u8]) -> Option<usize> {
        text_of_list(&values, list, buffer)
    }

    fn memory(&self, value: Value) -> Option<u64> {
        Some(words(self.open(value)))
    }
}

impl<L: ValueObserver> Source for EventValues<'_, L> {
    fn task_id(&self) -> u64 {
        self.task_id
    }

    fn task(&self) -> Value<'_> {
        self.lend(self.event.task)
    }

    fn argument(&self, index: usize) -> Value<'_> {
        match self.event.arguments[index] {
            Term::Text(Kind::Text, text) => Value::text(self.observer.place(text)),
            term => self.lend(term),
        }
    }

    fn time(&self) -> Option<u64> {
        self.time
    }

    fn level(&self) -> Option<u32> {
        self.event.level
    }

    fn caller(&self) -> Value<'_> {
        self.lend(self.event.caller)
    }

    fn stack(&self, _frames: u32) -> Value<'_> {
        self.lend(self.event.stack)
    }
}
