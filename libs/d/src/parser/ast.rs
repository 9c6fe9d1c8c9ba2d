//! The syntax tree.

use crate::diagnostic::Span;
use crate::types::{Arithmetic, Comparison, IntType, Type};
use std::collections::HashSet;

#[derive(Default)]
pub(crate) struct Tree<'s> {
    pub items: Vec<Item<'s>>,
    /// The global names that are assigned anywhere. They hide tracetap's own built-in variables.
    pub assigned: HashSet<&'s str>,
}

pub(crate) enum Item<'s> {
    Clause(Clause<'s>),
    Variable {
        name: Name<'s>,
        ty: Type,
        keys: Vec<Type>,
    },
    Inline(Inline<'s>),
    /// One name of an `enum`. Without a value it follows the one before, unless it is the first.
    Enumerator {
        name: Name<'s>,
        value: Option<Expr<'s>>,
        first: bool,
    },
}

pub(crate) struct Clause<'s> {
    pub descriptions: Vec<(String, Span)>,
    pub predicate: Option<Expr<'s>>,
    pub body: Vec<Statement<'s>>,
}

pub(crate) struct Inline<'s> {
    pub name: Name<'s>,
    pub ty: Type,
    pub parameters: Vec<(&'s str, Type)>,
    pub value: Expr<'s>,
}

pub(crate) enum Statement<'s> {
    Expr(Expr<'s>),
    If { condition: Expr<'s>, then: Vec<Statement<'s>>, otherwise: Vec<Statement<'s>> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    Global,
    /// `self->`
    Task,
    /// `this->`
    Clause,
}

impl Scope {
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Global => "",
            Self::Task => "self->",
            Self::Clause => "this->",
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Name<'s> {
    pub scope: Scope,
    pub word: &'s str,
    pub span: Span,
}

impl std::fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}{}", self.scope.prefix(), self.word)
    }
}

pub(crate) struct Expr<'s> {
    pub kind: ExprKind<'s>,
    pub span: Span,
    /// The levels in this tree. A chain such as `a + b + c` deepens it with no recursion in the parser.
    pub height: usize,
}

type Operand<'s> = Box<Expr<'s>>;

pub(crate) enum ExprKind<'s> {
    Integer(i64, IntType),
    Float(f64),
    String(Vec<u8>),
    Name(Name<'s>),
    Aggregation(&'s str),
    Index(Operand<'s>, Vec<Expr<'s>>),
    Member(Operand<'s>, &'s str),
    Call(Name<'s>, Vec<Expr<'s>>),
    Unary(Unary, Operand<'s>),
    Cast(Type, Operand<'s>),
    SizeOfType(Type),
    Binary(Binary, Operand<'s>, Operand<'s>),
    /// The span is the `=` sign's.
    Assign(Operand<'s>, Span, Operand<'s>),
    /// `+=` and its like, `++` and `--`.
    Update {
        target: Operand<'s>,
        operator: Arithmetic,
        operand: Operand<'s>,
        postfix: bool,
    },
    Choose(Operand<'s>, Operand<'s>, Operand<'s>),
}

impl ExprKind<'_> {
    pub fn height(&self) -> usize {
        let tallest = |all: &[Expr]| all.iter().map(|expr| expr.height).max().unwrap_or(0);
        1 + match self {
            Self::Integer(..)
            | Self::Float(_)
            | Self::String(_)
            | Self::Name(_)
            | Self::Aggregation(_)
            | Self::SizeOfType(_) => 0,
            Self::Index(base, keys) => base.height.max(tallest(keys)),
            Self::Call(_, arguments) => tallest(arguments),
            Self::Member(only, _) | Self::Unary(_, only) | Self::Cast(_, only) => only.height,
            Self::Binary(_, left, right)
            | Self::Assign(left, _, right)
            | Self::Update { target: left, operand: right, .. } => left.height.max(right.height),
            Self::Choose(condition, yes, no) => condition.height.max(yes.height).max(no.height),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Unary {
    Plus,
    Minus,
    Complement,
    Not,
    SizeOf,
}

#[derive(Clone, Copy)]
pub(crate) enum Binary {
    Arithmetic(Arithmetic),
    Compare(Comparison),
    And,
    Or,
    Xor,
    Comma,
}
