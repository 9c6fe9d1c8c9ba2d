//! Code with its type, and the conversions between types.

use crate::compiler::fold;
use crate::diagnostic::{Result, Span};
use crate::program::{Data, Expr, Int, Subroutine};
use crate::types::{IntType, Type};

/// The code is an [`Expr::Int`] exactly when the type is an integer.
#[derive(Clone)]
pub(super) struct Typed {
    pub code: Expr,
    pub ty: Type,
    pub span: Span,
}

impl Typed {
    pub fn int(code: Int, ty: IntType) -> Self {
        Self { code: Expr::Int(code), ty: Type::Int(ty), span: Span::default() }
    }

    pub fn data(code: Data, ty: Type) -> Self {
        Self { code: Expr::Data(code), ty, span: Span::default() }
    }

    pub fn as_constant(&self) -> Option<i64> {
        if let Expr::Int(Int::Constant(number)) = self.code { Some(number) } else { None }
    }

    /// Whether it can be taken for a string. So can `NULL`, which is the empty one.
    fn is_textual(&self) -> bool {
        matches!(self.ty, Type::String | Type::Value) || self.as_constant() == Some(0)
    }

    pub fn mismatch<T>(&self, wanted: Type) -> Result<T> {
        let hint = match (self.ty, wanted) {
            (Type::Stack, _) => "a stack can be printed, or be a key of an aggregation",
            (Type::Argument, Type::String) => "read its text with `copyinstr(...)`",
            (Type::Float | Type::Number, Type::String) => "make a string of it with `stringof(...)`",
            (Type::Int(_), Type::String) => "make a string of a number with `lltostr(...)`",
            (Type::String, _) => {
                "compare a string with `==`, join it with `strjoin`, measure it with `strlen`"
            }
            _ => "take one with `ustack()`",
        };
        let wanted = if wanted.as_int().is_some() { "an integer".into() } else { format!("a {wanted}") };
        self.span.refuse(format!("expected {wanted}, but the type of this is {}", self.ty), hint)
    }

    pub fn integer(self) -> Result<(Int, IntType)> {
        match (self.ty.as_int(), self.code) {
            (Some(ty), Expr::Int(code)) => Ok((code, ty)),
            (Some(ty), Expr::Data(code)) => Ok((Int::Number(code.into()), ty)),
            (None, code) => Self { code, ..self }.mismatch(Type::LONG),
        }
    }

    pub fn integer_as(self, to: IntType) -> Result<Int> {
        self.integer().map(|(code, from)| fold::cast(code, from, to))
    }

    /// An integer, a float, or missing.
    pub fn number(self) -> Result<Data> {
        match self.ty {
            Type::Value | Type::Argument => Ok(Data::Number(self.value()?.into())),
            Type::String | Type::Stack => self.mismatch(Type::LONG),
            _ => self.value(),
        }
    }

    /// An integer that is not 0 if this is true.
    pub fn truth(self) -> Result<Int> {
        match self.code {
            Expr::Data(code) if self.ty.is_dynamic() => Ok(Int::Truth(code.into())),
            _ if self.ty == Type::String => self
                .span
                .refuse("a string is neither true nor false", "compare it: `... != \"\"` or `... != NULL`"),
            _ => Ok(self.integer()?.0),
        }
    }

    pub fn text(self) -> Result<Data> {
        if self.is_textual() { self.stringof() } else { self.mismatch(Type::String) }
    }

    fn stringof(self) -> Result<Data> {
        match (self.ty, self.code) {
            (Type::String, Expr::Data(code)) => Ok(code),
            (ty, Expr::Data(code)) if ty.is_dynamic() => Ok(Data::TextOf(code.into())),
            (_, Expr::Int(Int::Constant(0))) => Ok(Data::Literal([].into())),
            (_, code) => Self { code, ..self }.mismatch(Type::String),
        }
    }

    /// Any integer, string or live value.
    pub fn value(self) -> Result<Data> {
        match (self.ty, self.code) {
            (Type::Int(ty), Expr::Int(code)) => Ok(Data::Int(ty, code.into())),
            (ty, Expr::Data(code)) if ty != Type::Stack => Ok(code),
            (_, code) => Self { code, ..self }.mismatch(Type::Value),
        }
    }

    /// Converts it as an assignment does.
    pub fn convert(self, to: Type) -> Result<Typed> {
        let span = self.span;
        let code = match to {
            Type::Int(ty) => Expr::Int(self.integer_as(ty)?),
            Type::Float if self.ty != to => Expr::Data(Data::ToFloat(self.number()?.into())),
            Type::Float | Type::Number => Expr::Data(self.number()?),
            Type::String => Expr::Data(self.text()?),
            Type::Argument if self.ty == Type::String => return self.mismatch(to),
            Type::Value | Type::Argument => Expr::Data(self.value()?),
            Type::Stack if self.ty == Type::Stack => self.code,
            Type::Stack => return self.mismatch(to),
        };
        Ok(Self { code, ty: to, span })
    }

    /// Converts it as a cast, `stringof` or `copyinstr` does.
    pub fn cast(self, to: Type) -> Result<Typed> {
        match self.code {
            // An integer is no address here, and NULL is none anywhere.
            code @ Expr::Int(_) if to == Type::String => {
                Ok(Self::data(Data::Call(Subroutine::Dereference, vec![code]), to))
            }
            _ if to == Type::String => Ok(Self::data(self.stringof()?, to)),
            _ => self.convert(to),
        }
    }

    /// Converts it for a key or a conversion of the given type. A number keeps its own kind.
    pub fn key(self, ty: Type) -> Result<Typed> {
        match (self.ty, ty) {
            (Type::Int(_), Type::Int(_) | Type::Float | Type::Number) => Ok(self),
            (Type::Int(_), Type::String) => self.mismatch(ty),
            (_, Type::Int(_) | Type::Float | Type::Number) => self.convert(Type::Number),
            _ => self.convert(ty),
        }
    }

    /// The code of a key.
    pub fn into_key(self) -> Expr {
        match self.code {
            Expr::Data(code) if self.ty.is_live() => Expr::Data(Data::Whole(code.into())),
            code => code,
        }
    }
}
