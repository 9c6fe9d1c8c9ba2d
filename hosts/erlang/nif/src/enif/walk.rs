//! The stack of the running process, on OTP 25.
//!
//! There a match spec can take a stack only as part of a dump, which prints every live value, and
//! takes milliseconds for a large one. But that release exports the three functions with which it makes
//! its own stack traces. They are private, so they are used on no other, and only once they have given
//! the same frames as `process_info`.

use super::{Env, Term, atoms, sys};
use std::ffi::{CStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::LazyLock;

pub const MOST_FRAMES: usize = 64;

#[repr(C)]
struct StackTrace {
    unused: [usize; 4],
    depth: c_int,
    addresses: [usize; MOST_FRAMES],
}

#[repr(C)]
#[derive(Default)]
struct FunctionInfo {
    function: usize,
    /// The words of heap that its term takes.
    needed: usize,
    rest: [usize; 4],
}

struct Functions {
    save: unsafe extern "C" fn(*mut c_void, *mut StackTrace, c_int),
    look_up: unsafe extern "C" fn(*mut FunctionInfo, usize, c_int),
    build: unsafe extern "C" fn(
        *mut FunctionInfo,
        *mut usize,
        sys::Term,
        *mut sys::Term,
        sys::Term,
    ) -> *mut usize,
}

/// # Safety
/// `F` must be the type of the VM's function of this name.
pub(super) unsafe fn exported<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: the caller's promise.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

// SAFETY: these are their types in OTP 25.
static FUNCTIONS: LazyLock<Option<Functions>> = LazyLock::new(|| unsafe {
    Some(Functions {
        save: exported(c"erts_save_stacktrace")?,
        look_up: exported(c"erts_lookup_function_info")?,
        build: exported(c"erts_build_mfa_item")?,
    })
});

/// The addresses that a process will return to.
pub struct Walk(StackTrace);

impl Walk {
    /// # Safety
    /// The VM must be OTP 25, and `env` that of a NIF call or of the trace of a call.
    pub unsafe fn new(env: Env) -> Option<Self> {
        let mut trace = StackTrace { unused: [0; 4], depth: 0, addresses: [0; MOST_FRAMES] };
        // SAFETY: in OTP 25 an environment's second word is its process, whose stack stands still meanwhile.
        unsafe {
            (FUNCTIONS.as_ref()?.save)(
                *env.raw().cast::<*mut c_void>().add(1),
                &mut trace,
                MOST_FRAMES as c_int,
            )
        };
        Some(Self(trace))
    }

    pub fn len(&self) -> usize {
        self.0.depth as usize
    }

    /// Lends a frame as a stack trace has it, unless it is in no module.
    pub fn read<T>(&self, env: Env, index: usize, read: impl FnOnce(Term) -> Option<T>) -> Option<T> {
        let (functions, mut info) = (FUNCTIONS.as_ref()?, FunctionInfo::default());
        let (mut heap, mut frame) = ([MaybeUninit::<usize>::uninit(); 2048], 0);
        let [arity, no_more] = [atoms::r#true(), atoms::empty_list()].map(|word| word.0);
        // SAFETY: code that a running process will return to cannot be purged. The term is built in `heap`,
        // which has room for it and outlives the loan.
        unsafe {
            (functions.look_up)(&mut info, self.0.addresses[index], 1);
            if info.function == 0 || info.needed > heap.len() {
                return None;
            }
            (functions.build)(&mut info, heap.as_mut_ptr().cast(), arity, &mut frame, no_more);
            read(env.adopt(frame))
        }
    }
}
