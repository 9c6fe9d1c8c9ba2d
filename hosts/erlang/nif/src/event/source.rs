//! One event of the VM, as the core reads it. Each argument is dug out only when it is asked for.

use super::lend;
use crate::enif::{Term, atoms};
use crate::functions::Function;
use crate::probes::{ENTRY, Flagged, RETURN};
use tracetap_abi::Value;
use tracetap_core::host::Source;

#[derive(Clone, Copy)]
pub enum What {
    /// A function, and the place of the probe in its family.
    Call(&'static Function, usize),
    Flagged(Flagged),
    /// A process on another node has spawned this one, so no parent here fires the probe.
    SpawnedFromAfar,
}

#[derive(Clone, Copy)]
pub struct Event<'e> {
    pub task: Term<'e>,
    /// What the VM says of it; on a function's entry, the list of its arguments.
    pub message: Term<'e>,
    pub options: Term<'e>,
    pub what: What,
    pub level: Option<u32>,
}

impl<'e> Event<'e> {
    pub fn extra(&self) -> Option<Term<'e>> {
        self.options.get(self.task.env.lend(atoms::extra()))
    }

    pub fn match_spec_result(&self) -> Option<Term<'e>> {
        self.options.get(self.task.env.lend(atoms::match_spec_result()))
    }

    /// One of the three arguments from the sender's sequential trace token. The VM fires the probe
    /// before it numbers the message, so of a token that exists only the label is known.
    fn token(&self, is_label: bool) -> Option<Value<'e>> {
        let token = self.match_spec_result()?;
        if token.is_empty_list() {
            return Some(0.into());
        }
        token.tuple().nth(1).filter(|_| is_label)?.as_i64().map(Value::from)
    }

    /// The words needed at the start of a collection, or reclaimed at its end.
    fn collected_words(&self) -> Option<Term<'e>> {
        self.message
            .list()
            .filter_map(Term::as_tuple)
            .find(|[key, _]| key.is(atoms::wordsize()))
            .map(|[_, words]| words)
    }

    #[inline(never)]
    fn find_argument(&self, index: usize) -> Option<Value<'_>> {
        use crate::probes::Flagged::*;
        use What::*;
        let term = match (self.what, index) {
            (Flagged(Spawn), 0) | (SpawnedFromAfar, 2) => self.message,
            (_, 0) | (Flagged(Spawn), 2) => return Some(self.task()),
            (Call(_, RETURN), _) | (Flagged(Send), 1) => self.extra()?,
            (Call(..), _) => self.extra()?.tuple().nth(index.checked_sub(3)?)?,
            (Flagged(Send), 2) => return self.message.words().map(Value::from),
            (Flagged(Send), 3..=5) => return self.token(index == 3),
            (Flagged(Send | Exit), _) => self.message,
            (Flagged(Spawn) | SpawnedFromAfar, _) => return self.extra().map(lend::initial_call),
            (Flagged(MinorStart | MinorEnd | MajorStart | MajorEnd), _) => self.collected_words()?,
        };
        Some(lend::term(term))
    }
}

impl Source for Event<'_> {
    #[inline]
    fn task_id(&self) -> u64 {
        self.task.promised_immediate().bits()
    }

    #[inline]
    fn task(&self) -> Value<'_> {
        lend::local_task(self.task)
    }

    #[inline(always)]
    fn argument(&self, index: usize) -> Value<'_> {
        match (self.what, index) {
            (What::Call(..), 0) => self.task(),
            (What::Call(function, _), 1) => lend::function(function),
            (What::Call(_, ENTRY), _) => lend::arguments(self.message),
            _ => self.find_argument(index).unwrap_or_default(),
        }
    }

    #[inline]
    fn level(&self) -> Option<u32> {
        self.level
    }
}
