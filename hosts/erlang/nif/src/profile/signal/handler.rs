//! The signal's handler, and the rings that carry its samples off the schedulers.
//!
//! The signal is `SIGURG`. The VM has no use for it; it does not queue, so no limit can be overrun; and
//! by default it is ignored, so one that comes after the handler has gone does nothing.

#![allow(unsafe_code, reason = "a signal handler, and its buffers")]

use super::capture::{Capture, Interrupted, Scratch};
use super::clock::Scheduler;
use super::layout;
use super::layout::Layout;
use crate::jit::x86::Registers;

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::{alloc, mem, ptr};
use tracetap_host::now;

pub const SIGNAL: c_int = libc::SIGURG;
/// How many samples a scheduler can hold.
pub const RING: usize = 96;
/// The `si_code` of a signal from a descriptor.
const POLL_IN: c_int = 1;

/// A handler counts itself in before it loads the pointer, and `drop` clears the pointer before it waits
/// for the count. Both are `SeqCst`, so one of them sees the other.
static SHARED: AtomicPtr<Shared> = AtomicPtr::new(ptr::null_mut());
static IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);

pub struct Tick {
    pub time: u64,
    /// The CPU time that it stands for, in nanoseconds.
    pub worth: u64,
    pub capture: Capture,
}

struct Shared {
    layout: Layout,
    period: AtomicU64,
    rings: Vec<Ring>,
}

/// One scheduler's. Its handler writes the ring at `written`, and the reader reads it at `read`.
struct Ring {
    scheduler: Scheduler,
    written: AtomicUsize,
    read: AtomicUsize,
    /// The ticks that found the ring full.
    lost: AtomicU64,
    room: Box<Room>,
}

/// Untouched, and so not resident, until its scheduler is busy.
#[repr(C, align(16))]
struct Room {
    /// The VM's stack for signals has little room left after the kernel's frame.
    stack: UnsafeCell<[u8; 64 << 10]>,
    scratch: UnsafeCell<Scratch>,
    ticks: [UnsafeCell<MaybeUninit<Tick>>; RING],
}

// SAFETY: the stack and the scratch are the ring's own thread's. A place in the ring changes hands by the
// release and acquisition of `written` and `read`.
unsafe impl Sync for Room {}

/// While this lives, the signal takes samples.
pub struct Handler {
    shared: Arc<Shared>,
    before: libc::sigaction,
}

fn action() -> libc::sigaction {
    // SAFETY: a zeroed action is valid, and outlives the call.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(SIGNAL, ptr::null(), &mut action);
        action
    }
}

impl Handler {
    pub fn install(layout: Layout, schedulers: &[Scheduler]) -> Result<Self, &'static str> {
        let before = action();
        if ![libc::SIG_DFL, libc::SIG_IGN].contains(&before.sa_sigaction) {
            return Err("something else in the VM handles SIGURG");
        }
        let rings =
            schedulers.iter().copied().map(Ring::new).collect::<Option<_>>().ok_or("there is no memory")?;
        let shared = Arc::new(Shared { layout, period: 0.into(), rings });
        SHARED.store(Arc::as_ptr(&shared).cast_mut(), SeqCst);
        // SAFETY: a zeroed action is valid, and the library that holds the handler is never unloaded.
        unsafe {
            let mut ours: libc::sigaction = mem::zeroed();
            ours.sa_sigaction = on_signal as *const () as usize;
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
            libc::sigfillset(&mut ours.sa_mask);
            libc::sigaction(SIGNAL, &ours, ptr::null_mut());
        }
        Ok(Self { shared, before })
    }

    /// False if something has taken the signal since.
    pub fn is_installed(&self) -> bool {
        action().sa_sigaction == on_signal as *const () as usize
    }

    pub fn set_period(&self, nanoseconds: u64) {
        self.shared.period.store(nanoseconds, Relaxed);
    }

    /// Empties the rings, giving each tick with its scheduler's place. Returns the CPU time that was lost.
    pub fn drain(&mut self, mut each: impl FnMut(usize, Scheduler, &Tick)) -> u64 {
        for (place, ring) in self.shared.rings.iter().enumerate() {
            for index in ring.read.load(Relaxed)..ring.written.load(Acquire) {
                // SAFETY: the handler has written it, and leaves it alone until `read` has passed it.
                each(place, ring.scheduler, unsafe {
                    (*ring.room.ticks[index % RING].get()).assume_init_ref()
                });
                ring.read.store(index + 1, Release);
            }
        }
        self.shared.rings.iter().map(|ring| ring.lost.swap(0, Relaxed)).sum()
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        if self.is_installed() {
            // SAFETY: it is the action that was there before.
            unsafe { libc::sigaction(SIGNAL, &self.before, ptr::null_mut()) };
        }
        SHARED.store(ptr::null_mut(), SeqCst);
        while IN_FLIGHT.load(SeqCst) != 0 {
            std::thread::yield_now();
        }
    }
}

impl Ring {
    fn new(scheduler: Scheduler) -> Option<Self> {
        // SAFETY: all zeroes is a valid `Room`, and this is how a box of one is allocated.
        let room = unsafe {
            Box::from_raw(
                ptr::NonNull::new(alloc::alloc_zeroed(alloc::Layout::new::<Room>()))?.cast().as_ptr(),
            )
        };
        Some(Self { scheduler, written: 0.into(), read: 0.into(), lost: 0.into(), room })
    }
}

struct Visit<'a> {
    ring: &'a Ring,
    thread: Interrupted<'a>,
    worth: u64,
}

extern "C" fn on_signal(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    IN_FLIGHT.fetch_add(1, SeqCst);
    // SAFETY: the kernel lends `info` and `context`; `IN_FLIGHT` keeps `SHARED` alive; and the ring is this
    // thread's, which takes no other signal meanwhile.
    unsafe {
        let errno = *libc::__errno_location();
        let ticks = match (*info).si_code {
            POLL_IN => 1,
            // A timer's count of overruns lies where a sender's uid would.
            libc::SI_TIMER => 1 + u64::from((*info).si_uid()),
            _ => 0,
        };
        let id = libc::syscall(libc::SYS_gettid) as libc::pid_t;
        if let Some(shared) = SHARED.load(SeqCst).as_ref().filter(|_| ticks > 0)
            && let Some(ring) = shared.rings.iter().find(|ring| ring.scheduler.thread == id)
        {
            let (layout, is_dirty) = (&shared.layout, ring.scheduler.is_dirty());
            let thread = Interrupted {
                layout,
                thread: layout::this_thread(),
                is_dirty,
                registers: registers(context),
            };
            let worth = ticks.saturating_mul(shared.period.load(Relaxed));
            on_stack(ring.room.stack.get().add(1).cast(), &Visit { ring, thread, worth });
        }
        *libc::__errno_location() = errno;
    }
    IN_FLIGHT.fetch_sub(1, SeqCst);
}

/// # Safety
/// It must run on the ring's thread, in its handler.
unsafe extern "C" fn sample(&Visit { ring, ref thread, worth }: &Visit) {
    let index = ring.written.load(Relaxed);
    if index - ring.read.load(Acquire) == RING {
        ring.lost.fetch_add(worth, Relaxed);
        return;
    }
    // SAFETY: the scratch is this thread's, and the reader is done with this place.
    unsafe {
        let tick = Tick { time: now(), worth, capture: Capture::take(thread, &mut *ring.room.scratch.get()) };
        (*ring.room.ticks[index % RING].get()).write(tick);
    }
    ring.written.store(index + 1, Release);
}

/// # Safety
/// `context` must be a handler's.
#[cfg(target_arch = "x86_64")]
unsafe fn registers(context: *mut c_void) -> Registers {
    // SAFETY: the caller's promise.
    let all = unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
    let get = |register: c_int| all[register as usize] as u64;
    Registers {
        rip: get(libc::REG_RIP),
        rsp: get(libc::REG_RSP),
        rbp: get(libc::REG_RBP),
        r12: get(libc::REG_R12),
    }
}

/// Calls [`sample`] on another stack.
///
/// # Safety
/// As for `sample`; and `top` must be the aligned end of memory that nothing else uses.
#[cfg(target_arch = "x86_64")]
unsafe fn on_stack(top: *mut u8, visit: &Visit) {
    // SAFETY: the caller's promise. The callee preserves `r12`.
    unsafe {
        std::arch::asm!(
            "mov r12, rsp", "mov rsp, {top}", "call {sample}", "mov rsp, r12",
            top = in(reg) top, sample = sym sample, in("rdi") visit, out("r12") _, clobber_abi("C"),
        );
    }
}

/// Other processors never get as far as a signal.
#[cfg(not(target_arch = "x86_64"))]
unsafe fn registers(_: *mut c_void) -> Registers {
    Registers { rip: 0, rsp: 0, rbp: 0, r12: 0 }
}

#[cfg(not(target_arch = "x86_64"))]
unsafe fn on_stack(_: *mut u8, visit: &Visit) {
    // SAFETY: the caller's promise.
    unsafe { sample(visit) }
}
