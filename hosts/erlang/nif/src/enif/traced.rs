//! What the VM gives a tracer module.

use super::{Term, atoms};

/// The arguments of `trace/5` that describe the event.
#[derive(Clone, Copy)]
pub struct Traced<'e> {
    pub task: Term<'e>,
    pub message: Term<'e>,
    pub options: Term<'e>,
}

impl<'e> Traced<'e> {
    pub fn extra(&self) -> Option<Term<'e>> {
        self.options.get(self.task.env.lend(atoms::extra()))
    }

    pub fn match_spec_result(&self) -> Option<Term<'e>> {
        self.options.get(self.task.env.lend(atoms::match_spec_result()))
    }
}
