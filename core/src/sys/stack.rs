//! Where a thread's stack lies, and spare stacks for work that it has no room for.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem;
use std::panic;
use std::panic::AssertUnwindSafe;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::AcqRel;

/// Only the pages that are touched take memory.
pub const SPARE_BYTES: usize = 1 << 20;
/// A whole number of pages on every processor.
const GUARD_BYTES: usize = 64 << 10;
/// Work that is off the event path proper, and may be a backend's, is given at least this much.
const AMPLE_BYTES: usize = 256 << 10;
/// Linux maps nothing else within this distance of the first stack's top, whatever its limit.
const MAX_FIRST: usize = 128 << 20;

/// One spare that nobody is using, or null. It saves a mapping for each new thread that has a small stack.
static UNUSED: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

thread_local!(static OWN: Cell<Option<Bounds>> = const { Cell::new(None) });

/// The addresses of a thread's own stack, which grows downwards. They are empty if they are not known.
#[derive(Clone, Copy, Default)]
pub struct Bounds {
    low: usize,
    size: usize,
}

/// An address in the caller's frame.
#[inline(always)]
fn here() -> usize {
    let mark = mem::MaybeUninit::<u8>::uninit();
    mark.as_ptr().addr()
}

impl Bounds {
    /// The calling thread's.
    pub fn own() -> Self {
        OWN.get().unwrap_or_else(|| {
            let bounds = Self::find();
            OWN.set(Some(bounds));
            bounds
        })
    }

    /// The bytes that are left below the caller. `None` if it is on some other stack, such as a coroutine's.
    #[inline(always)]
    pub fn room(self) -> Option<usize> {
        Some(here().wrapping_sub(self.low)).filter(|room| *room < self.size)
    }

    /// For the first thread the C library would read all of `/proc/self/maps`, so it is asked only if that thread
    /// is not on the first stack. It is then in a coroutine, or is the child of another thread's `fork`. The C
    /// library allocates, and this stack may be tiny, so it is asked on a spare.
    #[cold]
    fn find() -> Self {
        let is_first = super::thread_id() == std::process::id();
        if let Some(first) = is_first.then(Self::first).filter(|first| first.room().is_some()) {
            return first;
        }
        let mut bounds = Self::default();
        match SpareStack::take() {
            Some(mut spare) => spare.run(&mut || bounds = Self::from_library()),
            None if !is_first => bounds = Self::from_library(),
            None => {}
        }
        bounds
    }

    /// The kernel puts the program's name at the very top of the first stack.
    fn first() -> Self {
        // SAFETY: it takes no pointer.
        let name = unsafe { libc::getauxval(libc::AT_EXECFN) } as usize;
        // SAFETY: a zeroed limit is valid, and outlives the call. It stays zero if the call fails.
        let size = unsafe {
            let mut limit: libc::rlimit = mem::zeroed();
            libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
            MAX_FIRST.min(limit.rlim_cur as usize)
        };
        // The name is a path, so the top is less than this far above its start.
        let top = name + libc::PATH_MAX as usize + size_of::<usize>();
        Self { low: top.saturating_sub(size), size }
    }

    fn from_library() -> Self {
        let (mut low, mut size) = (ptr::null_mut(), 0);
        // SAFETY: the attributes are used only once they have been filled, and all outlive the calls.
        unsafe {
            let mut attributes = mem::zeroed();
            if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
                libc::pthread_attr_getstack(&attributes, &mut low, &mut size);
                libc::pthread_attr_destroy(&mut attributes);
            }
        }
        Self { low: low.addr(), size }
    }
}

/// Does some work where there is plenty of stack: here if there is, and otherwise on a spare. `None` if no
/// spare could be had. The work must not run the VM's code, which may check that it is on its own stack.
pub fn with_ample_stack<T>(work: impl FnOnce() -> T) -> Option<T> {
    let (mut work, mut result) = (Some(work), None);
    run_amply(&mut || result = work.take().map(|work| work()));
    result
}

/// Behind `dyn`, the work's frame cannot become part of its caller's.
#[inline(never)]
fn run_amply(work: &mut dyn FnMut()) {
    if Bounds::own().room().is_some_and(|room| room >= AMPLE_BYTES) {
        std::hint::black_box(work)();
    } else if let Some(mut spare) = SpareStack::take() {
        spare.run(work);
    }
}

/// A stack of [`SPARE_BYTES`], above a guard.
pub struct SpareStack(*mut c_void);

impl SpareStack {
    pub fn take() -> Option<Self> {
        let unused = UNUSED.swap(ptr::null_mut(), AcqRel);
        if !unused.is_null() {
            return Some(Self(unused));
        }
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK | libc::MAP_NORESERVE;
        // SAFETY: the kernel chooses a place that is free, and only that place is changed.
        unsafe {
            let start = libc::mmap(ptr::null_mut(), GUARD_BYTES + SPARE_BYTES, libc::PROT_NONE, kind, -1, 0);
            if start == libc::MAP_FAILED {
                return None;
            }
            if libc::mprotect(start.byte_add(GUARD_BYTES), SPARE_BYTES, libc::PROT_READ | libc::PROT_WRITE)
                != 0
            {
                libc::munmap(start, GUARD_BYTES + SPARE_BYTES);
                return None;
            }
            Some(Self(start))
        }
    }

    /// Does the work on this stack. A panic goes on from the caller.
    pub fn run(&mut self, work: &mut dyn FnMut()) {
        extern "C" fn enter(work: &mut &mut dyn FnMut()) {
            work();
        }
        let mut outcome = Ok(());
        let mut caught: &mut dyn FnMut() =
            &mut || outcome = panic::catch_unwind(AssertUnwindSafe(&mut *work));
        // SAFETY: the top is aligned, nothing else is using the stack, and the work does not unwind.
        unsafe { call_on(&mut caught, enter, self.0.byte_add(GUARD_BYTES + SPARE_BYTES)) };
        outcome.unwrap_or_else(|panic| panic::resume_unwind(panic));
    }
}

impl Drop for SpareStack {
    fn drop(&mut self) {
        let displaced = UNUSED.swap(self.0, AcqRel);
        if !displaced.is_null() {
            // SAFETY: it is a whole spare, which nobody else has.
            unsafe { libc::munmap(displaced, GUARD_BYTES + SPARE_BYTES) };
        }
    }
}

type Entry = extern "C" fn(&mut &mut dyn FnMut());

/// Calls `entry(work)` with the stack pointer at `top`. The directives let a debugger walk back to the caller.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn call_on(work: &mut &mut dyn FnMut(), entry: Entry, top: *mut c_void) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn call_on(work: &mut &mut dyn FnMut(), entry: Entry, top: *mut c_void) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-16]!",
        "mov x29, sp",
        ".cfi_def_cfa x29, 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov sp, x2",
        "blr x1",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa sp, 0",
        "ret",
        ".cfi_endproc",
    )
}

/// On any other processor the work stays on the caller's stack.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
unsafe fn call_on(work: &mut &mut dyn FnMut(), entry: Entry, _: *mut c_void) {
    entry(work);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_a_small_stack_has_no_room_for_moves_to_a_spare_and_its_panic_comes_back() {
        let on_a_small_stack = || {
            assert!(Bounds::own().room().is_some_and(|room| room < 128 << 10));
            let large = || std::hint::black_box([1u8; 200 << 10]).len();
            assert_eq!(with_ample_stack(|| (Bounds::own().room(), large())), Some((None, 200 << 10)));
            assert!(panic::catch_unwind(|| with_ample_stack(|| panic::resume_unwind(Box::new(())))).is_err());
        };
        std::thread::Builder::new().stack_size(64 << 10).spawn(on_a_small_stack).unwrap().join().unwrap();
    }
}
