//! One perl interpreter, which is one Perl thread. It is one task, and each of its coroutines is another.
//!
//! Only its own thread may look into an interpreter. Another thread that wants something of it leaves
//! an *errand*, and raises its attention; the run loop does the errand before its next op.

use crate::calls::Records;
use crate::process::{self, shared};
use crate::profile::Sampling;
use crate::shim::{Name, Perl};
use crate::subs;
use std::cell::{Cell, RefCell};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, AtomicUsize};

/// The bits of an interpreter's attention, as the shim has them.
pub const TRACED: u32 = 1;
pub const CALLS: u32 = 2;
pub const LOADS: u32 = 4;
pub const OPS: u32 = 8;
const ERRAND: u32 = 16;
pub const CORO: u32 = 32;

#[derive(Clone, Copy)]
pub enum Errand {
    Revive = 1,
    Census = 2,
    /// What the tracers want has changed.
    Replan = 4,
    Sample = 8,
}

/// The part of an interpreter that other threads may use.
#[derive(Default)]
pub struct Remote {
    attention: AtomicU32,
    errands: AtomicU32,
    pub task: u64,
    perl: usize,
    /// The thread that it last ran on, as the kernel and as the C library know it.
    pub thread: AtomicI32,
    pthread: AtomicUsize,
}

impl Remote {
    #[inline]
    pub fn attention(&self) -> u32 {
        self.attention.load(Relaxed)
    }

    /// The attention changes together with an errand, so the run loop does that before it acts on the change.
    pub fn set_attention(&self, wanted: u32) {
        self.errands.fetch_or(Errand::Replan as u32, SeqCst);
        self.attention.store(wanted | ERRAND, SeqCst);
    }

    /// The errand is there before the attention is raised, and is taken after that is lowered, so none
    /// is left lying.
    pub fn ask(&self, errand: Errand) {
        self.errands.fetch_or(errand as u32, SeqCst);
        self.attention.fetch_or(ERRAND, SeqCst);
    }

    fn take_errands(&self) -> u32 {
        self.attention.fetch_and(!ERRAND, SeqCst);
        self.errands.swap(0, SeqCst)
    }

    pub fn has_errand(&self, errand: Errand) -> bool {
        self.errands.load(SeqCst) & errand as u32 != 0
    }

    fn move_here(&self) {
        // SAFETY: neither has any conditions. The function `gettid` would need glibc 2.30.
        let (thread, pthread) = unsafe { (libc::syscall(libc::SYS_gettid) as i32, libc::pthread_self()) };
        self.thread.store(thread, Relaxed);
        self.pthread.store(pthread as usize, Relaxed);
    }

    /// In the child of a `fork`: whether it is this thread's. If so it is told of the fork.
    pub fn survives_fork(&self) -> bool {
        // SAFETY: it has no conditions.
        let survives = self.pthread.load(Relaxed) == unsafe { libc::pthread_self() } as usize;
        self.set_attention(0);
        if survives {
            self.move_here();
            self.ask(Errand::Revive);
        }
        survives
    }
}

/// The address of the run loop that a module has put in the place of ours.
pub fn other_loop() -> Option<NonZeroUsize> {
    // SAFETY: an interpreter takes the lock to leave the list, before it ends.
    shared().interpreters.iter().find_map(|interpreter| unsafe { Perl::other_loop(interpreter.perl) })
}

/// The number of a new interpreter or coroutine.
pub fn new_task() -> u64 {
    static NEXT_TASK: AtomicU64 = AtomicU64::new(1);
    NEXT_TASK.fetch_add(1, Relaxed)
}

#[repr(C)]
pub struct Interpreter {
    /// That of `remote`, for the shim.
    attention: *const AtomicU32,
    /// The task that is running: that of `remote`, unless the shim has written a coroutine's here.
    pub task: Cell<u64>,
    pub remote: Arc<Remote>,
    pub perl: Perl,
    pub records: RefCell<Records>,
    sampling: RefCell<Sampling>,
}

impl Interpreter {
    pub fn begin(perl: Perl) -> Box<Self> {
        let remote = Arc::new(Remote { task: new_task(), perl: perl.address(), ..Remote::default() });
        remote.move_here();
        let mut shared = shared();
        remote.set_attention(shared.attention);
        shared.interpreters.push(remote.clone());
        let (records, sampling) = Default::default();
        Box::new(Self {
            attention: &remote.attention,
            task: remote.task.into(),
            remote,
            perl,
            records,
            sampling,
        })
    }

    /// Another thread has taken it over, and has a CPU clock of its own.
    pub fn moves(&self) {
        self.remote.move_here();
        self.sampling.take();
        self.remote.ask(Errand::Replan);
    }

    /// Does its errands. `xs` is the XS sub that has just run.
    pub fn attend(&self, xs: Option<&Name>) {
        let errands = self.remote.take_errands();
        let has = |errand| errands & errand as u32 != 0;
        if has(Errand::Revive) {
            self.sampling.take();
            process::revive();
            // The child's tracers have come meanwhile.
            return self.attend(xs);
        }
        if has(Errand::Census) {
            subs::take_census(self.perl);
        }
        if has(Errand::Replan) {
            self.records.borrow().replan();
            self.sampling.borrow_mut().replan();
        }
        if has(Errand::Sample) {
            self.sampling.borrow_mut().sample(self, xs);
        }
    }
}

impl Drop for Interpreter {
    fn drop(&mut self) {
        let mut shared = shared();
        shared.interpreters.retain(|other| !Arc::ptr_eq(other, &self.remote));
        shared.counts.end(self.remote.task);
    }
}
