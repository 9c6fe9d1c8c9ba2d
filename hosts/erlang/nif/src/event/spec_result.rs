//! What a function's match spec says of a call. `tracetap_spec` makes it: nothing, a verdict on the
//! call's return, or `{Spec, Verdict, Caller, Stack, Matches}` with `false` for a part not asked for.

use crate::enif::{Term, atoms};
use std::sync::atomic::AtomicBool;

#[derive(Clone, Copy, Default)]
pub enum SpecResult<'e> {
    #[default]
    None,
    Verdict(Term<'e>),
    Whole(Term<'e>),
}

impl<'e> SpecResult<'e> {
    pub fn of(result: Option<Term<'e>>) -> Self {
        match result {
            None => Self::None,
            Some(verdict) if verdict.is(atoms::returns()) || verdict.is(atoms::held()) => {
                Self::Verdict(verdict)
            }
            Some(whole) => Self::Whole(whole),
        }
    }

    fn part(self, index: usize) -> Option<Term<'e>> {
        let Self::Whole(whole) = self else { return None };
        whole.tuple().nth(index).filter(|part| !part.is(atoms::r#false()))
    }

    /// The number of the match spec.
    pub fn spec(self) -> Option<u32> {
        self.part(0)?.as_u64().map(|number| number as u32)
    }

    /// `returns` if the VM has pushed a frame for the call's return; `held` if it has withheld one.
    pub fn verdict(self) -> Option<Term<'e>> {
        if let Self::Verdict(verdict) = self { Some(verdict) } else { self.part(1) }
    }

    /// `{M, F, Arity, Location}`, or `undefined`.
    pub fn caller(self) -> Option<Term<'e>> {
        self.part(2)
    }

    /// A stack trace.
    pub fn stack(self) -> Option<Term<'e>> {
        self.part(3)
    }

    /// The numbers of the users' clauses that the call has matched.
    pub fn matches(self) -> impl Iterator<Item = u64> + use<'e> {
        let answers = self.part(4).into_iter().flat_map(Term::tuple).filter_map(Term::as_tuple);
        answers.filter(|[_, answer]| answer.is(atoms::r#true())).filter_map(|[number, _]| number.as_u64())
    }
}

/// Whether any function but a hook may have a match spec with a [`SpecResult`].
pub static HAS_SPEC_RESULTS: AtomicBool = AtomicBool::new(false);
