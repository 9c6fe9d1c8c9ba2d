//! From a pattern's text to its tokens, in either language.

use crate::mistake::{Result, refuse};
use tracetap_erlang_notation::Syntax::{self, Elixir, Erlang};
use tracetap_erlang_notation::elixir::ESCAPES;

const MAX_ATOM: usize = 255;

/// The punctuation of both languages, the longest first. Each parser knows which is its own, and what
/// the other's would have meant.
const MARKS: &[&str] = &[
    "=:=", "=/=", "===", "!==", "->", "=>", ":=", "::", "<<", ">>", "<>", "==", "/=", "!=", "=<", "<=", ">=",
    "&&", "||", "++", "..", "(", ")", "[", "]", "{", "}", ",", ";", ":", ".", "|", "#", "%", "=", "<", ">",
    "+", "-", "*", "/", "^", "&", "!",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// It starts with a small letter.
    Word(String),
    /// It starts with a capital.
    Capital(String),
    /// It starts with `_`.
    Underscored(String),
    /// Erlang's `'a'`, or Elixir's `:a`.
    Atom(String),
    /// Elixir's `a: `.
    Key(String),
    Integer(i128),
    Float(f64),
    /// Erlang's `"a"`, or Elixir's `~c"a"`.
    Characters(Vec<u32>),
    /// Elixir's `"a"`.
    Bytes(Vec<u8>),
    Mark(&'static str),
    End,
}

/// Each token with the bytes that it takes. The last is `End`.
pub fn tokens(text: &str, syntax: Syntax) -> Result<Vec<(Token, std::ops::Range<usize>)>> {
    let (mut lexer, mut all) = (Lexer { text, rest: text, syntax }, Vec::new());
    loop {
        lexer.rest = lexer.rest.trim_start();
        let (start, token) = (lexer.at(), lexer.token()?);
        if let Token::Word(name) | Token::Atom(name) | Token::Key(name) = &token
            && name.chars().count() > MAX_ATOM
        {
            refuse!(start, "an atom has at most {MAX_ATOM} characters");
        }
        let is_last = token == Token::End;
        all.push((token, start..lexer.at()));
        if is_last {
            return Ok(all);
        }
    }
}

struct Lexer<'a> {
    text: &'a str,
    rest: &'a str,
    syntax: Syntax,
}

/// One character of a string. In an Elixir binary, `\xFF` is a byte and not a character.
enum Unit {
    Character(char),
    Byte(u8),
}

impl Unit {
    fn character(&self) -> char {
        match *self {
            Self::Character(character) => character,
            Self::Byte(byte) => byte.into(),
        }
    }
}

fn starts_name(character: char) -> bool {
    character.is_alphabetic() || character == '_'
}

impl<'a> Lexer<'a> {
    fn at(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// Takes `prefix` only if what follows it starts as wanted.
    fn eat_before(&mut self, prefix: &str, wanted: impl Fn(char) -> bool) -> bool {
        self.rest.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(wanted)) && self.eat(prefix)
    }

    fn take(&mut self, most: usize, wanted: impl Fn(char) -> bool) -> &'a str {
        let length = self.rest.chars().take(most).take_while(|c| wanted(*c)).map(char::len_utf8).sum();
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn next(&mut self) -> Option<char> {
        self.take(1, |_| true).chars().next()
    }

    fn token(&mut self) -> Result<Token> {
        let (at, is_quote) = (self.at(), |c| c == '"' || c == '\'');
        let Some(first) = self.rest.chars().next() else { return Ok(Token::End) };
        let codes = |units: Vec<Unit>| units.iter().map(|unit| unit.character().into()).collect();
        Ok(match (self.syntax, first) {
            (_, '0'..='9') => self.number()?,
            _ if starts_name(first) => self.word(first),
            (Erlang, '$') | (Elixir, '?') => {
                self.next();
                Token::Integer(u32::from(self.unit(at)?.character()).into())
            }
            (Erlang, '\'') => Token::Atom(self.quoted()?.iter().map(Unit::character).collect()),
            (Erlang, '"') | (Elixir, '\'') => Token::Characters(codes(self.quoted()?)),
            (Elixir, '"') => self.string()?,
            (Elixir, '~') if self.eat_before("~c", is_quote) => Token::Characters(codes(self.quoted()?)),
            (Elixir, ':') if self.eat_before(":", starts_name) => Token::Atom(self.name().into()),
            (Elixir, ':') if self.eat_before(":", is_quote) => {
                Token::Atom(self.quoted()?.iter().map(Unit::character).collect())
            }
            (Erlang, '?') => refuse!(at, "a pattern knows no macros; write the value"),
            (Elixir, '@') => refuse!(at, "a pattern knows no module attributes; write the value"),
            _ => match MARKS.iter().find(|mark| self.eat(mark)) {
                Some(mark) => Token::Mark(mark),
                None => refuse!(at, "unexpected character {first:?}"),
            },
        })
    }

    fn name(&mut self) -> &'a str {
        let start = self.at();
        self.take(usize::MAX, |c| c.is_alphanumeric() || c == '_' || c == '@');
        if self.syntax == Elixir && !self.rest.starts_with("!=") {
            self.take(1, |c| c == '?' || c == '!');
        }
        &self.text[start..self.at()]
    }

    fn ends_key(&mut self) -> bool {
        self.syntax == Elixir && self.eat_before(":", char::is_whitespace)
    }

    fn word(&mut self, first: char) -> Token {
        let name = self.name().into();
        match first {
            _ if self.ends_key() => Token::Key(name),
            '_' => Token::Underscored(name),
            _ if first.is_uppercase() => Token::Capital(name),
            _ => Token::Word(name),
        }
    }

    fn string(&mut self) -> Result<Token> {
        let units = self.quoted()?;
        if self.ends_key() {
            return Ok(Token::Key(units.iter().map(Unit::character).collect()));
        }
        let bytes = units.into_iter().flat_map(|unit| match unit {
            Unit::Character(character) => character.to_string().into_bytes(),
            Unit::Byte(byte) => vec![byte],
        });
        Ok(Token::Bytes(bytes.collect()))
    }

    fn digits(&mut self, radix: u32) -> String {
        self.take(usize::MAX, |c| c.is_digit(radix) || c == '_').replace('_', "")
    }

    fn number(&mut self) -> Result<Token> {
        let at = self.at();
        let prefixes = if self.syntax == Elixir { &[("0x", 16), ("0o", 8), ("0b", 2)][..] } else { &[] };
        let mut radix = prefixes.iter().find(|(prefix, _)| self.eat(prefix)).map_or(10, |(_, radix)| *radix);
        let mut digits = self.digits(radix);
        if self.syntax == Erlang && self.eat("#") {
            let Ok(given @ 2..=36) = digits.parse() else { refuse!(at, "a base is from 2 to 36") };
            (radix, digits) = (given, self.digits(given));
        } else if radix == 10 && self.eat_before(".", |c| c.is_ascii_digit()) {
            self.digits(10);
            if self.eat("e") || self.eat("E") {
                self.take(1, |c| c == '-' || c == '+');
                self.digits(10);
            }
            return match self.text[at..self.at()].replace('_', "").parse::<f64>() {
                Ok(number) if number.is_finite() => Ok(Token::Float(number)),
                _ => refuse!(at, "this is no float"),
            };
        }
        match i128::from_str_radix(&digits, radix) {
            Ok(number) => Ok(Token::Integer(number)),
            Err(_) => refuse!(at, "expected an integer of at most 127 bits"),
        }
    }

    fn quoted(&mut self) -> Result<Vec<Unit>> {
        let (at, quote, mut units) = (self.at(), self.take(1, |_| true), Vec::new());
        while !self.eat(quote) {
            if self.syntax == Elixir && self.rest.starts_with("#{") {
                refuse!(self.at(), "a pattern cannot interpolate; for the characters, write \\#{{");
            }
            units.push(self.unit(at)?);
        }
        Ok(units)
    }

    /// A character or an escape, within what opens at `opening`.
    fn unit(&mut self, opening: usize) -> Result<Unit> {
        let (at, is_escape, is_hex) = (self.at(), self.eat("\\"), |c: char| c.is_ascii_hexdigit());
        let is_octal = |c: char| c.is_digit(8);
        let syntax = self.syntax;
        let (digits, radix) = match syntax {
            Erlang if is_escape && self.rest.starts_with(is_octal) => (self.take(3, is_octal), 8),
            _ if is_escape && (self.eat("x{") || self.eat("u{")) => (self.take(6, is_hex), 16),
            _ if is_escape && self.eat("x") => match u8::from_str_radix(self.take(2, is_hex), 16) {
                Ok(byte) => return Ok(Unit::Byte(byte)),
                Err(_) => ("", 16),
            },
            Elixir if is_escape && self.eat("u") => (self.take(4, is_hex), 16),
            _ => match self.next() {
                Some(letter) if is_escape => return Ok(Unit::Character(self.unescape(letter))),
                Some(character) => return Ok(Unit::Character(character)),
                None => refuse!(opening, "this {} is never closed", &self.text[opening..=opening]),
            },
        };
        let is_closed = !self.text[at..self.at()].contains('{') || self.eat("}");
        match u32::from_str_radix(digits, radix).ok().and_then(char::from_u32) {
            Some(character) if is_closed => Ok(Unit::Character(character)),
            _ => refuse!(at, "this escape stands for no character"),
        }
    }

    fn unescape(&self, letter: char) -> char {
        match letter {
            'a' if self.syntax == Erlang => 'a',
            's' => ' ',
            'd' => '\x7f',
            '0' => '\0',
            _ => ESCAPES.iter().find(|(_, its)| *its == letter).map_or(letter, |(character, _)| *character),
        }
    }
}
