//! The module `tracetap._native`. `_native.pyi` has its signatures.

#![allow(unsafe_code, reason = "CPython's way in")]

use crate::hooks::{gc, tool};
use crate::python::builtin::{
    Builtin, Error, Outcome, builtin, exactly, none, raise, require_main_interpreter,
};
use crate::python::sys::{PyModuleDef, PyObject, Raw};
use crate::python::{Gil, Object, Owned, View, layout, sys};
use crate::{api, forks, functions, host, process, user};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::Once;

#[unsafe(no_mangle)]
extern "C" fn PyInit__native() -> Raw {
    // SAFETY: CPython holds the lock.
    create(unsafe { Gil::assume() }).map_or(ptr::null_mut(), Owned::into_raw)
}

fn create(gil: Gil) -> Outcome {
    require_main_interpreter(gil)?;
    if !layout::adopt(gil) {
        return Err(raise(gil, Error::Import, "this build of Python is not laid out as tracetap expects"));
    }
    let definition = Box::leak(Box::new(PyModuleDef {
        object: PyObject { references: 1, class: ptr::null_mut() },
        private: [0; 3],
        name: c"tracetap._native".as_ptr(),
        doc: ptr::null(),
        size: -1,
        hooks: [0; 5],
    }));
    // SAFETY: the definition is never freed, and the result is a new reference.
    let module = unsafe { Owned::steal(gil, sys::PyModule_Create2(definition, sys::API_VERSION)) }?;
    let functions: [&Builtin; 13] = [
        builtin!(c"install", install),
        builtin!(c"begin", process::begin),
        builtin!(c"connect", process::connect),
        builtin!(c"forking", forks::forking),
        builtin!(c"has_forked", forks::has_forked),
        builtin!(c"forked", process::forked),
        builtin!(c"exiting", process::exiting),
        builtin!(c"attach", api::attach),
        builtin!(c"read", api::read),
        builtin!(c"set", api::set),
        builtin!(c"summary", api::summary),
        builtin!(c"detach", api::detach),
        builtin!(c"declare", user::declare),
    ];
    functions.into_iter().try_for_each(|function| function.add_to(*module))?;
    Ok(module)
}

/// `install(gc_callbacks, backend_folder)`: makes this the process's host.
fn install<'g>(module: Object<'g>, arguments: &[Object<'g>]) -> Outcome<'g> {
    static ONCE: Once = Once::new();
    let gil = module.gil();
    require_main_interpreter(gil)?;
    let [gc_callbacks, folder] = exactly(gil, arguments)?;
    let View::Bytes(folder) = folder.view() else {
        return Err(raise(gil, Error::Type, "the folder must be bytes"));
    };
    if !ONCE.is_completed() && !functions::install(gil) {
        return Err(raise(gil, Error::Import, "other tools have taken every place on code objects"));
    }
    gc::install(gc_callbacks)?;
    tool::install(gil)?;
    ONCE.call_once(|| {
        host::install(OsStr::from_bytes(folder).into());
        forks::install(process::revive);
        process::install(gil);
    });
    none(gil)
}
