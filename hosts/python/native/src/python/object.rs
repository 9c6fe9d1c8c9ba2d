//! Objects. Nothing here but [`Object::call`] runs any of the program's code: an object is read as the
//! built-in type that it is or derives from, whatever methods its class has.

use super::gil::outlasting;
use super::layout::*;
use super::sys::{self, PyMemberDef, PyObject, Raw, flags};
use super::text::{Form, Text};
use super::{Gil, Quiet};
use std::ffi::{CStr, CString, c_char};
use std::ptr::{self, NonNull};
use std::{iter, slice};

/// A dict of more keys than this is not searched one key at a time, if that can be helped.
const SMALL_DICT: usize = 16;
/// The most keys that are searched when it cannot.
const LONGEST_SEARCH: usize = 1 << 20;

/// A borrowed reference.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Object<'g>(NonNull<PyObject>, Gil<'g>);

/// A reference of our own.
#[repr(transparent)]
pub struct Owned<'g>(Object<'g>);

/// Python's error indicator is set.
pub struct Raised;

/// What an object is.
pub enum View<'g> {
    None,
    Bool(bool),
    Int(i64),
    BigInt,
    Float(f64),
    Text(Text<'g>),
    Bytes(&'g [u8]),
    List,
    Tuple,
    Dict,
    Other,
}

impl<'g> Object<'g> {
    /// # Safety
    /// It must be null, or an object that lives for as long as the result is used.
    #[inline(always)]
    pub unsafe fn borrow(gil: Gil<'g>, raw: Raw) -> Option<Self> {
        NonNull::new(raw).map(|raw| Self(raw, gil))
    }

    #[inline(always)]
    fn fixed(gil: Gil<'g>, object: Raw) -> Self {
        // SAFETY: called only with the address of one of CPython's statics.
        Self(unsafe { NonNull::new_unchecked(object) }, gil)
    }

    #[inline(always)]
    pub fn none(gil: Gil<'g>) -> Self {
        Self::fixed(gil, &raw mut sys::_Py_NoneStruct)
    }

    pub fn truth(gil: Gil<'g>, truth: bool) -> Self {
        Self::fixed(gil, if truth { &raw mut sys::_Py_TrueStruct } else { &raw mut sys::_Py_FalseStruct })
    }

    /// What `sys.modules` has under a name.
    pub fn module(gil: Gil<'g>, name: &[u8]) -> Option<Self> {
        // SAFETY: the lock is held, and the interpreter keeps the dict until it is finalizing.
        let modules =
            (!super::is_finalizing()).then(|| unsafe { Self::borrow(gil, sys::PyImport_GetModuleDict()) });
        modules.flatten()?.get(name)
    }

    #[inline(always)]
    pub fn raw(self) -> Raw {
        self.0.as_ptr()
    }

    #[inline(always)]
    pub fn gil(self) -> Gil<'g> {
        self.1
    }

    pub fn is(self, other: Object) -> bool {
        self.0 == other.0
    }

    /// # Safety
    /// The object must have a `T` there.
    #[inline(always)]
    pub(super) unsafe fn field<T>(self, offset: usize) -> T {
        // SAFETY: the caller vouches for it.
        unsafe { self.0.byte_add(offset).cast().read() }
    }

    /// # Safety
    /// The object must have a reference there, or null.
    #[inline(always)]
    pub(super) unsafe fn member(self, offset: usize) -> Option<Self> {
        // SAFETY: the caller vouches for it.
        unsafe { Self::borrow(self.1, self.field(offset)) }
    }

    #[inline(always)]
    pub fn class(self) -> Self {
        // SAFETY: every object has one.
        unsafe { Self(NonNull::new_unchecked(self.0.as_ref().class), self.1) }
    }

    /// Whether its class has any of these [`flags`].
    #[inline(always)]
    pub fn has(self, flags: u64) -> bool {
        // SAFETY: every class has them.
        unsafe { self.class().field::<u64>(CLASS_FLAGS) & flags != 0 }
    }

    fn derives_from(self, class: Raw) -> bool {
        // SAFETY: both are classes.
        self.class().raw() == class || unsafe { sys::PyType_IsSubtype(self.class().raw(), class) } != 0
    }

    #[inline(always)]
    pub fn view(self) -> View<'g> {
        // SAFETY: each arm has found the object to be of the type that it reads.
        unsafe {
            let bytes = |start| View::Bytes(slice::from_raw_parts(start, self.field(SIZE)));
            match self.raw() {
                raw if raw == &raw mut sys::_Py_NoneStruct => View::None,
                raw if raw == &raw mut sys::_Py_TrueStruct => View::Bool(true),
                raw if raw == &raw mut sys::_Py_FalseStruct => View::Bool(false),
                raw if self.has(flags::INT) => {
                    let mut overflow = 0;
                    let number = sys::PyLong_AsLongLongAndOverflow(raw, &mut overflow);
                    if overflow == 0 { View::Int(number) } else { View::BigInt }
                }
                _ if self.has(flags::TEXT) => self.as_text().map_or(View::Other, View::Text),
                _ if self.has(flags::LIST) => View::List,
                _ if self.has(flags::TUPLE) => View::Tuple,
                _ if self.has(flags::DICT) => View::Dict,
                raw if self.has(flags::BYTES) => bytes(sys::PyBytes_AsString(raw)),
                _ if self.derives_from(&raw mut sys::PyFloat_Type) => View::Float(self.field(FLOAT_VALUE)),
                raw if self.class().raw() == &raw mut sys::PyByteArray_Type => {
                    bytes(sys::PyByteArray_AsString(raw))
                }
                _ => View::Other,
            }
        }
    }

    #[inline]
    pub fn as_int(self) -> Option<i64> {
        if let View::Int(number) = self.view() { Some(number) } else { None }
    }

    #[inline]
    pub fn as_text(self) -> Option<Text<'g>> {
        // SAFETY: it is a `str`, whose state says where its characters are.
        self.has(flags::TEXT).then(|| unsafe {
            let form = Form(self.field(TEXT_STATE));
            let inside = self.raw().cast::<u8>().add(form.offset()).cast_const();
            let start = if form.is_compact() { inside } else { self.field(form.offset()) };
            let length = self.field::<usize>(SIZE) * form.width();
            Text { bytes: if length == 0 { &[] } else { slice::from_raw_parts(start, length) }, form }
        })
    }

    pub fn to_text(self) -> Option<String> {
        self.as_text().map(|text| text.to_string())
    }

    /// The digits of an `int`, or if they are too many to be worth working out, how many bits it has.
    pub fn digits(self, most_bits: usize) -> Result<String, usize> {
        let _quiet = Quiet::begin(self.1);
        // SAFETY: it is an `int`, which is converted with no call to `__index__`. In base 10, CPython
        // would run the program's signal handlers meanwhile.
        unsafe {
            let bits = if self.has(flags::INT) { sys::_PyLong_NumBits(self.raw()) } else { return Err(0) };
            let digits =
                (bits <= most_bits).then(|| Owned::steal(self.1, sys::PyNumber_ToBase(self.raw(), 16)));
            digits.and_then(|digits| digits.ok()?.as_text()?.hexadecimal_in_base_10()).ok_or(bits)
        }
    }

    /// How many elements a list or tuple has, or keys a dict; otherwise 0.
    #[inline]
    pub fn size(self) -> usize {
        // SAFETY: they all have it there.
        if self.has(flags::LIST | flags::TUPLE | flags::DICT) { unsafe { self.field(SIZE) } } else { 0 }
    }

    /// An element of a list or tuple.
    #[inline]
    pub fn item(self, index: usize) -> Option<Self> {
        let get = if self.has(flags::LIST) { sys::PyList_GetItem } else { sys::PyTuple_GetItem };
        (index < self.size() && !self.has(flags::DICT)).then_some(())?;
        // SAFETY: the type and the bounds have been checked.
        unsafe { Self::borrow(self.1, get(self.raw(), index as isize)) }
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        (0..).map_while(move |index| self.item(index))
    }

    /// A dict's next key and value, from a position that starts at 0.
    fn next_pair(self, position: &mut isize) -> Option<[Self; 2]> {
        let [mut key, mut value] = [ptr::null_mut(); 2];
        // SAFETY: it finds nothing in what is no dict, and lends what it finds.
        unsafe {
            (sys::PyDict_Next(self.raw(), position, &mut key, &mut value) != 0).then_some(())?;
            Some([Self::borrow(self.1, key)?, Self::borrow(self.1, value)?])
        }
    }

    pub fn pairs(self) -> impl Iterator<Item = [Self; 2]> {
        let mut position = 0;
        iter::from_fn(move || self.next_pair(&mut position))
    }

    /// What a dict has under the first key that is `wanted`.
    pub fn search(self, wanted: impl Fn(Self) -> bool) -> Option<Self> {
        self.pairs().take(LONGEST_SEARCH).find(|[key, _]| wanted(*key)).map(|[_, value]| value)
    }

    /// Whether it is a dict whose every key is a plain `str`.
    pub fn has_plain_keys(self) -> bool {
        // SAFETY: it is a dict, which always has its keys.
        self.has(flags::DICT) && unsafe { self.field::<*const u8>(DICT_KEYS).add(KEYS_KIND).read() != 0 }
    }

    /// What a dict has under a text. Hashing is safe only among plain keys: any other might be compared
    /// by its own `__eq__`.
    pub fn get(self, name: &[u8]) -> Option<Self> {
        if self.size() <= SMALL_DICT || !self.has_plain_keys() {
            return self.search(|key| key.as_text().is_some_and(|key| key.is(name)));
        }
        let _quiet = Quiet::begin(self.1);
        let key = Owned::text(self.1, name).ok()?;
        // SAFETY: it is a dict, and lends what it finds.
        unsafe { Self::borrow(self.1, sys::PyDict_GetItem(self.raw(), key.raw())) }
    }

    /// What the object itself stores under a name, in a slot or in its `__dict__`.
    pub fn attribute(self, name: &[u8]) -> Option<Self> {
        // SAFETY: a class's members, which end in one with no name, describe its instances.
        unsafe {
            for class in iter::successors(Some(self.class()), |class| class.member(CLASS_BASE)) {
                let first = NonNull::new(class.field::<*mut PyMemberDef>(CLASS_MEMBERS));
                let all = iter::successors(first, |member| Some(member.add(1))).map(|member| member.as_ref());
                let is_it = |member: &&PyMemberDef| {
                    sys::OBJECT_MEMBERS.contains(&member.holds)
                        && CStr::from_ptr(member.name).to_bytes() == name
                };
                if let Some(member) = all.take_while(|member| !member.name.is_null()).find(is_it) {
                    return self.member(member.offset as usize);
                }
            }
            let _quiet = Quiet::begin(self.1);
            Self::borrow(self.1, *sys::_PyObject_GetDictPtr(self.raw()).as_ref()?)?.get(name)
        }
    }

    /// The elements of a set.
    pub fn as_set(self) -> Option<impl Iterator<Item = Self>> {
        let (mut position, mut key, mut hash) = (0, ptr::null_mut(), 0);
        let is_set = [&raw mut sys::PySet_Type, &raw mut sys::PyFrozenSet_Type].contains(&self.class().raw());
        // SAFETY: it is a set, and lends what it finds.
        is_set.then_some(iter::from_fn(move || unsafe {
            (sys::_PySet_NextEntry(self.raw(), &mut position, &mut key, &mut hash) > 0)
                .then(|| Self::borrow(self.1, key))?
        }))
    }

    /// The tuple that an exception was made with.
    pub fn exception_arguments(self) -> Option<Self> {
        // SAFETY: it is an exception.
        self.has(flags::EXCEPTION).then(|| unsafe { self.member(EXCEPTION_ARGUMENTS) })?
    }

    pub fn function_name(self) -> Option<Text<'g>> {
        // SAFETY: it is a function.
        (self.class().raw() == &raw mut sys::PyFunction_Type)
            .then(|| unsafe { self.member(FUNCTION_QUALNAME) })??
            .as_text()
    }

    /// A class's name. That of one written in C may start with its module's.
    pub fn class_name(self) -> Option<&'g [u8]> {
        // SAFETY: it is a class, which always has a name.
        self.has(flags::CLASS)
            .then(|| unsafe { CStr::from_ptr(self.field::<*const c_char>(CLASS_NAME)).to_bytes() })
    }

    /// The name of a class's module, if it was made while the program ran.
    pub fn class_module(self) -> Option<Text<'g>> {
        // SAFETY: it is a class.
        self.has(flags::CLASS).then(|| unsafe { self.member(CLASS_DICT) })??.get(b"__module__")?.as_text()
    }

    pub fn call(self, arguments: &[Object]) -> Result<Owned<'g>, Raised> {
        let (start, count) = (arguments.as_ptr().cast(), arguments.len());
        // SAFETY: an `Object` is a pointer, and the result is a new reference.
        unsafe {
            Owned::steal(
                self.1,
                outlasting(|| sys::PyObject_Vectorcall(self.raw(), start, count, ptr::null_mut())),
            )
        }
    }

    /// A weak reference, which calls `ended` when the object goes.
    pub fn watch(self, ended: Object) -> Result<Owned<'g>, Raised> {
        // SAFETY: the result is a new reference.
        unsafe { Owned::steal(self.1, sys::PyWeakref_NewRef(self.raw(), ended.raw())) }
    }

    #[inline]
    pub fn own(self) -> Owned<'g> {
        // SAFETY: the lock is held.
        unsafe { sys::Py_IncRef(self.raw()) };
        Owned(self)
    }
}

impl<'g> Owned<'g> {
    /// # Safety
    /// It must be a new reference, or null with the error indicator set.
    pub unsafe fn steal(gil: Gil<'g>, raw: Raw) -> Result<Self, Raised> {
        // SAFETY: the caller vouches for it.
        unsafe { Object::borrow(gil, raw) }.map(Self).ok_or(Raised)
    }

    pub fn text(gil: Gil<'g>, text: impl AsRef<[u8]>) -> Result<Self, Raised> {
        let text = text.as_ref();
        // SAFETY: it copies the bytes into a new object.
        unsafe {
            Self::steal(
                gil,
                sys::PyUnicode_DecodeUTF8(text.as_ptr(), text.len() as isize, c"replace".as_ptr()),
            )
        }
    }

    pub fn int(gil: Gil<'g>, number: impl Into<i128>) -> Result<Self, Raised> {
        let number = number.into();
        let digits = || CString::new(number.to_string()).unwrap_or_default();
        // SAFETY: each makes a new object, and the digits outlive the call.
        unsafe {
            match usize::try_from(number) {
                Ok(number) => Self::steal(gil, sys::PyLong_FromSize_t(number)),
                Err(_) => Self::steal(gil, sys::PyLong_FromString(digits().as_ptr(), ptr::null_mut(), 10)),
            }
        }
    }

    pub fn float(gil: Gil<'g>, number: f64) -> Result<Self, Raised> {
        // SAFETY: it makes a new object.
        unsafe { Self::steal(gil, sys::PyFloat_FromDouble(number)) }
    }

    pub fn tuple(
        gil: Gil<'g>,
        items: impl IntoIterator<Item = Result<Self, Raised>>,
    ) -> Result<Self, Raised> {
        let items = items.into_iter().collect::<Result<Vec<_>, _>>()?;
        // SAFETY: the tuple is new, has room, and takes the references.
        unsafe {
            let tuple = Self::steal(gil, sys::PyTuple_New(items.len() as isize))?;
            (0..)
                .zip(items)
                .for_each(|(index, item)| _ = sys::PyTuple_SetItem(tuple.raw(), index, item.into_raw()));
            Ok(tuple)
        }
    }

    pub fn into_raw(self) -> Raw {
        std::mem::ManuallyDrop::new(self).raw()
    }

    /// The reference, to be stored in a [`Guarded`](super::Guarded).
    pub fn kept(self) -> Owned<'static> {
        // SAFETY: what is guarded is used and dropped only under the lock.
        unsafe { std::mem::transmute(self) }
    }
}

impl<'g> std::ops::Deref for Owned<'g> {
    type Target = Object<'g>;

    fn deref(&self) -> &Object<'g> {
        &self.0
    }
}

impl Drop for Owned<'_> {
    fn drop(&mut self) {
        // SAFETY: the reference is ours, and the lock is held.
        unsafe { sys::Py_DecRef(self.raw()) }
    }
}
