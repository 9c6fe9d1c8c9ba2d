//! What an object itself stores: in its slots, in its `__dict__`, or in the array that stands in for a
//! `__dict__` until somebody asks for one. Asking would change the object, and make it larger and slower.

use super::dict::{Dict, Table};
use super::layout::*;
use super::sys::{PyMemberDef, Raw, flags};
use super::{Budget, Object, sys};
use std::ffi::c_char;
use std::ptr::NonNull;
use std::{iter, ptr};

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
        // SAFETY: a class's members, which end in one with no name, describe its instances.
        unsafe {
            for class in iter::successors(Some(self.class()), |class| class.member(CLASS_BASE)) {
                let first = NonNull::new(class.field::<*mut PyMemberDef>(CLASS_MEMBERS));
                let all = iter::successors(first, |member| Some(member.add(1))).map(|member| member.as_ref());
                budget.spend(1)?;
                for member in all.take_while(|member| !member.name.is_null()) {
                    budget.spend(1).and(budget.spend_on(name))?;
                    if sys::OBJECT_MEMBERS.contains(&member.holds) && is_named(member.name, name) {
                        return self.member(member.offset as usize);
                    }
                }
            }
        }
        self.stored()?.get(name, budget)
    }

    /// The attributes that are not in slots.
    fn stored(self) -> Option<Table<'g>> {
        // SAFETY: the class's flags say which of these the object has. Only for a dict that CPython
        // manages does `_PyObject_GetDictPtr` do more than work out an address.
        unsafe {
            let dict = if self.has(flags::MANAGED_DICT) {
                if let Some(values) = self.bare_values() {
                    let keys = self.class().field::<*const u8>(layout().class_shared_keys);
                    return (!keys.is_null()).then(|| Table::new(self.gil(), keys, values.as_ptr()));
                }
                self.raw().byte_offset(MANAGED_DICT).cast::<Raw>().read()
            } else {
                *sys::_PyObject_GetDictPtr(self.raw()).as_ref()?
            };
            Dict::of(Self::borrow(self.gil(), dict)?).map(Dict::table)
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
                _ if self.has(flags::INLINE_VALUES) => {
                    let values = start.add(self.class().field(CLASS_INSTANCE_SIZE));
                    if values.add(VALUES_ARE_VALID).read() == 0 { ptr::null_mut() } else { values }
                }
                _ => ptr::null_mut(),
            }
        })
    }
}
