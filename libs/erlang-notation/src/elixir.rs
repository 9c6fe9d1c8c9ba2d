//! Elixir's atoms, strings and opaque terms, as `inspect` writes them.

use crate::erlang::text_of;
use crate::is_printable;
use std::fmt::{self, Write};

const OPERATORS: &[&str] = &[
    "+", "-", "*", "/", "++", "--", "**", "<>", "..", "==", "!=", "===", "!==", "=~", "<", ">", "<=", ">=",
    "&&", "||", "!", "^", "@", "&", "=", "|", "|>", "<-", "->", ".", "%", "%{}", "{}", "<<>>",
];

/// The characters that have an escape of one letter, each with its letter.
pub const ESCAPES: [(char, char); 8] = [
    ('\n', 'n'),
    ('\r', 'r'),
    ('\t', 't'),
    ('\x1b', 'e'),
    ('\x0b', 'v'),
    ('\x08', 'b'),
    ('\x0c', 'f'),
    ('\x07', 'a'),
];

fn letter_of(character: char) -> Option<char> {
    ESCAPES.iter().find(|(escaped, _)| *escaped == character).map(|(_, letter)| *letter)
}

pub(crate) fn is_text(character: char) -> bool {
    is_printable(character) || letter_of(character).is_some()
}

/// Whether it may follow a colon with no quotes.
fn is_word(name: &str) -> bool {
    let stem = name.strip_suffix(['?', '!']).unwrap_or(name);
    stem.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && stem.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '@')
}

/// `Foo.Bar`, for the atom `Elixir.Foo.Bar`.
pub(crate) fn alias(name: &str) -> Option<&str> {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_uppercase())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let is_rooted = |name: &str| name.split('.').next() == Some("Elixir");
    let short = name.strip_prefix("Elixir.").filter(|rest| !is_rooted(rest));
    (is_rooted(name) && name.split('.').all(is_part)).then(|| short.unwrap_or(name))
}

/// How much of a module's name is the `Elixir.` that nobody writes.
pub fn prefix_length(module: &str) -> usize {
    alias(module).map_or(0, |alias| module.len() - alias.len())
}

fn write_name(out: &mut impl Write, name: &str) -> fmt::Result {
    if is_word(name) || OPERATORS.contains(&name) {
        out.write_str(name)
    } else {
        write_quoted(out, name.chars())
    }
}

pub fn write_atom(out: &mut impl Write, name: &str) -> fmt::Result {
    match alias(name) {
        Some(alias) => out.write_str(alias),
        None if ["nil", "true", "false"].contains(&name) => out.write_str(name),
        None => out.write_char(':').and_then(|()| write_name(out, name)),
    }
}

/// Writes `Enum.map` or `:lists.seq`.
pub fn write_function(out: &mut impl Write, module: &str, name: &str) -> fmt::Result {
    write_atom(out, module)?;
    out.write_char('.')?;
    write_name(out, name)
}

/// Whether the atom can be written as `key: `.
pub(crate) fn is_key(name: &str) -> bool {
    !name.starts_with("Elixir.")
}

pub(crate) fn write_key(out: &mut impl Write, name: &str) -> fmt::Result {
    write_name(out, name)?;
    out.write_str(": ")
}

pub(crate) fn write_quoted(out: &mut impl Write, text: impl Iterator<Item = char>) -> fmt::Result {
    let mut text = text.peekable();
    out.write_char('"')?;
    while let Some(character) = text.next() {
        match (character, letter_of(character)) {
            (_, Some(letter)) => write!(out, "\\{letter}"),
            ('"' | '\\', _) => write!(out, "\\{character}"),
            ('#', _) if text.peek() == Some(&'{') => out.write_str("\\#"),
            _ if character.is_control() => write!(out, "\\u{:04X}", u32::from(character)),
            _ => out.write_char(character),
        }?;
    }
    out.write_char('"')
}

/// Writes at most `most` of the bytes, if they are no text.
pub(crate) fn write_binary(out: &mut impl Write, bytes: &[u8], whole: bool, most: usize) -> fmt::Result {
    if let Some(text) = text_of(bytes, whole, is_text).or(bytes.is_empty().then_some("")) {
        write_quoted(out, text.chars())?;
        return out.write_str(if whole { "" } else { " <> ..." });
    }
    for (index, byte) in bytes.iter().take(most).enumerate() {
        write!(out, "{}{byte}", if index == 0 { "<<" } else { ", " })?;
    }
    out.write_str(if whole && bytes.len() <= most { ">>" } else { ", ...>>" })
}

/// Writes a pid, reference, fun or bitstring, given the VM's text for it.
pub fn write_opaque(out: &mut impl Write, text: &str) -> fmt::Result {
    if let Some(rest) = text.strip_prefix("#Ref<") {
        write!(out, "#Reference<{rest}")
    } else if let Some(rest) = text.strip_prefix("#Fun<") {
        write!(out, "#Function<{}", rest.strip_prefix("Elixir.").unwrap_or(rest))
    } else if let Some((module, name, arity)) = text.strip_prefix("fun ").and_then(split_function) {
        out.write_char('&')?;
        write_function(out, module, name)?;
        write!(out, "/{arity}")
    } else if let Some((start, bits)) = text.strip_prefix("<<").and_then(|rest| rest.rsplit_once(':')) {
        for (index, part) in start.split(',').enumerate() {
            write!(out, "{}{part}", if index == 0 { "<<" } else { ", " })?;
        }
        write!(out, "::size({})>>", bits.trim_end_matches('>'))
    } else if text.starts_with('<') && !text.starts_with("<<") {
        write!(out, "#PID{text}")
    } else {
        out.write_str(text)
    }
}

/// The parts of Erlang's `module:name/arity`, unless its quotes hide an escape.
pub fn split_function(text: &str) -> Option<(&str, &str, &str)> {
    fn atom(text: &str, end: char) -> Option<(&str, &str)> {
        let Some(quoted) = text.strip_prefix('\'') else { return text.split_once(end) };
        let (name, rest) = quoted.split_once('\'').filter(|(name, _)| !name.contains('\\'))?;
        Some((name, rest.strip_prefix(end)?))
    }
    let (module, rest) = atom(text, ':')?;
    atom(rest, '/').map(|(name, arity)| (module, name, arity))
}
