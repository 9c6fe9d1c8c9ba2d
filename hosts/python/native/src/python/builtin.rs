//! Functions that Python calls: making ours, and stepping in before CPython's own.

use super::layout::{BUILTIN_BOUND, BUILTIN_DEFINITION, BUILTIN_VECTORCALL, layout};
use super::sys::{PyMethodDef, Raw};
use super::{Gil, Object, Owned, Raised, Thread, sys};
use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::{ptr, slice};

pub type Outcome<'g> = Result<Owned<'g>, Raised>;
/// It is given the object that it is bound to, and its arguments.
pub type Body = for<'g> fn(Object<'g>, &[Object<'g>]) -> Outcome<'g>;
type Entry = extern "C" fn(Raw, *const Raw, usize) -> Raw;
pub type Vectorcall = extern "C" fn(Raw, *const Raw, usize, Raw) -> Raw;

/// The exceptions that the host raises.
pub enum Error {
    Import,
    Runtime,
    Type,
    Value,
}

pub fn raise(gil: Gil, error: Error, message: impl AsRef<[u8]>) -> Raised {
    // SAFETY: the lock is held, and the classes are never freed.
    unsafe {
        let class = match error {
            Error::Import => sys::PyExc_ImportError,
            Error::Runtime => sys::PyExc_RuntimeError,
            Error::Type => sys::PyExc_TypeError,
            Error::Value => sys::PyExc_ValueError,
        };
        Owned::text(gil, message).iter().for_each(|message| sys::PyErr_SetObject(class, message.raw()));
    }
    Raised
}

/// The arguments, if they are as many as expected.
pub fn exactly<'g, const N: usize>(gil: Gil, given: &[Object<'g>]) -> Result<[Object<'g>; N], Raised> {
    given
        .try_into()
        .map_err(|_| raise(gil, Error::Type, format!("expected {N} arguments, got {}", given.len())))
}

pub fn none(gil: Gil) -> Outcome {
    Ok(Object::none(gil).own())
}

/// A function's definition; see [`builtin!`].
pub struct Builtin(PyMethodDef);

// SAFETY: it points only to code and to a static name.
unsafe impl Sync for Builtin {}

/// Defines a [`Builtin`] by its name and its [`Body`].
macro_rules! builtin {
    ($name:literal, $body:expr) => {{
        use $crate::python::builtin::{Builtin, enter};
        use $crate::python::sys::Raw;
        extern "C" fn entry(bound: Raw, arguments: *const Raw, count: usize) -> Raw {
            #[allow(unsafe_code, reason = "the boundary with CPython")]
            // SAFETY: only CPython calls it, by the convention that its definition names.
            unsafe {
                enter(bound, arguments, count, $body)
            }
        }
        static DEFINITION: Builtin = Builtin::new($name, entry);
        &DEFINITION
    }};
}
pub(crate) use builtin;

/// # Safety
/// The lock must be held, and the pointers be those of a call to a bound function.
#[inline]
pub unsafe fn enter(bound: Raw, arguments: *const Raw, count: usize, body: Body) -> Raw {
    // SAFETY: the caller vouches for it, and an `Object` is a pointer.
    let (gil, bound, arguments) = unsafe {
        let gil = Gil::assume();
        let arguments = if count == 0 { &[] } else { slice::from_raw_parts(arguments.cast(), count) };
        (gil, Object::borrow(gil, bound).unwrap_or(Object::none(gil)), arguments)
    };
    catch_unwind(AssertUnwindSafe(|| gil.scope(|| body(bound, arguments))))
        .unwrap_or_else(|_| Err(raise(gil, Error::Runtime, "tracetap has met a fault of its own")))
        .map_or(ptr::null_mut(), Owned::into_raw)
}

/// Refuses a subinterpreter, which would share the host's state and not its lock.
pub fn require_main_interpreter(gil: Gil) -> Result<(), Raised> {
    let refusal = || raise(gil, Error::Import, "tracetap does not support subinterpreters");
    Thread::current(gil).is_of_main_interpreter().then_some(()).ok_or_else(refusal)
}

impl Builtin {
    pub const fn new(name: &'static CStr, entry: Entry) -> Self {
        Self(PyMethodDef {
            name: name.as_ptr(),
            function: entry as *const (),
            flags: sys::METH_FASTCALL,
            doc: ptr::null(),
        })
    }

    pub fn bind<'g>(&'static self, to: Object<'g>) -> Outcome<'g> {
        // SAFETY: the definition is static, and the result is a new reference.
        unsafe {
            Owned::steal(to.gil(), sys::PyCMethod_New(&self.0, to.raw(), ptr::null_mut(), ptr::null_mut()))
        }
    }

    /// Makes a function for CPython's C code to call. That goes straight to `shortcut`, and so saves the
    /// checks that come before a built-in function.
    pub fn bind_shortcut<'g>(&'static self, to: Object<'g>, shortcut: Vectorcall) -> Outcome<'g> {
        let function = self.bind(to)?;
        // SAFETY: the function is new, and has the field there.
        unsafe { function.place::<Vectorcall>(BUILTIN_VECTORCALL).write(shortcut) };
        Ok(function)
    }

    /// The same, with its own body as the shortcut. One of those checks is of the depth of recursion, and a
    /// hook that failed it would show the program an error.
    pub fn bind_hook<'g>(&'static self, to: Object<'g>) -> Outcome<'g> {
        extern "C" fn unchecked(function: Raw, arguments: *const Raw, count: usize, _: Raw) -> Raw {
            // SAFETY: it is a function that was made from a `Builtin`. The count's top bit is a flag.
            unsafe {
                let function = function.byte_add(layout().extra_head);
                let definition = function.byte_add(BUILTIN_DEFINITION).cast::<&PyMethodDef>().read();
                let entry = std::mem::transmute::<*const (), Entry>(definition.function);
                entry(
                    function.byte_add(BUILTIN_BOUND).cast::<Raw>().read(),
                    arguments,
                    count & isize::MAX as usize,
                )
            }
        }
        self.bind_shortcut(to, unchecked)
    }

    pub fn add_to(&'static self, module: Object) -> Result<(), Raised> {
        let function = self.bind(module)?;
        // SAFETY: the name is static, and the module takes a reference of its own.
        (unsafe { sys::PyModule_AddObjectRef(module.raw(), self.0.name, function.raw()) } == 0)
            .then_some(())
            .ok_or(Raised)
    }
}

/// A built-in function of any convention: each takes at most four words, in registers.
pub type AnyFunction = extern "C-unwind" fn(Raw, *const Raw, usize, Raw) -> Raw;

/// The original of one of CPython's functions that now leads to ours. The object stays the same, so it
/// does not matter who has already imported it.
pub struct Diverted(OnceLock<AnyFunction>);

impl Diverted {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// Does nothing to what is no built-in function, or if one has been diverted already.
    pub fn divert(&self, function: Object, to: AnyFunction) {
        if function.class().raw() != &raw mut sys::PyCFunction_Type {
            return;
        }
        // SAFETY: it is a built-in function, and is given a definition that is never freed.
        unsafe {
            let place = function.place::<*const PyMethodDef>(BUILTIN_DEFINITION);
            if self.0.set(std::mem::transmute::<*const (), AnyFunction>((**place).function)).is_ok() {
                *place = Box::leak(Box::new(PyMethodDef { function: to as *const (), ..**place }));
            }
        }
    }

    pub fn original(&self) -> AnyFunction {
        *self.0.wait()
    }
}
