//! Dicts and sets, read where they lie. CPython's own lookups call the keys' `__eq__`, and its iteration
//! passes any number of deleted entries in one call. Here each entry costs a step of a [`Budget`].

use super::layout::*;
use super::parallel::Lock;
use super::sys::{Raw, flags};
use super::{Budget, Gil, Object, Owned, Raised, Text, hash, sys};
use std::{iter, ptr};

/// Up to this many entries, looking at each costs less than hashing a name.
const FEW_NAMES: usize = 16;
/// Up to this many keys of mixed types are each looked at, which also finds one with a `__hash__` of its own.
const FEW_KEYS: usize = 256;
const EMPTY_INDEX: isize = -1;
const DELETED_HASH: isize = -1;

/// The keys of a dict or of an instance's attributes, with their values. Their owner is locked meanwhile.
pub struct Table<'g> {
    keys: *const u8,
    /// Null if each value is beside its key. Otherwise the keys are shared by the instances of a class.
    values: *const u8,
    gil: Gil<'g>,
    _lock: Lock,
}

impl<'g> Table<'g> {
    /// # Safety
    /// They must be a `PyDictKeysObject`, and null or the `PyDictValues` that belong to it.
    pub(super) unsafe fn new(gil: Gil<'g>, keys: *const u8, values: *const u8, lock: Lock) -> Self {
        Self { keys, values, gil, _lock: lock }
    }

    /// Called only with the offsets of the keys' own fields.
    fn field<T>(&self, offset: usize) -> T {
        // SAFETY: the keys have it there.
        unsafe { self.keys.add(offset).cast::<T>().read() }
    }

    /// Whether every key is a `str`, and of no subclass.
    pub fn has_plain_keys(&self) -> bool {
        self.field::<u8>(KEYS_KIND) != 0
    }

    /// Deleted ones included.
    pub(super) fn entry_count(&self) -> usize {
        self.field(KEYS_ENTRY_COUNT)
    }

    /// `None` if it has been deleted, or is past the end. They are not pinned.
    #[inline]
    pub(super) fn entry(&self, index: usize) -> Option<[Object<'g>; 2]> {
        (index < self.entry_count()).then_some(())?;
        // Unless the keys are plain, each entry starts with its hash.
        let hash = usize::from(!self.has_plain_keys());
        let entries = KEYS_INDEXES + (1 << self.field::<u8>(KEYS_LOG_INDEX_BYTES));
        let [key, value]: [Raw; 2] = self.field(entries + (index * (hash + 2) + hash) * size_of::<Raw>());
        // SAFETY: there is a value for each shared key. From 3.13 their first byte says how many they are.
        unsafe {
            let value = match layout().values_start {
                _ if self.values.is_null() => value,
                start if start > 0 && index >= self.values.read().into() => return None,
                start => self.values.add(start).cast::<Raw>().add(index).read(),
            };
            Some([Object::borrow(self.gil, key)?, Object::borrow(self.gil, value)?])
        }
    }

    /// The same for the first from a position on. The position moves past it.
    fn next(&self, position: &mut usize, budget: &Budget) -> Option<[Object<'g>; 2]> {
        while *position < self.entry_count() {
            *position += 1;
            if let Some(pair) = self.entry(*position - 1) {
                return Some(pair);
            }
            budget.spend(1)?;
        }
        None
    }

    /// The entries that a key of this hash may be at, in the order in which CPython tries them.
    fn candidates(&self, hash: isize) -> impl Iterator<Item = isize> {
        let log_size = self.field::<u8>(KEYS_LOG_SIZE);
        let next = |(slot, perturb): &(usize, usize)| {
            Some((slot.wrapping_mul(5).wrapping_add((perturb >> 5) + 1), perturb >> 5))
        };
        let indexes = iter::successors(Some((hash as usize, hash as usize)), next).map(move |(slot, _)| {
            let slot = slot & ((1 << log_size) - 1);
            match log_size {
                ..8 => self.field::<i8>(KEYS_INDEXES + slot).into(),
                8..16 => self.field::<i16>(KEYS_INDEXES + 2 * slot).into(),
                16..32 => self.field::<i32>(KEYS_INDEXES + 4 * slot) as isize,
                _ => self.field::<isize>(KEYS_INDEXES + 8 * slot),
            }
        });
        indexes.take_while(|index| *index != EMPTY_INDEX)
    }

    /// The value of the first key that is `wanted`. If there is no `hash`, each key is looked at in turn.
    #[inline]
    pub fn find(
        self,
        budget: &Budget,
        hash: impl FnOnce() -> Option<isize>,
        wanted: impl Fn(Object<'g>) -> bool,
    ) -> Option<Object<'g>> {
        let pay = |index| budget.spend(1).map(|()| index);
        let value_at =
            |index| self.entry(index).filter(|[key, _]| wanted(*key)).map(|[_, value]| value.pinned());
        let few = if self.has_plain_keys() { FEW_NAMES } else { FEW_KEYS };
        match (self.entry_count() > few).then(hash).flatten() {
            // A deleted entry's index is negative, and so past the end.
            Some(hash) => self.candidates(hash).map(|index| index as usize).map_while(pay).find_map(value_at),
            None => (0..self.entry_count()).map_while(pay).find_map(value_at),
        }
    }

    /// What it has under the `str` of this UTF-8.
    pub fn get(self, name: &[u8], budget: &Budget) -> Option<Object<'g>> {
        let is_it = |key: Object| key.as_text().is_some_and(|key| key.matches(name, budget));
        self.find(budget, || hash::of_utf8(name, budget), is_it)
    }

    /// What it has under this `str`.
    pub fn get_text(self, name: Text, budget: &Budget) -> Option<Object<'g>> {
        let is_it = |key: Object| key.as_text().is_some_and(|key| key.equals(name, budget));
        self.find(budget, || hash::of_bytes(name.bytes, budget), is_it)
    }
}

/// A `dict`. A position in it starts at 0.
#[derive(Clone, Copy)]
pub struct Dict<'g>(Object<'g>);

impl<'g> Dict<'g> {
    #[inline]
    pub fn of(object: Object<'g>) -> Option<Self> {
        object.has(flags::DICT).then_some(Self(object))
    }

    #[inline]
    pub fn table(self) -> Option<Table<'g>> {
        let lock = Lock::of(self.0)?;
        // SAFETY: it is a dict.
        Some(unsafe { Table::new(self.0.gil(), self.0.field(DICT_KEYS), self.0.field(DICT_VALUES), lock) })
    }

    /// What it has under the `str` of this UTF-8.
    pub fn get(self, name: &[u8], budget: &Budget) -> Option<Object<'g>> {
        self.table()?.get(name, budget)
    }

    /// What it has under this `str`.
    pub fn get_text(self, name: Text, budget: &Budget) -> Option<Object<'g>> {
        self.table()?.get_text(name, budget)
    }

    /// The key and value at a position, or after it if that has been deleted. The position moves past them.
    pub fn next(self, position: &mut usize, budget: &Budget) -> Option<[Object<'g>; 2]> {
        let table = self.table()?;
        let pair =
            if table.values.is_null() { table.next(position, budget) } else { self.next_shared(position) };
        Some(pair?.map(Object::pinned))
    }

    /// Where keys are shared, their order is kept apart from them and has no holes.
    fn next_shared(self, position: &mut usize) -> Option<[Object<'g>; 2]> {
        let ([mut key, mut value], mut place) = ([ptr::null_mut(); 2], (*position).try_into().ok()?);
        // SAFETY: it is a dict, and lends what it finds.
        unsafe {
            (sys::PyDict_Next(self.0.raw(), &mut place, &mut key, &mut value) != 0).then_some(())?;
            *position += 1;
            Some([Object::borrow(self.0.gil(), key)?, Object::borrow(self.0.gil(), value)?])
        }
    }

    /// Moves a position past this many keys. `None` if it has found that there are fewer.
    pub fn skip(self, position: &mut usize, count: usize, budget: &Budget) -> Option<()> {
        let (table, size) = (self.table()?, self.0.size());
        (count <= size).then_some(())?;
        if !table.values.is_null() || table.entry_count() == size {
            *position += count;
            return Some(());
        }
        budget.spend(count)?;
        (0..count).try_for_each(|_| table.next(position, budget).map(drop))
    }

    pub fn set(self, name: &[u8], value: Object) -> Result<(), Raised> {
        let key = Owned::text(self.0.gil(), name)?;
        // SAFETY: it is a dict, and takes references of its own.
        (unsafe { sys::PyDict_SetItem(self.0.raw(), key.raw(), value.raw()) } == 0)
            .then_some(())
            .ok_or(Raised)
    }

    pub fn pairs(self, budget: &Budget) -> impl Iterator<Item = [Object<'g>; 2]> {
        let mut position = 0;
        iter::from_fn(move || budget.spend(1).and_then(|()| self.next(&mut position, budget)))
    }
}

/// A `set` or a `frozenset`. A position in it starts at 0.
#[derive(Clone, Copy)]
pub struct Set<'g>(Object<'g>);

impl<'g> Set<'g> {
    pub fn of(object: Object<'g>) -> Option<Self> {
        let classes = [&raw mut sys::PySet_Type, &raw mut sys::PyFrozenSet_Type];
        classes.contains(&object.class().raw()).then_some(Self(object))
    }

    pub fn size(self) -> usize {
        // SAFETY: it is a set.
        unsafe { self.0.field(SET_SIZE) }
    }

    /// Takes out a built-in function for the length of some work, which may change what that hashes to.
    pub fn without(self, function: Object, work: impl FnOnce()) {
        // SAFETY: each call checks that it is a set, and such a function is hashed and compared in C.
        unsafe {
            let was_there = function.is_builtin() && sys::PySet_Discard(self.0.raw(), function.raw()) == 1;
            work();
            if was_there {
                sys::PySet_Add(self.0.raw(), function.raw());
            }
        }
    }

    /// As [`Dict::next`].
    pub fn next(self, position: &mut usize, budget: &Budget) -> Option<Object<'g>> {
        #[repr(C)]
        struct Entry(Raw, isize);
        let _lock = Lock::of(self.0)?;
        // SAFETY: it is a set, whose table has one more entry than its mask says.
        unsafe {
            while *position <= self.0.field(SET_MASK) {
                let Entry(key, hash) = self.0.field::<*const Entry>(SET_TABLE).add(*position).read();
                *position += 1;
                if !key.is_null() && hash != DELETED_HASH {
                    return Object::borrow(self.0.gil(), key).map(Object::pinned);
                }
                budget.spend(1)?;
            }
        }
        None
    }
}
