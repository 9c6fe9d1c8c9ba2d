//! Aggregations: each has one function, one set of buckets and one list of keys.

use super::Checker;
use super::subroutines::check_count;
use super::typed::Typed;
use super::variables::{check_key_count, fit_keys};
use crate::diagnostic::{Result, Span, suggest};
use crate::limits;
use crate::parser::ast::{self, ExprKind};
use crate::program::Expr;
use crate::program::{Aggregate, Aggregation, Buckets, Function, Int};
use crate::types::{IntType, Type};

/// An aggregation, from its first mention.
pub(super) struct DeclaredAggregation<'t> {
    name: &'t str,
    span: Span,
    /// From its first assignment.
    defined: Option<(Aggregation, Span)>,
}

pub(super) fn misplaced<T>(name: &str, span: Span) -> Result<T> {
    let hint = format!("write `{name}[keys] = count();` as a statement, and show it with `printa({name})`");
    span.refuse("an aggregation cannot be used in an expression", hint)
}

fn prototype(function: Function) -> String {
    let parameters = match function {
        Function::Count => "",
        Function::Quantize => "value[, increment]",
        Function::Lquantize => "value, lower, upper[, step, increment]",
        Function::Llquantize => "value, factor, low, high, steps[, increment]",
        _ => "value",
    };
    format!("{}({parameters})", function.name())
}

impl<'t> Checker<'t> {
    fn mention(&mut self, name: &'t str, span: Span) -> Result<usize> {
        if let Some(table) = self.aggregations.iter().position(|known| known.name == name) {
            return Ok(table);
        }
        if self.aggregations.len() == limits::AGGREGATIONS {
            let message = format!("there are more than {} aggregations", limits::AGGREGATIONS);
            return span.refuse(message, "tell them apart by a key");
        }
        self.aggregations.push(DeclaredAggregation { name, span, defined: None });
        Ok(self.aggregations.len() - 1)
    }

    /// An argument of `printa`, `trunc` and their like.
    pub(super) fn aggregation_argument(&mut self, expr: &'t ast::Expr<'t>) -> Result<usize> {
        match expr.kind {
            ExprKind::Aggregation(name) => self.mention(name, expr.span),
            _ => expr.span.refuse("expected an aggregation", "write its name with the `@`, and without keys"),
        }
    }

    /// `@name[keys] = function(...)`, if that is what the statement is.
    pub(super) fn aggregating_statement(
        &mut self,
        statement: &'t ast::Expr<'t>,
    ) -> Result<Option<Aggregate>> {
        let ExprKind::Assign(target, _, call) = &statement.kind else { return Ok(None) };
        let (base, keys) = match &target.kind {
            ExprKind::Index(base, keys) => (base, &keys[..]),
            _ => (target, &[][..]),
        };
        let ExprKind::Aggregation(name) = base.kind else { return Ok(None) };
        let (function, arguments) = aggregating_call(call)?;
        check_key_count(keys.len(), target.span)?;
        let table = self.mention(name, base.span)?;
        let key_names = keys.iter().map(|key| self.key_name(key.span)).collect();
        let keys = self.keys(keys)?;
        let (value, buckets, times) = self.aggregating_arguments(function, arguments)?;

        let key_types = keys.iter().map(|key| key.ty).collect();
        let given =
            Aggregation { name: name.into(), function, key_names, key_types, buckets: buckets.clone() };
        let (known, first) = self.aggregations[table].defined.get_or_insert((given, statement.span));
        if known.function != function || known.buckets != buckets {
            let differs = if known.function == function { "other buckets" } else { "another function" };
            let (was, place) = (known.function.name(), first.place(&self.program.sources));
            let hint = format!("it is `{was}` at {place}; use another name");
            return call.span.refuse(format!("`{name}` is redefined with {differs}"), hint);
        }
        let keys = fit_keys(keys, &known.key_types, name, target.span)?;
        known.key_types.iter_mut().zip(&keys).for_each(|(known, key)| *known = known.widened(key.ty));
        Ok(Some(Aggregate {
            table,
            keys: keys.into_iter().map(Typed::into_key).collect(),
            value,
            times,
            buckets,
        }))
    }

    fn key_name(&self, span: Span) -> String {
        let words: Vec<_> = span.text(&self.program.sources).split_whitespace().collect();
        words.join(" ").replace('\0', "")
    }

    /// The value, the buckets and the increment.
    fn aggregating_arguments(
        &mut self,
        function: Function,
        arguments: &'t [ast::Expr<'t>],
    ) -> Result<(Expr, Option<Buckets>, Int)> {
        let Some((value, rest)) = arguments.split_first() else {
            return Ok((Expr::Int(Int::Constant(0)), None, Int::Constant(1)));
        };
        let value = self.expr(value)?;
        // As in DTrace, a difference of unsigned numbers, such as two timestamps, may be negative.
        let is_large =
            value.ty == Type::Int(IntType::ULONG) && !matches!(value.code, Expr::Int(Int::Arithmetic(..)));
        let value = if is_large || value.ty.is_dynamic() {
            Expr::Data(value.number()?)
        } else {
            Expr::Int(value.integer()?.0)
        };
        let count = match function {
            Function::Lquantize => rest.len().min(3),
            Function::Llquantize => 4,
            _ => 0,
        };
        let (parameters, increment) = rest.split_at(count);
        let mut numbers = [1; 4];
        for (number, parameter) in numbers.iter_mut().zip(parameters) {
            *number = self.constant(parameter, &format!("this argument of `{}`", function.name()))?;
        }
        let buckets = match function {
            Function::Quantize => Some(Ok(Buckets::Powers)),
            Function::Lquantize => Some(Buckets::linear(numbers[0], numbers[1], numbers[2])),
            Function::Llquantize => Some(Buckets::log_linear(numbers)),
            _ => None,
        };
        let buckets = buckets.transpose().or_else(|(place, message, hint)| {
            parameters[place.min(count - 1)].span.refuse(format!("{}: {message}", function.name()), hint)
        })?;
        if let Some(Buckets::Bounds(bounds)) = &buckets {
            self.spend(bounds.len() / 16, arguments[0].span)?;
        }
        let times =
            increment.first().map_or(Ok(Int::Constant(1)), |times| Ok(self.expr(times)?.integer()?.0))?;
        Ok((value, buckets, times))
    }

    pub(super) fn finish_aggregations(&mut self) -> Result<()> {
        for DeclaredAggregation { name, span, defined } in &self.aggregations {
            let Some((aggregation, _)) = defined else {
                let known = self.aggregations.iter().filter(|other| other.defined.is_some());
                let hint =
                    suggest(name, known.map(|other| other.name), &format!("assign it: `{name} = count();`"));
                return span.refuse(format!("the aggregation `{name}` is never assigned"), hint);
            };
            self.program.aggregations.push(aggregation.clone());
        }
        self.check_printas()
    }
}

fn aggregating_call<'t>(call: &'t ast::Expr<'t>) -> Result<(Function, &'t [ast::Expr<'t>])> {
    let names = Function::NAMES.map(|(name, _)| name);
    let all = format!("they are {}", names.join(", "));
    let hint = match &call.kind {
        ExprKind::Call(name, arguments) => match Function::named(name.word) {
            Some(function) => {
                check_count(&prototype(function), arguments.len(), call.span)?;
                return Ok((function, arguments));
            }
            None => suggest(name.word, names, &all),
        },
        _ => all,
    };
    call.span.refuse("an aggregation is assigned a call of an aggregating function", hint)
}
