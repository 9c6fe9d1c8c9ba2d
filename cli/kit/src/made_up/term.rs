//! Made-up values, written and read in Erlang's notation. They last for ever.

use std::collections::HashMap;
use std::fmt;
use std::fmt::Write;
use tracetap_abi::Kind;
use tracetap_core::model::notation::Collection;
use tracetap_core::model::notation::Notation;
use tracetap_erlang_notation::MAX_DEPTH;
use tracetap_erlang_notation::write_atom;

pub const NOTATION: &str = "[\t]\t{\t}\t}\t#{\t}\t,\t => \t\"\t\ttrue\tfalse\t-";

pub enum Term {
    None,
    Bool(bool),
    /// It fits 64 bits, signed or not.
    Int(i128),
    Float(f64),
    /// A text, bytes or a symbol; or a task or something else, with its text.
    Text(Kind, Vec<u8>),
    /// A list, tuple, map, function or stack.
    Parts(Kind, Vec<&'static Term>),
    /// The end of an improper list.
    Tail(&'static Term),
}

impl Term {
    pub fn leak(self) -> &'static Self {
        Box::leak(Box::new(self))
    }

    pub fn parts(&self) -> &[&'static Self] {
        if let Self::Parts(_, parts) = self { parts } else { &[] }
    }

    /// Stops at the first error, so it does work in proportion to the room.
    pub fn write<W: Write>(&self, out: &mut W, notation: &Notation) -> fmt::Result {
        let part = |out: &mut W, part: &&Self| part.write(out, notation);
        let characters = |bytes| <[u8]>::utf8_chunks(bytes).flat_map(|chunk| chunk.valid().chars());
        match self {
            Self::None => out.write_str(notation.nothing),
            Self::Bool(truth) => out.write_str(notation.truth(*truth)),
            Self::Int(number) => write!(out, "{number}"),
            Self::Float(number) => write!(out, "{number:?}"),
            Self::Text(Kind::Text, text) => notation.text(out, characters(text), true),
            Self::Text(Kind::Bytes, bytes) => {
                out.write_str("<<")?;
                notation.bytes(out, bytes, true)?;
                out.write_str(">>")
            }
            Self::Text(Kind::Symbol, name) => write_atom(out, &String::from_utf8_lossy(name)),
            Self::Text(_, text) => tracetap_core::model::text::write_escaped(out, text),
            Self::Parts(Kind::Tuple, parts) => notation.collection(out, Collection::Tuple, parts, part),
            Self::Parts(Kind::Map, parts) => notation.collection(out, Collection::Map, parts, part),
            Self::Parts(kind, parts) => {
                let [open, close] = if *kind == Kind::List { ["[", "]"] } else { [""; 2] };
                out.write_str(open)?;
                for (index, next) in parts.iter().enumerate() {
                    out.write_str(match (kind, index, next) {
                        (_, 0, _) => "",
                        (Kind::Function, 1, _) => ":",
                        (Kind::Function, _, _) => "/",
                        (Kind::Stack, _, _) => "\n",
                        (_, _, Self::Tail(_)) => "|",
                        _ => ",",
                    })?;
                    part(out, next)?;
                }
                out.write_str(close)
            }
            Self::Tail(term) => term.write(out, notation),
        }
    }
}

/// Reads terms. Those that are spelt alike are one term, so that its address can be its identity.
#[derive(Default)]
pub struct Reader<'a> {
    pub rest: &'a str,
    known: HashMap<&'a str, &'static Term>,
}

type Read<T> = Result<T, String>;

impl<'a> Reader<'a> {
    pub fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        taken
    }

    /// Passes over blanks and then this mark, if it comes next.
    pub fn skip(&mut self, mark: &str) -> bool {
        self.rest.trim_start().strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, mark: &str) -> Read<()> {
        if self.skip(mark) { Ok(()) } else { Err(self.expected(&format!("'{mark}'"))) }
    }

    pub fn expected(&self, what: &str) -> String {
        match self.rest.trim_start().chars().take(20).collect::<String>().as_str() {
            "" => format!("expected {what} at the end"),
            found => format!("expected {what} at '{found}'"),
        }
    }

    pub fn term(&mut self) -> Read<&'static Term> {
        self.nested(0)
    }

    fn nested(&mut self, depth: u32) -> Read<&'static Term> {
        if depth > MAX_DEPTH {
            return Err(format!("a value may be nested at most {MAX_DEPTH} deep"));
        }
        self.skip("");
        let start = self.rest;
        let term = match start.chars().next() {
            _ if self.skip("[") => Term::Parts(Kind::List, self.parts(Kind::List, "]", depth)?),
            _ if self.skip("{") => Term::Parts(Kind::Tuple, self.parts(Kind::Tuple, "}", depth)?),
            _ if self.skip("#{") => Term::Parts(Kind::Map, self.parts(Kind::Map, "}", depth)?),
            _ if self.skip("<<") => Term::Text(Kind::Bytes, self.bytes()?),
            Some(first @ ('<' | '#')) => {
                let kind = if first == '<' || start.starts_with("#Port") { Kind::Task } else { Kind::Other };
                let text = self.take_while(|c| c != '>' && !c.is_whitespace());
                self.expect(">")?;
                Term::Text(kind, format!("{text}>").into())
            }
            Some('"') => Term::Text(Kind::Text, self.quoted('"')?),
            Some('-' | '0'..='9') => self.number()?,
            _ => self.named()?,
        };
        Ok(self.known.entry(&start[..start.len() - self.rest.len()]).or_insert_with(|| term.leak()))
    }

    fn parts(&mut self, kind: Kind, close: &str, depth: u32) -> Read<Vec<&'static Term>> {
        let mut parts = Vec::new();
        while !self.skip(close) {
            if kind == Kind::List && !parts.is_empty() && self.skip("|") {
                parts.push(Term::Tail(self.nested(depth + 1)?).leak());
                return self.expect(close).map(|()| parts);
            }
            if !parts.is_empty() && !self.skip(",") {
                return Err(self.expected(&format!("',' or '{close}'")));
            }
            parts.push(self.nested(depth + 1)?);
            if kind == Kind::Map {
                self.expect("=>")?;
                parts.push(self.nested(depth + 1)?);
            }
        }
        Ok(parts)
    }

    fn bytes(&mut self) -> Read<Vec<u8>> {
        self.skip("");
        let bytes = if self.rest.starts_with('"') {
            self.quoted('"')?
        } else {
            let expected = self.expected("a text, or numbers from 0 to 255,");
            let numbers = self.take_while(|c| c != '>').split_terminator(',');
            numbers.map(|number| number.trim().parse()).collect::<Result<_, _>>().map_err(|_| expected)?
        };
        self.expect(">>").map(|()| bytes)
    }

    fn quoted(&mut self, quote: char) -> Read<Vec<u8>> {
        let (mut characters, mut text) = (self.rest[1..].chars(), Vec::new());
        let unclosed = || format!("a {quote} is never closed");
        loop {
            let character = match characters.next().ok_or_else(unclosed)? {
                '\\' => match characters.next().ok_or_else(unclosed)? {
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    'x' => {
                        let digits: String = characters.by_ref().take(2).collect();
                        text.push(u8::from_str_radix(&digits, 16).or(Err("\\x takes two hex digits"))?);
                        continue;
                    }
                    escaped => escaped,
                },
                last if last == quote => break,
                character => character,
            };
            text.extend(character.encode_utf8(&mut [0; 4]).bytes());
        }
        self.rest = characters.as_str();
        Ok(text)
    }

    fn number(&mut self) -> Read<Term> {
        let word = self.take_while(|c| c.is_alphanumeric() || "+-.".contains(c));
        let is_whole = word.trim_start_matches('-').chars().all(|c| c.is_ascii_digit());
        Ok(match word.parse::<i128>() {
            _ if word == "-" => Term::None,
            Ok(number) if (i64::MIN.into()..=u64::MAX.into()).contains(&number) => Term::Int(number),
            _ if is_whole => Term::Text(Kind::Other, word.into()),
            _ => Term::Float(word.parse().map_err(|_| format!("'{word}' is not a number"))?),
        })
    }

    /// A symbol, `module:function/arity`, `True` or `False`.
    fn named(&mut self) -> Read<Term> {
        if let Some(truth @ ("True" | "False")) =
            self.rest.split(|c: char| !c.is_alphanumeric() && c != '_').next()
        {
            return self.expect(truth).map(|()| Term::Bool(truth == "True"));
        }
        let first = self.symbol()?;
        if !self.skip(":") {
            return Ok(first);
        }
        let mut parts = vec![first.leak(), self.symbol()?.leak()];
        if self.skip("/") {
            parts.push(self.number()?.leak());
        }
        Ok(Term::Parts(Kind::Function, parts))
    }

    fn symbol(&mut self) -> Read<Term> {
        let name = match self.take_while(|c| c.is_alphanumeric() || "_@.".contains(c)) {
            "" if self.rest.starts_with('\'') => self.quoted('\'')?,
            "" => return Err(self.expected("a value")),
            name => name.into(),
        };
        Ok(Term::Text(Kind::Symbol, name))
    }
}
