//! What the VM calls to load the library, and the list of its NIFs.

#![allow(unsafe_code, reason = "the boundary with the VM")]

use crate::enif::export::{Nif, nif};
use crate::enif::{Env, atoms, extent, layout, sys};
use crate::probes::{self, declared};
use crate::vm::{cleanup, dictionary, server};
use crate::{api, arm, callbacks, host, profile};
use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// How many versions of the module are using the library.
static USERS: AtomicUsize = AtomicUsize::new(0);

#[unsafe(no_mangle)]
extern "C" fn nif_init() -> *const sys::Entry {
    // There is no `trace_call`: for a meta trace, OTP calls it in place of `enabled_call`.
    const NIFS: &[Nif] = &[
        nif!(c"enabled", 3, callbacks::enabled),
        nif!(c"trace", 5, callbacks::trace),
        nif!(c"serve", 2, server::register),
        nif!(c"progress", 1, server::progress),
        nif!(c"keep_cleanup", 1, cleanup::keep_code),
        nif!(c"fail", 2, server::fail),
        nif!(c"prover", 1, arm::proof::set_prover),
        nif!(c"prove_layout", 1, layout::prove),
        nif!(c"hide", 1, server::hide),
        nif!(c"answer", 2, server::answer),
    ];
    let nifs = [
        NIFS,
        api::NIFS,
        dictionary::NIFS,
        crate::vm::peek::NIFS,
        probes::NIFS,
        profile::NIFS,
        api::remote::NIFS,
        declared::NIFS,
    ]
    .concat()
    .leak();
    Box::leak(Box::new(sys::Entry {
        major: 2,
        minor: 16,
        name: c"tracetap_nif".as_ptr(),
        function_count: nifs.len() as c_int,
        functions: nifs.as_ptr(),
        load,
        reload: std::ptr::null(),
        upgrade,
        unload,
        vm_variant: c"beam.vanilla".as_ptr(),
        options: 1,
        resource_init_size: 40,
        least_erts: c"erts-13.0".as_ptr(),
    }))
}

/// `folder` is where the stock backends are.
unsafe extern "C" fn load(env: *mut sys::Env, _: *mut *mut c_void, folder: sys::Term) -> c_int {
    // SAFETY: the VM passes an environment and one of its terms, for this call.
    let folder = unsafe { Env::new(env).adopt(folder) };
    let loaded = catch_unwind(AssertUnwindSafe(|| {
        atoms::make(folder.env);
        extent::prepare();
        let is_installed = host::install(folder);
        probes::install(folder.env);
        profile::install(folder.env);
        is_installed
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
        let _ = catch_unwind(|| {
            server::forget("the module tracetap_nif was unloaded");
            arm::release();
        });
    }
}
