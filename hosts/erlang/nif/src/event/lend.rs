//! Lends live terms to backends as values, and reads them where they lie.

#![allow(unsafe_code, reason = "the boundary between terms and the ABI's handles")]

use super::show;
use super::source::{Callers, Event, EventKind, MapCursor};
use super::stacks::{self, CallSite};
use super::structs::{Hidden, MASK};
use crate::enif::extent::MAX_KEY_BYTES;
use crate::enif::layout::Bits;
use crate::enif::{Term, Type};
use crate::functions::Function;
use crate::functions::frame::write_mfa;
use crate::vm::Mfa;
use std::fmt::{self, Write};
use std::ops::ControlFlow;
use tracetap_abi::raw::{TT_STABLE, tt_value};
use tracetap_abi::{Kind, Value};
use tracetap_erlang_notation::is_printable;
use tracetap_erlang_notation::values::{text_of_list, write_value};
use tracetap_host::AnyValues;
use tracetap_host::text::Bounded;
use tracetap_host::{Frame, Page, Values, advance};

/// What a handle's `bits` hold: a term; a `Function`'s address; or the term `{M, F, Arguments}`
/// or `{M, F, Arity}`.
/// In a cursor over a tuple, a map, a record or a function, `length` is how many elements have gone by.
const TERM: u16 = 1;
const FUNCTION: u16 = 2;
const INITIAL_CALL: u16 = 3;
/// A term too: the list of a call's arguments, which is never taken for a string.
const ARGUMENTS: u16 = 4;
/// A `CallSite`'s address.
const FRAME: u16 = 5;

/// A map of up to this many keys is searched for an atom, which spares the atom table's lock.
const SMALL_MAP: usize = 32;
/// Every binary of this size or more takes the same words of a heap.
const LARGE_BINARY: usize = 65;

#[inline]
fn handle<'e>(kind: Kind, host: u16, flags: u8, bits: usize) -> Value<'e> {
    // SAFETY: called only with a term of the event's, or with a function, which is never freed.
    unsafe { Value::from_raw(tt_value { kind: kind as u8, flags, host, length: 0, bits: bits as u64 }) }
}

#[inline]
pub fn local_task(task: Term) -> Value {
    handle(Kind::Task, TERM, TT_STABLE, task.raw())
}

#[inline]
pub fn function(function: &'static Function) -> Value<'static> {
    handle(Kind::Function, FUNCTION, TT_STABLE, std::ptr::from_ref(function).expose_provenance())
}

#[inline]
pub fn arguments(list: Term) -> Value {
    handle(Kind::List, ARGUMENTS, 0, list.raw())
}

pub fn frame<'e>(frame: &'static CallSite) -> Value<'e> {
    handle(Kind::Function, FRAME, TT_STABLE, std::ptr::from_ref(frame).expose_provenance())
}

pub fn initial_call(call: Term) -> Value {
    handle(Kind::Function, INITIAL_CALL, 0, call.raw())
}

#[inline(always)]
pub fn term(term: Term) -> Value {
    if let Some(number) = term.as_i64() { number.into() } else { any_term(term) }
}

#[inline(never)]
fn any_term(term: Term) -> Value {
    let live = |kind| handle(kind, TERM, 0, term.raw());
    match term.type_of() {
        Type::Integer => term.as_u64().map_or(live(Kind::Other), Value::from),
        Type::Float => term.as_f64().into(),
        Type::Atom => handle(Kind::Symbol, TERM, TT_STABLE, term.raw()),
        Type::Pid | Type::Port if term.as_local_task().is_some() => local_task(term),
        Type::Pid | Type::Port => live(Kind::Task),
        Type::Bitstring => live(Kind::Bytes),
        Type::List => live(Kind::List),
        Type::Tuple => live(Kind::Tuple),
        Type::Map => live(Kind::Map),
        Type::Fun | Type::Record | Type::Reference | Type::Unknown => live(Kind::Other),
    }
}

enum Handle<'e> {
    Term(Term<'e>),
    /// A function, and its text.
    Function(Mfa, &'static str),
    InitialCall(Term<'e>),
}

impl<'e> Event<'e> {
    #[inline(always)]
    fn open(&self, value: Value) -> Option<Handle<'e>> {
        let (tt_value { host, bits, .. }, env) = (value.raw(), self.traced.task.env);
        // SAFETY: the ABI lets a backend pass back only the handles that this event has lent.
        unsafe {
            match host {
                TERM | ARGUMENTS => Some(Handle::Term(env.adopt(bits as usize))),
                FUNCTION => {
                    let Function { mfa, frame, .. } = &*std::ptr::with_exposed_provenance(bits as usize);
                    Some(Handle::Function(*mfa, &frame.text))
                }
                FRAME => {
                    let CallSite { mfa, text, .. } = &*std::ptr::with_exposed_provenance(bits as usize);
                    Some(Handle::Function(*mfa, &text.text))
                }
                INITIAL_CALL => Some(Handle::InitialCall(env.adopt(bits as usize))),
                _ => None,
            }
        }
    }

    #[inline(always)]
    fn open_term(&self, value: Value) -> Option<Term<'e>> {
        if let Handle::Term(term) = self.open(value)? { Some(term) } else { None }
    }

    /// The module, name and arity of a function.
    fn parts(&self, value: Value) -> Option<(Term<'e>, Term<'e>, u32)> {
        let env = self.traced.task.env;
        match self.open(value)? {
            Handle::Function(mfa, _) => Some((env.lend(mfa.module), env.lend(mfa.name), mfa.arity)),
            Handle::InitialCall(call) => call.as_tuple().and_then(|[module, name, arguments]| {
                Some((
                    module,
                    name,
                    arguments.bounded_length().or(arguments.as_u64().map(|arity| arity as u32))?,
                ))
            }),
            Handle::Term(_) => None,
        }
    }

    #[inline(never)]
    fn numbered_elements<'a>(&'a self, cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) {
        let whole = *cursor;
        advance(cursor, skip, |start| match (whole.kind(), self.open_term(whole)) {
            (Kind::Tuple, Some(tuple)) => out.fill(tuple.tuple().skip(start).map(term)),
            (Kind::Map, Some(map)) if !self.is_revealed.get() && Hidden::of(map).is_some() => {
                masked_elements(map, start, out)
            }
            (Kind::Map, Some(map)) if map.map_size() > Some(SMALL_MAP) => {
                self.large_map_elements(map, start, out)
            }
            (Kind::Map, Some(map)) => {
                out.fill(map.pairs().skip(start / 2).flatten().skip(start % 2).map(term))
            }
            (Kind::Other, Some(other)) => other
                .as_record()
                .map_or(0, |record| out.fill((start..).map_while(|index| record.element(index)).map(term))),

            _ => self.parts(whole).map_or(0, |(module, name, arity)| {
                out.fill([term(module), term(name), arity.into()].into_iter().skip(start))
            }),
        })
    }

    /// Goes on from where the last page ended, if this one follows it.
    #[inline(never)]
    fn large_map_elements<'a>(&'a self, map: Term<'e>, start: usize, out: &mut Page<'_, 'a>) -> usize {
        let is_before = |cursor: &MapCursor| cursor.map == map.raw() && cursor.next <= start;
        let anew = || MapCursor { map: map.raw(), next: 0, rest: map.pairs().flatten() };
        let mut cursor = self.large_map.take().filter(is_before).unwrap_or_else(anew);
        let count = out.fill(
            cursor.rest.by_ref().skip(start - cursor.next).map(|part: Term<'e>| -> Value<'a> { term(part) }),
        );
        self.large_map.set((count > 0).then(|| MapCursor { next: start + count, ..cursor }));
        count
    }

    /// The term that a plain value stands for as a key. An atom that does not exist is no key.
    #[inline(never)]
    fn key(&self, key: Value) -> Option<Term<'e>> {
        let (env, bits) = (self.traced.task.env, key.raw().bits);
        match (self.open_term(key), key.kind()) {
            (Some(term), _) => Some(term),
            (_, Kind::Int) => Some(env.integer(bits as i64)),
            (_, Kind::Uint) => Some(env.unsigned(bits)),
            (_, Kind::Float) => env.float(f64::from_bits(bits)),
            (_, Kind::Bool) => env.any_atom(if bits == 0 { b"false" } else { b"true" }, true),
            (_, Kind::Symbol) => env.any_atom(key.as_plain_bytes()?, true),
            _ => key
                .as_plain_bytes()
                .filter(|bytes| bytes.len() <= MAX_KEY_BYTES)
                .map(|bytes| env.binary(bytes)),
        }
    }
}

/// A struct's keys and values in turn, from the one at this place.
#[inline(never)]
fn masked_elements<'a>(map: Term<'a>, start: usize, out: &mut Page<'_, 'a>) -> usize {
    let hidden = Hidden::of(map);
    let lend = |[key, value]: [Term<'a>; 2]| {
        [term(key), if hidden.is_some_and(|hidden| hidden.has(key)) { MASK.into() } else { term(value) }]
    };
    out.fill(map.pairs().skip(start / 2).flat_map(lend).skip(start % 2))
}

/// The value beside the atom of this name.
#[inline(never)]
fn named<'e>(mut pairs: impl Iterator<Item = [Term<'e>; 2]>, name: &[u8]) -> Option<Term<'e>> {
    let buffer = &mut [0; 1024];
    pairs
        .find(|[key, _]| key.atom_name(buffer).is_some_and(|its| its.as_bytes() == name))
        .map(|[_, value]| value)
}

#[inline(never)]
fn write_call(out: &mut Bounded, (module, name, arity): (Term, Term, u32)) -> fmt::Result {
    let buffers = &mut [[0; 1024]; 2];
    let [for_module, for_name] = buffers;
    write_mfa(
        out,
        module.atom_name(for_module).unwrap_or("?"),
        name.atom_name(for_name).unwrap_or("?"),
        arity,
    )
}

/// The next element of a list, and whether it is an improper tail. `rest` is `None` past the end.
#[inline(always)]
fn step<'e>(rest: &mut Option<Term<'e>>) -> Option<(Term<'e>, bool)> {
    let list = rest.take().filter(|list| !list.is_empty_list())?;
    let Some((head, tail)) = list.cell() else { return Some((list, true)) };
    *rest = Some(tail);
    Some((head, false))
}

#[inline(always)]
fn list_elements<'a>(list: Term<'a>, cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) {
    let mut rest = Some(list);
    (0..skip).all(|_| step(&mut rest).is_some());
    let elements = std::iter::from_fn(|| step(&mut rest));
    out.fill(elements.map(|(element, is_tail)| if is_tail { any_tail(element) } else { term(element) }));
    *cursor = rest.map_or(Value::NONE, |rest| handle(Kind::List, TERM, 0, rest.raw()));
}

#[cold]
fn any_tail(tail: Term) -> Value {
    term(tail).tail()
}

impl Values for Event<'_> {
    #[inline(always)]
    fn elements<'a>(&'a self, cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) {
        match self.open_term(*cursor) {
            Some(list) if cursor.kind() == Kind::List => list_elements(list, cursor, skip, out),
            _ => self.numbered_elements(cursor, skip, out),
        }
    }

    fn length(&self, value: Value, limit: usize) -> usize {
        let Some(term) = self.open_term(value) else { return 3 };
        match value.kind() {
            Kind::List => term.list().take(limit).count(),
            Kind::Tuple => term.tuple().len(),
            Kind::Map => term.map_size().unwrap_or(0),
            Kind::Bytes => term.bits().map_or(0, Bits::byte_size),
            _ => term.atom_name(&mut [0; 1024]).map_or(0, str::len),
        }
    }

    fn lookup<'a>(&'a self, map: Value<'a>, key: Value) -> Value<'a> {
        let name = key.as_plain_bytes().filter(|_| key.kind() == Kind::Symbol);
        let found = self.open_term(map).and_then(|whole| match (whole.map_size(), name) {
            (Some(..=SMALL_MAP), Some(name)) => named(whole.pairs(), name),
            (Some(_), _) => whole.get(self.key(key).filter(|key| key.is_small_key())?),
            (None, Some(name)) if whole.as_record()?.len() <= SMALL_MAP => {
                named(whole.as_record()?.fields(), name)
            }
            (None, _) => whole.as_record()?.get(self.key(key)?),
        });
        found.map_or(Value::NONE, term)
    }

    fn text<'a>(&'a self, value: Value<'a>, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let term = self.open_term(value)?;
        let mut length = 0;
        let mut put = |character: char| {
            let room = buffer.get_mut(length..length + character.len_utf8());
            room.map(|room| length += character.encode_utf8(room).len()).is_some()
        };
        match value.kind() {
            Kind::Bytes => return term.bits()?.start(buffer),
            Kind::Symbol => _ = term.atom_name(&mut [0; 1024])?.chars().all(put),
            Kind::List if value.raw().host == TERM => {
                let mut rest = Some(term);
                while let Some((element, is_tail)) = step(&mut rest) {
                    let character = char::from_u32(element.as_u64()?.try_into().ok()?);
                    if !put(character.filter(|character| !is_tail && is_printable(*character))?) {
                        break;
                    }
                }
            }
            _ => return None,
        }
        Some(&buffer[..length])
    }

    fn format<'a>(&'a self, value: Value<'a>, out: &mut Bounded) -> fmt::Result {
        match self.open(value) {
            Some(Handle::Term(list)) if value.raw().host == ARGUMENTS => {
                show::arguments(out, list, self.is_revealed.get())
            }
            Some(Handle::Term(term)) => show::term(out, term, self.is_revealed.get()),
            Some(Handle::Function(_, text)) => out.write_str(text),

            _ => self.parts(value).map_or(Ok(()), |call| write_call(out, call)),
        }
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

    fn walk_stack(&self, _: u32, visit: &mut dyn FnMut(&Frame) -> ControlFlow<()>) -> ControlFlow<()> {
        let EventKind::Call(function, _) = self.what else { return ControlFlow::Continue(()) };
        visit(&function.frame.lend())?;
        match self.callers {
            Callers::None => ControlFlow::Continue(()),
            Callers::Stack(stack) => stacks::walk(stack, |site| visit(&site.text.lend())),
            Callers::Spec(result) => stacks::walk_trace(result.stack(), visit),
        }
    }

    fn task_of(&self, value: Value) -> Option<u64> {
        value.identity().filter(|_| value.kind() == Kind::Task).map(|[_, task]| task)
    }

    fn has_own_digests(&self) -> bool {
        true
    }

    fn digest(&self, value: Value) -> Option<u64> {
        self.open_term(value).map_or(Some(value.raw().bits), Term::digest)
    }

    fn memory(&self, value: Value) -> Option<u64> {
        match value.as_plain_bytes().filter(|_| value.kind() != Kind::Symbol) {
            Some(bytes) => self.traced.task.env.binary(&bytes[..bytes.len().min(LARGE_BINARY)]).words(),
            None => self.key(value)?.words(),
        }
    }
}
