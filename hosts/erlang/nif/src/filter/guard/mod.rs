//! The guards of a `match=`, into which `tracetap_match` has turned each clause's head too.
//!
//! A guard is compiled to instructions for a small stack of terms, so testing it does not recurse.

mod functions;

use crate::enif::owned::Constant;
use crate::enif::{Immediate, Term, Type, atoms};
use functions::Function;
use tracetap_host::Error;

/// The most terms that a guard may have in hand at once, and the deepest that it may be nested.
const MAX_OPERANDS: usize = 32;
const MAX_DEPTH: usize = 200;
const TOO_LARGE: &str = "match=: a guard is too large or too deeply nested";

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
    /// One of them, counted from 0.
    Argument(usize),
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

/// All that a clause tests.
pub struct Guards(Vec<Guard>);

impl Guards {
    pub fn compile(list: Term) -> Result<Self, Error> {
        list.list().map(Guard::compile).collect::<Result<_, _>>().map(Self)
    }

    /// `None` if that cannot be known in bounded time.
    #[inline(never)]
    pub fn hold<'e>(&self, caller: Term<'e>, arguments: Term<'e>) -> Option<bool> {
        self.0
            .iter()
            .map(|guard| guard.holds(caller, arguments))
            .find(|holds| *holds != Some(true))
            .unwrap_or(Some(true))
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
            (Some("argument"), [_, place], _) => {
                return self.push(Instruction::Argument(place.as_u64().ok_or(TOO_LARGE)? as usize));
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
        // Most guards are short, and filling a large stack would take longer than they do.
        let run = if self.0.len() <= 4 { Self::run::<4> } else { Self::run::<MAX_OPERANDS> };
        match run(self, caller, arguments) {
            Ok(is_true) => Some(is_true),
            Err(failure) => (failure == GuardFailure::Fails).then_some(false),
        }
    }

    fn run<'e, const OPERANDS: usize>(
        &'e self,
        caller: Term<'e>,
        arguments: Term<'e>,
    ) -> Result<bool, GuardFailure> {
        let (mut terms, mut count, mut next) = ([caller; OPERANDS], 0, 0);
        while let Some(step) = self.0.get(next) {
            next += 1;
            terms[count - step.operands()] = match *step {
                Instruction::Constant(ref constant) => constant.lend(caller.env),
                Instruction::Arguments => arguments,
                Instruction::Argument(place) => arguments.list().nth(place).ok_or(GuardFailure::Fails)?,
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
