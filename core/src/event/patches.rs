//! A collection that differs from another in some elements, or is cut short. Nothing else of it is copied.

use super::cursor::{Page, advance};
use super::handles::{self, CUT_MARK, PATCHED};
use super::values::AnyValues;
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::{iter, ptr};
use tracetap_abi::raw::{TT_TAIL, tt_value};
use tracetap_abi::{Reader, Value};

const PAGE: usize = 16;
const NOWHERE: u32 = u32::MAX;

/// One change, and through `earlier` all those before it. A handle's `bits` are its address, and in a cursor `length` is
/// how many elements have gone by.
#[repr(C)]
pub struct Patch<'a> {
    pub base: Value<'a>,
    /// The element at `index`, unless that is `NOWHERE`.
    part: Value<'a>,
    index: u32,
    /// How many elements come before the cut, if it is not `NOWHERE`.
    kept: u32,
    earlier: Option<&'a Patch<'a>>,
    /// A cursor over the base, and how many elements have gone by there. Most reading is in order.
    cursor: Cell<(Value<'a>, usize)>,
}

impl<'a> Patch<'a> {
    /// # Safety
    /// The value must be `PATCHED`.
    pub unsafe fn of(value: Value<'a>) -> &'a Self {
        // SAFETY: the caller's promise.
        unsafe { &*ptr::with_exposed_provenance(value.raw().bits as usize) }
    }

    /// No change yet, after those of `earlier`.
    pub fn after(earlier: Option<&'a Self>, base: Value<'a>) -> Self {
        let (base, kept) = earlier.map_or((base, NOWHERE), |earlier| (earlier.base, earlier.kept));
        Self { base, part: Value::NONE, index: NOWHERE, kept, earlier, cursor: (base, 0).into() }
    }

    /// No change yet to a value, which may have been patched already.
    pub fn on(whole: Value<'a>) -> Self {
        // SAFETY: that is what it is.
        Self::after((whole.raw().host == PATCHED).then(|| unsafe { Self::of(whole) }), whole)
    }

    pub fn with(self, index: u32, part: Value<'a>) -> Self {
        Self { index, part, ..self }
    }

    pub fn cut(self, kept: u32) -> Self {
        Self { kept: kept.min(self.kept), ..self }
    }

    /// It takes the place of `whole`, and so has its flags.
    pub fn lend(&'a self, whole: Value<'a>) -> Value<'a> {
        let flags = whole.raw().flags
            & if handles::is_the_core_s(whole) { TT_TAIL | handles::ARGUMENTS } else { TT_TAIL };
        let bits = ptr::from_ref(self).expose_provenance() as u64;
        // SAFETY: the patch lasts as long as the handle.
        unsafe { Value::from_raw(tt_value { kind: whole.raw().kind, flags, host: PATCHED, length: 0, bits }) }
    }

    /// The changes, from the latest.
    fn changes(&'a self) -> impl Iterator<Item = (usize, Value<'a>)> {
        let all = iter::successors(Some(self), |patch| patch.earlier);
        all.filter(|patch| patch.index != NOWHERE).map(|patch| (patch.index as usize, patch.part))
    }

    /// What has been put at this place, if anything.
    pub fn part_at(&'a self, index: usize) -> Option<Value<'a>> {
        self.changes().find(|(its, _)| *its == index).map(|(_, part)| part)
    }

    pub fn elements(
        &'a self,
        values: AnyValues<'a>,
        cursor: &mut Value<'a>,
        skip: usize,
        out: &mut Page<'_, 'a>,
    ) {
        advance(cursor, skip, |start| {
            let (kept, mut at) = (self.kept as usize, start);
            while out.room() > 0 && at < kept {
                let places = &mut [MaybeUninit::uninit(); PAGE][..PAGE.min(out.room()).min(kept - at)];
                let asked = places.len();
                let count = out.fill(self.page(values, at, places).iter().copied());
                at += count;
                if count < asked {
                    return at - start;
                }
            }
            let marks = (kept + handles::marks_of(self.base.kind())).saturating_sub(at.max(kept));
            at - start + out.fill(iter::repeat_n(CUT_MARK, if self.kept == NOWHERE { 0 } else { marks }))
        });
    }

    /// The elements from one place on, with their changes.
    fn page<'p>(
        &'a self,
        values: AnyValues<'a>,
        start: usize,
        places: &'p mut [MaybeUninit<Value<'a>>],
    ) -> &'p [Value<'a>] {
        let (mut cursor, gone) =
            Some(self.cursor.get()).filter(|(_, gone)| *gone <= start).unwrap_or((self.base, 0));
        let (page, mut changed) = (values.page(&mut cursor, start - gone, places), 0u32);
        self.cursor.set(if page.is_empty() { (self.base, 0) } else { (cursor, start + page.len()) });
        for (index, part) in self.changes() {
            let place = index.wrapping_sub(start);
            if place < page.len() && changed >> place & 1 == 0 {
                (page[place], changed) =
                    (if page[place].is_tail() { part.tail() } else { part }, changed | 1 << place);
            }
        }
        page
    }

    /// `map` is this patch's handle.
    pub fn lookup(&'a self, values: AnyValues<'a>, map: Value<'a>, key: Value<'a>) -> Value<'a> {
        if self.kept != NOWHERE || self.changes().any(|(index, _)| index % 2 == 0) {
            return values.search(map, key);
        }
        let (found, place) =
            (values.lookup(self.base, key), key.as_uint().filter(|_| handles::is_arguments(map)));
        // Only the host can compare some keys, such as tuples. What it has found then says which pair it was.
        let is_opaque = handles::is_live(key) && values.text(key, &mut []).is_none();
        let is_its =
            |index: usize| match *values.page(&mut { self.base }, index - 1, &mut [MaybeUninit::uninit(); 2])
            {
                _ if place.is_some() => place == Some(index as u64 / 2),
                [its, value] => {
                    values.is_key(its, key) || is_opaque && handles::words(value) == handles::words(found)
                }
                _ => false,
            };
        self.changes().find(|(index, _)| is_its(*index)).map_or(found, |(_, part)| part)
    }
}
