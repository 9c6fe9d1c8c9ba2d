//! Flat forms of the commonest clauses, which run without walking a tree.
//!
//! A shortcut has no meaning of its own. It handles the usual values, and leaves any other to the
//! clause's general code before it has had any effect.

use super::Arguments;
use crate::program::{Action, ActionKind, Argument, Buckets, Data, Expr, Int};
use crate::types::{Arithmetic, Comparison, IntType};

/// What can be said of a predicate from one argument.
pub(crate) enum Guard {
    /// It holds.
    Open,
    /// It holds if and only if the argument passes.
    Decides(Test),
    /// It cannot hold unless the argument passes.
    Filters(Test),
    Unknown,
}

/// Whether an integer argument is in a range, which may wrap round.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Test {
    pub argument: usize,
    /// It is this element of the argument that is tested, as in `args.args[0]`.
    pub element: Option<u16>,
    /// What is first done to it, as in `arg0 % 10`: an operator and a constant that cannot fault.
    operation: Option<(Arithmetic, i64)>,
    first: i64,
    last: i64,
}

impl Test {
    #[inline]
    pub fn passes(&self, number: i64) -> bool {
        let operate = |(operator, right): (Arithmetic, i64)| operator.apply(IntType::LONG, number, right);
        let number = self.operation.and_then(operate).unwrap_or(number);
        number.wrapping_sub(self.first) as u64 <= self.last.wrapping_sub(self.first) as u64
    }

    fn new((argument, element): (usize, Option<u16>), comparison: Comparison, bound: i64) -> Option<Self> {
        let (first, last) = match comparison {
            Comparison::Equal => (bound, bound),
            Comparison::NotEqual => (bound.wrapping_add(1), bound.wrapping_sub(1)),
            Comparison::Less => (i64::MIN, bound.checked_sub(1)?),
            Comparison::LessOrEqual => (i64::MIN, bound),
            Comparison::Greater => (bound.checked_add(1)?, i64::MAX),
            Comparison::GreaterOrEqual => (bound, i64::MAX),
        };
        Some(Self { argument, element, operation: None, first, last })
    }

    /// The test of an argument, or of `argument OPERATOR constant`.
    fn of_number(code: &Data, arguments: &Arguments, comparison: Comparison, bound: i64) -> Option<Self> {
        let Data::Arithmetic(operator, operands) = code else {
            return Self::new(arguments.operand(code)?, comparison, bound);
        };
        let right = signed_constant(&operands[1])?;
        // A sum or a product may not fit in 64 bits.
        let divides = matches!(operator, Arithmetic::Divide | Arithmetic::Remainder) && right > 0;
        let test = Self::new(arguments.operand(&operands[0])?, comparison, bound)?;
        (divides || operator.is_bitwise()).then_some(Self { operation: Some((*operator, right)), ..test })
    }

    /// The opposite test, unless nothing would pass it.
    fn negated(self) -> Option<Self> {
        let (first, last) = (self.last.wrapping_add(1), self.first.wrapping_sub(1));
        (first != self.first).then_some(Self { first, last, ..self })
    }

    fn of(code: &Int, arguments: &Arguments) -> Option<Self> {
        match code {
            Int::Truth(value) => Self::of_number(value, arguments, Comparison::NotEqual, 0),
            Int::Same(comparison, pair) | Int::CompareNumbers(comparison, IntType::LONG, pair) => {
                Self::of_number(&pair[0], arguments, *comparison, signed_constant(&pair[1])?)
            }
            Int::Compare(Comparison::Equal, _, pair) if constant(&pair[1]) == Some(0) => {
                Self::of(&pair[0], arguments)?.negated()
            }
            _ => None,
        }
    }
}

fn constant(code: &Int) -> Option<i64> {
    if let Int::Constant(number) = code { Some(*number) } else { None }
}

fn signed_constant(code: &Data) -> Option<i64> {
    let Data::Int(ty, code) = code else { return None };
    constant(code).filter(|number| ty.signed || *number >= 0)
}

impl Guard {
    pub(super) fn of(predicate: &Int, arguments: &Arguments) -> Self {
        match predicate {
            // `a && b`
            Int::Choose(parts) if constant(&parts[2]) == Some(0) => match Self::of(&parts[0], arguments) {
                Self::Decides(test) => Self::Filters(test),
                other => other,
            },
            _ => Test::of(predicate, arguments).map_or(Self::Unknown, Self::Decides),
        }
    }
}

impl Arguments {
    /// Which argument this reads, and which of its elements, if that is all it does.
    fn operand(&self, data: &Data) -> Option<(usize, Option<u16>)> {
        let data = if let Data::Number(value) = data { value } else { data };
        let Data::Element(whole, key, _) = data else { return Some((self.place(data)?, None)) };
        let Expr::Int(index) = &**key else { return None };
        Some((self.place(whole)?, Some(constant(index)?.try_into().ok()?)))
    }

    /// Which of the probe's arguments this reads, if that is all it does.
    #[inline]
    pub fn place(&self, data: &Data) -> Option<usize> {
        match *data {
            Data::Argument(Argument::Numbered(index) | Argument::Indexed(index)) => {
                (index < self.count).then_some(index)
            }
            Data::Argument(Argument::Named(name)) => self.named[name],
            _ => None,
        }
    }
}

/// An aggregation whose keys and value are there for the taking.
pub(crate) struct Tally {
    pub table: usize,
    pub keys: Box<[Key]>,
    /// The argument that gives the value; without one, it is `constant`.
    pub argument: Option<usize>,
    pub constant: i64,
    pub buckets: Option<Buckets>,
}

pub(crate) enum Key {
    ProbeField(usize),
    Joined(usize),
    Task,
    Argument(usize),
    TextOfArgument(usize),
    Literal(Box<[u8]>),
}

impl Tally {
    pub const MAX_KEYS: usize = 4;

    pub(super) fn of(body: &[Action], arguments: &Arguments) -> Option<Self> {
        let [Action { kind: ActionKind::Aggregate(aggregate), .. }] = body else { return None };
        if aggregate.keys.len() > Self::MAX_KEYS || constant(&aggregate.times) != Some(1) {
            return None;
        }
        let (argument, constant) = match &aggregate.value {
            Expr::Data(Data::Number(value)) => (Some(arguments.place(value)?), 0),
            Expr::Int(code) => (None, constant(code)?),
            Expr::Data(_) => return None,
        };
        let key = |key: &Expr| match key {
            Expr::Data(Data::ProbeField(place)) => Some(Key::ProbeField(*place)),
            Expr::Data(Data::Joined(place)) => Some(Key::Joined(*place)),
            Expr::Data(Data::Whole(value)) if matches!(**value, Data::Task) => Some(Key::Task),
            Expr::Data(Data::Literal(bytes)) => Some(Key::Literal(bytes.clone())),
            Expr::Data(Data::TextOf(value)) => arguments.place(value).map(Key::TextOfArgument),
            Expr::Data(Data::Whole(value)) => arguments.place(value).map(Key::Argument),
            _ => None,
        };
        let keys = aggregate.keys.iter().map(key).collect::<Option<_>>()?;
        Some(Self { table: aggregate.table, keys, argument, constant, buckets: aggregate.buckets.clone() })
    }
}
