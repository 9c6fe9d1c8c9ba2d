//! An undeclared variable is as wide as the widest value that the program assigns to it.

use crate::parser::ast::{Name, Scope};
use crate::types::Type;
use std::collections::HashMap;

/// A chain of assignments can widen one more variable in each round. After this many, all are made as wide as can be.
const MAX_ROUNDS: usize = 8;

#[derive(Default)]
pub(super) struct Widths<'t> {
    known: HashMap<(Scope, &'t str), Type>,
    has_grown: bool,
    round: usize,
}

impl<'t> Widths<'t> {
    /// The type of a new variable whose first value is of this type.
    pub fn of(&self, name: Name<'t>, first: Type) -> Type {
        match self.known.get(&(name.scope, name.word)) {
            _ if self.round >= MAX_ROUNDS => first.widened(Type::Number),
            Some(known) if first.as_int().is_some() && !first.is_live() => first.widened(*known),
            _ => first,
        }
    }

    /// A variable that has one type in this round is given a value of another.
    pub fn assign(&mut self, name: Name<'t>, present: Type, given: Type) {
        if present.widened(given) != present {
            let known = self.known.entry((name.scope, name.word)).or_insert(present);
            (*known, self.has_grown) = (known.widened(given), true);
        }
    }

    pub fn for_another_round(self) -> Option<Self> {
        self.has_grown.then_some(Self { has_grown: false, round: self.round + 1, ..self })
    }
}
