//! Specialises a program for a probe.
//!
//! What depends on the probe alone is settled here: which clauses can run, where its named
//! arguments are, and what the host must provide. The result is a [`Plan`], which all probes of one
//! [`Shape`] share: 45,000 functions under one clause have one plan.

pub(crate) mod fold;
mod shortcut;

pub(crate) use shortcut::{Guard, Key, Tally, Test};

use crate::Program;
use crate::program::{Data, Int};

/// What the language needs to know of a probe.
#[derive(Clone, Debug)]
pub struct ProbeInfo {
    pub id: u32,
    /// Provider, module, function and name.
    pub fields: [&'static str; 4],
    /// The names of its arguments.
    pub arguments: Vec<&'static str>,
}

/// What some clauses may read of an event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reads {
    /// Bit N: argument N.
    pub arguments: u64,
    pub time: bool,
    pub caller: bool,
    pub stack: bool,
    /// When the call began, or what calls are around it.
    pub entry: bool,
}

impl Reads {
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            arguments: self.arguments | other.arguments,
            time: self.time || other.time,
            caller: self.caller || other.caller,
            stack: self.stack || other.stack,
            entry: self.entry || other.entry,
        }
    }
}

/// All that a plan depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    /// The clauses that can run, and whether each one's predicate is known to hold.
    clauses: Vec<(usize, bool)>,
    arguments: Vec<&'static str>,
}

impl Shape {
    /// `descriptions` are the places of those that match the probe, in rising order.
    pub fn of(program: &Program, probe: &ProbeInfo, fields: &[&[u8]; 4], descriptions: &[usize]) -> Self {
        let matching = descriptions.iter().filter_map(|place| program.descriptions.get(*place));
        let mut clauses: Vec<_> = matching.map(|description| description.clause).collect();
        clauses.dedup();
        let settle = |clause: usize| match program.clauses[clause]
            .predicate
            .as_ref()
            .map(|code| known(code, fields))
        {
            Some(Some(0)) => None,
            Some(None) => Some((clause, false)),
            _ => Some((clause, true)),
        };
        Self { clauses: clauses.into_iter().filter_map(settle).collect(), arguments: probe.arguments.clone() }
    }

    pub fn runs(&self, clause: usize) -> bool {
        self.clauses.iter().any(|(its, _)| *its == clause)
    }

    pub fn is_idle(&self) -> bool {
        self.clauses.is_empty()
    }
}

/// The value of some code, if the probe's name decides it.
fn known(code: &Int, fields: &[&[u8]; 4]) -> Option<i64> {
    fn text<'a>(data: &'a Data, fields: &[&'a [u8]; 4]) -> Option<&'a [u8]> {
        match data {
            Data::Literal(bytes) => Some(bytes),
            Data::ProbeField(place) => Some(fields[*place]),
            _ => None,
        }
    }
    match code {
        Int::Constant(number) => Some(*number),
        Int::CompareText(comparison, pair) => {
            Some(comparison.accepts(text(&pair[0], fields)?.cmp(text(&pair[1], fields)?)).into())
        }
        Int::Compare(comparison, ty, pair) => {
            Some(comparison.holds(*ty, known(&pair[0], fields)?, known(&pair[1], fields)?).into())
        }
        Int::Choose(parts) => known(&parts[if known(&parts[0], fields)? != 0 { 1 } else { 2 }], fields),
        _ => None,
    }
}

/// How to run the clauses of the probes of one shape.
pub(crate) struct Plan {
    pub steps: Box<[CompiledClause]>,
    pub arguments: Arguments,
    pub reads: Reads,
    /// Each clause only aggregates constants, by keys that are the same for every event.
    pub only_counts: bool,
}

pub(crate) struct Arguments {
    pub count: usize,
    /// For each of the program's argument names, where the probe has it.
    pub named: Box<[Option<usize>]>,
}

/// One clause.
pub(crate) struct CompiledClause {
    pub clause: usize,
    pub guard: Guard,
    /// Its body, if that is one aggregation of simple operands.
    pub tally: Option<Tally>,
}

impl Plan {
    fn only_counts(program: &Program, steps: &[CompiledClause]) -> bool {
        let is_constant = |tally: &Tally| {
            tally.argument.is_none()
                && tally
                    .keys
                    .iter()
                    .all(|key| matches!(key, Key::ProbeField(_) | Key::Joined(_) | Key::Literal(_)))
        };
        let only_counts = |step: &CompiledClause| {
            matches!(step.guard, Guard::Open) && step.tally.as_ref().is_some_and(is_constant)
        };
        steps.iter().all(only_counts) && !program.needs_counts_in_order()
    }

    pub fn compile(program: &Program, shape: &Shape) -> Self {
        let place = |name: &String| shape.arguments.iter().position(|argument| argument == name);
        let arguments = Arguments {
            count: shape.arguments.len(),
            named: program.argument_names.iter().map(place).collect(),
        };
        let mut reads = Reads::default();
        let step = |&(place, holds): &(usize, bool)| {
            let clause = &program.clauses[place];
            reads = reads.and(clause.reads);
            for index in clause.named_arguments.iter().filter_map(|name| arguments.named[*name]) {
                reads.arguments |= 1u64.unbounded_shl(index as u32);
            }
            let predicate = clause.predicate.as_ref().filter(|_| !holds);
            CompiledClause {
                clause: place,
                guard: predicate.map_or(Guard::Open, |predicate| Guard::of(predicate, &arguments)),
                tally: Tally::of(&clause.body, &arguments),
            }
        };
        let steps: Box<[_]> = shape.clauses.iter().map(step).collect();
        Self { only_counts: Self::only_counts(program, &steps), steps, arguments, reads }
    }
}
