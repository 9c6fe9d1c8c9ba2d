//! Turns tokens into a syntax tree, by recursive descent. This file has clauses and statements.

pub(crate) mod ast;
mod declaration;
mod expression;

use crate::diagnostic::{Result, Span};
use crate::lexer::{Context, Lexer, Token};
use crate::limits;
use crate::types::Type;
use ast::{Clause, Item, Statement, Tree};
use std::collections::HashMap;

pub(crate) struct Parser<'s, 'c> {
    lexer: Lexer<'s, 'c>,
    /// Filled only on demand, and empty between items: what follows may be a probe description.
    peeked: Option<(Token<'s>, Span)>,
    last: Span,
    depth: usize,
    tokens: usize,
    typedefs: HashMap<&'s str, Type>,
    tree: Tree<'s>,
}

pub(crate) fn too_deep<T>(span: Span) -> Result<T> {
    let message = format!("this is nested more than {} levels deep", limits::NESTING);
    span.refuse(message, "keep part of it in a `this->` variable, or use several clauses")
}

pub(crate) fn too_large<T>(span: Span) -> Result<T> {
    let message = format!("the program has more than {} operands and operators", limits::NODES);
    span.refuse(message, "shorten it; each use of an inline counts in full")
}

impl<'s, 'c> Parser<'s, 'c> {
    pub fn parse(context: &'c mut Context<'s>) -> Result<Tree<'s>> {
        let sources = context.script.sources.len();
        let mut parser = Self {
            lexer: Lexer::new(context),
            peeked: None,
            last: Span::default(),
            depth: 0,
            tokens: 0,
            typedefs: HashMap::new(),
            tree: Tree::default(),
        };
        for source in 0..sources {
            parser.lexer.open(source);
            while !parser.lexer.upcoming()?.is_empty() {
                parser.item()?;
            }
        }
        Ok(parser.tree)
    }

    fn peek(&mut self) -> Result<&(Token<'s>, Span)> {
        let next = self.peeked.take().map_or_else(|| self.lexer.token(), Ok)?;
        Ok(self.peeked.insert(next))
    }

    fn next(&mut self) -> Result<Token<'s>> {
        let (token, span) = self.peeked.take().map_or_else(|| self.lexer.token(), Ok)?;
        self.last = span;
        // Macros make long strings of short text, so strings count by their length.
        self.tokens += if let Token::String(bytes) = &token { 1 + bytes.len() / 16 } else { 1 };
        if self.tokens > 2 * limits::NODES { too_large(span) } else { Ok(token) }
    }

    fn eat_token(&mut self, token: Token) -> Result<bool> {
        Ok(self.peek()?.0 == token && self.next().map(|_| true)?)
    }

    fn eat(&mut self, sign: &'static str) -> Result<bool> {
        self.eat_token(Token::Sign(sign))
    }

    fn expect(&mut self, sign: &'static str, hint: &str) -> Result<()> {
        if self.eat(sign)? { Ok(()) } else { self.expected(&format!("`{sign}`"), hint) }
    }

    fn expected<T>(&mut self, what: &str, hint: &str) -> Result<T> {
        let sources = &self.lexer.context.script.sources;
        match self.peek()? {
            (Token::End, span) => span.refuse(format!("expected {what}, but the script ends"), hint),
            (Token::String(_), span) => span.refuse(format!("expected {what}, not a string"), hint),
            (_, span) => span.refuse(format!("expected {what}, not `{}`", span.text(sources)), hint),
        }
    }

    /// Parses something that may hold another of its kind.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == limits::NESTING {
            return too_deep(self.last);
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn item(&mut self) -> Result<()> {
        if self.lexer.upcoming()?.starts_with(';') {
            return self.next().map(drop);
        }
        if self.lexer.upcoming_word()?.is_some_and(|word| self.begins_declaration(word)) {
            return self.declaration();
        }
        let clause = self.clause()?;
        self.tree.items.push(Item::Clause(clause));
        self.peeked = None;
        Ok(())
    }

    fn clause(&mut self) -> Result<Clause<'s>> {
        let mut descriptions = vec![self.lexer.description()?];
        while self.lexer.upcoming()?.starts_with(',') {
            self.next()?;
            descriptions.push(self.lexer.description()?);
        }
        let mut predicate = None;
        if self.eat("/")? {
            predicate = Some(self.expression()?);
            if !self.eat_token(Token::PredicateEnd)? {
                return self
                    .expected("`/` and the clause's actions", "a predicate is written `/.../ { ... }`");
            }
        }
        let body = if self.peek()?.0 == Token::End {
            Vec::new()
        } else {
            self.expect("{", "a clause is `probe, probe /predicate/ { actions }`")?;
            self.block()?
        };
        Ok(Clause { descriptions, predicate, body })
    }

    /// What follows a `{`.
    fn block(&mut self) -> Result<Vec<Statement<'s>>> {
        let opening = self.last;
        let mut statements = Vec::new();
        while !self.eat("}")? {
            if self.peek()?.0 == Token::End {
                return opening.refuse("this brace is not closed", "add `}` after the actions");
            }
            statements.extend(self.statement()?);
        }
        Ok(statements)
    }

    fn statement(&mut self) -> Result<Option<Statement<'s>>> {
        if self.eat(";")? {
            return Ok(None);
        }
        if self.eat_token(Token::Word("if"))? {
            return self.nested(Self::conditional).map(Some);
        }
        if self.at_type()? {
            return self
                .peek()?
                .1
                .refuse("a declaration cannot stand inside a clause", "move it above the clause");
        }
        let expr = self.expression()?;
        if self.peek()?.0 != Token::Sign("}") {
            self.expect(";", "statements are separated by `;`")?;
        }
        Ok(Some(Statement::Expr(expr)))
    }

    fn conditional(&mut self) -> Result<Statement<'s>> {
        let hint = "write `if (condition) { ... } else { ... }`";
        self.expect("(", hint)?;
        let condition = self.expression()?;
        self.expect(")", hint)?;
        let then = self.branch()?;
        let otherwise = if self.eat_token(Token::Word("else"))? { self.branch()? } else { Vec::new() };
        Ok(Statement::If { condition, then, otherwise })
    }

    fn branch(&mut self) -> Result<Vec<Statement<'s>>> {
        if self.eat("{")? { self.block() } else { Ok(Vec::from_iter(self.statement()?)) }
    }
}
