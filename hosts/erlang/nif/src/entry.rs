//! The library's doors: what the VM calls. No panic gets past them.

#![allow(unsafe_code, reason = "the boundary with the VM")]

use crate::enif::{Env, Immediate, Term, atoms, size, sys};
use crate::{api, event, host, server};
use std::ffi::{CStr, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// How many versions of the module are using the library.
static USERS: AtomicUsize = AtomicUsize::new(0);

/// Makes a NIF of a function that takes its arguments as terms and answers with one word.
macro_rules! nif {
    ($name:literal, $arity:literal, $function:expr) => {{
        unsafe extern "C" fn door(env: *mut sys::Env, _: c_int, arguments: *const sys::Term) -> sys::Term {
            // SAFETY: the VM passes an environment and this many of its terms, for this call.
            let env = unsafe { Env::new(env) };
            // SAFETY: as above.
            let term = |index| unsafe { env.adopt(*arguments.add(index)) };
            let arguments: [Term; $arity] = std::array::from_fn(term);
            let answer: Immediate =
                catch_unwind(AssertUnwindSafe(|| $function(arguments))).unwrap_or_else(|_| {
                    host::fail_all("tracetap's Erlang host has panicked");
                    atoms::discard()
                });
            env.lend(answer).raw()
        }
        const NAME: &CStr = $name;
        sys::Function { name: NAME.as_ptr(), arity: $arity, call: door, flags: 0 }
    }};
}

#[unsafe(no_mangle)]
extern "C" fn nif_init() -> *const sys::Entry {
    // There is no `trace_call`: for a meta trace, OTP calls it in place of `enabled_call`.
    const FUNCTIONS: &[sys::Function] = &[
        nif!(c"enabled", 3, event::enabled),
        nif!(c"trace", 5, event::trace),
        nif!(c"request", 1, api::request),
        nif!(c"serve", 1, server::register),
        nif!(c"answer", 2, server::answer),
        nif!(c"printed", 1, api::printed),
    ];
    &const {
        sys::Entry {
            major: 2,
            minor: 16,
            name: c"tracetap_nif".as_ptr(),
            function_count: FUNCTIONS.len() as c_int,
            functions: FUNCTIONS.as_ptr(),
            load,
            reload: std::ptr::null(),
            upgrade,
            unload,
            vm_variant: c"beam.vanilla".as_ptr(),
            options: 1,
            resource_init_size: 40,
            least_erts: c"erts-13.0".as_ptr(),
        }
    }
}

/// `folder` is where the stock backends are.
unsafe extern "C" fn load(env: *mut sys::Env, _: *mut *mut c_void, folder: sys::Term) -> c_int {
    // SAFETY: the VM passes an environment and one of its terms, for this call.
    let folder = unsafe { Env::new(env).adopt(folder) };
    let loaded = catch_unwind(AssertUnwindSafe(|| {
        atoms::make(folder.env);
        size::prepare();
        host::install(folder)
    }));
    USERS.fetch_add(matches!(loaded, Ok(true)).into(), Relaxed);
    (!matches!(loaded, Ok(true))).into()
}

unsafe extern "C" fn upgrade(
    env: *mut sys::Env,
    data: *mut *mut c_void,
    _: *mut *mut c_void,
    folder: sys::Term,
) -> c_int {
    // SAFETY: the VM gives this what it gives `load`.
    unsafe { load(env, data, folder) }
}

/// The library itself stays, since the core has pinned it; but the VM will send no more events.
unsafe extern "C" fn unload(_: *mut sys::Env, _: *mut c_void) {
    if USERS.fetch_sub(1, Relaxed) == 1 {
        let _ = catch_unwind(|| host::fail_all("the module tracetap_nif was unloaded"));
    }
}
