//! How a language writes its values, as data. A host writes live values by it, and a trace file
//! carries it, so that a reader who knows no language writes recorded values alike.

use super::text::CUT;
use std::fmt;
use std::fmt::Write;

/// What has elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Collection {
    List,
    Tuple,
    /// Its elements are its keys and values in turn.
    Map,
}

/// The words of [`tt_setup::notation`](tracetap_abi::raw::tt_setup::notation).
#[derive(Clone, Copy)]
pub struct Notation<'a> {
    list: [&'a str; 2],
    tuple: [&'a str; 2],
    end_of_single: &'a str,
    map: [&'a str; 2],
    comma: &'a str,
    arrow: &'a str,
    quote: &'a str,
    before_bytes: &'a str,
    truths: [&'a str; 2],
    pub nothing: &'a str,
}

impl<'a> Notation<'a> {
    /// `None` if words are missing, or would not be safe on a terminal.
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut words = text.split('\t');
        let mut next = || words.next().filter(|word| !word.contains(char::is_control));
        Some(Self {
            list: [next()?, next()?],
            tuple: [next()?, next()?],
            end_of_single: next()?,
            map: [next()?, next()?],
            comma: next()?,
            arrow: next()?,
            quote: next()?,
            before_bytes: next()?,
            truths: [next()?, next()?],
            nothing: next()?,
        })
    }

    pub fn truth(&self, truth: bool) -> &'a str {
        self.truths[usize::from(!truth)]
    }

    /// Writes the brackets and what parts the elements; `element` writes each of those.
    pub fn collection<W: Write, E>(
        &self,
        out: &mut W,
        kind: Collection,
        elements: impl IntoIterator<Item = E>,
        mut element: impl FnMut(&mut W, E) -> fmt::Result,
    ) -> fmt::Result {
        let [open, close] = match kind {
            Collection::List => self.list,
            Collection::Tuple => self.tuple,
            Collection::Map => self.map,
        };
        out.write_str(open)?;
        let mut count = 0;
        for next in elements {
            match count {
                0 => {}
                _ if kind == Collection::Map && count % 2 == 1 => out.write_str(self.arrow)?,
                _ => out.write_str(self.comma)?,
            }
            element(out, next)?;
            count += 1;
        }
        out.write_str(if kind == Collection::Tuple && count == 1 { self.end_of_single } else { close })
    }

    /// Writes a text in quotes, and marks it as cut unless it is `whole`.
    pub fn text(&self, out: &mut impl Write, text: impl Iterator<Item = char>, whole: bool) -> fmt::Result {
        self.quoted(out, text, whole, char::is_control)
    }

    /// The same for bytes.
    pub fn bytes(&self, out: &mut impl Write, bytes: &[u8], whole: bool) -> fmt::Result {
        out.write_str(self.before_bytes)?;
        self.quoted(out, bytes.iter().map(|byte| char::from(*byte)), whole, |c| !matches!(c, ' '..='~'))
    }

    fn quoted(
        &self,
        out: &mut impl Write,
        text: impl Iterator<Item = char>,
        whole: bool,
        needs_hex: impl Fn(char) -> bool,
    ) -> fmt::Result {
        out.write_str(self.quote)?;
        for character in text {
            match character {
                '\n' | '\r' | '\t' | '\\' => write!(out, "{}", character.escape_default()),
                _ if self.quote.contains(character) => write!(out, "\\{character}"),
                _ if needs_hex(character) => write!(out, "\\x{:02x}", u32::from(character)),
                _ => out.write_char(character),
            }?;
        }
        out.write_str(self.quote)?;
        out.write_str(if whole { "" } else { CUT })
    }
}
