//! `printf` and `printa`: each conversion must suit what it prints.

use super::Checker;
use crate::diagnostic::{Result, Span};
use crate::parser::ast::{self, ExprKind};
use crate::program::format::{Conversion, Format};
use crate::program::{ActionKind, Aggregation, Data, Expr, Output};
use crate::types::Type;

fn mismatch<T>(span: Span, conversion: &Conversion, what: &str, ty: Type) -> Result<T> {
    let hint = match ty {
        Type::Argument if conversion.wants() == Type::String => "read its text with `copyinstr(...)`",
        Type::String => "print a string with `%s`",
        Type::Stack => "print a stack with `%k`",
        _ => "print an integer with `%d`",
    };
    span.refuse(format!("`%{}` cannot print {what}, whose type is {ty}", conversion.letter), hint)
}

impl<'t> Checker<'t> {
    pub(super) fn string_constant(&mut self, expr: &'t ast::Expr<'t>, what: &str) -> Result<Vec<u8>> {
        // `strsize` does not cut a format.
        if let ExprKind::String(bytes) = &expr.kind {
            return Ok(bytes.clone());
        }
        match self.expr(expr)?.code {
            Expr::Data(Data::Literal(bytes)) => Ok(bytes.into()),
            _ => expr.span.refuse(format!("{what} must be a string constant"), "write it in double quotes"),
        }
    }

    fn format(&mut self, expr: &'t ast::Expr<'t>) -> Result<Format> {
        let text = self.string_constant(expr, "a format")?;
        self.spend(text.len() / 64, expr.span)?;
        Format::parse(&text).or_else(|(message, hint)| expr.span.refuse(message, hint))
    }

    pub(super) fn printf(
        &mut self,
        text: &'t ast::Expr<'t>,
        values: &'t [ast::Expr<'t>],
    ) -> Result<ActionKind> {
        let format = self.format(text)?;
        let (mut values, mut checked) = (values.iter(), Vec::new());
        for (place, conversion) in format.conversions().enumerate() {
            if conversion.aggregated {
                return text.span.refuse("`%@` prints an aggregation", "use it in `printa`");
            }
            for stars_left in (0..=conversion.stars()).rev() {
                let Some(value) = values.next() else {
                    let message =
                        format!("conversion #{} (`%{}`) has no argument", place + 1, conversion.letter);
                    return text.span.refuse(message, "add one; `%%` prints a `%`");
                };
                let value = self.expr(value)?;
                if stars_left == 0 && !conversion.accepts(value.ty) {
                    return mismatch(value.span, conversion, "this", value.ty);
                }
                checked.push(if stars_left == 0 {
                    value.key(conversion.wants())
                } else {
                    value.convert(Type::LONG)
                }?);
            }
        }
        if let Some(extra) = values.next() {
            return extra
                .span
                .refuse("the format has no conversion for this argument", "add one, such as `%d`");
        }
        let (types, codes) = checked.into_iter().map(|value| (value.ty, value.code)).unzip();
        Ok(self.record(Output::Printf(format, types), codes))
    }

    pub(super) fn printa(&mut self, arguments: &'t [ast::Expr<'t>], call: Span) -> Result<ActionKind> {
        let (format, aggregations) = match arguments {
            [first, rest @ ..] if !matches!(first.kind, ExprKind::Aggregation(_) | ExprKind::Index(..)) => {
                (Some(self.format(first)?), rest)
            }
            _ => (None, arguments),
        };
        if aggregations.is_empty() {
            return call.refuse(
                "`printa` is given no aggregation",
                "write `printa(@a)` or `printa(\"%@d\\n\", @a)`",
            );
        }
        let tables =
            aggregations.iter().map(|which| self.aggregation_argument(which)).collect::<Result<_>>()?;
        self.printas
            .push((self.program.outputs.len(), arguments.iter().map(|argument| argument.span).collect()));
        Ok(self.record(Output::Printa(format, tables), Vec::new()))
    }

    /// Called last, because a `printa` may stand before its aggregations get their keys.
    pub(super) fn check_printas(&self) -> Result<()> {
        for (output, spans) in &self.printas {
            let Output::Printa(format, tables) = &self.program.outputs[*output] else { continue };
            let first = &self.program.aggregations[tables[0]];
            for (table, span) in tables.iter().rev().zip(spans.iter().rev()) {
                check_joinable(first, &self.program.aggregations[*table], *span)?;
            }
            if let Some(format) = format {
                check_printa_format(format, first, spans[0])?;
            }
        }
        Ok(())
    }
}

fn check_joinable(first: &Aggregation, other: &Aggregation, span: Span) -> Result<()> {
    let alike = |(one, another): (&Type, &Type)| {
        one == another
            || one.as_int().and(another.as_int()).is_some()
            || [one, another].contains(&&Type::Value)
    };
    if first.key_types.len() == other.key_types.len()
        && first.key_types.iter().zip(&other.key_types).all(alike)
    {
        return Ok(());
    }
    let message = format!("`{}` and `{}` do not have the same keys", first.name, other.name);
    span.refuse(message, "print them with a `printa` each")
}

fn check_printa_format(format: &Format, aggregation: &Aggregation, span: Span) -> Result<()> {
    let mut keys = aggregation.key_types.iter().enumerate();
    for conversion in format.conversions() {
        for _ in 0..conversion.stars() {
            if keys.next().is_none_or(|(_, ty)| ty.as_int().is_none()) {
                return span.refuse(
                    "`*` takes the next key, and that is no integer",
                    "write the width in the format",
                );
            }
        }
        let (what, ty) = if conversion.aggregated {
            ("an aggregation's value".to_owned(), Type::LONG)
        } else if let Some((place, ty)) = keys.next() {
            (format!("key #{}", place + 1), *ty)
        } else {
            let message = format!("the format has more conversions than `{}` has keys", aggregation.name);
            return span.refuse(message, "the value is printed by a conversion with `@`, such as `%@d`");
        };
        if !conversion.accepts(ty) {
            return mismatch(span, conversion, &what, ty);
        }
    }
    Ok(())
}
