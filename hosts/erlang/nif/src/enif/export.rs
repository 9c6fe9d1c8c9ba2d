//! Makes NIFs of Rust functions. No panic gets past one.

use super::{Env, Immediate, Term, atoms, sys};
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use sys::Function as Nif;

/// Makes a NIF of a function that takes its arguments as terms, at least one, and answers with one word.
macro_rules! nif {
    ($name:literal, $arity:literal, $function:expr) => {{
        use $crate::enif::sys;
        #[allow(unsafe_code, reason = "the boundary with the VM")]
        unsafe extern "C" fn exported(
            env: *mut sys::Env,
            _: std::ffi::c_int,
            arguments: *const sys::Term,
        ) -> sys::Term {
            // SAFETY: the VM passes an environment and this many of its terms, for this call.
            unsafe { $crate::enif::export::call::<$arity>(env, arguments, $function) }
        }
        sys::Function { name: std::ffi::CStr::as_ptr($name), arity: $arity, call: exported, flags: 0 }
    }};
}
pub(crate) use nif;

/// # Safety
/// `env` and `N` of its terms must be valid for this call.
#[inline(always)]
pub unsafe fn call<const N: usize>(
    env: *mut sys::Env,
    arguments: *const sys::Term,
    function: fn([Term; N]) -> Immediate,
) -> sys::Term {
    // SAFETY: the caller's promise.
    let arguments = std::array::from_fn(|index| unsafe { Env::new(env).adopt(*arguments.add(index)) });
    let answer = catch_unwind(AssertUnwindSafe(|| function(arguments))).unwrap_or_else(|_| {
        tracetap_host::fail_all("tracetap's Erlang host has panicked");
        atoms::discard()
    });
    answer.bits() as sys::Term
}
