//! Builds integer code, working out at once whatever is constant.

use crate::program::Int;
use crate::types::{Arithmetic, Comparison, IntType};

pub(crate) fn cast(code: Int, from: IntType, to: IntType) -> Int {
    match code {
        Int::Constant(number) => Int::Constant(to.wrap(number)),
        _ if to.holds(from) => code,
        _ => Int::Cast(to, code.into()),
    }
}

/// The operation and its type, or `None` for a division by a constant zero.
///
/// C leaves it open what an `int` that overflows becomes. A constant becomes a `long` here, because
/// scripts write `5 * 1000000000` and DTrace gives them five thousand million.
pub(crate) fn arithmetic(operator: Arithmetic, ty: IntType, operands: [Int; 2]) -> Option<(Int, IntType)> {
    match operands {
        [Int::Constant(left), Int::Constant(right)] => {
            let number = operator.apply(if ty.signed { IntType::LONG } else { ty }, left, right)?;
            Some((Int::Constant(number), if ty.wrap(number) == number { ty } else { IntType::LONG }))
        }
        [_, Int::Constant(right)] if operator.apply(ty, 0, right).is_none() => None,
        _ => Some((Int::Arithmetic(operator, ty, operands.into()), ty)),
    }
}

pub(crate) fn compare(comparison: Comparison, ty: IntType, operands: [Int; 2]) -> Int {
    match operands {
        [Int::Constant(left), Int::Constant(right)] => {
            Int::Constant(comparison.holds(ty, left, right).into())
        }
        _ => Int::Compare(comparison, ty, operands.into()),
    }
}

pub(crate) fn choose(condition: Int, yes: Int, no: Int) -> Int {
    match condition {
        Int::Constant(0) => no,
        Int::Constant(_) => yes,
        _ => Int::Choose([condition, yes, no].into()),
    }
}

pub(crate) fn not(code: Int) -> Int {
    compare(Comparison::Equal, IntType::LONG, [code, Int::Constant(0)])
}

/// 1 if it is not 0.
pub(crate) fn boolean(code: Int) -> Int {
    match code {
        Int::Compare(..) | Int::CompareText(..) | Int::CompareNumbers(..) | Int::Same(..) | Int::Truth(_) => {
            code
        }
        _ => compare(Comparison::NotEqual, IntType::LONG, [code, Int::Constant(0)]),
    }
}
