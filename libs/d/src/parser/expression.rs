//! Expressions, by precedence climbing.

use super::ast::{Binary, Expr, ExprKind, Name, Scope, Unary};
use super::declaration::pointers;
use super::{Parser, too_deep};
use crate::diagnostic::{Result, Span};
use crate::lexer::Token;
use crate::limits;
use crate::types::{Arithmetic, Comparison, IntType, Type};

/// A binary operator, and how tightly it binds.
fn binary_operator(sign: &str) -> Option<(Binary, u8)> {
    use {Arithmetic as A, Comparison as C};
    Some(match sign {
        "||" => (Binary::Or, 1),
        "^^" => (Binary::Xor, 2),
        "&&" => (Binary::And, 3),
        "|" => (Binary::Arithmetic(A::Or), 4),
        "^" => (Binary::Arithmetic(A::Xor), 5),
        "&" => (Binary::Arithmetic(A::And), 6),
        "==" => (Binary::Compare(C::Equal), 7),
        "!=" => (Binary::Compare(C::NotEqual), 7),
        "<" => (Binary::Compare(C::Less), 8),
        "<=" => (Binary::Compare(C::LessOrEqual), 8),
        ">" => (Binary::Compare(C::Greater), 8),
        ">=" => (Binary::Compare(C::GreaterOrEqual), 8),
        "<<" => (Binary::Arithmetic(A::ShiftLeft), 9),
        ">>" => (Binary::Arithmetic(A::ShiftRight), 9),
        "+" => (Binary::Arithmetic(A::Add), 10),
        "-" => (Binary::Arithmetic(A::Subtract), 10),
        "*" => (Binary::Arithmetic(A::Multiply), 11),
        "/" => (Binary::Arithmetic(A::Divide), 11),
        "%" => (Binary::Arithmetic(A::Remainder), 11),
        _ => return None,
    })
}

impl<'s> Parser<'s, '_> {
    /// A node that ends with the last token taken.
    fn node(&self, start: Span, kind: ExprKind<'s>) -> Result<Expr<'s>> {
        let height = kind.height();
        if height + self.depth > limits::NESTING {
            return too_deep(self.last);
        }
        Ok(Expr { kind, span: start.to(self.last), height })
    }

    fn peek_sign(&mut self) -> Result<&'static str> {
        Ok(if let Token::Sign(sign) = self.peek()?.0 { sign } else { "" })
    }

    pub(super) fn expression(&mut self) -> Result<Expr<'s>> {
        let mut left = self.assignment()?;
        while self.eat(",")? {
            let right = self.assignment()?;
            left = self.node(left.span, ExprKind::Binary(Binary::Comma, left.into(), right.into()))?;
        }
        Ok(left)
    }

    /// An expression without a comma.
    pub(super) fn assignment(&mut self) -> Result<Expr<'s>> {
        self.nested(|parser| {
            let target = parser.choice()?;
            let operator =
                match parser.peek_sign()?.strip_suffix('=').map(|sign| (sign, binary_operator(sign))) {
                    Some(("", _)) => None,
                    Some((_, Some((Binary::Arithmetic(operator), _)))) => Some(operator),
                    _ => return Ok(target),
                };
            parser.next()?;
            parser.note_assigned(&target);
            let (start, sign) = (target.span, parser.last);
            let (target, operand) = (target.into(), parser.assignment()?.into());
            let kind = match operator {
                None => ExprKind::Assign(target, sign, operand),
                Some(operator) => ExprKind::Update { target, operator, operand, postfix: false },
            };
            parser.node(start, kind)
        })
    }

    fn note_assigned(&mut self, target: &Expr<'s>) {
        let base = if let ExprKind::Index(base, _) = &target.kind { base } else { target };
        if let ExprKind::Name(Name { scope: Scope::Global, word, .. }) = base.kind {
            self.tree.assigned.insert(word);
        }
    }

    fn choice(&mut self) -> Result<Expr<'s>> {
        let condition = self.binary(1)?;
        if !self.eat("?")? {
            return Ok(condition);
        }
        let yes = self.expression()?;
        self.expect(":", "write `condition ? this : that`")?;
        let no = self.nested(Self::choice)?;
        self.node(condition.span, ExprKind::Choose(condition.into(), yes.into(), no.into()))
    }

    fn binary(&mut self, loosest: u8) -> Result<Expr<'s>> {
        let mut left = self.unary()?;
        while let Some((operator, binds)) = binary_operator(self.peek_sign()?).filter(|(_, b)| *b >= loosest)
        {
            self.next()?;
            let right = self.nested(|parser| parser.binary(binds + 1))?;
            left = self.node(left.span, ExprKind::Binary(operator, left.into(), right.into()))?;
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Box<Expr<'s>>> {
        self.nested(Self::unary).map(Box::new)
    }

    fn unary(&mut self) -> Result<Expr<'s>> {
        let start = self.peek()?.1;
        let operator = match self.peek()?.0 {
            Token::Sign(sign @ ("+" | "-" | "~" | "!" | "++" | "--" | "(")) => sign,
            Token::Word(word @ ("sizeof" | "stringof")) => word,
            Token::Sign("*" | "&") => return pointers(start),
            _ => return self.primary().and_then(|primary| self.postfix(primary)),
        };
        self.next()?;
        let kind = match operator {
            "+" => ExprKind::Unary(Unary::Plus, self.operand()?),
            "-" => ExprKind::Unary(Unary::Minus, self.operand()?),
            "~" => ExprKind::Unary(Unary::Complement, self.operand()?),
            "!" => ExprKind::Unary(Unary::Not, self.operand()?),
            "stringof" => ExprKind::Cast(Type::String, self.operand()?),
            "sizeof" => self.size_of()?,
            "(" if self.at_type()? => ExprKind::Cast(self.closed_type()?, self.operand()?),
            "(" => return self.parenthesised(start),
            _ => {
                let target = self.operand()?;
                self.step(target, operator, false)
            }
        };
        self.node(start, kind)
    }

    fn size_of(&mut self) -> Result<ExprKind<'s>> {
        Ok(if !self.eat("(")? {
            ExprKind::Unary(Unary::SizeOf, self.operand()?)
        } else if self.at_type()? {
            ExprKind::SizeOfType(self.closed_type()?)
        } else {
            ExprKind::Unary(Unary::SizeOf, self.parenthesised(self.last)?.into())
        })
    }

    fn closed_type(&mut self) -> Result<Type> {
        let ty = self.type_name()?;
        self.expect(")", "a cast is written `(type)value`").map(|()| ty)
    }

    fn parenthesised(&mut self, opening: Span) -> Result<Expr<'s>> {
        let inner = self.expression()?;
        self.expect(")", "a `(` before this is not closed")?;
        self.postfix(Expr { span: opening.to(self.last), ..inner })
    }

    /// `++` or `--`.
    fn step(&mut self, target: Box<Expr<'s>>, sign: &str, postfix: bool) -> ExprKind<'s> {
        self.note_assigned(&target);
        let operator = if sign == "++" { Arithmetic::Add } else { Arithmetic::Subtract };
        let operand = Expr { kind: ExprKind::Integer(1, IntType::INT), span: target.span, height: 1 }.into();
        ExprKind::Update { target, operator, operand, postfix }
    }

    fn postfix(&mut self, mut base: Expr<'s>) -> Result<Expr<'s>> {
        while let sign @ ("[" | "." | "->" | "++" | "--") = self.peek_sign()? {
            self.next()?;
            let start = base.span;
            let kind = match sign {
                "[" => ExprKind::Index(base.into(), self.list("]")?),
                "->" => return pointers(self.last),
                "." => match self.next()? {
                    Token::Word(member) => ExprKind::Member(base.into(), member),
                    _ => {
                        return self
                            .last
                            .refuse("expected a name after `.`", "an element is read with `[0]`");
                    }
                },
                _ => self.step(base.into(), sign, true),
            };
            base = self.node(start, kind)?;
        }
        Ok(base)
    }

    /// Arguments or keys, up to their closing sign.
    fn list(&mut self, closing: &'static str) -> Result<Vec<Expr<'s>>> {
        let mut all = Vec::new();
        if closing == "]" || self.peek_sign()? != closing {
            while all.is_empty() || self.eat(",")? {
                all.push(self.assignment()?);
            }
        }
        self.expect(closing, "the items of a list are separated by `,`")?;
        Ok(all)
    }

    fn primary(&mut self) -> Result<Expr<'s>> {
        let start = self.peek()?.1;
        let kind = match self.peek()?.0 {
            Token::Word(word @ ("self" | "this")) => {
                self.next()?;
                self.expect("->", &format!("write `{word}->name`; declarations stand outside clauses"))?;
                let name = self.name(if word == "self" { Scope::Task } else { Scope::Clause })?;
                ExprKind::Name(Name { span: start.to(name.span), ..name })
            }
            Token::Word(_) => {
                let name = self.name(Scope::Global)?;
                if self.eat("(")? { ExprKind::Call(name, self.list(")")?) } else { ExprKind::Name(name) }
            }
            Token::Sign(_) | Token::PredicateEnd | Token::End => {
                return self.expected("a value", "a number, a string, a variable or a call belongs here");
            }
            _ => self.constant()?,
        };
        self.node(start, kind)
    }

    fn constant(&mut self) -> Result<ExprKind<'s>> {
        let mut bytes = match self.next()? {
            Token::Float(number) => return Ok(ExprKind::Float(number)),
            Token::Integer(number, ty) => return Ok(ExprKind::Integer(number, ty)),
            Token::Aggregation(name) => return Ok(ExprKind::Aggregation(name)),
            Token::String(bytes) => bytes,
            _ => Vec::new(),
        };
        // Strings side by side are one, as in C.
        while let Token::String(more) = &self.peek()?.0 {
            bytes.extend(more);
            self.next()?;
        }
        Ok(ExprKind::String(bytes))
    }
}
