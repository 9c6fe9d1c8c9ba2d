//! Evaluates integer code.

use super::Firing;
use super::data::{Datum, TOO_LARGE};
use super::frame::{Frame, Outcome};
use super::numbers;
use crate::program::Storage;
use crate::program::{Builtin, Data, Int};
use crate::record::Fault;
use crate::types::{Arithmetic, Comparison, IntType};

impl<'a, F: Firing<'a>> Frame<'a, '_, F> {
    /// Most operands are constants or integer arguments, which so cost no call.
    #[inline(always)]
    pub fn int(&mut self, code: &'a Int) -> Outcome<i64> {
        match code {
            Int::Constant(number) => Ok(*number),
            Int::Load(Storage::LocalInt(slot)) => Ok(self.scratch.local_ints[*slot]),
            Int::Number(value) => self.integer_argument(value).map_or_else(|| self.truncated(value), Ok),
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
            Int::Builtin(builtin) => self.builtin(*builtin)?,
            Int::Load(place) => self.load_int(place)?,
            Int::Store(place, value) => {
                let value = self.int(value)?;
                self.store_int(place, value)?;
                value
            }
            Int::Update(update) => self.update(update)?,
            Int::Cast(ty, operand) => ty.wrap(self.int(operand)?),
            Int::CompareNumbers(comparison, ty, pair) => self.compare_numbers(*comparison, *ty, pair)?.into(),
            Int::CompareText(comparison, pair) => self.compare_texts(*comparison, pair)?.into(),
            Int::Same(comparison, pair) => {
                self.same(pair)?.is_some_and(|is_same| is_same == (*comparison == Comparison::Equal)).into()
            }
            Int::Truth(value) => self.data(value)?.is_true().into(),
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
    fn builtin(&mut self, builtin: Builtin) -> Outcome<i64> {
        Ok(match builtin {
            Builtin::Timestamp => self.firing.time() as i64,
            Builtin::WallTimestamp => {
                self.runtime.program.process.wall_offset.wrapping_add_unsigned(self.firing.time())
            }
            Builtin::Thread => self.firing.thread_id().into(),
            Builtin::Cpu => self.firing.cpu().into(),
            Builtin::ProbeId => self.site.probe.id.into(),
            Builtin::ClauseId => self.clause as i64 + 1,
            Builtin::Weight => self.firing.weight().round() as i64,
            Builtin::Elapsed => match self.firing.entry_time() {
                Some(began) => self.firing.time().saturating_sub(began) as i64,
                None => return self.fault(Fault::NoEntry, 0),
            },
            Builtin::SelfTime => match self.firing.entry_time() {
                Some(began) => self.firing.time().saturating_sub(began + self.firing.inner_time()) as i64,
                None => return self.fault(Fault::NoEntry, 0),
            },
            Builtin::Request => self.firing.request().unwrap_or(0) as i64,
            Builtin::Recursive => self.firing.is_recursive().into(),
        })
    }

    /// The commonest value by far, read with no detour. Reading an argument twice does no harm.
    #[inline(always)]
    fn integer_argument(&self, code: &Data) -> Option<i64> {
        let index = self.site.plan.arguments.place(code)?;
        self.firing.argument(index).as_int()
    }

    #[inline(never)]
    fn truncated(&mut self, code: &'a Data) -> Outcome<i64> {
        let number = self.number_of(code)?;
        self.or_fault(numbers::truncated(number))
    }

    #[inline(never)]
    fn compare_numbers(
        &mut self,
        comparison: Comparison,
        ty: IntType,
        [left, right]: &'a [Data; 2],
    ) -> Outcome<bool> {
        let pair = [self.number_of(left)?, self.number_of(right)?];
        let [left, right] = if ty.signed { pair } else { pair.map(numbers::unsigned) };
        Ok(numbers::compare(left, right).is_some_and(|order| comparison.accepts(order)))
    }

    #[inline(never)]
    fn compare_texts(&mut self, comparison: Comparison, [left, right]: &'a [Data; 2]) -> Outcome<bool> {
        let (left, right) = (self.data(left)?, self.data(right)?);
        if left.is_missing() || right.is_missing() {
            return Ok(false);
        }
        let (left, right, strings) = (self.text(left)?, self.text(right)?, &self.scratch.strings);
        Ok(comparison.accepts(left.bytes(strings).cmp(right.bytes(strings))))
    }

    /// Numbers are compared as numbers, and any other two values by their whole texts. `None` if that cannot be known.
    #[inline(never)]
    fn same(&mut self, [one, other]: &'a [Data; 2]) -> Outcome<Option<bool>> {
        let (left, right) = (self.data(one)?, self.data(other)?);
        if left.is_missing() || right.is_missing() {
            return Ok(None);
        }
        if left.plain_number().is_some() || right.plain_number().is_some() {
            let is_unsigned = matches!(other, Data::Int(IntType::ULONG, _));
            let left =
                self.as_number(left).map(|left| if is_unsigned { numbers::unsigned(left) } else { left });
            let order =
                left.zip(self.as_number(right)).and_then(|(left, right)| numbers::compare(left, right));
            return Ok(Some(order.is_some_and(std::cmp::Ordering::is_eq)));
        }
        if let (Datum::Value(one), Datum::Value(other)) = (left, right)
            && one.identity().is_some_and(|identity| Some(identity) == other.identity())
        {
            return Ok(Some(true));
        }
        // A variable has kept only the start of a long text, so that is all that can be compared.
        let is_kept = matches!(left, Datum::Made(..)) || matches!(right, Datum::Made(..));
        let read = if is_kept { Self::text } else { Self::whole_text };
        let (left, right, strings) = (read(self, left)?, read(self, right)?, &self.scratch.strings);
        let is_same = left.bytes(strings) == right.bytes(strings);
        Ok(Some(is_same).filter(|_| !is_same || !left.bytes(strings).ends_with(TOO_LARGE)))
    }
}
