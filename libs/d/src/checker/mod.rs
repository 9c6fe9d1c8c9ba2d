//! Gives every expression its type and every variable its place, and refuses what has neither.
//!
//! As in DTrace, a variable exists from its declaration or its first assignment, in the order of
//! the text. This file walks the items; the others each check one kind of thing in them.

mod actions;
mod aggregations;
mod builtins;
mod formats;
mod operators;
mod subroutines;
mod typed;
mod variables;
mod widths;

use crate::diagnostic::{Diagnostic, Result, Span};
use crate::options::Options;
use crate::parser::ast::{self, ExprKind, Item, Scope, Tree};
use crate::parser::{too_deep, too_large};
use crate::program::{Clause, Data, Description, Int, Layout, Program};
use crate::types::Type;
use crate::{Reads, Script, limits};
use std::collections::HashMap;
use typed::Typed;
use variables::{Binding, Symbol};
use widths::Widths;

struct Checker<'t> {
    tree: &'t Tree<'t>,
    program: Program,
    /// The clause being checked.
    clause: Clause,
    symbols: HashMap<(Scope, &'t str), Symbol<'t>>,
    widths: Widths<'t>,
    /// The parameters of the inline being expanded.
    bindings: Vec<Binding<'t>>,
    /// The new variables whose first values are being checked.
    being_assigned: Vec<(Scope, &'t str)>,
    aggregations: Vec<aggregations::DeclaredAggregation<'t>>,
    /// Each `printa`'s output, and where its arguments stand.
    printas: Vec<(usize, Vec<Span>)>,
    argument_names: HashMap<&'t str, usize>,
    next_enumerator: i64,
    depth: usize,
    if_depth: usize,
    nodes: usize,
}

/// An undeclared variable may turn out to be too narrow for a later assignment. Then the checking begins again.
pub(crate) fn check(script: &Script, tree: &Tree, options: Options) -> Result<Program> {
    let mut widths = Widths::default();
    loop {
        let checker = check_once(script, tree, options.clone(), widths)?;
        match checker.widths.for_another_round() {
            Some(wider) => widths = wider,
            None => return Ok(checker.program),
        }
    }
}

fn check_once<'t>(
    script: &Script,
    tree: &'t Tree<'t>,
    options: Options,
    widths: Widths<'t>,
) -> Result<Checker<'t>> {
    let program = Program {
        clauses: Vec::new(),
        descriptions: Vec::new(),
        aggregations: Vec::new(),
        outputs: Vec::new(),
        argument_names: Vec::new(),
        members: Vec::new(),
        joined: Vec::new(),
        reads_weight: false,
        namings: Vec::new(),
        layout: Layout::default(),
        passes: false,
        options,
        process: script.process.clone(),
        sources: script.sources.clone(),
    };
    let mut checker = Checker {
        tree,
        program,
        clause: empty_clause(),
        symbols: HashMap::new(),
        widths,
        bindings: Vec::new(),
        being_assigned: Vec::new(),
        aggregations: Vec::new(),
        printas: Vec::new(),
        argument_names: HashMap::new(),
        next_enumerator: 0,
        depth: 0,
        if_depth: 0,
        nodes: 0,
    };
    for item in &tree.items {
        match item {
            Item::Clause(clause) => checker.clause(clause)?,
            Item::Variable { name, ty, keys } => checker.declaration(*name, *ty, keys)?,
            Item::Inline(inline) => checker.inline(inline)?,
            Item::Enumerator { name, value, first } => checker.enumerator(*name, value.as_ref(), *first)?,
        }
    }
    if checker.program.clauses.is_empty() {
        return Err(Diagnostic::new(
            None,
            "the script has no clause",
            "try `BEGIN { trace(\"hello\"); exit(0); }`",
        ));
    }
    checker.finish_aggregations()?;
    Ok(checker)
}

fn empty_clause() -> Clause {
    let (body, spans, named_arguments) = (Vec::new(), vec![Span::default()], Vec::new());
    Clause { predicate: None, body, spans, reads: Reads::default(), named_arguments }
}

impl<'t> Checker<'t> {
    fn clause(&mut self, clause: &'t ast::Clause<'t>) -> Result<()> {
        for (text, span) in &clause.descriptions {
            if self.program.descriptions.len() == limits::DESCRIPTIONS {
                let message = format!("there are more than {} probe descriptions", limits::DESCRIPTIONS);
                return span.refuse(message, "match many probes with a glob");
            }
            self.program
                .descriptions
                .push(Description { text: text.clone(), clause: self.program.clauses.len() });
        }
        self.clause = empty_clause();
        let predicate = clause.predicate.as_ref();
        self.clause.spans[0] = predicate.map_or(clause.descriptions[0].1, |predicate| predicate.span);
        let first_try = predicate.map(|predicate| self.condition(predicate)).transpose();
        self.clause.body = match self.body(&clause.body) {
            Err(error) => return Err(first_try.err().unwrap_or(error)),
            Ok(body) => body,
        };
        // A predicate may read a variable that its own clause is the first to assign.
        self.clause.predicate =
            first_try.or_else(|_| predicate.map(|again| self.condition(again)).transpose())?;
        self.program.clauses.push(std::mem::replace(&mut self.clause, empty_clause()));
        Ok(())
    }

    /// A predicate, or the condition of an `if`.
    fn condition(&mut self, expr: &'t ast::Expr<'t>) -> Result<Int> {
        let checked = self.expr(expr).and_then(Typed::truth);
        match (checked, stray_assignment(expr)) {
            (Err(_), Some(sign)) => sign.refuse("this assigns, where a test belongs", "did you mean `==`?"),
            (checked, _) => checked,
        }
    }

    fn spend(&mut self, nodes: usize, span: Span) -> Result<()> {
        self.nodes += nodes;
        if self.nodes > limits::NODES { too_large(span) } else { Ok(()) }
    }

    fn expr(&mut self, expr: &'t ast::Expr<'t>) -> Result<Typed> {
        self.spend(1, expr.span)?;
        // The parser has limited each tree, but inlines stand on one another.
        if self.depth == limits::NESTING {
            return too_deep(expr.span);
        }
        self.depth += 1;
        self.program.layout.nesting = self.program.layout.nesting.max(self.depth);
        let typed = self.expr_of_kind(&expr.kind, expr.span);
        self.depth -= 1;
        typed.map(|typed| Typed { span: expr.span, ..typed })
    }

    fn expr_of_kind(&mut self, kind: &'t ExprKind<'t>, span: Span) -> Result<Typed> {
        match kind {
            ExprKind::Integer(number, ty) => Ok(Typed::int(Int::Constant(*number), *ty)),
            ExprKind::Float(number) => Ok(Typed::data(Data::Float(*number), Type::Float)),
            ExprKind::String(bytes) => self.spend(bytes.len() / 64, span).map(|()| self.literal(bytes)),
            ExprKind::Name(name) => self.read(*name, &[]),
            ExprKind::Aggregation(name) => aggregations::misplaced(name, span),
            ExprKind::Index(base, keys) => self.index(base, keys, span),
            ExprKind::Member(base, member) => self.member(base, member, span),
            ExprKind::Call(name, arguments) => self.subroutine(*name, arguments, span),
            ExprKind::Unary(operator, operand) => self.unary(*operator, operand),
            ExprKind::Cast(ty, operand) => self.expr(operand)?.cast(*ty),
            ExprKind::SizeOfType(ty) => Ok(self.size_of(*ty)),
            ExprKind::Binary(operator, left, right) => self.binary(*operator, left, right),
            ExprKind::Assign(target, sign, value) => self.assign(target, *sign, value),
            ExprKind::Update { target, operator, operand, postfix } => {
                self.update(target, *operator, operand, *postfix)
            }
            ExprKind::Choose(condition, yes, no) => self.choose(condition, yes, no),
        }
    }

    fn literal(&self, bytes: &[u8]) -> Typed {
        let fitting = crate::runtime::cut(bytes, self.program.options.string_bytes());
        Typed::data(Data::Literal(fitting.into()), Type::String)
    }

    fn constant(&mut self, expr: &'t ast::Expr<'t>, what: &str) -> Result<i64> {
        match self.expr(expr)?.as_constant() {
            Some(number) => Ok(number),
            None => expr.span.refuse(
                format!("{what} must be an integer constant"),
                "write a number, an inline or a macro argument such as `$1`",
            ),
        }
    }
}

/// The `=` at the top of a condition that failed to check, which was likely meant as `==`.
fn stray_assignment(expr: &ast::Expr) -> Option<Span> {
    if let ExprKind::Assign(_, sign, _) = expr.kind { Some(sign) } else { None }
}
