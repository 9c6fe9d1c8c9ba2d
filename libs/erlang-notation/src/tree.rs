//! A term that has been copied, or read back from its text.

use crate::{Buffer, MAX_DEPTH, Style, Syntax, Term, View};

#[derive(Clone, Debug, PartialEq)]
pub enum Tree {
    Integer(i128),
    Float(f64),
    Atom(String),
    /// The bytes, and whether they are all of them.
    Binary(Vec<u8>, bool),
    /// The elements, and whether the last is an improper tail.
    List(Vec<Tree>, bool),
    Tuple(Vec<Tree>),
    /// Its keys and values in turn.
    Map(Vec<Tree>),
    /// Something that has only its text, as the VM writes that.
    Written(String),
    Cut,
}

impl Tree {
    pub fn text(&self, syntax: Syntax) -> String {
        let mut text = String::new();
        let _ = Style { syntax, records: &[], depth: MAX_DEPTH, room: 1 << 20, shares_room: false }
            .write(&mut text, self);
        text
    }
}

/// The parts that are left, and whether the last is an improper tail.
pub struct Parts<'t>(&'t [Tree], bool);

impl<'t> Iterator for Parts<'t> {
    type Item = (&'t Tree, bool);

    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.split_off_first()?, self.1 && self.0.is_empty()))
    }
}

impl<'t> Term for &'t Tree {
    type Elements = Parts<'t>;

    fn view<'a>(&'a self, _: &'a mut Buffer) -> View<'a> {
        match self {
            Tree::Integer(number) => View::Integer(*number),
            Tree::Float(number) => View::Float(*number),
            Tree::Atom(name) => View::Atom(name),
            Tree::Binary(bytes, is_whole) => View::Binary(bytes, *is_whole),
            Tree::List(..) => View::List,
            Tree::Tuple(_) => View::Tuple,
            Tree::Map(_) => View::Map,
            Tree::Written(text) => View::Written(text),
            Tree::Cut => View::Cut,
        }
    }

    fn elements(self) -> Parts<'t> {
        match self {
            Tree::List(parts, is_improper) => Parts(parts, *is_improper),
            Tree::Tuple(parts) | Tree::Map(parts) => Parts(parts, false),
            _ => Parts(&[], false),
        }
    }

    fn struct_name(self) -> Option<Self> {
        let Tree::Map(parts) = self else { return None };
        let is_it =
            |pair: &&[Tree; 2]| matches!(pair, [Tree::Atom(key), Tree::Atom(_)] if key == "__struct__");
        parts.as_chunks().0.iter().find(is_it).map(|[_, name]| name)
    }
}
