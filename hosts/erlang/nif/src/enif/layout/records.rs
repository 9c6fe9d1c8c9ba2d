//! Native records, of OTP 29, for which the NIF interface has no function.
//!
//! A record is its definition and then its values. The definition is a tuple,
//! `{Order, Hash, Module, Name, IsExported, Field...}`. Fields and values are sorted, and `Order` gives the
//! place of each in the order in which they were declared.

use super::{TAG_BITS, tag};
use crate::enif::{Env, Term, sys};
use std::slice;
use std::sync::OnceLock;

/// The tag of a record's header.
static TAG: OnceLock<usize> = OnceLock::new();

#[derive(Clone, Copy)]
pub struct Record<'e> {
    env: Env<'e>,
    /// The definition, and the values.
    words: &'e [sys::Term],
}

impl<'e> Record<'e> {
    /// # Safety
    /// A term with this tag must have as many terms after its header as that says.
    unsafe fn read(term: Term<'e>, record_tag: usize) -> Option<Self> {
        let (at, header) = term.boxed().filter(|(_, header)| tag(*header) == record_tag)?;
        // SAFETY: the caller's promise.
        let words = unsafe { slice::from_raw_parts(at.add(1), header >> TAG_BITS) };
        (!words.is_empty()).then_some(Self { env: term.env, words })
    }

    /// Every term that the VM copies with it.
    pub(in crate::enif) fn parts(self) -> &'e [sys::Term] {
        self.words
    }

    /// How many fields it has.
    pub fn len(self) -> usize {
        self.words.len() - 1
    }

    /// Its module, its name, and then its fields' names and values in turn, as they were declared.
    pub fn element(self, index: usize) -> Option<Term<'e>> {
        let definition = self.env.made(self.words[0]);
        let Some(index) = index.checked_sub(2) else { return definition.element(2 + index) };
        let place = definition.element(0)?.element(index / 2)?.as_u64()? as usize;
        match index % 2 {
            0 => definition.element(5 + place),
            _ => self.words.get(1 + place).map(|value| self.env.made(*value)),
        }
    }

    pub fn fields(self) -> impl Iterator<Item = [Term<'e>; 2]> {
        (1..).map_while(move |field| Some([self.element(2 * field)?, self.element(2 * field + 1)?]))
    }

    /// The value of the field that this atom names.
    pub fn get(self, field: Term) -> Option<Term<'e>> {
        let place =
            self.env.made(self.words[0]).tuple_words().get(5..)?.iter().position(|its| *its == field.raw)?;
        self.words.get(1 + place).map(|value| self.env.made(*value))
    }
}

impl<'e> Term<'e> {
    pub fn as_record(self) -> Option<Record<'e>> {
        // SAFETY: the tag has been proven.
        unsafe { Record::read(self, *TAG.get()?) }
    }
}

/// The samples are a list of `{Record, Elements}`, which is empty before OTP 29.
pub fn prove(samples: Term) -> Option<()> {
    let record_tag = tag(samples.list().next()?.element(0)?.boxed()?.1);
    for sample in samples.list() {
        let [record, elements] = sample.as_tuple()?;
        (record.boxed()?.1 >> TAG_BITS == elements.list_length()? as usize / 2).then_some(())?;
        // SAFETY: its header counts a word for each value and one more, which is used only if it is boxed.
        let record = unsafe { Record::read(record, record_tag) }.filter(|its| its.words[0] & 3 == 2)?;
        let ours = (0..).map_while(|index| record.element(index)).map(Term::raw);
        let finds = |[field, value]: [Term; 2]| record.get(field).is_some_and(|its| its.raw == value.raw);
        (ours.eq(elements.list().map(Term::raw)) && record.fields().all(finds)).then_some(())?;
    }
    TAG.set(record_tag).ok()
}
