//! The stack of the running process, on OTP 25.
//!
//! There a match spec can take a stack only as part of a dump, which prints every live value, and
//! takes milliseconds for a large one. But that release exports the three functions with which it makes
//! its own stack traces. They are private, so they are used on no other, and only once they have given
//! the same frames as `process_info`.

use super::{Env, Term, atoms, sys};
use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::sync::LazyLock;

pub const MAX_FRAMES: usize = 64;
/// The most words of a frame's term, in which its file's name takes two for each character.
const HEAP_WORDS: usize = 2048;

thread_local! {
    /// Where the addresses are saved, and where that term is built. Both are too large for the stack.
    static TRACE: Cell<Option<Box<StackTrace>>> = const { Cell::new(None) };
    static HEAP: Cell<Vec<usize>> = const { Cell::new(Vec::new()) };
}

#[repr(C)]
struct StackTrace {
    unused: [usize; 4],
    depth: c_int,
    addresses: [usize; MAX_FRAMES],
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
pub unsafe fn exported<F: Copy>(name: &CStr) -> Option<F> {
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
pub struct Walk(Option<Box<StackTrace>>);

impl Drop for Walk {
    fn drop(&mut self) {
        TRACE.set(self.0.take());
    }
}

impl Walk {
    /// # Safety
    /// The VM must be OTP 25, and `env` that of a NIF call or of the trace of a call.
    pub unsafe fn new(env: Env) -> Option<Self> {
        let new = || Box::new(StackTrace { unused: [0; 4], depth: 0, addresses: [0; MAX_FRAMES] });
        let mut trace = TRACE.take().unwrap_or_else(new);
        (trace.unused, trace.depth) = ([0; 4], 0);
        // SAFETY: in OTP 25 an environment's second word is its process, whose stack stands still meanwhile.
        unsafe {
            (FUNCTIONS.as_ref()?.save)(
                *env.raw().cast::<*mut c_void>().add(1),
                &mut *trace,
                MAX_FRAMES as c_int,
            )
        };
        Some(Self(Some(trace)))
    }

    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |trace| trace.depth as usize)
    }

    /// Lends a frame as a stack trace has it, unless it is in no module.
    pub fn read<T>(&self, env: Env, index: usize, read: impl FnOnce(Term) -> Option<T>) -> Option<T> {
        let (functions, mut info) = (FUNCTIONS.as_ref()?, FunctionInfo::default());
        let address = self.0.as_ref()?.addresses[index];
        let (mut heap, mut frame) = (HEAP.take(), 0);
        heap.resize(HEAP_WORDS, 0);
        let [arity, no_more] = [atoms::r#true(), atoms::empty_list()].map(|word| word.0);
        // SAFETY: code that a running process will return to cannot be purged. The term is built in `heap`,
        // which has room for it and outlives the loan.
        let answer = unsafe {
            (functions.look_up)(&mut info, address, 1);
            (info.function != 0 && info.needed <= heap.len()).then(|| {
                (functions.build)(&mut info, heap.as_mut_ptr(), arity, &mut frame, no_more);
                read(env.adopt(frame))
            })
        };
        HEAP.set(heap);
        answer?
    }
}
