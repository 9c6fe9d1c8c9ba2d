//! Reads and writes variables.
//!
//! What outlives its event is *held* in words: a tag, and then a number or the bytes of a text.
//! Zero and the empty string are held as nothing at all, so assigning them frees an entry.

use super::data::{Datum, Scalar, Text};
use super::frame::{Frame, Outcome};
use super::numbers::{self, Number};
use super::{Firing, Loss};
use crate::program::NumberUpdate;
use crate::program::{Dynamic, Storage, Unset, Update};
use crate::record::Fault;
use crate::types::Type;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::Kind;
use tracetap_abi::Value;

const NOTHING: u64 = 0;
const SIGNED: u64 = 1;
const UNSIGNED: u64 = 2;
const UNKNOWN: u64 = 3;
const FLOAT: u64 = 4;
/// A text's tag is this plus its length.
const TEXT: u64 = 5;

/// Where a dynamic variable's key has its task; 0 in a global's.
pub(super) const OWNER: usize = 1;

/// The most words that a value is held in.
pub(crate) fn held_words(string_bytes: usize) -> usize {
    1 + string_bytes.div_ceil(8)
}

pub(super) fn pack(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.chunks(8).map(|chunk| {
        let mut word = [0; 8];
        word[..chunk.len()].copy_from_slice(chunk);
        u64::from_ne_bytes(word)
    })
}

pub(super) fn unpack(words: impl Iterator<Item = u64>, length: usize, out: &mut Vec<u8>) {
    let end = out.len() + length;
    words.take(length.div_ceil(8)).for_each(|word| out.extend(word.to_ne_bytes()));
    out.truncate(end);
}

fn hold(scalar: &Scalar, strings: &[u8], words: &mut Vec<u64>) {
    match *scalar {
        Scalar::Signed(0) | Scalar::Float(0.0) => {}
        Scalar::Float(number) => words.extend([FLOAT, number.to_bits()]),
        Scalar::Signed(number) => words.extend([SIGNED, number as u64]),
        Scalar::Unsigned(number) => words.extend([UNSIGNED, number]),
        Scalar::Unknown => words.push(UNKNOWN),
        Scalar::Text(text) => {
            let bytes = text.bytes(strings);
            words.extend(
                (!bytes.is_empty()).then_some(TEXT + bytes.len() as u64).into_iter().chain(pack(bytes)),
            );
        }
    }
}

/// The value that some words hold, unless that is nothing.
fn release<'a>(mut words: impl Iterator<Item = u64>, strings: &mut Vec<u8>) -> Option<Datum<'a>> {
    Some(Datum::Value(match words.next()? {
        NOTHING => return None,
        SIGNED => (words.next()? as i64).into(),
        UNSIGNED => words.next()?.into(),
        UNKNOWN => Value::NONE,
        FLOAT => f64::from_bits(words.next()?).into(),
        tag => {
            let start = strings.len();
            unpack(words, (tag - TEXT) as usize, strings);
            return Some(Datum::Made(start, strings.len()));
        }
    }))
}

impl Update {
    /// The new value, or `None` for a division by zero.
    #[inline]
    fn apply(&self, old: i64, operand: i64) -> Option<i64> {
        let ty = self.operation_type;
        self.operator.apply(ty, ty.wrap(old), ty.wrap(operand)).map(|new| self.variable_type.wrap(new))
    }
}

impl<'a, F: Firing<'a>> Frame<'a, '_, F> {
    /// The task's words from `first` on. A task gets them when it first has something to keep.
    #[inline]
    pub fn task_words(&mut self, first: usize, create: bool) -> Option<&'a [Cell<u64>]> {
        if self.task_state.is_none() {
            self.task_state = self.firing.task_state(create);
        }
        self.task_state?.get(first..)
    }

    #[inline]
    pub fn load_int(&mut self, place: &'a Storage) -> Outcome<i64> {
        Ok(match *place {
            Storage::GlobalInt(slot) => self.runtime.globals[slot].load(Relaxed),
            Storage::LocalInt(slot) => self.scratch.local_ints[slot],
            Storage::TaskInt(slot) => self.task_words(slot, false).map_or(0, |words| words[0].get() as i64),
            _ => {
                let number = self.load_number(place)?;
                self.or_fault(numbers::truncated(number))?
            }
        })
    }

    #[inline]
    pub fn store_int(&mut self, place: &'a Storage, number: i64) -> Outcome<()> {
        match *place {
            // Relaxed: D promises no order between variables.
            Storage::GlobalInt(slot) => self.runtime.globals[slot].store(number, Relaxed),
            Storage::LocalInt(slot) => self.scratch.local_ints[slot] = number,
            Storage::TaskInt(slot) => {
                if let Some(words) = self.task_words(slot, number != 0) {
                    words[0].set(number as u64);
                }
            }
            _ => self.store_data(place, Datum::Value(number.into()))?,
        }
        Ok(())
    }

    #[inline(never)]
    pub fn update(&mut self, update: &'a Update) -> Outcome<i64> {
        let operand = self.int(&update.operand)?;
        let Some(first) = update.apply(0, operand) else { return self.fault(Fault::DivideByZero, 0) };
        // Whether it divides by zero depends on the operand alone.
        let next = |old| update.apply(old, operand).unwrap_or(first);
        let old = match &update.place {
            Storage::GlobalInt(slot) => {
                let (Ok(old) | Err(old)) =
                    self.runtime.globals[*slot].fetch_update(Relaxed, Relaxed, |old| Some(next(old)));
                old
            }
            Storage::Dynamic(dynamic) => {
                let next = |old: Number| numbers::truncated(old).map(|old| next(old).into());
                self.update_dynamic(dynamic, first != 0, next)?.raw().bits as i64
            }
            place => {
                let old = self.load_int(place)?;
                self.store_int(place, next(old))?;
                old
            }
        };
        Ok(if update.gives_old { old } else { next(old) })
    }

    /// A missing operand is left out, as of an aggregation.
    #[inline(never)]
    pub fn update_number(&mut self, update: &'a NumberUpdate) -> Outcome<Number> {
        let (operand, ty) = (self.number_of(&update.operand)?, update.variable_type);
        let typed = |old: Number| {
            if let Type::Int(_) | Type::Float = ty { numbers::convert(old, ty) } else { Ok(old) }
        };
        let next = |old| match operand.kind() {
            Kind::None => typed(old),
            _ => numbers::convert(numbers::apply(update.operator, typed(old)?, operand)?, ty),
        };
        if operand.kind() == Kind::None {
            self.runtime.warnings.leave_out(self.clause, self.action);
        }
        let bits = |number: Number| number.raw().bits as i64;
        let old = match &update.place {
            Storage::GlobalInt(slot) => {
                let (Ok(old) | Err(old)) =
                    self.runtime.globals[*slot]
                        .fetch_update(Relaxed, Relaxed, |old| next(old.into()).ok().map(bits));
                old.into()
            }
            Storage::Dynamic(dynamic) => self.update_dynamic(dynamic, true, next)?,
            place @ (Storage::TaskInt(_) | Storage::LocalInt(_)) => {
                let old = self.load_int(place)?.into();
                self.or_fault(next(old)).and_then(|new| self.store_int(place, bits(new))).map(|()| old)?
            }
            place => {
                let old = self.load_number(place)?;
                self.or_fault(next(old))
                    .and_then(|new| self.store_data(place, Datum::Value(new)))
                    .map(|()| old)?
            }
        };
        self.or_fault(next(old).and_then(|new| if update.gives_old { typed(old) } else { Ok(new) }))
    }

    fn load_number(&mut self, place: &'a Storage) -> Outcome<Number> {
        let datum = self.load_data(place, Unset::Zero)?;
        self.number(datum)
    }

    /// Returns the old value.
    fn update_dynamic(
        &mut self,
        dynamic: &'a Dynamic,
        creates: bool,
        next: impl Fn(Number) -> Result<Number, Fault>,
    ) -> Outcome<Number> {
        let mut old = Ok(0.into());
        self.change(dynamic, creates, |held, _, new| {
            old = match *held {
                [] => Ok(0.into()),
                [UNKNOWN] => Ok(Value::NONE),
                [SIGNED, number] => Ok((number as i64).into()),
                [UNSIGNED, number] => Ok(number.into()),
                [FLOAT, bits] => Ok(f64::from_bits(bits).into()),
                _ => Err(Fault::NotANumber),
            };
            match old.and_then(&next) {
                Ok(number) => hold(&Scalar::of(number), &[], new),
                Err(fault) => (new.extend(held), old = Err(fault)).0,
            }
        })?;
        self.or_fault(old)
    }

    #[inline(never)]
    pub fn load_data(&mut self, place: &'a Storage, unset: Unset) -> Outcome<Datum<'a>> {
        let datum = match place {
            Storage::LocalData(slot) => self.local_data[*slot],
            Storage::TaskData(range) => {
                let words = self.task_words(range.start, false).unwrap_or_default();
                release(words.iter().map(Cell::get), &mut self.scratch.strings)
            }
            Storage::Dynamic(dynamic) => self.push_key(dynamic, false)?.and_then(|start| {
                let scratch = &mut *self.scratch;
                let held = self.runtime.store.get(&scratch.words[start..], &mut scratch.store);
                scratch.words.truncate(start);
                release(held.iter().copied(), &mut scratch.strings)
            }),
            _ => None,
        };
        self.made_since(0)?;
        Ok(datum.unwrap_or(match unset {
            Unset::Zero => Datum::Value(0.into()),
            Unset::Empty => Text::EMPTY.into(),
        }))
    }

    #[inline(never)]
    pub fn store_data(&mut self, place: &'a Storage, datum: Datum<'a>) -> Outcome<()> {
        if let Storage::LocalData(slot) = place {
            self.local_data[*slot] = Some(datum);
            if let Datum::Made(_, end) = datum {
                self.strings_kept = self.strings_kept.max(end);
            }
            return Ok(());
        }
        let (scalar, start) = (self.scalar(datum)?, self.scratch.words.len());
        hold(&scalar, &self.scratch.strings, &mut self.scratch.words);
        let creates = self.scratch.words.len() > start;
        match place {
            Storage::TaskData(range) => {
                let words = self.task_words(range.start, creates).unwrap_or_default();
                // The rest is zeroed, because the tracer frees a task's words when all are 0.
                let held = self.scratch.words[start..].iter().chain(std::iter::repeat(&NOTHING));
                let room = words.iter().take(range.len());
                room.zip(held).for_each(|(word, held)| word.set(*held));
            }
            Storage::Dynamic(dynamic) => {
                self.change(dynamic, creates, |_, stack, new| new.extend(&stack[start..]))?
            }
            _ => {}
        }
        self.scratch.words.truncate(start);
        Ok(())
    }

    /// Pushes an entry's key on the stack of words, and says where it starts; or pushes nothing, if
    /// the entry is a task's and the task has no entries.
    fn push_key(&mut self, dynamic: &'a Dynamic, creates: bool) -> Outcome<Option<usize>> {
        let start = self.scratch.words.len();
        self.scratch.words.extend([dynamic.variable as u64, 0]);
        for key in &dynamic.keys {
            let (scalar, strings, words) =
                (self.scalar_of(key)?, &self.scratch.strings, &mut self.scratch.words);
            match scalar {
                Scalar::Text(text) if text.bytes(strings).is_empty() => words.push(TEXT),
                Scalar::Text(_) => hold(&scalar, strings, words),
                // An integer key is its 64 bits, whatever its type.
                Scalar::Signed(number) => words.extend([SIGNED, number as u64]),
                Scalar::Unsigned(number) => words.extend([SIGNED, number]),
                Scalar::Float(float) => words.extend(
                    numbers::exact(float.into())
                        .map_or([FLOAT, float.to_bits()], |whole| [SIGNED, whole as u64]),
                ),
                Scalar::Unknown => words.push(UNKNOWN),
            }
        }
        if dynamic.of_task {
            let Some([owner, ..]) = self.task_arrays(creates) else {
                self.scratch.words.truncate(start);
                return Ok(None);
            };
            if owner.get() == 0 && creates {
                owner.set(self.runtime.owners.fetch_add(1, Relaxed) + 1);
            }
            self.scratch.words[start + OWNER] = owner.get();
        }
        Ok(Some(start))
    }

    /// The task's number as an owner of entries, and how many words those take.
    fn task_arrays(&mut self, create: bool) -> Option<&'a [Cell<u64>]> {
        self.task_words(self.runtime.program.layout.task_arrays?, create)
    }

    /// Replaces an entry by what `make` writes. It is given the old value and the stack of words.
    fn change(
        &mut self,
        dynamic: &'a Dynamic,
        creates: bool,
        mut make: impl FnMut(&[u64], &[u64], &mut Vec<u64>),
    ) -> Outcome<()> {
        let Some(start) = self.push_key(dynamic, creates)? else { return Ok(()) };
        let (stack, key) = self.scratch.words.split_at(start);
        let growth =
            self.runtime.store.change(key, &mut self.scratch.store, |old, new| make(old, stack, new));
        self.scratch.words.truncate(start);
        match growth {
            None => self.runtime.lose(Loss::Variable, self.firing),
            Some(growth) if dynamic.of_task => {
                if let Some([owner, words, ..]) = self.task_arrays(false) {
                    words.set(words.get().wrapping_add_signed(growth));
                    if words.get() == 0 {
                        owner.set(0);
                    }
                }
            }
            Some(_) => {}
        }
        Ok(())
    }
}
