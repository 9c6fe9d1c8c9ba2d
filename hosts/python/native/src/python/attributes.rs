//! What an object itself stores: in its slots, in its `__dict__`, or in the array that stands in for a
//! `__dict__` until somebody asks for one. Asking would change the object, and make it larger and slower.

use super::dict::{Dict, Table};
use super::layout::*;
use super::parallel::Lock;
use super::sys::{PyMemberDef, Raw, flags};
use super::{Budget, Object, Text, sys};
use std::ffi::{CStr, c_char};
use std::ptr::NonNull;
use std::{iter, ptr};

#[derive(Clone, Copy)]
pub enum FieldName<'g> {
    Slot(&'g [u8]),
    Key(Text<'g>),
}

impl<'g> FieldName<'g> {
    pub fn is_private(self) -> bool {
        match self {
            Self::Slot(name) => name.starts_with(b"_"),
            Self::Key(name) => name.chars().next() == Some('_'),
        }
    }

    /// What a dict has under it.
    pub fn find_in(self, dict: Dict<'g>, budget: &Budget) -> Option<Object<'g>> {
        match self {
            Self::Slot(name) => dict.get(name, budget),
            Self::Key(name) => dict.get_text(name, budget),
        }
    }
}

/// Whether a C string is this name. It reads no further than the name is long.
///
/// # Safety
/// It must end in NUL.
unsafe fn is_named(text: *const c_char, name: &[u8]) -> bool {
    // SAFETY: the caller vouches for it, and the comparison stops at the first NUL.
    let byte = |place| unsafe { text.cast::<u8>().add(place).read() };
    name.iter().enumerate().all(|(place, its)| *its != 0 && byte(place) == *its) && byte(name.len()) == 0
}

impl<'g> Object<'g> {
    /// What the object stores under a name.
    pub fn attribute(self, name: &[u8]) -> Option<Self> {
        self.find_attribute(name, &Budget::new())
    }

    pub fn find_attribute(self, name: &[u8], budget: &Budget) -> Option<Self> {
        for slot in self.slots(budget) {
            budget.spend_on(name)?;
            // SAFETY: a class's members describe its instances.
            unsafe {
                if is_named(slot.name, name) {
                    return self.slot(slot);
                }
            }
        }
        self.stored()?.get(name, budget)
    }

    /// # Safety
    /// It must be one of its [slots](Self::slots).
    unsafe fn slot(self, slot: &PyMemberDef) -> Option<Self> {
        // SAFETY: the caller vouches for it. A member's offset counts the whole head.
        unsafe { self.changing_member((slot.offset as usize).checked_sub(layout().extra_head)?) }
    }

    /// The members of its class and of that one's bases that hold an object.
    fn slots(self, budget: &Budget) -> impl Iterator<Item = &'g PyMemberDef> {
        // SAFETY: a class has its base there.
        let classes = iter::successors(Some(self.class()), |class| unsafe { class.member(CLASS_BASE) });
        // SAFETY: a class has its members there, and they end in one with no name.
        let members = |class: Self| unsafe {
            let first = NonNull::new(class.field::<*mut PyMemberDef>(CLASS_MEMBERS));
            let all = iter::successors(first, |member| Some(member.add(1))).map(|member| member.as_ref());
            all.take_while(|member| !member.name.is_null())
        };
        let all = classes.take_while(|_| budget.spend(1).is_some()).flat_map(members);
        all.take_while(|_| budget.spend(1).is_some())
            .filter(|member| sys::OBJECT_MEMBERS.contains(&member.holds))
    }

    /// The name and value of the first that it stores whose name is `wanted`.
    pub fn find_field(
        self,
        budget: &Budget,
        wanted: &mut dyn FnMut(FieldName<'g>) -> bool,
    ) -> Option<(FieldName<'g>, Self)> {
        for slot in self.slots(budget) {
            // SAFETY: a class's members describe its instances.
            let (name, value) =
                unsafe { (FieldName::Slot(CStr::from_ptr(slot.name).to_bytes()), self.slot(slot)) };
            if let Some(value) = value.filter(|_| wanted(name)) {
                return Some((name, value));
            }
        }
        let table = self.stored()?;
        let entries = (0..table.entry_count())
            .map_while(|index| budget.spend(1).map(|()| table.entry(index)))
            .flatten();
        entries
            .filter(|[name, _]| name.as_text().is_some_and(|name| wanted(FieldName::Key(name))))
            .find_map(|[name, value]| Some((FieldName::Key(name.pinned().as_text()?), value.pinned())))
    }

    /// The attributes that are not in slots.
    fn stored(self) -> Option<Table<'g>> {
        let lock = Lock::of(self)?;
        // SAFETY: the class's flags say which of these the object has. Only for a dict that CPython
        // manages does `_PyObject_GetDictPtr` do more than work out an address.
        unsafe {
            let dict = if self.has(flags::MANAGED_DICT) {
                if let Some(values) = self.bare_values() {
                    let keys = self.class().field::<*const u8>(layout().class_shared_keys);
                    return (!keys.is_null()).then(|| Table::new(self.gil(), keys, values.as_ptr(), lock));
                }
                self.place::<u8>(0).offset(MANAGED_DICT).cast::<Raw>().read()
            } else {
                *sys::_PyObject_GetDictPtr(self.raw()).as_ref()?
            };
            let dict = Dict::of(Self::borrow(self.gil(), dict)?.pinned())?;
            drop(lock);
            dict.table()
        }
    }

    /// The values of its attributes, if they are in no dict. Its class has their names.
    ///
    /// # Safety
    /// CPython must manage its dict.
    unsafe fn bare_values(self) -> Option<NonNull<u8>> {
        let start = self.raw().cast::<u8>();
        // SAFETY: each version keeps them so.
        NonNull::new(unsafe {
            match layout().minor {
                11 => start.offset(MANAGED_VALUES).cast::<*mut u8>().read(),
                // One word is either the dict, or the address of the values less one.
                12 => match start.offset(MANAGED_DICT).cast::<*mut u8>().read() {
                    values if values.addr() & 1 == 1 => values.wrapping_add(1),
                    _ => ptr::null_mut(),
                },
                // Once a dict has been made of them, they change under its lock.
                _ if self.has(flags::INLINE_VALUES)
                    && self.place::<u8>(0).offset(MANAGED_DICT).cast::<Raw>().read().is_null() =>
                {
                    let values = start.add(self.class().field(CLASS_INSTANCE_SIZE));
                    if values.add(VALUES_ARE_VALID).read() == 0 { ptr::null_mut() } else { values }
                }
                _ => ptr::null_mut(),
            }
        })
    }
}
