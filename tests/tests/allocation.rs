//! In the steady state the event path allocates nothing, in the core or in any stock backend. This
//! program has a `malloc` of its own, which the backends' libraries call too.

#![allow(unsafe_code, reason = "it stands in for the C library's allocator")]

use std::cell::Cell;
use std::ffi::c_void;
use tracetap_core::{Options, attach_with, fire, provider};
use tracetap_tests::{Scratch, built};

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

macro_rules! counted {
    ($($name:ident($($argument:ident: $type:ty),*) => $real:ident;)*) => {$(
        unsafe extern "C" {
            fn $real($($argument: $type),*) -> *mut c_void;
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> *mut c_void {
            ALLOCATIONS.set(ALLOCATIONS.get() + 1);
            // SAFETY: it is the function that the caller meant.
            unsafe { $real($($argument),*) }
        }
    )*};
}

counted! {
    malloc(size: usize) => __libc_malloc;
    calloc(count: usize, size: usize) => __libc_calloc;
    realloc(old: *mut c_void, size: usize) => __libc_realloc;
    memalign(alignment: usize, size: usize) => __libc_memalign;
}

/// Rust asks this way for what has a cache line to itself.
#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(out: *mut *mut c_void, alignment: usize, size: usize) -> i32 {
    // SAFETY: the caller gives an alignment that is a power of two, and a place for the answer.
    unsafe {
        *out = memalign(alignment, size);
        if (*out).is_null() { libc::ENOMEM } else { 0 }
    }
}

provider! {
    mod steady {
        fn fired(number: u64, name: &str);
    }
}

/// How many allocations this thread makes in firing a round of events.
fn round() -> u64 {
    let before = ALLOCATIONS.get();
    (0..500).for_each(|number| fire!(steady::fired(number % 10, "name")));
    ALLOCATIONS.get() - before
}

#[test]
fn a_warm_tracer_allocates_nothing() {
    let scratch = Scratch::default();
    let mut options = Options::default();
    options.max_overhead = None;
    (options.backend_path, options.directory) = (vec![built("")], Some(scratch.path("")));
    for backends in [
        "counter",
        "counter by=task",
        "counter by=probe,task,args.number,args.name",
        "counter every=7 | sampler every=3 per=task | counter by=task",
        "sampler probability=0.5 | sampler rate=100000/s | counter",
        "sampler every=3 | counter by=args.number",
        "file path=steady.tap",
        "sampler every=2 stack=true | file path=sampled.tap compress=true",
        "script x=quiet text='fired { self->n++; @[strjoin(copyinstr(arg1), \"!\")] = quantize(arg0); } END { trunc(@); }'",
    ] {
        let tracer = attach_with(&format!("steady:::fired | {backends}"), &options).unwrap();
        assert!(round() > 0, "the allocator is not being watched");
        // Each reading changes the half that is written, and the first few warm both.
        let rounds: Vec<_> = (0..60).map(|_| (tracer.read(), round()).1).collect();
        // A file gains a buffer whenever its writer is further behind than it has been before. These
        // rounds fill no more than this many.
        let buffers = if backends.contains("file") { 16 } else { 0 };
        assert!(rounds[10..].iter().sum::<u64>() <= buffers, "{backends}: {rounds:?}");
    }
}
