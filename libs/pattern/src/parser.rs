//! What the two parsers share: a cursor over tokens, operators, and the parts of a pattern that follow
//! its function.

use crate::lexer::{self, Token};
use crate::mistake::{Mistake, Result, refuse};
use crate::terms;
use crate::tree::{ACTIONS, Kind, Name, Node, Pattern};
use std::ops::Range;
use tracetap_core::model::text::suggestion;
use tracetap_erlang_notation::Syntax;

/// The VM compiles a match spec by recursion, on a scheduler's stack.
const MAX_DEPTH: usize = 64;
const MAX_ARGUMENTS: usize = 255;

/// A binary operator: how it is written, how tightly it binds, and what a match spec calls it.
pub type Operator = (&'static str, u8, &'static str);

/// A module, and a function unless all are meant.
pub type Head = (Name, Option<Name>);

/// What differs between the languages.
pub struct Grammar {
    pub operators: &'static [Operator],
    /// The other language's spellings, each with what to write.
    pub strangers: &'static [(&'static str, &'static str)],
    pub operand: fn(&mut Parser) -> Result<Node>,
    /// Reads what follows an operator that is more than a function of two operands.
    pub special: fn(&mut Parser, Node, Operator) -> Result<Node>,
    pub head: fn(&mut Parser) -> Result<Head>,
    /// Reads what follows the `(`.
    pub arguments: fn(&mut Parser) -> Result<Vec<Node>>,
    /// What stands between alternative guards.
    pub alternative: &'static str,
}

pub struct Parser<'a> {
    text: &'a str,
    grammar: &'static Grammar,
    tokens: Vec<(Token, Range<usize>)>,
    next: usize,
    depth: usize,
}

pub fn parse(text: &str, syntax: Syntax, grammar: &'static Grammar) -> Result<Pattern> {
    let mut parser = Parser { text, grammar, tokens: lexer::tokens(text, syntax)?, next: 0, depth: 0 };
    let (module, function) = (grammar.head)(&mut parser)?;
    let (arity, arguments) = parser.arity()?;
    let (guards, actions) = (parser.guards()?, parser.actions()?);
    parser.eat(".");
    if *parser.peek() != Token::End {
        return Err(parser.unexpected(if actions.is_empty() { "'when', '->' or the end" } else { "','" }));
    }
    Ok(Pattern { text: text.into(), syntax, module, function, arity, arguments, guards, actions })
}

impl Parser<'_> {
    pub fn peek(&self) -> &Token {
        &self.tokens[self.next].0
    }

    pub fn at(&self) -> usize {
        self.tokens[self.next].1.start
    }

    /// The next token as it was written.
    fn spelling(&self) -> &str {
        &self.text[self.tokens[self.next].1.clone()]
    }

    pub fn advance(&mut self) {
        self.next = (self.next + 1).min(self.tokens.len() - 1);
    }

    /// Whether the next token is this mark or word.
    pub fn sees(&self, spelling: &str) -> bool {
        self.spelling() == spelling
    }

    pub fn eat(&mut self, spelling: &str) -> bool {
        self.sees(spelling).then(|| self.advance()).is_some()
    }

    /// Takes the next token if `read` makes something of it.
    pub fn take<T>(&mut self, expected: &str, read: impl FnOnce(&Token) -> Option<T>) -> Result<T> {
        let made = read(self.peek()).ok_or_else(|| self.unexpected(expected))?;
        self.advance();
        Ok(made)
    }

    pub fn expect(&mut self, spelling: &str) -> Result {
        if self.eat(spelling) { Ok(()) } else { Err(self.unexpected(&format!("'{spelling}'"))) }
    }

    pub fn unexpected(&self, expected: &str) -> Mistake {
        let found = self.spelling();
        let message = match self.grammar.strangers.iter().find(|(stranger, _)| *stranger == found) {
            Some((_, advice)) => format!("syntax error before '{found}': {advice}"),
            None if found.is_empty() => format!("the pattern ends too soon: expected {expected}"),
            None => format!("syntax error before '{found}': expected {expected}"),
        };
        Mistake::new(self.at(), message)
    }

    /// Items with commas between them, up to but without any of `ends`, of which the first closes them.
    pub fn separated<T>(&mut self, ends: &[&str], item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !ends.iter().any(|end| self.sees(end)) || items.is_empty() && !self.sees(ends[0]) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.unexpected(&format!("',' or '{}'", ends[0])));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Items with commas between them, and then `close`.
    pub fn enclosed<T>(&mut self, close: &str, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let items = self.separated(&[close], item)?;
        self.advance();
        Ok(items)
    }

    /// What follows a list's elements.
    pub fn end_list(&mut self, elements: Vec<Node>) -> Result<Kind> {
        let tail = self.eat("|").then(|| self.expression()).transpose()?;
        self.expect("]")?;
        Ok(Kind::List(elements, tail.map(Box::new)))
    }

    /// Goes a level down, until the expression around this place ends.
    pub fn descend(&mut self) -> Result {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            refuse!(self.at(), "a pattern may be nested at most {MAX_DEPTH} deep");
        }
        Ok(())
    }

    pub fn expression(&mut self) -> Result<Node> {
        self.tighter_than(0)
    }

    pub fn tighter_than(&mut self, looser: u8) -> Result<Node> {
        let depth = self.depth;
        self.descend()?;
        let mut left = (self.grammar.operand)(self)?;
        while let Some(&operator @ (_, power, function)) =
            self.grammar.operators.iter().find(|(spelling, power, _)| *power > looser && self.sees(spelling))
        {
            let at = self.at();
            self.advance();
            self.descend()?;
            left = match function {
                "=" => Kind::Both(left.into(), self.expression()?.into()).at(at),
                "" => (self.grammar.special)(self, left, operator)?,
                _ => terms::call(at, function, [left, self.tighter_than(power)?]),
            };
        }
        self.depth = depth;
        Ok(left)
    }

    /// What follows a prefix operator. A number takes its sign.
    pub fn prefixed(&mut self, operator: &'static str) -> Result<Kind> {
        let operand = self.tighter_than(u8::MAX)?;
        Ok(match (operator, &operand.kind) {
            ("-", Kind::Integer(number)) => Kind::Integer(-number),
            ("-", Kind::Float(number)) => Kind::Float(-number),
            _ => Kind::Call(operator, [operand].into()),
        })
    }

    fn arity(&mut self) -> Result<(Option<usize>, Vec<Node>)> {
        let at = self.at();
        let (arity, arguments) = if self.eat("(") {
            let arguments = (self.grammar.arguments)(self)?;
            (Some(arguments.len()), arguments)
        } else if self.eat("/") && !self.eat("_") {
            let arity = |token: &Token| if let Token::Integer(n) = *token { n.try_into().ok() } else { None };
            (Some(self.take("an arity", arity)?), Vec::new())
        } else {
            (None, Vec::new())
        };
        if arity > Some(MAX_ARGUMENTS) {
            refuse!(at, "a function has at most {MAX_ARGUMENTS} arguments");
        }
        Ok((arity, arguments))
    }

    fn guards(&mut self) -> Result<Vec<Vec<Node>>> {
        if !self.eat("when") {
            return Ok(vec![Vec::new()]);
        }
        let (mut guards, mut tests) = (Vec::new(), Vec::new());
        loop {
            tests.push(self.expression()?);
            if self.grammar.alternative == ";" && self.eat(",") {
                continue;
            }
            guards.push(std::mem::take(&mut tests));
            if !self.eat(self.grammar.alternative) {
                return Ok(guards);
            }
        }
    }

    fn actions(&mut self) -> Result<Vec<&'static str>> {
        let (mut actions, mut has_more) = (Vec::new(), self.eat("->"));
        while has_more {
            let given = self.spelling().trim_start_matches(':');
            let Some(action) = ACTIONS.into_iter().find(|action| *action == given) else {
                let hint = suggestion(given, ACTIONS);
                refuse!(self.at(), "expected return, stack, time or count after '->'{hint}");
            };
            actions.push(action);
            self.advance();
            has_more = self.eat(",") || self.eat(";");
        }
        Ok(actions)
    }
}
