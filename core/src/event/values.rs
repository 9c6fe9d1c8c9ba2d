//! Reading any value: the core reads plain ones and [its own](super::handles), and asks the host about the others.

use super::copies::Item;
use super::cursor::Page;
use super::handles::{
    self, COPY, COPY_REST, FIRST_CORE_HANDLE, LAST_OF_STACKS, PATCHED, is_live, is_the_core_s,
};
use super::patches::Patch;
use super::source::Values;
use super::{copies, stacks};
use crate::model::text::{Bounded, CUT, write_escaped};
use std::fmt::{self, Write};
use std::mem::MaybeUninit;
use tracetap_abi::{Kind, Reader, Value};

/// The longest keys that are compared by their texts.
const MAX_KEY: usize = 256;

/// The contents of a text, bytes, symbol or string-like list.
#[inline]
pub fn text<'a>(host: &'a impl Values, value: Value<'a>, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    match value {
        _ if !is_live(value) => value.as_plain_bytes(),
        _ if is_the_core_s(value) => AnyValues(host).text(value, buffer),
        _ => host.text(value, buffer),
    }
}

/// The value as UTF-8 that is safe on a terminal, cut to fit the buffer.
pub fn format<'b>(host: &impl Values, value: Value, buffer: &'b mut [u8]) -> &'b [u8] {
    let mut out = Bounded::new(buffer);
    // An error only says that the text has been cut.
    let _ = AnyValues(host).write(value, &mut out);
    out.finish()
}

/// One event's values, whoever has made them.
#[derive(Clone, Copy)]
pub struct AnyValues<'a>(pub(super) &'a dyn Values);

/// Who reads a value.
enum Owner<'a> {
    Nobody,
    Host,
    Stacks,
    Copy(Item<'a>),
    CopyRest,
    Patch(&'a Patch<'a>),
    /// An object that is written as another text.
    Relabelled(&'a Patch<'a>),
    CutMark,
}

fn owner(value: Value) -> Owner {
    match value.raw().host {
        0 => Owner::Nobody,
        1..FIRST_CORE_HANDLE => Owner::Host,
        FIRST_CORE_HANDLE..=LAST_OF_STACKS => Owner::Stacks,
        // SAFETY: such a handle is made only of an item, which lasts as long as the handle.
        COPY => Owner::Copy(unsafe { Item::of(value) }),
        COPY_REST => Owner::CopyRest,
        // SAFETY: likewise, of a patch.
        PATCHED if value.kind() == Kind::Other => Owner::Relabelled(unsafe { Patch::of(value) }),
        // SAFETY: likewise.
        PATCHED => Owner::Patch(unsafe { Patch::of(value) }),
        _ => Owner::CutMark,
    }
}

impl<'a> AnyValues<'a> {
    /// See `tt_core::elements`.
    #[inline(never)]
    pub(super) fn elements(self, cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) {
        match owner(*cursor) {
            Owner::Host => self.0.elements(cursor, skip, out),
            Owner::Stacks => stacks::elements(self.0, cursor, skip, out),
            Owner::Copy(item) => *cursor = copies::elements(item.rest(), skip, out),
            Owner::CopyRest => *cursor = copies::elements(*cursor, skip, out),
            Owner::Patch(patch) => patch.elements(self, cursor, skip, out),
            Owner::Nobody | Owner::CutMark | Owner::Relabelled(_) => {}
        }
    }

    /// The next elements, after `skip` of them. If they do not fill the places, they are the last.
    pub(super) fn page<'p>(
        self,
        cursor: &mut Value<'a>,
        skip: usize,
        places: &'p mut [MaybeUninit<Value<'a>>],
    ) -> &'p mut [Value<'a>] {
        let mut page = Page::new(places);
        self.elements(cursor, skip, &mut page);
        page.into_written()
    }

    #[inline(never)]
    pub(super) fn write(self, value: Value<'a>, out: &mut Bounded) -> fmt::Result {
        let bits = value.raw().bits;
        match (owner(value), value.kind()) {
            (Owner::Host, _) => self.0.format(value, out),
            (Owner::Relabelled(patch), _) => self.write(patch.part_at(0).unwrap_or_default(), out),
            (Owner::Stacks, _) => stacks::format(self.0, value, out),
            (Owner::Copy(item), kind) if item.is_written() || kind == Kind::Text => item.write(out),
            (Owner::Copy(_) | Owner::Patch(_), _) => {
                self.0.write_by_parts(self, value, handles::is_arguments(value), out)
            }
            (Owner::CopyRest | Owner::CutMark, _) => out.write_str(CUT),
            (_, Kind::Bool) => write!(out, "{}", bits != 0),
            (_, Kind::Int) => write!(out, "{}", bits as i64),
            (_, Kind::Uint) => write!(out, "{bits}"),
            (_, Kind::Float) => write!(out, "{:?}", f64::from_bits(bits)),
            _ => write_escaped(out, value.as_plain_bytes().unwrap_or_default()),
        }
    }

    /// Whether a map's key is the one that is being looked up. A symbol is no other kind of string, where the language
    /// has both; and where keys are texts, a number stands for its digits.
    #[inline(never)]
    pub(super) fn is_key(self, key: Value<'a>, wanted: Value<'a>) -> bool {
        let [for_key, for_wanted] = &mut [[0; MAX_KEY]; 2];
        let contents =
            |value: Value<'a>, buffer| self.text(value, buffer).filter(|_| value.kind() != Kind::List);
        match (contents(key, for_key), contents(wanted, for_wanted)) {
            _ if handles::words(key) == handles::words(wanted) => true,
            (Some(its), Some(text)) => {
                let is_alike = key.kind() == Kind::Text
                    || (key.kind() == Kind::Symbol) == (wanted.kind() == Kind::Symbol);
                is_alike && its == text && self.length(key, its.len() + 1) == its.len()
            }
            (Some(its), None) if key.kind() == Kind::Text => wanted
                .as_int()
                .is_some_and(|number| str::from_utf8(its).is_ok_and(|its| its.parse() == Ok(number))),
            _ => false,
        }
    }

    /// Looks through a map's pairs, in order.
    pub(super) fn search(self, map: Value<'a>, key: Value<'a>) -> Value<'a> {
        let (mut cursor, place) = (map, key.as_uint().filter(|_| handles::is_arguments(map)));
        for index in 0.. {
            let &mut [its, value] = self.page(&mut cursor, 0, &mut [MaybeUninit::uninit(); 2]) else { break };
            if value.raw().host != handles::CUT && (place == Some(index) || self.is_key(its, key)) {
                return value;
            }
        }
        Value::NONE
    }
}

impl<'a> Reader<'a> for AnyValues<'a> {
    fn next(&self, cursor: &mut Value<'a>) -> Option<Value<'a>> {
        self.page(cursor, 0, &mut [MaybeUninit::uninit()]).first().copied()
    }

    #[inline(never)]
    fn length(&self, value: Value<'a>, limit: usize) -> usize {
        let length = match owner(value) {
            Owner::Nobody => value.raw().length as usize,
            Owner::Host => self.0.length(value, limit),
            Owner::Stacks => stacks::length(self.0, value, limit),
            Owner::Copy(item) => item.length(),
            Owner::Patch(patch) => self.length(patch.base, limit),
            Owner::CopyRest | Owner::CutMark | Owner::Relabelled(_) => 0,
        };
        length.min(limit)
    }

    #[inline(never)]
    fn lookup(&self, map: Value<'a>, key: Value) -> Value<'a> {
        // SAFETY: the key is only read, and only within this call.
        let key = unsafe { Value::from_raw(key.raw()) };
        match owner(map) {
            Owner::Host if is_the_core_s(key) => match owner(key) {
                Owner::Copy(item) => item.as_plain().map_or(Value::NONE, |key| self.0.lookup(map, key)),
                _ => Value::NONE,
            },
            Owner::Host => self.0.lookup(map, key),
            Owner::Relabelled(patch) => self.lookup(patch.base, key),
            Owner::Copy(item) if map.kind() == Kind::Map || item.is_written() => self.search(map, key),
            Owner::Patch(patch) if map.kind() == Kind::Map => patch.lookup(*self, map, key),
            _ => Value::NONE,
        }
    }

    #[inline(never)]
    fn text<'b>(&self, value: Value<'a>, buffer: &'b mut [u8]) -> Option<&'b [u8]>
    where
        'a: 'b,
    {
        match owner(value) {
            Owner::Nobody => value.as_plain_bytes(),
            Owner::Host => self.0.text(value, buffer),
            Owner::Stacks => stacks::text(self.0, value, buffer),
            Owner::Copy(_) | Owner::Patch(_)
                if value.kind() == Kind::List && !handles::is_arguments(value) =>
            {
                self.0.text_of_list(*self, value, buffer).map(|length| &buffer[..length])
            }
            Owner::Copy(item) => item.as_plain()?.as_plain_bytes(),
            _ => None,
        }
    }

    fn format<'b>(&self, value: Value<'a>, buffer: &'b mut [u8]) -> &'b str {
        let mut out = Bounded::new(buffer);
        // An error only says that the text has been cut.
        let _ = self.write(value, &mut out);
        str::from_utf8(out.finish()).unwrap_or_default()
    }
}
