//! Statements and actions, and the rules of speculation for their order.

use super::Checker;
use super::subroutines::{check_count, name_of};
use super::typed::Typed;
use crate::diagnostic::{Result, Span};
use crate::options::OF_OUTPUT;
use crate::parser::ast::{self, ExprKind, Statement};
use crate::program::{Action, ActionKind, Expr, Int, Output};
use crate::types::{IntType, Type};

pub(super) const PROTOTYPES: &[&str] = &[
    "clear(@aggregation)",
    "commit(speculation)",
    "denormalize(@aggregation)",
    "discard(speculation)",
    "exit(status)",
    "normalize(@aggregation, divisor)",
    "pass()",
    "printa([format, @aggregation, ...])",
    "printf(format[, ...])",
    "setopt(name[, value])",
    "speculate(speculation)",
    "trace(value)",
    "trunc(@aggregation[, rows])",
];

/// What has come before in a run of actions. As in DTrace, each `if` begins a new run.
#[derive(Default)]
struct Run {
    speculating: bool,
    recorded: bool,
    committed: bool,
}

impl Run {
    fn admit(&mut self, action: &ActionKind, span: Span) -> Result<()> {
        let records =
            matches!(action, ActionKind::Aggregate(_) | ActionKind::Record(..) | ActionKind::Exit(_));
        let broken = match action {
            ActionKind::Speculate(..) if self.speculating => "`speculate` may not follow `speculate`",
            ActionKind::Speculate(..) if self.committed => "`speculate` may not follow `commit`",
            ActionKind::Speculate(..) if self.recorded => {
                "`speculate` may not follow an action that records data"
            }
            ActionKind::Commit(_) if self.speculating => "`commit` may not follow `speculate`",
            ActionKind::Commit(_) if self.recorded => "`commit` may not follow an action that records data",
            ActionKind::Aggregate(_) if self.speculating => "an aggregation may not follow `speculate`",
            ActionKind::Exit(_) if self.speculating => "`exit` may not follow `speculate`",
            _ if records && self.committed => "an action that records data may not follow `commit`",
            _ => {
                self.recorded |= records;
                self.speculating |= matches!(action, ActionKind::Speculate(..));
                self.committed |= matches!(action, ActionKind::Commit(_));
                return Ok(());
            }
        };
        span.refuse(broken, "give it a clause of its own, on the same probe")
    }
}

/// The actions, or the default action if there are none.
fn or_default(actions: Vec<Action>) -> Vec<Action> {
    if actions.is_empty() { vec![Action { number: 0, kind: ActionKind::Default }] } else { actions }
}

impl<'t> Checker<'t> {
    pub(super) fn body(&mut self, statements: &'t [Statement<'t>]) -> Result<Vec<Action>> {
        self.block(statements, false).map(or_default)
    }

    fn block(&mut self, statements: &'t [Statement<'t>], speculating: bool) -> Result<Vec<Action>> {
        let mut run = Run { speculating, ..Run::default() };
        let mut actions = Vec::new();
        for statement in statements {
            let (Statement::Expr(expr) | Statement::If { condition: expr, .. }) = statement;
            let number = self.clause.spans.len() as u32;
            self.clause.spans.push(expr.span);
            let kind = if let Statement::If { then, otherwise, .. } = statement {
                run = Run { speculating: run.speculating, ..Run::default() };
                let condition = self.condition(expr)?;
                self.if_depth += 1;
                self.program.layout.if_nesting = self.program.layout.if_nesting.max(self.if_depth);
                let [then, otherwise] = [then, otherwise].map(|block| self.block(block, run.speculating));
                self.if_depth -= 1;
                ActionKind::If(condition, then?, otherwise?)
            } else {
                self.action(expr)?
            };
            run.admit(&kind, expr.span)?;
            actions.push(Action { number, kind });
        }
        if let Some(at) = actions.iter().position(|action| matches!(action.kind, ActionKind::Speculate(..))) {
            let rest = or_default(actions.split_off(at + 1));
            if let ActionKind::Speculate(_, speculative) = &mut actions[at].kind {
                *speculative = rest;
            }
        }
        Ok(actions)
    }

    #[inline(never)]
    fn action(&mut self, expr: &'t ast::Expr<'t>) -> Result<ActionKind> {
        self.spend(1, expr.span)?;
        if let Some(aggregate) = self.aggregating_statement(expr)? {
            return Ok(ActionKind::Aggregate(aggregate));
        }
        if let ExprKind::Call(name, arguments) = &expr.kind
            && let Some(prototype) = PROTOTYPES.iter().find(|prototype| name_of(prototype) == name.word)
        {
            check_count(prototype, arguments.len(), expr.span)?;
            return self.named_action(name.word, arguments, expr.span);
        }
        let typed = self.expr(expr)?;
        Ok(if typed.ty == Type::Stack { self.trace(typed) } else { ActionKind::Evaluate(typed.code) })
    }

    fn named_action(&mut self, name: &str, arguments: &'t [ast::Expr<'t>], call: Span) -> Result<ActionKind> {
        Ok(match (name, arguments) {
            ("printf", [format, values @ ..]) => self.printf(format, values)?,
            ("trace", [value]) => {
                let value = self.expr(value)?;
                self.trace(value)
            }
            ("exit", [status]) => ActionKind::Exit(self.expr(status)?.integer_as(IntType::INT)?),
            ("speculate", [which]) => ActionKind::Speculate(self.expr(which)?.integer()?.0, Vec::new()),
            ("commit", [which]) => ActionKind::Commit(self.expr(which)?.integer()?.0),
            ("discard", [which]) => ActionKind::Discard(self.expr(which)?.integer()?.0),
            ("setopt", [name, value @ ..]) => self.set_option(name, value.first())?,
            ("clear", [which]) => {
                let output = Output::Clear(self.aggregation_argument(which)?);
                self.record(output, Vec::new())
            }
            ("trunc" | "normalize" | "denormalize", [which, amount @ ..]) => {
                self.reshape(name, which, amount.first())?
            }
            ("pass", _) => {
                self.program.passes = true;
                ActionKind::Pass
            }
            _ => self.printa(arguments, call)?,
        })
    }

    pub(super) fn record(&mut self, output: Output, values: Vec<Expr>) -> ActionKind {
        self.program.outputs.push(output);
        ActionKind::Record(self.program.outputs.len() - 1, values)
    }

    fn trace(&mut self, value: Typed) -> ActionKind {
        self.record(Output::Trace(value.ty), vec![value.code])
    }

    /// `trunc`, `normalize`, or `denormalize`, which normalizes by 1.
    fn reshape(
        &mut self,
        name: &str,
        which: &'t ast::Expr<'t>,
        given: Option<&'t ast::Expr<'t>>,
    ) -> Result<ActionKind> {
        let table = self.aggregation_argument(which)?;
        let (output, default) =
            if name == "trunc" { (Output::Trunc(table), 0) } else { (Output::Normalize(table), 1) };
        let amount = given.map_or(Ok(Int::Constant(default)), |given| Ok(self.expr(given)?.integer()?.0))?;
        if let (Output::Normalize(_), Int::Constant(0), Some(given)) = (&output, &amount, given) {
            return super::operators::division_by_zero(given.span);
        }
        Ok(self.record(output, vec![Expr::Int(amount)]))
    }

    fn set_option(
        &mut self,
        name: &'t ast::Expr<'t>,
        value: Option<&'t ast::Expr<'t>>,
    ) -> Result<ActionKind> {
        let mut text = |expr| {
            self.string_constant(expr, "an argument of `setopt`")
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let (option, value) = (text(name)?, value.map(text).transpose()?.unwrap_or_default());
        if !OF_OUTPUT.contains(&option.as_str()) {
            let hint = format!("`setopt` changes {}", OF_OUTPUT.join(", "));
            return name.span.refuse(format!("`{option}` cannot be set while tracing"), hint);
        }
        self.program
            .options
            .clone()
            .set(&option, &value)
            .or_else(|(message, hint)| name.span.refuse(message, hint))?;
        Ok(self.record(Output::SetOption(option, value), Vec::new()))
    }
}
