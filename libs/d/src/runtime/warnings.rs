//! Warnings: things that are legal, but probably not what the script meant. Each is reported once, at the end.

use super::zeros;
use crate::Program;
use crate::diagnostic::harmless;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

const SOUGHT: u8 = 1;
const FOUND: u8 = 2;

pub(super) struct Warnings {
    /// For each of the program's members.
    members: Box<[AtomicU8]>,
    /// For each action of each clause: the missing values that it has left out.
    left_out: Box<[Box<[AtomicU64]>]>,
}

impl Warnings {
    pub fn new(program: &Program) -> Self {
        Self {
            members: zeros(program.members.len()),
            left_out: program.clauses.iter().map(|clause| zeros(clause.spans.len())).collect(),
        }
    }

    #[inline]
    pub fn sought(&self, member: usize, is_found: bool) {
        let (mark, news) = (&self.members[member], if is_found { FOUND } else { SOUGHT });
        if mark.load(Relaxed) < news {
            mark.fetch_max(news, Relaxed);
        }
    }

    #[cold]
    pub fn leave_out(&self, clause: usize, action: u32) {
        self.left_out[clause][action as usize].fetch_add(1, Relaxed);
    }

    pub fn warnings(&self, program: &Program) -> impl Iterator<Item = String> {
        let members = program.members.iter().zip(&self.members);
        let absent = members.filter(|(_, mark)| mark.load(Relaxed) == SOUGHT).map(|(span, _)| {
            let (place, text) = (span.place(&program.sources), harmless(span.text(&program.sources)));
            format!("{place}: no event had {text}; trace() shows what a value holds")
        });
        let actions = program
            .clauses
            .iter()
            .zip(&self.left_out)
            .flat_map(|(clause, counts)| clause.spans.iter().zip(counts));
        absent.chain(actions.filter(|(_, count)| count.load(Relaxed) > 0).map(|(span, count)| {
            match (span.place(&program.sources), count.load(Relaxed)) {
                (place, 1) => format!("{place}: 1 missing value was left out"),
                (place, count) => format!("{place}: {count} missing values were left out"),
            }
        }))
    }
}
