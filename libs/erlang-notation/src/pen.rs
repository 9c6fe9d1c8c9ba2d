//! The walk over a term, which is the same for both languages but for its punctuation.
//!
//! It does not recurse: the terms that it is within are in an array of a fixed size.

use crate::Syntax::{Elixir, Erlang};
use crate::{Buffer, CUT, MAX_DEPTH, Style, Term, View, elixir, erlang, is_printable};
use std::fmt::{self, Write};

/// Where room is shared: the fraction of it for a string within a term, and the bytes allowed for
/// each element of a list or map.
const STRING_SHARE: usize = 4;
const ELEMENT_BYTES: usize = 16;
/// How many elements may be read, for each byte of room, of lists that turn out to be no strings.
const VAIN_READS: usize = 8;

pub struct TermWriter<'a, W> {
    out: &'a mut W,
    style: Style<'a>,
    buffer: Buffer,
    /// Once this is spent, no list is taken for a string.
    vain_reads: usize,
}

/// How a term's items are written.
#[derive(Clone, Copy)]
enum Form {
    List,
    /// A list whose pairs are written `key: value`.
    Keywords,
    Tuple,
    /// A tuple that is the record at this place in the style's.
    Fields(u16),
    Map {
        has_keywords: bool,
        is_struct: bool,
    },
    NativeRecord,
}

/// A term whose opening bracket has been written.
struct Open<T: Term> {
    elements: T::Elements,
    form: Form,
    /// How many items have been begun. A map's item is a key and its value.
    items: u16,
    /// A map's key has been written, and its arrow is next.
    is_after_key: bool,
}

fn two<T: Term>(tuple: T) -> Option<(T, T)> {
    let mut elements = tuple.elements().map(|(element, _)| element);
    elements.next().zip(elements.next()).filter(|_| elements.next().is_none())
}

impl<'a, W: Write> TermWriter<'a, W> {
    #[inline]
    pub fn new(out: &'a mut W, style: Style<'a>) -> Self {
        Self { out, style, buffer: [0; 1024], vain_reads: style.room.saturating_mul(VAIN_READS) }
    }

    /// A call's arguments are a list that is never taken for a string.
    pub fn write<T: Term>(&mut self, term: T, is_arguments: bool) -> fmt::Result {
        let form = if is_arguments { Some(self.begin_list(term, 0)?) } else { self.begin(term, 0)? };
        form.map_or(Ok(()), |form| self.finish(term, form))
    }

    /// Writes the rest of a term that has been begun.
    #[inline(never)]
    fn finish<T: Term>(&mut self, term: T, form: Form) -> fmt::Result {
        let open = |term: T, form| {
            let mut elements = term.elements();
            match form {
                Form::Fields(_) => _ = elements.next(),
                Form::NativeRecord => _ = elements.nth(1),
                _ => {}
            }
            Some(Open::<T> { elements, form, items: 0, is_after_key: false })
        };
        // The term at the last place is opened only to be cut.
        let (mut within, mut level) = ([const { None }; MAX_DEPTH as usize + 1], 0);
        within[0] = open(term, form);
        while let Some(innermost) = &mut within[level] {
            if let Some(part) = self.next_part(innermost, level as u32)? {
                if let Some(form) = self.begin(part, level as u32 + 1)? {
                    level += 1;
                    within[level] = open(part, form);
                }
            } else {
                let is_list = matches!(innermost.form, Form::List | Form::Keywords);
                self.out.write_char(if is_list { ']' } else { '}' })?;
                within[level] = None;
                level = level.saturating_sub(1);
            }
        }
        Ok(())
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

    /// Writes a term that has no parts; or else as far as its opening bracket, and returns its form.
    /// `level` counts the terms around this one.
    #[inline(never)]
    fn begin(&mut self, term: impl Term, level: u32) -> Result<Option<Form>, fmt::Error> {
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
            (View::Tuple, _) => return self.begin_tuple(term).map(Some),
            (View::Map, _) => return self.begin_map(term, level).map(Some),
            (View::Record, _) => return self.begin_native_record(term).map(Some),
            (View::List, _) => match self.string_length(term, characters) {
                Some((length, whole)) => self.string(term, length, whole),
                None => return self.begin_list(term, level).map(Some),
            },
        }?;
        Ok(None)
    }

    /// How many items of a term at this level are shown.
    fn most_items(&self, form: Form, level: u32) -> usize {
        let most = match form {
            _ if level >= self.style.depth.min(MAX_DEPTH) => 0,
            Form::Tuple | Form::Fields(_) | Form::NativeRecord => self.style.room,
            _ => self.limits(level).1,
        };
        most.min(u16::MAX.into())
    }

    /// Writes what comes before the next part of a term, and returns that part. `None` at the end, and
    /// after a cut.
    #[inline(never)]
    fn next_part<T: Term>(&mut self, open: &mut Open<T>, level: u32) -> Result<Option<T>, fmt::Error> {
        if std::mem::take(&mut open.is_after_key) {
            // What stands for the pairs that were not recorded comes alone.
            let Some((value, _)) = open.elements.next() else { return Ok(None) };
            return self.out.write_str(" => ").map(|()| Some(value));
        }
        let Some((item, is_tail)) = self.next_item(open) else { return Ok(None) };
        let ([comma, bar], index) =
            (if self.style.syntax == Erlang { [",", "|"] } else { [", ", " | "] }, usize::from(open.items));
        self.out.write_str(match index {
            0 => "",
            _ if is_tail => bar,
            _ => comma,
        })?;
        if index == self.most_items(open.form, level) {
            return self.out.write_str(CUT).map(|()| None);
        }
        open.items += 1;
        match open.form {
            Form::List | Form::Tuple => {}
            Form::Keywords => {
                if let Some((key, value)) = two(item) {
                    return self.key(key).map(|()| Some(value));
                }
            }
            Form::Fields(record) => {
                let fields = &self.style.records[usize::from(record)].fields;
                erlang::write_atom(self.out, fields.get(index).map_or("?", String::as_str))?;
                self.out.write_str(" = ")?;
            }
            Form::Map { has_keywords: true, .. } | Form::NativeRecord => {
                return self.key(item).map(|()| open.elements.next().map(|(value, _)| value));
            }
            Form::Map { .. } => open.is_after_key = true,
        }
        Ok(Some(item))
    }

    /// The next element, but for the pairs that only mark a struct.
    fn next_item<T: Term>(&mut self, open: &mut Open<T>) -> Option<(T, bool)> {
        loop {
            let (item, is_tail) = open.elements.next()?;
            if !matches!(open.form, Form::Map { is_struct: true, .. })
                || !matches!(item.view(&mut self.buffer), View::Atom("__struct__" | "__exception__"))
            {
                return Some((item, is_tail));
            }
            open.elements.next();
        }
    }

    /// Writes an atom as Elixir's `key: `, or Erlang's `field = `.
    fn key(&mut self, key: impl Term) -> fmt::Result {
        let name = if let View::Atom(name) = key.view(&mut self.buffer) { name } else { "?" };
        if self.style.syntax == Elixir {
            return elixir::write_key(self.out, name);
        }
        erlang::write_atom(self.out, name).and_then(|()| self.out.write_str(" = "))
    }

    fn is_key(&mut self, term: impl Term) -> bool {
        matches!(term.view(&mut self.buffer), View::Atom(name) if elixir::is_key(name))
    }

    #[inline(never)]
    fn begin_list(&mut self, list: impl Term, level: u32) -> Result<Form, fmt::Error> {
        let has_keywords = self.style.syntax == Elixir
            && list.elements().take(self.most_items(Form::List, level)).all(|(element, is_tail)| {
                !is_tail
                    && matches!(element.view(&mut self.buffer), View::Tuple)
                    && two(element).is_some_and(|(key, _)| self.is_key(key))
            });
        self.out.write_char('[')?;
        Ok(if has_keywords { Form::Keywords } else { Form::List })
    }

    /// The place among the style's records of the one that this tuple is.
    fn record_of(&mut self, tuple: impl Term) -> Option<u16> {
        let records =
            Some(self.style.records).filter(|all| self.style.syntax == Erlang && !all.is_empty())?;
        let (tag, _) = tuple.elements().next()?;
        let View::Atom(name) = tag.view(&mut self.buffer) else { return None };
        let has_size = |size: usize| tuple.elements().take(size + 1).count() == size;
        let place = records.iter().position(|its| its.name == name && has_size(its.fields.len() + 1));
        place?.try_into().ok()
    }

    fn begin_tuple(&mut self, tuple: impl Term) -> Result<Form, fmt::Error> {
        let record = self.record_of(tuple);
        if let Some(record) = record {
            self.out.write_char('#')?;
            erlang::write_atom(self.out, &self.style.records[usize::from(record)].name)?;
        }
        self.out.write_char('{')?;
        Ok(record.map_or(Form::Tuple, Form::Fields))
    }

    #[inline(never)]
    fn begin_map(&mut self, map: impl Term, level: u32) -> Result<Form, fmt::Error> {
        let is_elixir = self.style.syntax == Elixir;
        self.out.write_char(if is_elixir { '%' } else { '#' })?;
        let name = if is_elixir { map.struct_name() } else { None };
        let is_struct = match name.as_ref().map(|name| name.view(&mut self.buffer)) {
            Some(View::Atom(name)) => elixir::write_atom(self.out, name).map(|()| true)?,
            _ => false,
        };
        // Two of the keys may be those that mark a struct.
        let keys = self.most_items(Form::List, level) + 2;
        let has_keywords = is_elixir && map.elements().step_by(2).take(keys).all(|(key, _)| self.is_key(key));
        self.out.write_char('{')?;
        Ok(Form::Map { has_keywords, is_struct })
    }

    /// `#module:name{`. Elixir has no notation of its own for one, but does for its modules.
    fn begin_native_record(&mut self, record: impl Term) -> Result<Form, fmt::Error> {
        for (mark, (part, _)) in ['#', ':'].into_iter().zip(record.elements()) {
            self.out.write_char(mark)?;
            let name = if let View::Atom(name) = part.view(&mut self.buffer) { name } else { "?" };
            match elixir::alias(name).filter(|_| self.style.syntax == Elixir) {
                Some(alias) => self.out.write_str(alias)?,
                None => erlang::write_atom(self.out, name)?,
            }
        }
        self.out.write_char('{')?;
        Ok(Form::NativeRecord)
    }

    /// If the list is a string as far as it can be shown: how far that is, and whether it is all.
    #[inline(never)]
    fn string_length(&mut self, list: impl Term, most: usize) -> Option<(usize, bool)> {
        if self.vain_reads == 0 {
            return None;
        }
        let mut length = 0;
        for (element, is_tail) in list.elements() {
            match element.view(&mut self.buffer) {
                View::Cut => return (length > 0).then_some((length, false)),
                _ if length == most => return Some((length, false)),
                view if !is_tail && character(&view, self.style).is_some() => length += 1,
                _ => {
                    self.vain_reads = self.vain_reads.saturating_sub(length);
                    return None;
                }
            }
        }
        (length > 0).then_some((length, true))
    }

    #[inline(never)]
    fn string(&mut self, list: impl Term, length: usize, whole: bool) -> fmt::Result {
        let (buffer, style, codes) = (&mut self.buffer, self.style, list.elements());
        let text = codes.take(length).filter_map(|(code, _)| character(&code.view(buffer), style));
        if style.syntax == Erlang {
            return erlang::write_quoted(self.out, '"', text, whole);
        }
        self.out.write_str("~c")?;
        elixir::write_quoted(self.out, text)?;
        self.out.write_str(if whole { "" } else { " ++ ..." })
    }
}

/// As in each language's shell, a string is a list of printable Latin-1 in Erlang, and of ASCII in Elixir.
fn character(view: &View, style: Style) -> Option<char> {
    let View::Integer(code) = view else { return None };
    u8::try_from(*code).ok().map(char::from).filter(|character| match style.syntax {
        Erlang => is_printable(*character),
        Elixir => character.is_ascii() && elixir::is_text(*character),
    })
}
