//! The ways in: the module `tracetap._native`, whose signatures are in `_native.pyi`, and the functions that the
//! command calls in a running program.

#![allow(unsafe_code, reason = "CPython's way in, and the command's")]

use crate::hooks::{gc, tool};
use crate::python::builtin::{
    Builtin, Error, Outcome, builtin, exactly, none, raise, require_main_interpreter,
};
use crate::python::sys::{PyModuleDef, Raw};
use crate::python::{Dict, Gil, Object, Owned, Quiet, Raised, Thread, View, is_finalizing, layout, sys};
use crate::{api, forks, functions, host, jobs, process, user};
use std::ffi::OsStr;
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::panic::catch_unwind;
use std::ptr;
use std::sync::Once;
use tracetap_host::control;

/// What the interpreter's private dict has the module under. A program that imports the package after the command has
/// loaded a copy of this library must get that copy's module, or it would have two hosts.
const KEY: &[u8] = concat!("tracetap ", env!("CARGO_PKG_VERSION")).as_bytes();
const UNEXPECTED: &str = "this build of Python is not laid out as tracetap expects";

#[unsafe(no_mangle)]
extern "C" fn PyInit__native() -> Raw {
    // SAFETY: CPython holds the lock.
    find_or_create(unsafe { Gil::assume() }).map_or(ptr::null_mut(), Owned::into_raw)
}

/// Makes a running program one that can be attached to. The command calls it on a new thread, which may hold the
/// interpreter lock. It listens first, so that a program whose lock is stuck can at least say so.
#[unsafe(no_mangle)]
extern "C" fn tracetap_start_host() {
    let install = |gil: Gil| {
        let installed = find_or_create(gil).and_then(|_| install_hooks(gil));
        installed.map_err(|Raised| {
            format!("tracetap cannot work in this Python: {UNEXPECTED} ({})", Quiet::take_error(gil))
        })
    };
    let _ = catch_unwind(|| {
        if layout::choose() && !is_finalizing() {
            install_core();
            match tracetap_host::is_forked() {
                true => Gil::take(|gil| _ = install(gil).map(|()| process::revive(gil))),
                false => jobs::before_all(|| _ = control::listen(), install),
            }
        }
    });
}

/// Lets our jobs have the interpreter lock for a moment, if this thread holds it and is running no Python code. A server
/// that has Python within it, as uWSGI does, may hold it so between requests. The command calls this on such a thread.
#[unsafe(no_mangle)]
extern "C" fn tracetap_lend_lock() {
    let _ = catch_unwind(|| {
        Gil::if_held(|gil| {
            gil.filter(|gil| Thread::current(*gil).frames().next().is_none()).map(jobs::make_way)
        })
    });
}

fn find_or_create(gil: Gil) -> Outcome {
    require_main_interpreter(gil)?;
    let private = Object::private_dict(gil)
        .filter(|_| layout::choose() && layout::is_confirmed(gil))
        .and_then(Dict::of);
    let private = private.ok_or_else(|| raise(gil, Error::Import, UNEXPECTED))?;
    match private.get(KEY, &Default::default()) {
        Some(module) => Ok(module.own()),
        None => create(gil).and_then(|module| private.set(KEY, *module).map(|()| module)),
    }
}

fn create(gil: Gil) -> Outcome {
    const IMMORTAL: usize = (u32::MAX as usize) << 32;
    let definition = Box::into_raw(Box::new(PyModuleDef {
        extra_head: [0, IMMORTAL],
        head: [usize::from(!layout::is_free_threaded()), 0],
        private: [0; 3],
        name: c"tracetap._native".as_ptr(),
        doc: ptr::null(),
        size: -1,
        hooks: [0; 5],
    }));
    let definition =
        definition.wrapping_byte_add(offset_of!(PyModuleDef, head) - layout::layout().extra_head);
    // SAFETY: the definition is never freed, and the result is a new reference.
    let module = unsafe { Owned::steal(gil, sys::PyModule_Create2(definition.cast(), sys::API_VERSION)) }?;
    module.spare_the_lock();
    let functions: [&Builtin; 8] = [
        builtin!(c"install", install),
        builtin!(c"connect", process::connect),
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

/// The part that needs no interpreter lock.
fn install_core() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        host::install();
        forks::install();
    });
}

/// The rest. It runs no Python code, so the program sees all of it done or none.
fn install_hooks(gil: Gil) -> Result<(), Raised> {
    if forks::can_revive() {
        return Ok(());
    }
    if !functions::install(gil) {
        return Err(raise(gil, Error::Import, "other tools have taken every place on code objects"));
    }
    let member = |module, name: &[u8]| {
        let found = Owned::builtin_module(gil, module).and_then(|module| Some(module.attribute(name)?.own()));
        found.ok_or_else(|| raise(gil, Error::Import, UNEXPECTED))
    };
    gc::install(*member(c"gc", b"callbacks")?)?;
    tool::install(gil)?;
    process::install(*member(c"posix", b"register_at_fork")?, *member(c"atexit", b"register")?)
}

/// `install(backend_folder)`: makes this the process's host, and starts the permanent tracers.
fn install<'g>(module: Object<'g>, arguments: &[Object<'g>]) -> Outcome<'g> {
    let gil = module.gil();
    require_main_interpreter(gil)?;
    let [folder] = exactly(gil, arguments)?;
    let View::Bytes(folder) = folder.view() else {
        return Err(raise(gil, Error::Type, "the folder must be bytes"));
    };
    let is_first = host::BACKEND_FOLDER.set(OsStr::from_bytes(folder).into()).is_ok();
    install_core();
    install_hooks(gil)?;
    // A program that cannot be attached to is better than one that cannot import tracetap.
    let _ = control::listen();
    if is_first {
        process::start_permanent_tracers(gil);
    }
    none(gil)
}
