//! The guards of a `match=` that the VM's match specs cannot test, or not in bounded time: those that read a
//! native record's field, and those that compare two terms of the program's. `tracetap_match` picks them
//! out, and they are tested here, on a call that has passed all the others.
//!
//! A guard is compiled to steps on a small stack of terms, so testing it does not recurse.

mod functions;

use crate::enif::owned::Constant;
use crate::enif::{Immediate, Term, Type, atoms};
use functions::Function;
use tracetap_host::Error;

/// The most terms that a guard may have in hand at once, and the deepest that it may be nested.
const MAX_OPERANDS: usize = 32;
const MAX_DEPTH: usize = 200;
const TOO_LARGE: &str = "match=: a guard that reads a native record, or compares two terms, is too large";

/// Why a guard has no value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GuardFailure {
    /// It fails, as it would in Erlang.
    Fails,
    /// Its terms are too large to compare, or its numbers to compute with.
    TooLarge,
}

enum Instruction {
    Constant(Constant),
    /// The list of the call's arguments.
    Arguments,
    /// The process that calls.
    Caller,
    /// Replaces this many terms by the function's value.
    Call(Function, usize),
    /// If the last term is this boolean, it stays, and the next step is the one at this place. If it is the
    /// other, it is dropped.
    JumpIf(bool, usize),
}

#[derive(Default)]
struct Guard(Vec<Instruction>);

/// What is left to test of one clause.
#[derive(Default)]
pub struct Guards {
    all: Vec<Guard>,
    /// The guards of earlier clauses that turn a call away.
    refusals: Vec<Vec<Guard>>,
}

impl Guards {
    /// Of `{Guards, Refusals}`.
    pub fn compile(term: Term) -> Result<Self, Error> {
        let [all, refusals] = term.as_tuple().ok_or(TOO_LARGE)?;
        let each = |guards: Term| guards.list().map(Guard::compile).collect::<Result<Vec<_>, _>>();
        Ok(Self { all: each(all)?, refusals: refusals.list().map(each).collect::<Result<_, _>>()? })
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty() && self.refusals.is_empty()
    }

    /// `None` if that cannot be known in bounded time.
    #[inline(never)]
    pub fn hold<'e>(&self, caller: Term<'e>, arguments: Term<'e>) -> Option<bool> {
        let all_hold = |guards: &[Guard]| {
            guards.iter().try_fold(true, |so_far, guard| Some(so_far && guard.holds(caller, arguments)?))
        };
        self.refusals
            .iter()
            .try_fold(all_hold(&self.all)?, |so_far, guards| Some(so_far && !all_hold(guards)?))
    }
}

impl Guard {
    fn compile(expression: Term) -> Result<Self, Error> {
        let mut guard = Self::default();
        guard.add(expression, 0, 0)?;
        Ok(guard)
    }

    /// Adds the steps that put an expression's value above this many terms.
    fn add(&mut self, expression: Term, below: usize, depth: usize) -> Result<(), Error> {
        if below == MAX_OPERANDS || depth == MAX_DEPTH {
            return Err(TOO_LARGE.into());
        }
        let parts: Vec<_> = expression.tuple().collect();
        let name = parts.first().filter(|name| name.type_of() == Type::Atom).and_then(|name| name.to_text());
        let (function, operands): (Function, Vec<_>) = match (name.as_deref(), &parts[..], expression.cell())
        {
            (Some("const"), [_, constant], _) => {
                return self.push(Instruction::Constant(Constant::copy(*constant)));
            }
            (Some("self"), [_], _) => return self.push(Instruction::Caller),
            (Some(name @ ("andalso" | "orelse")), [_, operands @ ..], _) => {
                return self.add_jumps(name == "orelse", operands, below, depth);
            }
            (Some(name), [_, operands @ ..], _) => (functions::named(name, operands.len())?, operands.into()),
            (None, [tuple], _) => (functions::make_tuple, tuple.tuple().collect()),
            (.., Some((head, tail))) => (functions::make_cell, vec![head, tail]),
            _ if expression.type_of() == Type::Map => {
                (functions::make_map, expression.pairs().flatten().collect())
            }
            _ if expression.is(expression.env.atom("$_")) => return self.push(Instruction::Arguments),
            _ => return self.push(Instruction::Constant(Constant::copy(expression))),
        };
        for (place, operand) in operands.iter().enumerate() {
            self.add(*operand, below + place, depth + 1)?;
        }
        self.push(Instruction::Call(function, operands.len()))
    }

    fn push(&mut self, instruction: Instruction) -> Result<(), Error> {
        self.0.push(instruction);
        Ok(())
    }

    /// The steps of `orelse`, which `true` decides, or of `andalso`.
    fn add_jumps(
        &mut self,
        decides: bool,
        operands: &[Term],
        below: usize,
        depth: usize,
    ) -> Result<(), Error> {
        // The last operand is the value, whatever it is.
        let (last, others) = operands.split_last().ok_or(TOO_LARGE)?;
        let mut jumps = Vec::new();
        for operand in others {
            self.add(*operand, below, depth + 1)?;
            jumps.push(self.0.len());
            self.0.push(Instruction::JumpIf(decides, 0));
        }
        self.add(*last, below, depth + 1)?;
        let end = self.0.len();
        jumps.into_iter().for_each(|jump| self.0[jump] = Instruction::JumpIf(decides, end));
        Ok(())
    }

    fn holds<'e>(&self, caller: Term<'e>, arguments: Term<'e>) -> Option<bool> {
        match self.run(caller, arguments) {
            Ok(is_true) => Some(is_true),
            Err(halt) => (halt == GuardFailure::Fails).then_some(false),
        }
    }

    fn run<'e>(&'e self, caller: Term<'e>, arguments: Term<'e>) -> Result<bool, GuardFailure> {
        let (mut terms, mut count, mut next) = ([caller; MAX_OPERANDS], 0, 0);
        while let Some(step) = self.0.get(next) {
            next += 1;
            terms[count - step.operands()] = match *step {
                Instruction::Constant(ref constant) => constant.lend(caller.env),
                Instruction::Arguments => arguments,
                Instruction::Caller => caller,
                Instruction::Call(function, operands) => {
                    function(caller.env, &terms[count - operands..count])?
                }
                Instruction::JumpIf(decides, end) => {
                    if functions::truth(terms[count - 1])? == decides {
                        next = end
                    } else {
                        count -= 1
                    }
                    continue;
                }
            };
            count = count - step.operands() + 1;
        }
        Ok(terms[0].is_true())
    }
}

impl Instruction {
    fn operands(&self) -> usize {
        if let Self::Call(_, operands) = self { *operands } else { 0 }
    }
}

fn boolean(truth: bool) -> Immediate {
    if truth { atoms::r#true() } else { atoms::r#false() }
}
