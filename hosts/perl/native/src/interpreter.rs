//! One perl interpreter, which is one Perl thread, and one task.
//!
//! Only its own thread may look into an interpreter. Another thread that wants something of it leaves
//! an *errand*, and raises its attention; the run loop does the errand before its next op.

use crate::calls::Records;
use crate::process::{self, shared};
use crate::profile::Sampling;
use crate::shim::{Name, Perl};
use crate::subs;
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, AtomicUsize};

/// The bits of an interpreter's attention, as the shim has them.
pub const TRACED: u32 = 1;
pub const CALLS: u32 = 2;
pub const LOADS: u32 = 4;
pub const OPS: u32 = 8;
const ERRAND: u32 = 16;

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

    /// Leaves the bit of an errand as it is.
    pub fn set_attention(&self, wanted: u32) {
        let _ = self.attention.fetch_update(SeqCst, SeqCst, |old| Some(old & ERRAND | wanted));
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

/// Whether a module that was loaded after ours has taken the run loop for itself.
pub fn is_loop_lost() -> bool {
    // SAFETY: an interpreter takes the lock to leave the list, before it ends.
    shared().interpreters.iter().any(|interpreter| !unsafe { Perl::has_loop(interpreter.perl) })
}

#[repr(C)]
pub struct Interpreter {
    /// That of `remote`, for the shim.
    attention: *const AtomicU32,
    pub remote: Arc<Remote>,
    pub perl: Perl,
    pub records: RefCell<Records>,
    sampling: RefCell<Sampling>,
}

impl Interpreter {
    pub fn begin(perl: Perl) -> Box<Self> {
        static NEXT_TASK: AtomicU64 = AtomicU64::new(1);
        let remote = Arc::new(Remote {
            task: NEXT_TASK.fetch_add(1, Relaxed),
            perl: perl.address(),
            ..Remote::default()
        });
        remote.move_here();
        let mut shared = shared();
        remote.set_attention(shared.attention);
        shared.interpreters.push(remote.clone());
        let (records, sampling) = Default::default();
        Box::new(Self { attention: &remote.attention, remote, perl, records, sampling })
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
