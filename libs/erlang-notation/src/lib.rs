//! Writes terms as Erlang or Elixir does. The host uses it for live terms and the command for recorded
//! ones, so that both read alike. It does work in proportion to the room, however large the term, and
//! takes the same few kilobytes of stack, however deep.

pub mod elixir;
mod erlang;
mod pen;
mod translate;
pub mod tree;
pub mod values;

pub use erlang::write_atom;
pub use translate::to_elixir;

use pen::TermWriter;
use std::fmt::{self, Write};

/// Terms nested deeper are cut.
pub const MAX_DEPTH: u32 = 64;
const CUT: &str = "...";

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
    /// A native record, of OTP 29. Its elements are its module, its name, and its fields' names and
    /// values in turn.
    Record,
    /// Something that has only its text: a pid, say.
    Written(&'a str),
    /// In place of a term, or of the remaining elements, that was not recorded.
    Cut,
}

pub trait Term: Copy {
    /// One of these is on the stack for each level of a term, so it should be a few words.
    type Elements: Iterator<Item = (Self, bool)>;

    fn view<'a>(&'a self, buffer: &'a mut Buffer) -> View<'a>;

    /// The elements, or a map's keys and values in turn; each with whether it is an improper tail.
    fn elements(self) -> Self::Elements;

    /// What a map holds under `__struct__`. Only Elixir's syntax asks.
    fn struct_name(self) -> Option<Self> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Erlang,
    Elixir,
}

/// An Erlang record's definition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub name: String,
    pub fields: Vec<String>,
}

/// How terms are written, and where they are cut.
#[derive(Clone, Copy)]
pub struct Style<'a> {
    pub syntax: Syntax,
    /// The tuples that Erlang's syntax writes as records.
    pub records: &'a [Record],
    /// How many levels of lists, tuples and maps are opened.
    pub depth: u32,
    /// The most elements shown of a list or map, or characters of a string.
    pub room: usize,
    /// A part of a term gets a fraction of the room, so that one long part does not hide those after it.
    pub shares_room: bool,
}

impl Style<'_> {
    fn plain(room: usize) -> Self {
        Self { syntax: Syntax::Erlang, records: &[], depth: MAX_DEPTH, room, shares_room: false }
    }

    /// Writes a term. `out` is expected to fail once it has had `room` bytes.
    pub fn write(self, out: &mut impl Write, term: impl Term) -> fmt::Result {
        TermWriter::new(out, self).write(term, false)
    }
}

/// Writes a term as Erlang does. `out` is expected to fail once it has had `room` bytes.
pub fn write_term(out: &mut impl Write, term: impl Term, room: usize) -> fmt::Result {
    Style::plain(room).write(out, term)
}

/// Writes a call's arguments: a list that is never taken for a string.
pub fn write_arguments(out: &mut impl Write, list: impl Term, room: usize) -> fmt::Result {
    TermWriter::new(out, Style::plain(room)).write(list, true)
}

/// Whether a string may have this character.
pub fn is_printable(character: char) -> bool {
    !character.is_control() || "\n\r\t\x1b".contains(character)
}

/// Whether a function of this name is a compiler's, and not in its module's source.
pub fn is_compiler_made(function: &str) -> bool {
    const NAMES: [&str; 7] = [
        "module_info",
        "behaviour_info",
        "__info__",
        "__struct__",
        "__impl__",
        "__protocol__",
        "__deriving__",
    ];
    NAMES.contains(&function)
        || function.starts_with("MACRO-")
        || function.starts_with('-') && function.ends_with('-')
}
