//! The patterns of Python and of Perl: a function's whole name, conditions on its arguments, and actions.
//!
//! ```text
//! shop.Cart.add(_, qty > 5, item.name == 'tea') -> return
//! Shop::Cart::add(_, "tea", _{qty} > 5) -> time
//! ```
//!
//! The backend `calls` tests the conditions, as its option `where=` gives them.

use crate::mistake::{Result, refuse};
use crate::tree::ACTIONS;
use tracetap_core::model::text::suggestion;

const OPERATORS: [(&str, &str); 9] = [
    ("==", "=="),
    ("!=", "!="),
    ("<=", "<="),
    (">=", ">="),
    ("<", "<"),
    (">", ">"),
    ("=", "=="),
    ("eq ", "=="),
    ("ne ", "!="),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Python,
    Perl,
}

pub struct Pattern {
    pub name: String,
    /// Each as `PATH OPERATOR KIND VALUE`.
    pub conditions: Vec<String>,
    pub actions: Vec<&'static str>,
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    language: Language,
}

pub fn parse(text: &str, language: Language) -> Result<Pattern> {
    let mut parser = Parser { text, rest: text, language };
    let name = parser.take(|c| !c.is_whitespace() && !"(-,".contains(c));
    let (mut conditions, mut actions) = (Vec::new(), Vec::new());
    if name.is_empty() || name.contains('/') || language == Language::Perl && name.contains('.') {
        refuse!(
            0,
            "expected a name such as {}",
            if language == Language::Perl { "Shop::Cart::add" } else { "shop.Cart.add" }
        );
    }
    if parser.eat("(") {
        for place in 0.. {
            if parser.eat(")") {
                break;
            }
            conditions.extend(parser.argument(place)?);
            if !parser.eat(",") && !parser.rest.starts_with(')') {
                refuse!(parser.at(), "expected ',' or ')'");
            }
        }
    }
    while parser.eat(if actions.is_empty() { "->" } else { "," }) {
        let (at, word) = (parser.at(), parser.word());
        let Some(action) = ACTIONS.into_iter().find(|action| *action == word) else {
            refuse!(at, "expected one of {}{}", ACTIONS.join(", "), suggestion(word, ACTIONS));
        };
        actions.push(action);
    }
    if !parser.rest.is_empty() {
        refuse!(parser.at(), "expected conditions in brackets, or '->' and actions");
    }
    Ok(Pattern { name: name.into(), conditions, actions })
}

impl<'a> Parser<'a> {
    fn at(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn take(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        self.rest = rest.trim_start();
        taken
    }

    fn word(&mut self) -> &'a str {
        self.take(|c| c.is_alphanumeric() || c == '_')
    }

    fn string(&mut self) -> Result<Option<String>> {
        let Some(quote) = self.rest.chars().next().filter(|c| "'\"".contains(*c)) else { return Ok(None) };
        let (mut characters, mut string) = (self.rest[1..].chars(), String::new());
        loop {
            string.push(match characters.next() {
                Some(character) if character == quote => break,
                Some('\\') => match characters.next() {
                    Some('n') => '\n',
                    Some('t') => '\t',
                    Some(character @ ('\\' | '\'' | '"')) => character,
                    _ => refuse!(self.at(), "this string has an escape other than \\n, \\t, \\\\ or a quote"),
                },
                Some(character) => character,
                None => refuse!(self.at(), "this string has no end"),
            });
        }
        self.rest = characters.as_str().trim_start();
        Ok(Some(string))
    }

    /// Its kind and its value.
    fn literal(&mut self) -> Result<Option<String>> {
        let start = self.rest;
        if let Some(string) = self.string()? {
            return Ok(Some(format!("text {string}")));
        }
        Ok(Some(match self.take(|c| c.is_alphanumeric() || "_.+-".contains(c)) {
            "None" | "undef" => "nothing ".into(),
            "True" => "number 1".into(),
            "False" => "number 0".into(),
            word if word.contains(|c: char| c.is_ascii_digit())
                && !word.starts_with('_')
                && word.replace('_', "").parse::<f64>().is_ok() =>
            {
                format!("number {}", word.replace('_', ""))
            }
            _ => {
                self.rest = start;
                return Ok(None);
            }
        }))
    }

    /// The keys and indexes after a name: `.key`, `[0]`, `['key']`, or Perl's `{key}` and `->{key}`.
    fn parts(&mut self) -> Result<String> {
        let mut path = String::new();
        loop {
            self.eat("->");
            let Some((_, close)) =
                [(".", ""), ("[", "]"), ("{", "}")].into_iter().find(|(open, _)| self.eat(open))
            else {
                return Ok(path);
            };
            let at = self.at();
            let part = self.string()?.unwrap_or_else(|| self.word().into());
            if part.is_empty() || part.contains(['.', ' ']) || !self.eat(close) {
                refuse!(at, "expected an index, or a key with no dot or space");
            }
            path += &format!(".{part}");
        }
    }

    /// `None` for `_`, which anything matches.
    fn argument(&mut self, place: usize) -> Result<Option<String>> {
        if let Some(literal) = self.literal()? {
            return Ok(Some(format!("args.args.{place} == {literal}")));
        }
        let at = self.at();
        let name = match (self.word(), self.language) {
            ("_", _) => place.to_string(),
            (name, Language::Python) if !name.is_empty() => name.into(),
            (_, Language::Python) => refuse!(at, "expected _, a value, or a condition such as qty > 5"),
            (_, Language::Perl) => refuse!(at, "expected _, a value, or a condition such as _{{qty}} > 5"),
        };
        let parts = self.parts()?;
        let Some((_, operator)) = OPERATORS.into_iter().find(|(written, _)| self.eat(written)) else {
            if parts.is_empty() && name == place.to_string() {
                return Ok(None);
            }
            refuse!(self.at(), "expected a comparison, such as > 5");
        };
        let at = self.at();
        let Some(literal) = self.literal()? else {
            refuse!(at, "expected a number, a string, or a constant such as None")
        };
        Ok(Some(format!("args.args.{name}{parts} {operator} {literal}")))
    }
}
