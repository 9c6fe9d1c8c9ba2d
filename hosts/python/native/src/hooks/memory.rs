//! `memory-allocate` and `memory-free`: a sample of the bytes that Python's objects take, and of their release.
//!
//! Each event has the stack that made the block, so their sums by stack say what is growing. Nothing may be asked of
//! the interpreter from within its allocator, so the stack is read as a sampler reads one.

#![allow(unsafe_code, reason = "it wraps CPython's allocators")]

use crate::probes::Global;
use crate::python::layout::is_free_threaded;
use crate::python::{Gil, Guarded, Thread};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::ptr;
use tracetap_cpython::Reader;
use tracetap_host::states::TaskState;
use tracetap_host::{self as host, Frame, scatter};

/// One byte in so many is sampled.
const PERIOD: f64 = 256.0 * 1024.0;
/// The most sampled blocks that are watched, which stand for 16 GB.
const MAX_BLOCKS: usize = 1 << 16;
const MAX_FRAMES: usize = 32;
const FILTER_BITS: u32 = 16;
/// `PYMEM_DOMAIN_MEM` and `PYMEM_DOMAIN_OBJ`, whose functions are called under the interpreter lock.
const DOMAINS: [c_int; 2] = [1, 2];

/// CPython's `PyMemAllocatorEx`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Allocator {
    context: *mut c_void,
    malloc: unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void,
    calloc: unsafe extern "C" fn(*mut c_void, usize, usize) -> *mut c_void,
    realloc: unsafe extern "C" fn(*mut c_void, *mut c_void, usize) -> *mut c_void,
    free: unsafe extern "C" fn(*mut c_void, *mut c_void),
}

unsafe extern "C" {
    fn PyMem_GetAllocator(domain: c_int, allocator: *mut Allocator);
    fn PyMem_SetAllocator(domain: c_int, allocator: *const Allocator);
}

struct Block {
    size: usize,
    weight: f64,
    thread: u64,
    frames: Vec<Frame<'static>>,
}

struct Sampler {
    /// The allocators that ours call, once they have been wrapped.
    inner: [Cell<Option<Allocator>>; 2],
    bytes_left: Cell<usize>,
    /// How many watched blocks have each hash of their address.
    filter: [Cell<u16>; 1 << FILTER_BITS],
    watched: RefCell<Option<(Reader, HashMap<usize, Block>)>>,
}

static SAMPLER: Guarded<Sampler> = Guarded::new(Sampler {
    inner: [const { Cell::new(None) }; 2],
    bytes_left: Cell::new(usize::MAX),
    filter: [const { Cell::new(0) }; 1 << FILTER_BITS],
    watched: RefCell::new(None),
});

fn next_gap() -> usize {
    (-PERIOD * (1.0 - host::chance()).ln()) as usize
}

impl Block {
    fn fire(&self, probe: Global) {
        let task = TaskState {
            id: self.thread,
            task: self.thread.into(),
            thread: (self.thread, ""),
            frames: &self.frames,
            ..TaskState::default()
        };
        task.fire_for_all(probe.probe(), self.weight, &[(self.size as u64).into()]);
    }
}

impl Sampler {
    #[inline(always)]
    fn count_of(&self, block: *mut c_void) -> &Cell<u16> {
        &self.filter[(scatter(block.addr() as u64) >> (64 - FILTER_BITS)) as usize]
    }

    #[inline(always)]
    fn made(&self, block: *mut c_void, size: usize) -> *mut c_void {
        match self.bytes_left.get().checked_sub(size) {
            Some(left) => self.bytes_left.set(left),
            None => _ = host::with_ample_stack(|| self.sample(block, size)),
        }
        block
    }

    #[inline(always)]
    fn freeing(&self, block: *mut c_void) {
        if self.count_of(block).get() > 0 {
            host::with_ample_stack(|| self.release(block));
        }
    }

    #[cold]
    fn sample(&self, block: *mut c_void, size: usize) -> Option<()> {
        // SAFETY: these allocators are called under the lock, unless it is another interpreter's.
        let gil = unsafe { Gil::assume() };
        let (thread, start, mut watched) =
            (Thread::running(gil)?, host::now(), self.watched.try_borrow_mut().ok()?);
        let (reader, blocks) = watched.as_mut().filter(|_| !block.is_null())?;
        self.bytes_left.set(next_gap());
        let keep = |frame: Frame| {
            let [module, function, file] =
                [frame.module, frame.function, frame.file].map(|text| crate::functions::intern(gil, text));
            Frame::new(module, ":", function).at(file, frame.line)
        };
        let frames =
            reader.read(thread.raw().addr()).map(|()| reader.frames().take(MAX_FRAMES).map(keep).collect());
        let weight = (1.0 - (-(size as f64) / PERIOD).exp()).recip();
        let sampled = Block { size, weight, thread: thread.native_id(), frames: frames.unwrap_or_default() };
        sampled.fire(Global::Allocate);
        if blocks.len() < MAX_BLOCKS && blocks.insert(block.addr(), sampled).is_none() {
            self.count_of(block).update(|count| count.saturating_add(1));
        } else {
            host::count_drop(&[Global::Free.probe()], host::Loss::TaskState);
        }
        host::charge((host::now() - start).try_into().unwrap_or(u32::MAX));
        Some(())
    }

    #[cold]
    fn release(&self, block: *mut c_void) -> Option<()> {
        // SAFETY: as in `sample`.
        Thread::running(unsafe { Gil::assume() })?;
        let sampled = self.watched.try_borrow_mut().ok()?.as_mut()?.1.remove(&block.addr())?;
        self.count_of(block).update(|count| count - 1);
        sampled.fire(Global::Free);
        Some(())
    }
}

/// # Safety
/// Only for the functions of a domain that has been wrapped.
#[inline(always)]
unsafe fn parts<const DOMAIN: usize>() -> (&'static Sampler, Allocator) {
    // SAFETY: the caller's promise, and the lock is held.
    unsafe {
        let sampler = SAMPLER.under_interpreter_lock(Gil::assume());
        (sampler, sampler.inner[DOMAIN].get().unwrap_unchecked())
    }
}

/// The context stays the inner allocator's, so a thread that has read it before the change is none the worse.
fn wrapping<const DOMAIN: usize>(context: *mut c_void) -> Allocator {
    macro_rules! wrap {
        ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?, |$sampler:ident, $inner:ident| $body:expr;)*) => {$(
            unsafe extern "C" fn $name<const DOMAIN: usize>(_: *mut c_void, $($argument: $type),*) $(-> $result)? {
                // SAFETY: CPython calls it as it would the inner one.
                unsafe {
                    let ($sampler, $inner) = parts::<DOMAIN>();
                    $body
                }
            }
        )*};
    }
    wrap! {
        fn malloc(size: usize) -> *mut c_void, |sampler, inner| sampler.made((inner.malloc)(inner.context, size), size);
        fn calloc(count: usize, size: usize) -> *mut c_void, |sampler, inner| sampler.made((inner.calloc)(inner.context, count, size), count.saturating_mul(size));
        fn realloc(block: *mut c_void, size: usize) -> *mut c_void, |sampler, inner| (sampler.freeing(block), sampler.made((inner.realloc)(inner.context, block, size), size)).1;
        fn free(block: *mut c_void), |sampler, inner| (sampler.freeing(block), (inner.free)(inner.context, block)).1;
    }
    Allocator {
        context,
        malloc: malloc::<DOMAIN>,
        calloc: calloc::<DOMAIN>,
        realloc: realloc::<DOMAIN>,
        free: free::<DOMAIN>,
    }
}

/// Ours are taken out again, unless another tool's are round them.
pub fn arm(gil: Gil) {
    if is_free_threaded() {
        return;
    }
    // SAFETY: this build has the lock.
    let (sampler, is_wanted) = (
        unsafe { SAMPLER.under_interpreter_lock(gil) },
        Global::Allocate.is_wanted() || Global::Free.is_wanted(),
    );
    if is_wanted == sampler.watched.borrow().is_some() {
        return;
    }
    sampler.watched.replace(is_wanted.then(|| (crate::profile::new_reader(), HashMap::new())));
    sampler.filter.iter().for_each(|count| count.set(0));
    sampler.bytes_left.set(if is_wanted { next_gap() } else { usize::MAX });
    for ((domain, inner), wrap) in DOMAINS.into_iter().zip(&sampler.inner).zip([wrapping::<0>, wrapping::<1>])
    {
        // SAFETY: CPython lets an allocator be wrapped at any time, under the lock.
        unsafe {
            let mut present = wrap(ptr::null_mut());
            PyMem_GetAllocator(domain, &raw mut present);
            match inner.get() {
                None if is_wanted => {
                    (inner.set(Some(present)), PyMem_SetAllocator(domain, &wrap(present.context))).1
                }
                Some(its) if !is_wanted && ptr::fn_addr_eq(present.free, wrap(its.context).free) => {
                    (PyMem_SetAllocator(domain, &its), inner.set(None)).1
                }
                _ => {}
            }
        }
    }
}
