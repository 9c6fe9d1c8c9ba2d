//! Functions and methods that are written in C.

use super::layout::*;
use super::sys::{self, PyMethodDef};
use super::{Budget, Object, Owned};
use std::ffi::CStr;

/// A built-in function, a method of a class in C, or such a method bound to an instance.
#[derive(Clone, Copy)]
pub struct CFunction<'g>(Object<'g>);

impl<'g> CFunction<'g> {
    #[inline]
    pub fn of(object: Object<'g>) -> Option<Self> {
        object.is_builtin().then_some(Self(object))
    }

    fn is_unbound(self) -> bool {
        self.0.class().raw() == &raw mut sys::PyMethodDescr_Type
    }

    #[inline]
    fn definition(self) -> &'g PyMethodDef {
        // SAFETY: each kind has it there.
        unsafe { self.0.field(if self.is_unbound() { DESCRIPTOR_DEFINITION } else { BUILTIN_DEFINITION }) }
    }

    /// It is the same whatever the method is bound to. The second word tells it from a later one at its address.
    #[inline]
    pub fn identity(self) -> [usize; 2] {
        [std::ptr::from_ref(self.definition()).addr(), self.definition().name.addr()]
    }

    /// The instance that it is bound to.
    pub fn instance(self) -> Option<Object<'g>> {
        // SAFETY: it is a built-in function.
        let bound = (!self.is_unbound()).then(|| unsafe { self.0.member(BUILTIN_BOUND) })??;
        // SAFETY: as above.
        unsafe { self.0.member(BUILTIN_MODULE) }.and_then(Object::as_text).is_none().then_some(bound)
    }

    /// The class that defines it.
    fn class(self, name: &[u8]) -> Option<Object<'g>> {
        // SAFETY: a method has its class there, and the lookup lends what it finds.
        unsafe {
            if self.is_unbound() {
                return self.0.member(DESCRIPTOR_CLASS);
            }
            let class = self
                .instance()
                .map(|bound| if bound.class_name().is_some() { bound } else { bound.class() })?;
            let found = sys::_PyType_Lookup(class.raw(), Owned::text(class.gil(), name).ok()?.raw());
            let unbound =
                Object::borrow(class.gil(), found).and_then(Self::of).filter(|found| found.is_unbound());
            unbound.map_or(Some(class), |unbound| unbound.class(name))
        }
    }

    /// Its module, name and qualified name.
    pub fn names(self) -> [String; 3] {
        // SAFETY: a definition's name ends in NUL.
        let name = unsafe { CStr::from_ptr(self.definition().name) }.to_string_lossy().into_owned();
        let Some(class) = self.class(name.as_bytes()) else {
            // SAFETY: it is a built-in function, since a method has a class.
            let module = unsafe { self.0.member(BUILTIN_MODULE) }.and_then(Object::to_name);
            return [module.unwrap_or("builtins".into()), name.clone(), name];
        };
        let whole = String::from_utf8_lossy(class.class_name().unwrap_or_default());
        let (module, class_name) = whole.rsplit_once('.').unwrap_or(("builtins", &whole));
        let module = class.class_module(&Budget::new()).map_or(module.into(), |module| module.to_name());
        let qualname = format!("{class_name}.{name}");
        [module, name, qualname]
    }
}
