//! Erlang's atoms, strings, binaries and floats.

use crate::{CUT, is_printable};
use std::fmt::{self, Write};

const RESERVED: &[&str] = &[
    "after", "and", "andalso", "band", "begin", "bnot", "bor", "bsl", "bsr", "bxor", "case", "catch", "cond",
    "div", "else", "end", "fun", "if", "let", "maybe", "not", "of", "or", "orelse", "receive", "rem", "try",
    "when", "xor",
];

/// Writes an atom, in quotes if it needs them.
pub fn write_atom(out: &mut impl Write, name: &str) -> fmt::Result {
    let is_letter = |c: char| c.is_alphabetic() && matches!(c, 'A'..='z' | 'À'..='ÿ');
    let is_bare = name.starts_with(|c: char| is_letter(c) && c.is_lowercase())
        && name.chars().all(|c| is_letter(c) || c.is_ascii_digit() || c == '_' || c == '@')
        && !RESERVED.contains(&name);
    if is_bare { out.write_str(name) } else { write_quoted(out, '\'', name.chars(), true) }
}

pub fn write_quoted(
    out: &mut impl Write,
    quote: char,
    text: impl Iterator<Item = char>,
    whole: bool,
) -> fmt::Result {
    out.write_char(quote)?;
    for character in text {
        match character {
            '\n' => out.write_str("\\n"),
            '\r' => out.write_str("\\r"),
            '\t' => out.write_str("\\t"),
            '\x1b' => out.write_str("\\e"),
            _ if character == quote || character == '\\' => write!(out, "\\{character}"),
            _ if character.is_control() => write!(out, "\\{:03o}", u32::from(character)),
            _ => out.write_char(character),
        }?;
    }
    out.write_char(quote)?;
    out.write_str(if whole { "" } else { CUT })
}

/// The bytes as text, if they are that. A cut may fall within a character, of which at most three
/// bytes are then left over.
pub fn text_of(bytes: &[u8], whole: bool, allowed: impl Fn(char) -> bool) -> Option<&str> {
    let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let is_all = bytes.len() - text.len() <= if whole { 0 } else { 3 };
    (!text.is_empty() && is_all && text.chars().all(allowed)).then_some(text)
}

/// Writes at most `most` of the bytes, if they are no text.
pub fn write_binary(out: &mut impl Write, bytes: &[u8], whole: bool, most: usize) -> fmt::Result {
    out.write_str("<<")?;
    if let Some(text) = text_of(bytes, whole, is_printable) {
        write_quoted(out, '"', text.chars(), whole)?;
        out.write_str(if text.is_ascii() { "" } else { "/utf8" })?;
    } else {
        for (index, byte) in bytes.iter().take(most).enumerate() {
            write!(out, "{}{byte}", if index == 0 { "" } else { "," })?;
        }
        out.write_str(if whole && bytes.len() <= most { "" } else { CUT })?;
    }
    out.write_str(">>")
}

/// Erlang wants a fraction before any exponent.
pub fn write_float(out: &mut impl Write, number: f64) -> fmt::Result {
    struct Fraction<'a, W>(&'a mut W, bool);
    impl<W: Write> Write for Fraction<'_, W> {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            text.chars().try_for_each(|character| {
                self.1 |= character == '.';
                self.0.write_str(if character == 'e' && !self.1 { ".0" } else { "" })?;
                self.0.write_char(character)
            })
        }
    }
    write!(Fraction(out, false), "{number:?}")
}
