//! Turns text into tokens.
//!
//! A probe description does not follow the rules of other tokens, and only the parser knows where
//! one may stand. So the parser pulls: it asks for either [`Lexer::token`] or [`Lexer::description`].

mod description;
mod directive;
mod literal;
mod macros;

use crate::Script;
use crate::diagnostic::{Result, Span};
use crate::options::Options;
use crate::types::IntType;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Token<'s> {
    /// A name or a keyword.
    Word(&'s str),
    /// `@name`, with its `@`.
    Aggregation(&'s str),
    Integer(i64, IntType),
    Float(f64),
    String(Vec<u8>),
    Sign(&'static str),
    /// A `/` that closes a predicate.
    PredicateEnd,
    End,
}

/// Longer signs stand before those they begin with.
const SIGNS: &[&str] = &[
    "<<=", ">>=", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "^^", "+=", "-=", "*=",
    "/=", "%=", "&=", "|=", "^=", "+", "-", "*", "/", "%", "&", "|", "^", "~", "!", "<", ">", "=", "?", ":",
    ",", ";", ".", "(", ")", "[", "]", "{", "}",
];

/// What the lexers of a script's sources share.
pub(crate) struct Context<'s> {
    pub script: &'s Script,
    pub options: Options,
    arguments_used: Vec<bool>,
}

impl<'s> Context<'s> {
    pub fn new(script: &'s Script, options: Options) -> Self {
        Self { script, options, arguments_used: vec![false; script.arguments.len()] }
    }
}

pub(crate) struct Lexer<'s, 'c> {
    pub context: &'c mut Context<'s>,
    source: u32,
    code: &'s str,
    at: usize,
}

fn is_word_part(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn leading(text: &str, wanted: impl Fn(char) -> bool) -> &str {
    &text[..text.find(|c| !wanted(c)).unwrap_or(text.len())]
}

fn first_line(text: &str) -> &str {
    leading(text, |c| c != '\n' && c != '\r')
}

impl<'s, 'c> Lexer<'s, 'c> {
    pub fn new(context: &'c mut Context<'s>) -> Self {
        Self { context, source: 0, code: "", at: 0 }
    }

    /// Goes to the start of one of the script's sources.
    pub fn open(&mut self, source: usize) {
        (self.source, self.code, self.at) = (source as u32, self.context.script.sources[source].code(), 0);
    }

    fn rest(&self) -> &'s str {
        &self.code[self.at..]
    }

    fn since(&self, start: usize) -> Span {
        Span { source: self.source, start: start as u32, end: self.at as u32 }
    }

    fn take(&mut self, text: &'s str) -> &'s str {
        self.at += text.len();
        text
    }

    fn take_char(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|c| self.at += c.len_utf8())
    }

    /// Skips space, comments and `#` lines, and returns what follows them.
    pub fn upcoming(&mut self) -> Result<&'s str> {
        loop {
            self.take(leading(self.rest(), char::is_whitespace));
            let (start, rest) = (self.at, self.rest());
            if let Some(comment) = rest.strip_prefix("/*") {
                self.at += 2;
                let Some(length) = comment.find("*/") else {
                    return self.since(start).refuse("this comment never ends", "close it with `*/`");
                };
                self.at += length + 2;
            } else if rest.starts_with("//") {
                self.take(first_line(rest));
            } else if rest.starts_with('#') {
                self.directive()?;
            } else {
                return Ok(rest);
            }
        }
    }

    /// The next word, if it could not be the beginning of a longer probe description.
    pub fn upcoming_word(&mut self) -> Result<Option<&'s str>> {
        let rest = self.upcoming()?;
        let word = leading(rest, is_word_part);
        let after = &rest[word.len()..];
        Ok((!after.starts_with([':', '-', '.', '$', '?']) && !after.starts_with("*:")).then_some(word))
    }

    pub fn token(&mut self) -> Result<(Token<'s>, Span)> {
        let end_of_last = self.at;
        let rest = self.upcoming()?;
        let start = self.at;
        let token = match rest.chars().next() {
            None => return Ok((Token::End, Span { end: end_of_last as u32, ..self.since(end_of_last) })),
            Some('0'..='9') => self.number()?,
            Some('"') => self.string()?,
            Some('\'') => self.character()?,
            Some('$') => self.macro_token()?,
            Some('@') => Token::Aggregation(self.take(&rest[..1 + leading(&rest[1..], is_word_part).len()])),
            Some(c) if is_word_part(c) => Token::Word(self.take(leading(rest, is_word_part))),
            Some(_) => return self.sign(),
        };
        Ok((token, self.since(start)))
    }

    fn sign(&mut self) -> Result<(Token<'s>, Span)> {
        let start = self.at;
        let Some(sign) = SIGNS.iter().find(|sign| self.rest().starts_with(**sign)) else {
            let found = self.take_char().unwrap_or_default();
            let span = self.since(start);
            return match found {
                '`' => span.refuse("kernel symbols are not supported", "tracetap has no kernel to read"),
                '“' | '”' | '‘' | '’' => {
                    span.refuse("this is a typographic quote", "write `\"` or `'`")
                }
                _ => span.refuse(format!("unexpected character {found:?}"), "remove it"),
            };
        };
        self.at += sign.len();
        let span = self.since(start);
        // No operand begins with a brace, so this cannot be a division.
        let closes = *sign == "/" && self.upcoming()?.chars().next().is_none_or(|next| next == '{');
        Ok((if closes { Token::PredicateEnd } else { Token::Sign(sign) }, span))
    }
}
