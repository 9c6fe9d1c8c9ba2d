//! Evaluates integer code.

use super::Firing;
use super::data::{Datum, Scalar};
use super::frame::{Frame, Outcome};
use super::warnings::Warning;
use crate::program::{Builtin, Data, Int};
use crate::record::Fault;
use crate::types::{Arithmetic, Comparison, IntType};
use tracetap_abi::{Kind, Value};

/// A value as an integer, if it is one. An unknown number is -1.
#[inline]
pub(super) fn whole(value: Value) -> Option<i64> {
    match value.kind() {
        Kind::Int | Kind::Uint | Kind::Bool => Some(value.raw().bits as i64),
        Kind::None => Some(-1),
        _ => None,
    }
}

/// A float cut towards zero, as C does, if that fits.
pub(super) fn truncated(float: f64) -> Option<i64> {
    (float.abs() < i64::MAX as f64).then_some(float as i64)
}

impl<'a, F: Firing<'a>> Frame<'a, '_, F> {
    /// Most operands are constants or integer arguments, which so cost no call.
    #[inline(always)]
    pub fn int(&mut self, code: &'a Int) -> Outcome<i64> {
        match code {
            Int::Constant(number) => Ok(*number),
            Int::Number(value) => self.integer_argument(value).map_or_else(|| self.number_of(value), Ok),
            Int::Arithmetic(operator, ty, pair) => self.arithmetic(*operator, *ty, pair),
            Int::Compare(comparison, ty, pair) => self.compare(*comparison, *ty, pair),
            _ => self.compute(code),
        }
    }

    #[inline(never)]
    fn arithmetic(&mut self, operator: Arithmetic, ty: IntType, [left, right]: &'a [Int; 2]) -> Outcome<i64> {
        let result = operator.apply(ty, self.int(left)?, self.int(right)?);
        result.map_or_else(|| self.fault(Fault::DivideByZero, 0), Ok)
    }

    #[inline(never)]
    fn compare(&mut self, comparison: Comparison, ty: IntType, [left, right]: &'a [Int; 2]) -> Outcome<i64> {
        Ok(comparison.holds(ty, self.int(left)?, self.int(right)?).into())
    }

    #[inline(never)]
    fn compute(&mut self, code: &'a Int) -> Outcome<i64> {
        Ok(match code {
            Int::Constant(_) | Int::Number(_) | Int::Arithmetic(..) | Int::Compare(..) => self.int(code)?,
            Int::Builtin(builtin) => self.builtin(*builtin),
            Int::Load(place) => self.load_int(place)?,
            Int::Store(place, value) => {
                let value = self.int(value)?;
                self.store_int(place, value)?;
                value
            }
            Int::Update(update) => self.update(update)?,
            Int::Cast(ty, operand) => ty.wrap(self.int(operand)?),
            Int::CompareText(comparison, pair) => comparison.accepts(self.order(pair)?).into(),
            Int::Same(pair) => match (&pair[1], self.integer_argument(&pair[0])) {
                (Data::Int(_, right), Some(left)) => (left == self.int(right)?).into(),
                _ => self.same(pair)?.into(),
            },
            Int::Truth(value) => (self.data(value)?.exact() != Some(0)).into(),
            Int::IsNull(value) => self.data(value)?.is_null().into(),
            Int::Choose(parts) => {
                let branch = if self.int(&parts[0])? != 0 { &parts[1] } else { &parts[2] };
                self.int(branch)?
            }
            Int::Then(first, last) => {
                self.evaluate(first)?;
                self.int(last)?
            }
            Int::Call(subroutine, arguments) => self.int_subroutine(*subroutine, arguments)?,
        })
    }

    #[inline]
    fn builtin(&mut self, builtin: Builtin) -> i64 {
        match builtin {
            Builtin::Timestamp => self.firing.time() as i64,
            Builtin::WallTimestamp => {
                self.runtime.program.process.wall_offset.wrapping_add_unsigned(self.firing.time())
            }
            Builtin::Thread => self.firing.thread_id().into(),
            Builtin::Cpu => self.firing.cpu().into(),
            Builtin::ProbeId => self.site.probe.id.into(),
            Builtin::ClauseId => self.clause as i64 + 1,
            Builtin::Weight => self.firing.weight().round() as i64,
        }
    }

    /// The commonest value by far, read with no detour. Reading an argument twice does no harm.
    #[inline(always)]
    fn integer_argument(&self, code: &Data) -> Option<i64> {
        let index = self.site.plan.arguments.place(code)?;
        self.firing.argument(index).as_int()
    }

    #[inline(never)]
    fn number_of(&mut self, code: &'a Data) -> Outcome<i64> {
        let datum = self.data(code)?;
        self.number(datum)
    }

    /// A value as a number.
    #[inline]
    pub fn number(&mut self, datum: Datum<'a>) -> Outcome<i64> {
        self.has_guessed |= datum.is_missing();
        datum.exact().map_or_else(|| self.whole_part(datum), Ok)
    }

    #[inline(never)]
    fn whole_part(&mut self, datum: Datum<'a>) -> Outcome<i64> {
        let Some(number) = datum.float().and_then(truncated) else { return self.fault(Fault::NotANumber, 0) };
        self.runtime.warnings.note(Warning::Fraction, self.clause, self.action);
        Ok(number)
    }

    #[inline(never)]
    fn order(&mut self, [left, right]: &'a [Data; 2]) -> Outcome<std::cmp::Ordering> {
        let (left, right) = (self.text_of(left)?, self.text_of(right)?);
        Ok(left.bytes(&self.scratch.strings).cmp(right.bytes(&self.scratch.strings)))
    }

    /// Numbers are compared as numbers, and any other two values by their texts.
    #[inline(never)]
    fn same(&mut self, [left, right]: &'a [Data; 2]) -> Outcome<bool> {
        let (left, right) = (self.data(left)?, self.data(right)?);
        if left.exact().is_some() || right.exact().is_some() {
            return Ok(left.exact() == right.exact());
        }
        if let (Datum::Value(one), Datum::Value(other)) = (left, right)
            && one.identity().is_some_and(|identity| Some(identity) == other.identity())
        {
            return Ok(true);
        }
        Ok(match (self.scalar(left)?, self.scalar(right)?) {
            (Scalar::Text(left), Scalar::Text(right)) => {
                left.bytes(&self.scratch.strings) == right.bytes(&self.scratch.strings)
            }
            _ => false,
        })
    }
}
