//! Writes a live term as Erlang does.

#![allow(unsafe_code, reason = "a term is kept apart from its environment, to save stack")]

use super::structs::{Hidden, MASK};
use crate::enif::{Env, Pairs, Term, Type, atoms};
use std::cell::RefCell;
use std::fmt;
use tracetap_erlang_notation as notation;
use tracetap_erlang_notation::{Buffer, View};
use tracetap_host::text::Bounded;

/// The VM keeps a map with more keys as a tree.
const SMALL_MAP: usize = 32;
/// It is no term's word, and stands for the value of a struct's hidden field.
const MASKED: usize = 0;

#[inline(never)]
pub fn term(out: &mut Bounded, term: Term, is_revealed: bool) -> fmt::Result {
    notation::write_term(out, Reader::new(term.env, is_revealed).show(term), out.room())
}

#[inline(never)]
pub fn arguments(out: &mut Bounded, list: Term, is_revealed: bool) -> fmt::Result {
    notation::write_arguments(out, Reader::new(list.env, is_revealed).show(list), out.room())
}

/// What all the parts of one term share.
struct Reader<'e> {
    env: Env<'e>,
    is_revealed: bool,
    /// The iterators over the small map and the large map that were read last. One for each level of a
    /// term would take too much stack, so after a map within it, a map is found again by counting.
    maps: RefCell<[Option<MapCursor<'e>>; 2]>,
}

struct MapCursor<'e> {
    map: usize,
    rest: Pairs<'e>,
    /// The pair that was read last, and its place.
    pair: [Term<'e>; 2],
    place: usize,
}

impl<'e> Reader<'e> {
    fn new(env: Env<'e>, is_revealed: bool) -> Self {
        Self { env, is_revealed, maps: RefCell::default() }
    }

    fn show(&self, term: Term<'e>) -> Shown<'_, 'e> {
        Shown { word: term.raw(), reader: self }
    }

    fn pair(&self, map: Term<'e>, place: usize) -> Option<[Term<'e>; 2]> {
        let size = map.map_size().filter(|size| place < *size)?;
        match &mut self.maps.borrow_mut()[usize::from(size > SMALL_MAP)] {
            Some(cursor) if cursor.map == map.raw() && cursor.place <= place => {
                if cursor.place < place {
                    (cursor.pair, cursor.place) = (cursor.rest.nth(place - cursor.place - 1)?, place);
                }
                Some(cursor.pair)
            }
            cursor => {
                let mut rest = map.pairs();
                let pair = rest.nth(place)?;
                *cursor = Some(MapCursor { map: map.raw(), rest, pair, place });
                Some(pair)
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Shown<'m, 'e> {
    word: usize,
    reader: &'m Reader<'e>,
}

impl<'e> Shown<'_, 'e> {
    fn term(self) -> Term<'e> {
        // SAFETY: it was made of a term of this environment.
        unsafe { self.reader.env.adopt(self.word) }
    }
}

struct Elements<'m, 'e> {
    /// Of a list, what is left of it.
    whole: Shown<'m, 'e>,
    kind: Type,
    next: u32,
}

impl<'m, 'e> Iterator for Elements<'m, 'e> {
    type Item = (Shown<'m, 'e>, bool);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (whole, reader, index) = (self.whole.term(), self.whole.reader, self.next as usize);
        self.next += 1;
        let (term, is_tail) = match self.kind {
            Type::List if whole.is_empty_list() => return None,
            Type::List => {
                let cell = whole.cell();
                self.whole = reader.show(cell.map_or(whole.env.lend(atoms::empty_list()), |(_, tail)| tail));
                cell.map_or((whole, true), |(head, _)| (head, false))
            }
            Type::Map => {
                let pair = reader.pair(whole, index / 2)?;
                if index % 2 == 1
                    && !reader.is_revealed
                    && Hidden::of(whole).is_some_and(|hidden| hidden.has(pair[0]))
                {
                    return Some((Shown { word: MASKED, reader }, false));
                }
                (pair[index % 2], false)
            }
            Type::Record => (whole.as_record()?.element(index)?, false),
            _ => (whole.element(index)?, false),
        };
        Some((reader.show(term), is_tail))
    }
}

impl<'m, 'e> notation::Term for Shown<'m, 'e> {
    type Elements = Elements<'m, 'e>;

    fn view<'a>(&'a self, buffer: &'a mut Buffer) -> View<'a> {
        if self.word == MASKED {
            return View::Binary(MASK.as_bytes(), true);
        }
        let term = self.term();
        if let Some(number) = term.as_i64() {
            return View::Integer(number.into());
        }
        if let Some(bits) = term.bits().filter(|bits| bits.is_binary()) {
            let start = bits.start(buffer).unwrap_or_default();
            return View::Binary(start, start.len() == bits.byte_size());
        }
        match term.type_of() {
            Type::Atom => View::Atom(term.atom_name(buffer).unwrap_or("?")),
            Type::Float => View::Float(term.as_f64().unwrap_or_default()),
            Type::List => View::List,
            Type::Tuple => View::Tuple,
            Type::Map => View::Map,
            Type::Record => View::Record,
            _ => View::Written(term.written(buffer)),
        }
    }

    fn elements(self) -> Self::Elements {
        Elements { whole: self, kind: self.term().type_of(), next: 0 }
    }
}
