//! Lends live objects to backends as values, and reads them where they lie.

#![allow(unsafe_code, reason = "the boundary between objects and the ABI's handles")]

use super::{Event, EventKind, caller, show};
use crate::python::unwinding::Unwinding;
use crate::python::{Dict, Object, View, hash};
use crate::tasks::numbers;
use std::fmt::Write;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fmt, iter, ptr};
use tracetap_abi::raw::tt_value;
use tracetap_abi::{Kind, Value};
use tracetap_host as host;
use tracetap_host::text::{Bounded, CUT, write_escaped};
use tracetap_host::{Frame, Page, Values};

// What a handle's `bits` hold. In a cursor, `length` is how many elements have gone by; but in
// a dict's it is twice the position, and one more between a key and its value.
const OBJECT: u16 = 1;
/// Nothing: it is the parameters of the thread's innermost frame.
const CALL: u16 = 2;
/// The number of a task that is no thread.
const TASK: u16 = 3;
/// The address of a `Name`.
pub(super) const FUNCTION: u16 = 4;
/// Nothing: it is the variables of the innermost frame that have values.
const VARIABLES: u16 = 5;
/// Nothing: it is what is known of the arguments of a function in C.
const C_CALL: u16 = 6;

/// In the cursor of a dict whose other keys are out of reach. One last key and value say that it is cut.
const GIVEN_UP: u32 = u32::MAX - 3;

const TOO_COSTLY: &str =
    "some values are cut or missing: a huge dict, set or text would have taken too long to search";
static HAS_WARNED: AtomicBool = AtomicBool::new(false);

pub const PARAMETERS: Value = handle(Kind::Map, CALL, 0);
pub const LOCALS: Value = handle(Kind::Map, VARIABLES, 0);
pub const C_ARGUMENTS: Value = handle(Kind::Tuple, C_CALL, 0);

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
        View::BigInt(number) => number.as_unsigned().map_or(live(Kind::Other), Value::from),
        View::Other => live(Kind::Other),
    }
}

#[cold]
fn warn_of_cut() {
    if !HAS_WARNED.swap(true, Relaxed) {
        host::warn_all(TOO_COSTLY);
    }
}

/// There may be new tracers, which have not been warned.
pub fn forget_warning() {
    HAS_WARNED.store(false, Relaxed);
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

    /// Makes one read, and warns the tracers if that has run out of budget.
    #[inline(always)]
    fn read<T>(&self, read: impl FnOnce() -> T) -> T {
        self.budget.renew();
        let result = read();
        if self.budget.has_run_out() {
            warn_of_cut();
        }
        result
    }

    #[inline]
    fn parameter(&self, index: usize) -> Option<(Object<'g>, Option<Object<'g>>)> {
        self.thread.frame()?.parameter(index)
    }

    fn parameters(&self) -> impl Iterator<Item = (Object<'g>, Option<Object<'g>>)> {
        (0..).map_while(|index| self.parameter(index))
    }

    fn locals(&self) -> impl Iterator<Item = (Object<'g>, Option<Object<'g>>)> {
        let all = (0..).map_while(|index| self.budget.spend(1).and(self.thread.frame()?.variable(index)));
        all.filter(|(_, value)| value.is_some())
    }

    fn c_arguments(&self) -> impl Iterator<Item = Object<'g>> {
        let known = if let EventKind::CCall(_, _, known) = self.about { *known } else { [None; 2] };
        known.into_iter().flatten()
    }

    /// One that has no instance yet is its class's name.
    #[cold]
    pub(super) fn lend_exception(&self, unwinding: Unwinding) -> Value<'g> {
        // SAFETY: an event ends before its hook does.
        let found = unsafe { unwinding.exception(self.thread.gil()) };
        let bare = |class: &'g [u8]| str::from_utf8(class).ok()?.rsplit('.').next().map(Value::symbol);
        found.and_then(|found| found.class_name().map_or(Some(object(found)), bare)).into()
    }

    /// Their names and values in turn, from the one at this place.
    #[inline(always)]
    fn fill_parameters<'a>(&'a self, start: usize, out: &mut Page<'_, 'a>) -> usize {
        let Some(frame) = self.thread.frame() else { return 0 };
        out.fill((start..).map_while(|place| {
            let (name, value) = frame.parameter(place / 2)?;
            let ascii = || name.as_text().and_then(|name| name.as_ascii());
            Some(match place % 2 {
                0 => ascii().map_or_else(|| object(name), Value::text),
                _ => value.map(object).into(),
            })
        }))
    }

    #[inline(never)]
    fn other_elements<'a>(&'a self, cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) {
        match self.open(*cursor).map(|found| (found, Dict::of(found))) {
            Some((_, Some(dict))) => {
                let mut raw = cursor.raw();
                self.read(|| self.fill_pairs(dict, &mut raw.length, skip, out));
                // SAFETY: it is the same handle, and a live one, whose `length` is ours.
                *cursor = unsafe { Value::from_raw(raw) };
            }
            Some((list, None)) => host::advance(cursor, skip, |start| {
                out.fill((start..).map_while(|index| list.item(index)).map(object))
            }),
            None if cursor.raw().host == VARIABLES => host::advance(cursor, skip, |start| {
                let pairs = self.locals().flat_map(|(name, value)| [object(name), value.map(object).into()]);
                self.read(|| out.fill(pairs.skip(start)))
            }),
            None if cursor.raw().host == C_CALL => {
                host::advance(cursor, skip, |start| out.fill(self.c_arguments().skip(start).map(object)))
            }
            None => caller::elements(cursor, skip, out),
        }
    }

    /// A dict's keys and values in turn, from the `place` that its cursor holds.
    fn fill_pairs<'a>(&'a self, dict: Dict<'g>, place: &mut u32, skip: usize, out: &mut Page<'_, 'a>) {
        let given_up_or_end = || if self.budget.has_run_out() { GIVEN_UP } else { u32::MAX };
        let place_at = |position: usize, half| {
            u32::try_from(2 * position + half).map_or(GIVEN_UP, |place| place.min(GIVEN_UP))
        };
        if skip > 0 {
            let (mut position, halves) = (*place as usize / 2, skip.saturating_add(*place as usize % 2));
            let is_there = *place < GIVEN_UP && dict.skip(&mut position, halves / 2, &self.budget).is_some();
            *place = if is_there { place_at(position, halves % 2) } else { u32::MAX };
        }
        let elements = iter::from_fn(|| {
            let (mut position, half) = (*place as usize / 2, *place as usize % 2);
            if *place < GIVEN_UP {
                if let Some(pair) = dict.next(&mut position, &self.budget) {
                    *place = place_at(position - 1, half + 1);
                    return Some(object(pair[half]));
                }
                *place = if half == 0 { given_up_or_end() } else { u32::MAX };
            }
            (*place - GIVEN_UP < 2).then(|| {
                *place += 1;
                Value::symbol(CUT)
            })
        });
        out.fill(elements);
    }

    /// Whether a dict's key is this value, by what the two hold and never by `__eq__`.
    fn is_key(&self, key: Object, wanted: Value) -> bool {
        let budget = &self.budget;
        match (key.view(), self.open(wanted).map(|wanted| (wanted, wanted.view()))) {
            (View::Text(key), Some((_, View::Text(wanted)))) => key.equals(wanted, budget),
            (View::Bytes(key), Some((_, View::Bytes(wanted)))) => budget.equal(key, wanted),
            (_, Some((wanted, _))) => key.is(wanted),
            (View::Bytes(key), None) => {
                wanted.as_plain_bytes().is_some_and(|wanted| budget.equal(key, wanted))
            }
            (View::Text(key), None) => {
                wanted.as_plain_bytes().is_some_and(|wanted| key.matches(wanted, budget))
            }
            _ => object(key).identity().is_some_and(|key| wanted.identity() == Some(key)),
        }
    }

    /// The hash of every key that could be this value, if that is known without running the program's code.
    fn hash(&self, key: Value) -> Option<isize> {
        match (self.open(key).map(Object::view), key.as_plain_bytes()) {
            (Some(View::Text(text)), _) => hash::of_bytes(text.bytes, &self.budget),
            (Some(View::Bytes(bytes)), _) => hash::of_bytes(bytes, &self.budget),
            // A plain text finds both a `str` and `bytes`, whose hashes differ beyond ASCII.
            (_, Some(name)) if key.kind() != Kind::Symbol => {
                hash::of_bytes(name, &self.budget).filter(|_| name.is_ascii())
            }
            _ => key.as_int().map(i128::from).or(key.as_uint().map(i128::from)).map(hash::of_int),
        }
    }

    fn find(&self, within: Value, key: Value) -> Option<Object<'g>> {
        if within.raw().host == CALL {
            let mut parameters = self.parameters().take_while(|_| self.budget.spend(1).is_some());
            return match key.as_int() {
                Some(index) => self.parameter(index.try_into().ok()?)?.1,
                None => parameters.find(|(name, _)| self.is_key(*name, key))?.1,
            };
        }
        if within.raw().host == VARIABLES {
            return self.locals().find(|(name, _)| self.is_key(*name, key))?.1;
        }
        let found = self.open(within)?;
        let Some(dict) = Dict::of(found) else {
            return found.find_attribute(key.as_plain_bytes()?, &self.budget);
        };
        let table = dict.table()?;
        match (table.has_plain_keys(), key.as_plain_bytes()) {
            (true, Some(name)) => table.get(name, &self.budget),
            (true, None) => table.get_text(self.open(key)?.as_text()?, &self.budget),
            (false, _) => table.find(&self.budget, || self.hash(key), |its| self.is_key(its, key)),
        }
    }
}

impl Values for Event<'_> {
    #[inline]
    fn elements<'a>(&'a self, cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) {
        if cursor.raw().host == CALL {
            return host::advance(cursor, skip, |start| self.fill_parameters(start, out));
        }
        self.other_elements(cursor, skip, out)
    }

    fn length(&self, value: Value, limit: usize) -> usize {
        match self.open(value).map(|found| (found, found.view())) {
            Some((_, View::Bytes(bytes))) => bytes.len(),
            Some((_, View::Text(text))) => {
                self.read(|| text.utf8_length(limit, &self.budget)).unwrap_or(limit)
            }
            Some((found, _)) => found.size(),
            None if value.raw().host == FUNCTION => 2,
            None if value.raw().host == VARIABLES => self.read(|| self.locals().count()),
            None if value.raw().host == C_CALL => self.c_arguments().count(),
            None if value.raw().host == CALL => {
                self.thread.frame().map_or(0, |frame| frame.code().parameter_count())
            }
            None => 0,
        }
    }

    fn lookup<'a>(&'a self, map: Value<'a>, key: Value) -> Value<'a> {
        self.read(|| self.find(map, key)).map(object).into()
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
            (Some(found), _) => self.read(|| show::object(out, found, &self.budget)),
            (_, CALL) => self.read(|| show::parameters(out, self.parameters(), &self.budget)),
            (_, VARIABLES) => self.read(|| show::parameters(out, self.locals(), &self.budget)),
            (_, C_CALL) => self.read(|| show::arguments(out, self.c_arguments(), &self.budget)),
            (_, TASK) => numbers::with_name(self.thread.gil(), value.raw().bits, |name| {
                write_escaped(out, name.as_bytes())
            }),
            _ => caller::open(value).map_or(Ok(()), |name| write!(out, "{name}")),
        }
    }

    fn notation(&self) -> &str {
        show::WORDS
    }

    fn task_of(&self, value: Value) -> Option<u64> {
        value.as_uint().filter(|number| *number == self.task && numbers::is_thread(*number))
    }

    fn walk_stack(&self, _: u32, visit: &mut dyn FnMut(&Frame) -> ControlFlow<()>) -> ControlFlow<()> {
        if let EventKind::CCall(function, ..) = self.about {
            visit(&Frame::new(function.name.module, ":", function.name.function))?;
        }
        self.frames().try_for_each(|(frame, record)| {
            let function = Frame::new(record.function.name.module, ":", record.function.name.function);
            visit(&function.at(record.file, record.line(frame).unwrap_or(0)))
        })
    }
}
