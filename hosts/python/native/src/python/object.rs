//! Objects. Nothing here but [`Object::call`] runs any of the program's code: an object is read as the
//! built-in type that it is or derives from, whatever methods its class has.

use super::gil::outlasting;
use super::int::BigInt;
use super::layout::*;
use super::parallel::Lock;
use super::sys::{PyObject, Raw, flags};
use super::{Budget, Code, Dict, Form, Gil, MAX_NAME, Text, sys};
use std::ffi::{CStr, CString, c_char};
use std::ptr::NonNull;
use std::{ptr, slice};

/// An instance of a class with more ancestors is not looked at to see if it is a `float` or a `bytearray`.
const MAX_ANCESTORS: usize = 256;

/// In a free-threaded build another thread may resize a `bytearray`, so it is copied; and a longer one is not read.
const MAX_COPIED: usize = 64 << 10;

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
    BigInt(BigInt<'g>),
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

    /// A dict that the interpreter keeps for extensions, and that the program cannot see.
    pub fn private_dict(gil: Gil<'g>) -> Option<Self> {
        // SAFETY: the lock is held, and the interpreter keeps the dict.
        unsafe { Self::borrow(gil, sys::PyInterpreterState_GetDict(sys::PyInterpreterState_Main())) }
    }

    /// `sys.modules`.
    pub fn modules(gil: Gil<'g>) -> Option<Dict<'g>> {
        // SAFETY: the lock is held, and the interpreter keeps the dict until it is finalizing.
        Dict::of(
            (!super::is_finalizing())
                .then(|| unsafe { Self::borrow(gil, sys::PyImport_GetModuleDict()) })??,
        )
    }

    /// What `sys.modules` has under a name.
    pub fn module(gil: Gil<'g>, name: &[u8]) -> Option<Self> {
        Self::modules(gil)?.get(name, &Budget::new())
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

    /// The address of what the [layout](super::layout) has at an offset.
    #[inline(always)]
    pub fn place<T>(self, offset: usize) -> *mut T {
        self.raw().wrapping_byte_add(layout().extra_head + offset).cast()
    }

    /// # Safety
    /// The object must have a `T` there.
    #[inline(always)]
    pub(super) unsafe fn field<T>(self, offset: usize) -> T {
        // SAFETY: the caller vouches for it.
        unsafe { self.place::<T>(offset).read() }
    }

    /// # Safety
    /// The object must have a reference there, or null.
    #[inline(always)]
    pub(super) unsafe fn member(self, offset: usize) -> Option<Self> {
        // SAFETY: the caller vouches for it.
        unsafe { Self::borrow(self.1, self.field(offset)) }
    }

    /// The same for one that the program can replace.
    ///
    /// # Safety
    /// As above.
    #[inline(always)]
    pub(super) unsafe fn changing_member(self, offset: usize) -> Option<Self> {
        let _lock = Lock::of(self)?;
        // SAFETY: the caller vouches for it.
        unsafe { self.member(offset) }.map(Self::pinned)
    }

    #[inline(always)]
    pub fn class(self) -> Self {
        // SAFETY: every object has one.
        unsafe { Self(NonNull::new_unchecked(self.field(CLASS)), self.1) }
    }

    /// Whether its class has any of these [`flags`].
    #[inline(always)]
    pub fn has(self, flags: u64) -> bool {
        // SAFETY: every class has them.
        unsafe { self.class().field::<u64>(CLASS_FLAGS) & flags != 0 }
    }

    fn derives_from(self, class: Raw) -> bool {
        // SAFETY: both are classes, and a class has null or the tuple of its ancestors there.
        self.class().raw() == class
            || unsafe {
                self.class().member(CLASS_MRO).is_some_and(|all| all.size() <= MAX_ANCESTORS)
                    && sys::PyType_IsSubtype(self.class().raw(), class) != 0
            }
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
                    if overflow == 0 { View::Int(number) } else { View::BigInt(BigInt::of(self)) }
                }
                _ if self.has(flags::TEXT) => self.as_text().map_or(View::Other, View::Text),
                _ if self.has(flags::LIST) => View::List,
                _ if self.has(flags::TUPLE) => View::Tuple,
                _ if self.has(flags::DICT) => View::Dict,
                raw if self.has(flags::BYTES) => bytes(sys::PyBytes_AsString(raw)),
                _ if self.derives_from(&raw mut sys::PyFloat_Type) => View::Float(self.field(FLOAT_VALUE)),
                _ if !self.derives_from(&raw mut sys::PyByteArray_Type) => View::Other,
                _ if is_free_threaded() => self.copy_of_bytes().map_or(View::Other, View::Bytes),
                raw => bytes(sys::PyByteArray_AsString(raw)),
            }
        }
    }

    /// # Safety
    /// It must be a `bytearray`.
    #[cold]
    unsafe fn copy_of_bytes(self) -> Option<&'g [u8]> {
        let (_quiet, _lock) = (super::Quiet::begin(self.1), Lock::of(self)?);
        // SAFETY: the caller vouches for it, and the copy is a new `bytes` of that length.
        unsafe {
            let length = Some(self.field(SIZE)).filter(|length| *length <= MAX_COPIED)?;
            let copy = sys::PyBytes_FromStringAndSize(sys::PyByteArray_AsString(self.raw()), length as isize);
            let copy = Owned::steal(self.1, copy).ok()?.into_pinned();
            Some(slice::from_raw_parts(sys::PyBytes_AsString(copy.raw()), length))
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
            let form = Form::of(self.field(TEXT_STATE), layout());
            let inside = self.place::<u8>(form.offset(layout())).cast_const();
            let start = if form.is_compact() { inside } else { self.field(form.offset(layout())) };
            let length = self.field::<usize>(SIZE) * form.width();
            Text { bytes: if length == 0 { &[] } else { slice::from_raw_parts(start, length) }, form }
        })
    }

    pub fn to_text(self) -> Option<String> {
        self.as_text().map(|text| text.to_string())
    }

    /// A copy of a `str`, cut if it is too long for a name.
    pub fn to_name(self) -> Option<String> {
        self.as_text().map(Text::to_name)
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
        let is_there = || index < self.size() && !self.has(flags::DICT);
        // SAFETY: the type and the bounds are checked.
        unsafe {
            if !self.has(flags::LIST) {
                return is_there()
                    .then(|| Self::borrow(self.1, sys::PyTuple_GetItem(self.raw(), index as isize)))?;
            }
            let _lock = Lock::of(self)?;
            is_there()
                .then(|| Self::borrow(self.1, sys::PyList_GetItem(self.raw(), index as isize)))?
                .map(Self::pinned)
        }
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        (0..).map_while(move |index| self.item(index))
    }

    /// Puts an element in a list.
    pub fn insert(self, place: usize, element: Object) -> Result<(), Raised> {
        // SAFETY: an insertion into what is no list only fails.
        (unsafe { sys::PyList_Insert(self.raw(), place as isize, element.raw()) } == 0)
            .then_some(())
            .ok_or(Raised)
    }

    /// Takes an element out of a list.
    pub fn remove(self, place: usize) -> Result<(), Raised> {
        // SAFETY: a change to what is no list only fails.
        let status = unsafe { sys::PyList_SetSlice(self.raw(), place, place + 1, ptr::null_mut()) };
        (status == 0).then_some(()).ok_or(Raised)
    }

    /// What a dict has under a text.
    pub fn get(self, name: &[u8]) -> Option<Self> {
        Dict::of(self)?.get(name, &Budget::new())
    }

    /// The tuple that an exception was made with.
    pub fn exception_arguments(self) -> Option<Self> {
        // SAFETY: it is an exception.
        self.has(flags::EXCEPTION)
            .then(|| unsafe { self.changing_member(EXCEPTION_ARGUMENTS) })?
            .filter(|all| all.has(flags::TUPLE))
    }

    /// Called only with the offsets of a function's references.
    fn of_function(self, offset: usize) -> Option<Self> {
        (self.class().raw() == &raw mut sys::PyFunction_Type).then_some(())?;
        // SAFETY: it is a function.
        unsafe { self.changing_member(offset) }
    }

    pub fn function_name(self) -> Option<Text<'g>> {
        self.of_function(FUNCTION_QUALNAME)?.as_text()
    }

    pub fn function_code(self) -> Option<Code<'g>> {
        Code::of(self.of_function(FUNCTION_CODE)?)
    }

    /// A class's name, to at most [`MAX_NAME`] bytes. That of one written in C may start with its module's.
    pub fn class_name(self) -> Option<&'g [u8]> {
        // SAFETY: it is a class, whose name is null or ends in NUL.
        self.has(flags::CLASS).then(|| unsafe {
            let name = NonNull::new(self.field::<*mut c_char>(CLASS_NAME))?.as_ptr();
            Some(slice::from_raw_parts(name.cast(), libc::strnlen(name, MAX_NAME)))
        })?
    }

    /// The name of a class's module, if it was made while the program ran.
    pub fn class_module(self, budget: &Budget) -> Option<Text<'g>> {
        self.namespace()?.get(b"__module__", budget)?.as_text()
    }

    /// What a class or a module holds.
    pub fn namespace(self) -> Option<Dict<'g>> {
        // SAFETY: it is of the type that has the dict there.
        Dict::of(unsafe {
            match self.has(flags::CLASS) {
                true => self.member(CLASS_DICT),
                false => self.derives_from(&raw mut sys::PyModule_Type).then(|| self.member(MODULE_DICT))?,
            }
        }?)
    }

    /// Whether it is a function or a method in C, so that calling it runs no Python code.
    pub fn is_builtin(self) -> bool {
        let classes =
            [&raw mut sys::PyCFunction_Type, &raw mut sys::PyCMethod_Type, &raw mut sys::PyMethodDescr_Type];
        classes.contains(&self.class().raw())
    }

    pub fn call(self, arguments: &[Object]) -> Result<Owned<'g>, Raised> {
        self.call_naming(arguments, None)
    }

    /// The last of the arguments go by the names in this tuple.
    pub fn call_naming(self, arguments: &[Object], names: Option<Object>) -> Result<Owned<'g>, Raised> {
        let (start, count) = (arguments.as_ptr().cast(), arguments.len() - names.map_or(0, Object::size));
        let names = names.map_or(ptr::null_mut(), Object::raw);
        // SAFETY: an `Object` is a pointer, and the result is a new reference.
        unsafe {
            Owned::steal(self.1, outlasting(|| sys::PyObject_Vectorcall(self.raw(), start, count, names)))
        }
    }

    /// Reads a property of an instance, if this is one that a class in C defines.
    pub fn get_from(self, instance: Object) -> Option<Owned<'g>> {
        type Get = unsafe extern "C" fn(Raw, Raw, Raw) -> Raw;
        (self.class().raw() == &raw mut sys::PyGetSetDescr_Type).then_some(())?;
        // SAFETY: that is the slot's type, it checks the instance's class, and the result is a new reference.
        unsafe {
            let get = std::mem::transmute::<*mut std::ffi::c_void, Get>(sys::PyType_GetSlot(
                self.class().raw(),
                sys::DESCRIPTOR_GET,
            ));
            Owned::steal(self.1, get(self.raw(), instance.raw(), instance.class().raw())).ok()
        }
    }

    /// A class and its bases, nearest first.
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        // SAFETY: it is a class.
        let all = self.has(flags::CLASS).then(|| unsafe { self.member(CLASS_MRO) }).flatten();
        all.into_iter().flat_map(Self::items).take(MAX_ANCESTORS)
    }

    /// What an asynchronous generator has yielded, if this is that, and not a wait of its.
    pub fn as_yielded(self) -> Option<Self> {
        (!self.has(flags::HEAP_TYPE) && self.class().class_name() == Some(b"async_generator_wrapped_value"))
            .then_some(())?;
        // SAFETY: only CPython makes objects of a class in C that has this name.
        unsafe { self.member(YIELDED_VALUE) }
    }

    /// What a weak reference refers to, if that lives.
    pub fn referent(self) -> Option<Owned<'g>> {
        self.derives_from(&raw mut sys::_PyWeakref_RefType).then_some(())?;
        // SAFETY: it is a weak reference, which is cleared before its object's memory is freed.
        unsafe {
            match is_free_threaded() {
                true => self.shared_referent(),
                false => self.member(REFERENT).filter(|its| !its.is(Self::none(self.1)))?.try_own(),
            }
        }
    }

    /// What a `ContextVar` has been set to on this thread.
    pub fn value_in_context(self) -> Option<Owned<'g>> {
        let mut value = ptr::null_mut();
        // SAFETY: it checks the class, and gives null or a new reference.
        unsafe {
            sys::PyContextVar_Get(self.raw(), ptr::null_mut(), &mut value);
            Owned::steal(self.1, value).ok()
        }
    }

    /// The bytes of a class's instances.
    pub fn instance_size(self) -> Option<usize> {
        // SAFETY: it is a class.
        self.has(flags::CLASS).then(|| unsafe { self.field(CLASS_INSTANCE_SIZE) })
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

    /// A module that is built into the interpreter. If it has not been imported, it is made without that, which
    /// would run Python code.
    pub fn builtin_module(gil: Gil<'g>, name: &CStr) -> Option<Self> {
        if let Some(module) = Object::module(gil, name.to_bytes()) {
            return Some(module.own());
        }
        let step = |name| Object::module(gil, b"_imp")?.attribute(name).filter(|step| step.is_builtin());
        // Any object that has a name will do for the module's spec.
        // SAFETY: the result is a new reference.
        let spec = unsafe { Self::steal(gil, sys::PyModule_New(name.as_ptr())) }.ok()?;
        spec.namespace()?.set(b"name", *Self::text(gil, name.to_bytes()).ok()?).ok()?;
        let module = step(b"create_builtin")?.call(&[*spec]).ok()?;
        step(b"exec_builtin")?.call(&[*module]).ok().and(Some(module))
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
