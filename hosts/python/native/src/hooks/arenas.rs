//! How 3.11 is heard to run a thread that C code has started. It tells no tool of one, but each thread takes the
//! room for its frames from the arena allocator, just before its first frame runs.

use super::hook;
use crate::python::Gil;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

type Allocate = unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void;

/// CPython's `PyObjectArenaAllocator`.
#[repr(C)]
struct Allocator {
    context: *mut c_void,
    allocate: *mut c_void,
    free: *mut c_void,
}

unsafe extern "C" {
    fn PyObject_GetArenaAllocator(allocator: *mut Allocator);
    fn PyObject_SetArenaAllocator(allocator: *const Allocator);
}

/// The function that ours calls, for as long as ours is in place or under another tool's.
static INNER: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
static LISTENER: OnceLock<fn(Gil)> = OnceLock::new();

unsafe extern "C" fn allocate(context: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: 3.11 calls this under its one lock, and only while `INNER` is the function for this context.
    unsafe {
        hook(|gil| _ = LISTENER.get().map(|listener| listener(gil)));
        std::mem::transmute::<*mut c_void, Allocate>(INNER.load(Relaxed))(context, size)
    }
}

/// Has the listener called before each arena is allocated, or with none, takes ours out if nothing lies on top of it.
pub fn arm(_: Gil, listener: Option<fn(Gil)>) {
    let (ours, mut present) = (allocate as Allocate as *mut c_void, MaybeUninit::uninit());
    // SAFETY: the lock is held. Only `free` is called without it, and that and its context stay as they are.
    unsafe {
        PyObject_GetArenaAllocator(present.as_mut_ptr());
        let present = present.assume_init();
        let allocate = match listener {
            Some(listener) if INNER.load(Relaxed).is_null() => {
                LISTENER.get_or_init(|| listener);
                INNER.store(present.allocate, Relaxed);
                ours
            }
            None if present.allocate == ours => INNER.swap(ptr::null_mut(), Relaxed),
            _ => return,
        };
        PyObject_SetArenaAllocator(&Allocator { allocate, ..present });
    }
}
