//! The walk over a term, which is the same for both languages but for its punctuation.

use crate::Syntax::{Elixir, Erlang};
use crate::{Buffer, CUT, DEEPEST, Record, Style, Term, View, elixir, erlang, is_printable};
use std::fmt::{self, Write};

/// Where room is shared: the fraction of it for a string within a term, and the bytes allowed for
/// each element of a list or map.
const STRING_SHARE: usize = 4;
const ELEMENT_BYTES: usize = 16;

pub struct Pen<'a, W> {
    out: &'a mut W,
    style: Style<'a>,
    buffer: Buffer,
}

/// A map's keys and values.
fn pairs<T: Term>(map: T) -> impl Iterator<Item = (T, T)> {
    let mut elements = map.elements().map(|(element, _)| element);
    // What stands for the pairs that were not recorded comes alone.
    std::iter::from_fn(move || elements.next().map(|key| (key, elements.next().unwrap_or(key))))
}

fn two<T: Term>(tuple: T) -> Option<(T, T)> {
    let mut elements = tuple.elements().map(|(element, _)| element);
    elements.next().zip(elements.next()).filter(|_| elements.next().is_none())
}

impl<'a, W: Write> Pen<'a, W> {
    pub fn new(out: &'a mut W, style: Style<'a>) -> Self {
        Self { out, style, buffer: [0; 1024] }
    }

    /// How many characters of a string are shown, and how many elements of anything else.
    fn limits(&self, level: u32) -> (usize, usize) {
        let Style { room, shares_room, .. } = self.style;
        match (shares_room, level) {
            (false, _) => (room, room),
            (true, 0) => (room, room.div_ceil(ELEMENT_BYTES)),
            (true, _) => (room.div_ceil(STRING_SHARE), room.div_ceil(ELEMENT_BYTES)),
        }
    }

    /// `level` counts the terms around this one.
    pub fn term(&mut self, term: impl Term, level: u32) -> fmt::Result {
        let (characters, most) = self.limits(level);
        match (term.view(&mut self.buffer), self.style.syntax) {
            (View::Integer(number), _) => write!(self.out, "{number}"),
            (View::Float(number), _) => erlang::write_float(self.out, number),
            (View::Atom(name), Erlang) => erlang::write_atom(self.out, name),
            (View::Atom(name), Elixir) => elixir::write_atom(self.out, name),
            (View::Binary(bytes, whole), syntax) => {
                let write = if syntax == Erlang { erlang::write_binary } else { elixir::write_binary };
                let shown = &bytes[..bytes.len().min(characters)];
                write(self.out, shown, whole && shown.len() == bytes.len(), most)
            }
            (View::Written(text), Erlang) => self.out.write_str(text),
            (View::Written(text), Elixir) => elixir::write_opaque(self.out, text),
            (View::Cut, _) => self.out.write_str(CUT),
            (View::Tuple, _) => self.tuple(term, level),
            (View::Map, _) => self.map(term, level),
            (View::List, _) => match self.string_length(term, characters) {
                Some((length, whole)) => self.string(term, length, whole),
                None => self.list(term, level),
            },
        }
    }

    /// Writes items with commas between them, as far as the depth and `most` allow. An item that is
    /// an improper tail comes with true.
    fn items<I>(
        &mut self,
        items: impl Iterator<Item = (I, bool)>,
        level: u32,
        most: usize,
        write: impl Fn(&mut Self, I) -> fmt::Result,
    ) -> fmt::Result {
        let [comma, bar] = if self.style.syntax == Erlang { [",", "|"] } else { [", ", " | "] };
        let most = if level < self.style.depth.min(DEEPEST) { most } else { 0 };
        for (index, (item, is_tail)) in items.enumerate() {
            self.out.write_str(match index {
                0 => "",
                _ if is_tail => bar,
                _ => comma,
            })?;
            if index == most {
                return self.out.write_str(CUT);
            }
            write(self, item)?;
        }
        Ok(())
    }

    fn is_key(&mut self, term: impl Term) -> bool {
        matches!(term.view(&mut self.buffer), View::Atom(name) if elixir::is_key(name))
    }

    /// `key: value` if `is_keyword`, and otherwise `key => value`.
    fn pair<T: Term>(&mut self, (key, value): (T, T), is_keyword: bool, level: u32) -> fmt::Result {
        match key.view(&mut self.buffer) {
            View::Cut => return self.out.write_str(CUT),
            View::Atom(name) if is_keyword => elixir::write_key(self.out, name)?,
            _ => self.term(key, level).and_then(|()| self.out.write_str(" => "))?,
        }
        self.term(value, level)
    }

    pub fn list(&mut self, list: impl Term, level: u32) -> fmt::Result {
        let most = self.limits(level).1;
        let is_keyword = self.style.syntax == Elixir
            && list.elements().take(most).all(|(element, is_tail)| {
                !is_tail
                    && matches!(element.view(&mut self.buffer), View::Tuple)
                    && two(element).is_some_and(|(key, _)| self.is_key(key))
            });
        self.out.write_char('[')?;
        self.items(list.elements(), level, most, |pen, element| match is_keyword.then(|| two(element)) {
            Some(Some(pair)) => pen.pair(pair, true, level + 1),
            _ => pen.term(element, level + 1),
        })?;
        self.out.write_char(']')
    }

    fn record_of(&mut self, tuple: impl Term) -> Option<&'a Record> {
        let records =
            Some(self.style.records).filter(|all| self.style.syntax == Erlang && !all.is_empty())?;
        let (tag, _) = tuple.elements().next()?;
        let View::Atom(name) = tag.view(&mut self.buffer) else { return None };
        let has_size = |size: usize| tuple.elements().take(size + 1).count() == size;
        records.iter().find(|record| record.name == name && has_size(record.fields.len() + 1))
    }

    fn tuple(&mut self, tuple: impl Term, level: u32) -> fmt::Result {
        let most = self.style.room;
        if let Some(record) = self.record_of(tuple) {
            self.out.write_char('#')?;
            erlang::write_atom(self.out, &record.name)?;
            self.out.write_char('{')?;
            let fields = record.fields.iter().zip(tuple.elements().skip(1));
            self.items(fields.map(|field| (field, false)), level, most, |pen, (name, (value, _))| {
                erlang::write_atom(pen.out, name)?;
                pen.out.write_str(" = ")?;
                pen.term(value, level + 1)
            })?;
        } else {
            self.out.write_char('{')?;
            self.items(tuple.elements(), level, most, |pen, element| pen.term(element, level + 1))?;
        }
        self.out.write_char('}')
    }

    fn map(&mut self, map: impl Term, level: u32) -> fmt::Result {
        let (is_elixir, most) = (self.style.syntax == Elixir, self.limits(level).1);
        self.out.write_char(if is_elixir { '%' } else { '#' })?;
        let name = if is_elixir { map.struct_name() } else { None };
        let is_struct = match name.as_ref().map(|name| name.view(&mut self.buffer)) {
            Some(View::Atom(name)) => elixir::write_atom(self.out, name).map(|()| true)?,
            _ => false,
        };
        let is_keyword = is_elixir && pairs(map).take(most + 2).all(|(key, _)| self.is_key(key));
        let shown = pairs(map).filter(|(key, _)| !is_struct || !is_mark_of_struct(*key));
        self.out.write_char('{')?;
        self.items(shown.map(|pair| (pair, false)), level, most, |pen, pair| {
            pen.pair(pair, is_keyword, level + 1)
        })?;
        self.out.write_char('}')
    }

    /// If the list is a string as far as it can be shown: how far that is, and whether it is all.
    fn string_length(&mut self, list: impl Term, most: usize) -> Option<(usize, bool)> {
        let mut length = 0;
        for (element, is_tail) in list.elements() {
            match element.view(&mut self.buffer) {
                View::Cut => return (length > 0).then_some((length, false)),
                _ if length == most => return Some((length, false)),
                view if !is_tail && character(&view, self.style).is_some() => length += 1,
                _ => return None,
            }
        }
        (length > 0).then_some((length, true))
    }

    fn string(&mut self, list: impl Term, length: usize, whole: bool) -> fmt::Result {
        let (buffer, style) = (&mut self.buffer, self.style);
        let text = list.elements().take(length).filter_map(|(code, _)| character(&code.view(buffer), style));
        if style.syntax == Erlang {
            return erlang::write_quoted(self.out, '"', text, whole);
        }
        self.out.write_str("~c")?;
        elixir::write_quoted(self.out, text)?;
        self.out.write_str(if whole { "" } else { " ++ ..." })
    }
}

/// Kept out of line, so that its buffer is not in each frame of the walk.
#[inline(never)]
fn is_mark_of_struct(key: impl Term) -> bool {
    matches!(key.view(&mut [0; 1024]), View::Atom("__struct__" | "__exception__"))
}

/// As in each language's shell, a string is a list of printable Latin-1 in Erlang, and of ASCII in Elixir.
fn character(view: &View, style: Style) -> Option<char> {
    let View::Integer(code) = view else { return None };
    u8::try_from(*code).ok().map(char::from).filter(|character| match style.syntax {
        Erlang => is_printable(*character),
        Elixir => character.is_ascii() && elixir::is_text(*character),
    })
}
