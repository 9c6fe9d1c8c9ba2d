//! Unary, binary and conditional operators.

use super::Checker;
use super::typed::Typed;
use crate::compiler::fold;
use crate::diagnostic::{Result, Span};
use crate::parser::ast::{self, Binary, ExprKind, Unary};
use crate::program::{Data, Expr, Int};
use crate::types::{Arithmetic, Comparison, IntType, Type};

fn is_null(expr: &ast::Expr) -> bool {
    matches!(expr.kind, ExprKind::Name(name) if name.scope == ast::Scope::Global && name.word == "NULL")
}

pub(super) fn division_by_zero<T>(divisor: Span) -> Result<T> {
    divisor.refuse("this divides by zero", "the divisor is a constant, and it is 0")
}

/// The type of an operation of which an operand is a dynamic number.
pub(super) fn dynamic_result(operator: Arithmetic, left: Type, right: &Typed) -> Result<Type> {
    let is_float = left == Type::Float || right.ty == Type::Float;
    if right.as_constant().is_some_and(|number| operator.apply(IntType::LONG, 0, number).is_none()) {
        return division_by_zero(right.span);
    }
    if is_float && operator.is_bitwise() {
        return right.span.refuse("a float has no bits to operate on", "cast it: `(long)x`");
    }
    Ok(if is_float { Type::Float } else { Type::Number })
}

fn arithmetic(operator: Arithmetic, left: Typed, right: Typed) -> Result<Typed> {
    let divisor = right.span;
    if left.ty.is_dynamic() || right.ty.is_dynamic() {
        let ty = dynamic_result(operator, left.ty, &right)?;
        return Ok(Typed::data(Data::Arithmetic(operator, [left.number()?, right.number()?].into()), ty));
    }
    let ((left, left_type), (right, right_type)) = (left.integer()?, right.integer()?);
    let ty = operator.result(left_type, right_type);
    let right = if operator.is_shift() { right } else { fold::cast(right, right_type, ty) };
    match fold::arithmetic(operator, ty, [fold::cast(left, left_type, ty), right]) {
        Some((code, ty)) => Ok(Typed::int(code, ty)),
        None => division_by_zero(divisor),
    }
}

fn compare(comparison: Comparison, left: Typed, right: Typed, with_null: bool) -> Result<Int> {
    if left.ty == Type::String || right.ty == Type::String {
        // A live value is not converted, so that it can be seen to be missing.
        let text = |typed: Typed| if typed.ty == Type::Value { typed.value() } else { typed.text() };
        return Ok(match [text(left)?, text(right)?] {
            [Data::Literal(left), Data::Literal(right)] => {
                Int::Constant(comparison.accepts(left.cmp(&right)).into())
            }
            operands => Int::CompareText(comparison, operands.into()),
        });
    }
    // A value that is no number is unequal to every number, so this needs no fault.
    if comparison.is_equality() && (left.ty.is_dynamic() || right.ty.is_dynamic()) {
        let (live, other) = if left.ty.is_dynamic() { (left, right) } else { (right, left) };
        if !with_null {
            return Ok(Int::Same(comparison, [live.value()?, other.value()?].into()));
        }
        let is_there = Int::Truth(live.value()?.unwatched().into());
        return Ok(if comparison == Comparison::Equal { fold::not(is_there) } else { is_there });
    }
    if left.ty.is_dynamic() || right.ty.is_dynamic() {
        let is_unsigned = [left.ty, right.ty].contains(&Type::Int(IntType::ULONG));
        let ty = if is_unsigned { IntType::ULONG } else { IntType::LONG };
        return Ok(Int::CompareNumbers(comparison, ty, [left.number()?, right.number()?].into()));
    }
    let ((left, left_type), (right, right_type)) = (left.integer()?, right.integer()?);
    let ty = left_type.common(right_type);
    Ok(fold::compare(comparison, ty, [fold::cast(left, left_type, ty), fold::cast(right, right_type, ty)]))
}

impl<'t> Checker<'t> {
    pub(super) fn size_of(&self, ty: Type) -> Typed {
        let bytes = ty.as_int().map_or(self.program.options.strsize as i64, |ty| ty.bytes.into());
        Typed::int(Int::Constant(bytes), IntType::ULONG)
    }

    pub(super) fn unary(&mut self, operator: Unary, operand: &'t ast::Expr<'t>) -> Result<Typed> {
        let typed = self.expr(operand)?;
        let constant = |number| Typed::int(Int::Constant(number), IntType::INT);
        match (operator, &operand.kind) {
            (Unary::Plus, _) => arithmetic(Arithmetic::Add, constant(0), typed),
            (Unary::Minus, _) => arithmetic(Arithmetic::Subtract, constant(0), typed),
            (Unary::Complement, _) => arithmetic(Arithmetic::Xor, constant(-1), typed),
            (Unary::Not, _) => Ok(Typed::int(fold::not(typed.truth()?), IntType::INT)),
            (Unary::SizeOf, ExprKind::String(bytes)) => {
                constant(bytes.len() as i64 + 1).cast(Type::Int(IntType::ULONG))
            }
            (Unary::SizeOf, _) if typed.ty == Type::Stack => typed.mismatch(Type::Value),
            (Unary::SizeOf, _) => Ok(self.size_of(typed.ty)),
        }
    }

    pub(super) fn binary(
        &mut self,
        operator: Binary,
        left: &'t ast::Expr<'t>,
        right: &'t ast::Expr<'t>,
    ) -> Result<Typed> {
        let with_null = is_null(left) || is_null(right);
        let (one, other) = (self.expr(left)?, self.expr(right)?);
        if matches!(operator, Binary::Compare(_)) {
            self.check_unquoted(left, other.ty)?;
            self.check_unquoted(right, one.ty)?;
        }
        combine(operator, one, other, with_null)
    }

    /// Beside what may be a string, `'a'` is likelier a typo for `"a"` than a way to write 97.
    #[inline(never)]
    pub(super) fn check_unquoted(&self, expr: &ast::Expr, beside: Type) -> Result<()> {
        match expr.kind {
            ExprKind::Integer(code, _)
                if matches!(beside, Type::Value | Type::String)
                    && expr.span.text(&self.program.sources).contains('\'') =>
            {
                let hint = format!("a string or an atom takes double quotes; for the number, write {code}");
                expr.span.refuse("single quotes make a number", hint)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn choose(
        &mut self,
        condition: &'t ast::Expr<'t>,
        yes: &'t ast::Expr<'t>,
        no: &'t ast::Expr<'t>,
    ) -> Result<Typed> {
        let (condition, yes, no) = (self.expr(condition)?, self.expr(yes)?, self.expr(no)?);
        choice(condition.truth()?, yes, no)
    }
}

/// Kept out of line, as [`choice`] is, so that the frames of the recursion stay small.
#[inline(never)]
fn combine(operator: Binary, left: Typed, right: Typed, with_null: bool) -> Result<Typed> {
    let boolean = |typed: Typed| typed.truth().map(fold::boolean);
    let code = match operator {
        Binary::Arithmetic(operator) => return arithmetic(operator, left, right),
        Binary::Compare(comparison) => compare(comparison, left, right, with_null)?,
        Binary::And => fold::choose(left.truth()?, boolean(right)?, Int::Constant(0)),
        Binary::Or => fold::choose(left.truth()?, Int::Constant(1), boolean(right)?),
        Binary::Xor => fold::compare(Comparison::NotEqual, IntType::INT, [boolean(left)?, boolean(right)?]),
        Binary::Comma => {
            let code = match right.code {
                Expr::Int(last) => Expr::Int(Int::Then(left.code.into(), last.into())),
                Expr::Data(last) => Expr::Data(Data::Then(left.code.into(), last.into())),
            };
            return Ok(Typed { code, ..right });
        }
    };
    Ok(Typed::int(code, IntType::INT))
}

#[inline(never)]
fn choice(condition: Int, yes: Typed, no: Typed) -> Result<Typed> {
    let (ty, branches) = match (yes.ty, no.ty) {
        (Type::Int(one), Type::Int(other)) => {
            let ty = one.common(other);
            return Ok(Typed::int(fold::choose(condition, yes.integer_as(ty)?, no.integer_as(ty)?), ty));
        }
        (Type::String, _) | (_, Type::String) => (Type::String, [yes.text()?, no.text()?]),
        (Type::Value, _) | (_, Type::Value) => (Type::Value, [yes.value()?, no.value()?]),
        (Type::Argument, _) | (_, Type::Argument) => (Type::Argument, [yes.value()?, no.value()?]),
        (one, other) => (if one == other { one } else { Type::Number }, [yes.number()?, no.number()?]),
    };
    Ok(Typed::data(Data::Choose(condition.into(), branches.into()), ty))
}
