//! Writes terms as Erlang does. The host uses it for live terms and the command for recorded ones,
//! so that both read alike. It does work in proportion to the room, however large the term.

use std::fmt::{self, Write};

/// Terms nested deeper are cut, to spare the scheduler's stack.
const DEEPEST: u32 = 64;
const CUT: &str = "...";
const RESERVED: &[&str] = &[
    "after", "and", "andalso", "band", "begin", "bnot", "bor", "bsl", "bsr", "bxor", "case", "catch", "cond",
    "div", "else", "end", "fun", "if", "let", "maybe", "not", "of", "or", "orelse", "receive", "rem", "try",
    "when", "xor",
];

/// Room for the text of any atom.
pub type Buffer = [u8; 1024];

/// What a term is.
pub enum View<'a> {
    Integer(i128),
    Float(f64),
    Atom(&'a str),
    /// The bytes, and whether they are all of them.
    Binary(&'a [u8], bool),
    List,
    Tuple,
    Map,
    /// Something that has only its text: a pid, say.
    Written(&'a str),
    /// In place of a term, or of the remaining elements, that was not recorded.
    Cut,
}

pub trait Term: Copy {
    fn view<'a>(&'a self, buffer: &'a mut Buffer) -> View<'a>;

    /// The elements, or a map's keys and values in turn; each with whether it is an improper tail.
    fn elements(self) -> impl Iterator<Item = (Self, bool)>;
}

/// Writes a term. `out` is expected to fail once it has had `room` bytes.
pub fn write_term(out: &mut impl Write, term: impl Term, room: usize) -> fmt::Result {
    Pen { out, room, buffer: [0; 1024] }.term(term, DEEPEST)
}

/// Writes a call's arguments: a list that is never taken for a string.
pub fn write_arguments(out: &mut impl Write, list: impl Term, room: usize) -> fmt::Result {
    Pen { out, room, buffer: [0; 1024] }.elements(list, ["[", ",", "]"], DEEPEST)
}

/// Writes an atom, in quotes if it needs them.
pub fn write_atom(out: &mut impl Write, name: &str) -> fmt::Result {
    let is_letter = |c: char| c.is_alphabetic() && matches!(c, 'A'..='z' | 'À'..='ÿ');
    let is_bare = name.starts_with(|c: char| is_letter(c) && c.is_lowercase())
        && name.chars().all(|c| is_letter(c) || c.is_ascii_digit() || c == '_' || c == '@')
        && !RESERVED.contains(&name);
    if is_bare { out.write_str(name) } else { write_quoted(out, '\'', name.chars(), true) }
}

fn write_quoted(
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

/// Whether a string may have this character.
pub fn is_printable(character: char) -> bool {
    !character.is_control() || "\n\r\t\x1b".contains(character)
}

fn write_binary(out: &mut impl Write, bytes: &[u8], whole: bool) -> fmt::Result {
    out.write_str("<<")?;
    // A cut may fall within a character, of which at most three bytes are then left over.
    let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    if !text.is_empty()
        && bytes.len() - text.len() <= if whole { 0 } else { 3 }
        && text.chars().all(is_printable)
    {
        write_quoted(out, '"', text.chars(), whole)?;
        out.write_str(if text.is_ascii() { "" } else { "/utf8" })?;
    } else {
        bytes
            .iter()
            .enumerate()
            .try_for_each(|(index, byte)| write!(out, "{}{byte}", if index == 0 { "" } else { "," }))?;
        out.write_str(if whole { "" } else { CUT })?;
    }
    out.write_str(">>")
}

/// Erlang wants a fraction before any exponent.
fn write_float(out: &mut impl Write, number: f64) -> fmt::Result {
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

struct Pen<'a, W> {
    out: &'a mut W,
    room: usize,
    buffer: Buffer,
}

impl<W: Write> Pen<'_, W> {
    fn term(&mut self, term: impl Term, depth: u32) -> fmt::Result {
        match term.view(&mut self.buffer) {
            View::Integer(number) => write!(self.out, "{number}"),
            View::Float(number) => write_float(self.out, number),
            View::Atom(name) => write_atom(self.out, name),
            View::Binary(bytes, whole) => {
                let shown = &bytes[..bytes.len().min(self.room)];
                write_binary(self.out, shown, whole && shown.len() == bytes.len())
            }
            View::Written(text) => self.out.write_str(text),
            View::Cut => self.out.write_str(CUT),
            View::Tuple => self.elements(term, ["{", ",", "}"], depth),
            View::Map => self.elements(term, ["#{", " => ", "}"], depth),
            View::List => match self.string_length(term) {
                Some((length, whole)) => {
                    let buffer = &mut self.buffer;
                    let characters = term
                        .elements()
                        .take(length)
                        .filter_map(|(element, _)| character(&element.view(buffer)));
                    write_quoted(self.out, '"', characters, whole)
                }
                None => self.elements(term, ["[", ",", "]"], depth),
            },
        }
    }

    /// If the list is a string as far as it can be shown: how far that is, and whether it is all.
    fn string_length(&mut self, list: impl Term) -> Option<(usize, bool)> {
        let mut length = 0;
        for (element, is_tail) in list.elements() {
            match element.view(&mut self.buffer) {
                View::Cut => return (length > 0).then_some((length, false)),
                _ if length == self.room => return Some((length, false)),
                view if !is_tail && character(&view).is_some() => length += 1,
                _ => return None,
            }
        }
        (length > 0).then_some((length, true))
    }

    /// `pairing` goes after each element in an even place, and a comma after the others.
    fn elements(&mut self, term: impl Term, [open, pairing, close]: [&str; 3], depth: u32) -> fmt::Result {
        self.out.write_str(open)?;
        for (index, (element, is_tail)) in term.elements().enumerate() {
            if depth == 0 {
                self.out.write_str(CUT)?;
                break;
            }
            self.out.write_str(match index {
                0 => "",
                _ if is_tail => "|",
                _ if index % 2 == 1 => pairing,
                _ => ",",
            })?;
            self.term(element, depth - 1)?;
        }
        self.out.write_str(close)
    }
}

/// As in Erlang's shell, only a list of printable Latin-1 is taken for a string.
fn character(view: &View) -> Option<char> {
    let View::Integer(code) = view else { return None };
    u8::try_from(*code).ok().map(char::from).filter(|character| is_printable(*character))
}
