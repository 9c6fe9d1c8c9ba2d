//! Dynamic numbers: what is computed from live values and floats. Each is a [`Value`] that is an integer, signed or
//! not, a float, or missing. What is computed from a missing one is missing.

use super::Firing;
use super::data::Datum;
use super::frame::{Frame, Outcome};
use crate::program::Data;
use crate::record::Fault;
use crate::types::{Arithmetic, IntType, Type};
use std::cmp::Ordering;
use tracetap_abi::{Kind, Value};

pub(super) type Number = Value<'static>;

/// The most digits of an integer that a float can come near.
const MAX_DIGITS: usize = 310;

/// A plain value as a number; a truth value is 1 or 0.
#[inline]
pub(super) fn plain(value: Value) -> Option<Number> {
    let bits = value.raw().bits;
    match value.kind() {
        Kind::None => Some(Value::NONE),
        Kind::Int | Kind::Bool => Some((bits as i64).into()),
        Kind::Uint => Some(bits.into()),
        Kind::Float => Some(f64::from_bits(bits).into()),
        _ => None,
    }
}

#[inline]
fn whole(number: Number) -> Option<i128> {
    number.as_int().map(i128::from).or_else(|| number.as_uint().map(i128::from))
}

pub(super) fn float(number: Number) -> Option<f64> {
    number.as_float().or_else(|| whole(number).map(|whole| whole as f64))
}

/// The integer that it is equal to: so for 2.0 too, and not for 2.5.
pub(super) fn exact(number: Number) -> Option<i128> {
    let is_whole = |float: &f64| float.fract() == 0.0 && (i64::MIN as f64..u64::MAX as f64).contains(float);
    whole(number).or_else(|| number.as_float().filter(is_whole).map(|float| float as i128))
}

/// Its 64 bits. A float is cut towards zero, as in C, if that fits.
pub(super) fn truncated(number: Number) -> Result<i64, Fault> {
    match number.as_float() {
        _ if number.kind() == Kind::None => Err(Fault::Missing),
        Some(float) => exact(float.trunc().into()).map(|whole| whole as i64).ok_or(Fault::NotANumber),
        None => Ok(number.raw().bits as i64),
    }
}

/// As an assignment converts it.
pub(super) fn convert(number: Number, ty: Type) -> Result<Number, Fault> {
    Ok(match ty {
        Type::Int(ty) => of_type(truncated(number)?, ty),
        Type::Float => float(number).into(),
        _ => number,
    })
}

pub(super) fn of_type(bits: i64, ty: IntType) -> Number {
    if ty.signed { ty.wrap(bits).into() } else { (ty.wrap(bits) as u64).into() }
}

/// `None` if either is missing, or is not a number even as a float.
pub(super) fn compare(left: Number, right: Number) -> Option<Ordering> {
    match (exact(left), exact(right)) {
        (Some(left), Some(right)) => Some(left.cmp(&right)),
        _ => float(left)?.partial_cmp(&float(right)?),
    }
}

/// As C converts a negative integer beside an unsigned one of 64 bits.
pub(super) fn unsigned(number: Number) -> Number {
    number.as_int().map_or(number, |bits| (bits as u64).into())
}

/// The result of two integers is exact if it fits in 64 bits, signed or not. Otherwise it wraps.
pub(super) fn apply(operator: Arithmetic, left: Number, right: Number) -> Result<Number, Fault> {
    let (Some(one), Some(other)) = (float(left), float(right)) else { return Ok(Value::NONE) };
    if other == 0.0 && matches!(operator, Arithmetic::Divide | Arithmetic::Remainder) {
        return Err(Fault::DivideByZero);
    }
    let as_whole = if operator.is_bitwise() { exact } else { whole };
    let Some((left, right)) = as_whole(left).zip(as_whole(right)) else {
        return Ok(Value::from(match operator {
            Arithmetic::Add => one + other,
            Arithmetic::Subtract => one - other,
            Arithmetic::Multiply => one * other,
            Arithmetic::Divide => one / other,
            Arithmetic::Remainder => one % other,
            _ => return Err(Fault::NotANumber),
        }));
    };
    let result = match operator {
        Arithmetic::Add => left + right,
        Arithmetic::Subtract => left - right,
        Arithmetic::Multiply => left.wrapping_mul(right),
        Arithmetic::Divide => left / right,
        Arithmetic::Remainder => left % right,
        Arithmetic::And => left & right,
        Arithmetic::Or => left | right,
        Arithmetic::Xor => left ^ right,
        Arithmetic::ShiftLeft | Arithmetic::ShiftRight => {
            let ty = if left > i64::MAX.into() { IntType::ULONG } else { IntType::LONG };
            ty.read(operator.apply(ty, left as i64, right as i64).unwrap_or_default())
        }
    };
    Ok(u64::try_from(result).map_or((result as i64).into(), Value::from))
}

impl<'a, F: Firing<'a>> Frame<'a, '_, F> {
    pub fn or_fault<T>(&mut self, result: Result<T, Fault>) -> Outcome<T> {
        result.or_else(|fault| self.fault(fault, 0))
    }

    #[inline]
    pub fn number_of(&mut self, code: &'a Data) -> Outcome<Number> {
        let datum = self.data(if let Data::Number(value) = code { value } else { code })?;
        self.number(datum)
    }

    #[inline]
    pub fn number(&mut self, datum: Datum<'a>) -> Outcome<Number> {
        self.as_number(datum).map_or_else(|| self.fault(Fault::NotANumber, 0), Ok)
    }

    #[inline]
    pub fn as_number(&self, datum: Datum<'a>) -> Option<Number> {
        let Datum::Value(value) = datum else { return None };
        plain(value).or_else(|| (value.kind() == Kind::Other).then(|| self.large_integer(value))?)
    }

    /// A host lends an integer of more than 64 bits as a value that can only be written. It is taken as the nearest float.
    #[cold]
    #[inline(never)]
    fn large_integer(&self, value: Value) -> Option<Number> {
        let buffer = &mut [0; MAX_DIGITS];
        let text = self.firing.format(value, buffer);
        let is_integer = text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        text.parse::<f64>().ok().filter(|_| is_integer).map(Value::from)
    }

    #[inline(never)]
    pub fn compute_number(&mut self, operator: Arithmetic, [left, right]: &'a [Data; 2]) -> Outcome<Number> {
        let result = apply(operator, self.number_of(left)?, self.number_of(right)?);
        self.or_fault(result)
    }
}
