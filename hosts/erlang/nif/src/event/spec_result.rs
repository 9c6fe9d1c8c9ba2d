//! What a function's match spec says of a call, on the public route. `tracetap_spec` makes it: nothing, or
//! `{Spec, HasFrame, Caller, Stack}` with `false` for a part that is not asked for.

use crate::enif::{Term, atoms};

#[derive(Clone, Copy, Default)]
pub struct SpecResult<'e>(pub Option<Term<'e>>);

impl<'e> SpecResult<'e> {
    fn part(self, index: usize) -> Option<Term<'e>> {
        self.0?.element(index).filter(|part| !part.is(atoms::r#false()))
    }

    /// The [number](crate::plan::spec::Spec::number) of the match spec; 0 if it says nothing.
    pub fn spec(self) -> u32 {
        self.part(0).and_then(Term::as_u64).map_or(0, |number| number as u32)
    }

    /// Whether the VM pushes a frame for the call's return.
    pub fn has_frame(self) -> bool {
        self.part(1).is_some()
    }

    /// `{M, F, Arity, Location}`, or `undefined`.
    pub fn caller(self) -> Option<Term<'e>> {
        self.part(2)
    }

    /// A stack trace.
    pub fn stack(self) -> Option<Term<'e>> {
        self.part(3)
    }
}
