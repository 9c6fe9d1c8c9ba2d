//! Warnings: things that are legal, but probably not what the script meant. Each is reported once, at the end.

use super::zeros;
use crate::Program;
use crate::diagnostic::harmless;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};

const SOUGHT: u8 = 1;
const FOUND: u8 = 2;

#[derive(Clone, Copy)]
pub(super) enum Warning {
    /// A float has lost its fraction.
    Fraction,
    /// A missing value has been aggregated as -1.
    Missing,
}

pub(super) struct Warnings {
    /// For each of the program's members.
    members: Box<[AtomicU8]>,
    /// For each clause and warning: 1 more than the number of an action that has met it, or 0.
    actions: Box<[[AtomicU32; 2]]>,
}

impl Warnings {
    pub fn new(program: &Program) -> Self {
        Self { members: zeros(program.members.len()), actions: zeros(program.clauses.len()) }
    }

    #[inline]
    pub fn sought(&self, member: usize, is_found: bool) {
        let (mark, news) = (&self.members[member], if is_found { FOUND } else { SOUGHT });
        if mark.load(Relaxed) < news {
            mark.fetch_max(news, Relaxed);
        }
    }

    pub fn note(&self, warning: Warning, clause: usize, action: u32) {
        let mark = &self.actions[clause][warning as usize];
        if mark.load(Relaxed) == 0 {
            mark.store(action + 1, Relaxed);
        }
    }

    pub fn warnings(&self, program: &Program) -> impl Iterator<Item = String> {
        let members = program.members.iter().zip(&self.members);
        let absent = members.filter(|(_, mark)| mark.load(Relaxed) == SOUGHT).map(|(span, _)| {
            let (place, text) = (span.place(&program.sources), harmless(span.text(&program.sources)));
            format!("{place}: no event had {text}; trace() shows what a value holds")
        });
        let warnings = [
            "a float was cut to an integer, since D has no fractions",
            "a missing or unknown value was aggregated as -1; kindof() is \"none\" for those",
        ];
        let met = program.clauses.iter().zip(&self.actions).flat_map(move |(clause, marks)| {
            marks.iter().zip(warnings).filter_map(|(mark, what)| {
                let span = clause.spans.get(mark.load(Relaxed).checked_sub(1)? as usize)?;
                Some(format!("{}: {what}", span.place(&program.sources)))
            })
        });
        absent.chain(met)
    }
}
