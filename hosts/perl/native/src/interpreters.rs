//! The process's interpreters, as any thread may see them.
//!
//! Only its own thread may look into an interpreter. Another thread that wants something of it leaves a *request*,
//! and sets a bit of its *attention*: the word that the run loop tests before each op.

use crate::shim::Perl;
use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};
use tracetap_host::Lazy;
use tracetap_host::{lock, thread_id};

/// The bits of an interpreter's attention, as the shim has them.
pub const TRACED: u32 = 1;
pub const CALLS: u32 = 2;
pub const LOADS: u32 = 4;
pub const OPS: u32 = 8;
const REQUEST: u32 = 16;
pub const CORO: u32 = 32;

#[derive(Default)]
pub struct Interpreters {
    pub all: Vec<Arc<Shared>>,
    /// The tasks of Coro's living coroutines, once it has been loaded.
    pub coroutines: Option<HashSet<u64>>,
    /// What the tracers want of every interpreter.
    pub attention: u32,
}

/// Like the host's other locks, it is never held together with another, while the core is called, or while Perl
/// code runs.
pub fn registry() -> MutexGuard<'static, Interpreters> {
    static INTERPRETERS: Lazy<Mutex<Interpreters>> = Lazy::new(Mutex::default);
    lock(&INTERPRETERS)
}

#[derive(Clone, Copy)]
pub enum Request {
    Revive = 1,
    ListSubs = 2,
    /// What the tracers want has changed.
    Replan = 4,
    Sample = 8,
    State = 16,
}

/// A look at an interpreter's state, which it has yet to fire.
pub struct Owed {
    pub asker: tracetap_host::states::Asker,
    pub weight: f64,
    pub is_running: bool,
    pub since: std::time::Instant,
}

/// The part of an interpreter that other threads may use.
#[derive(Default)]
pub struct Shared {
    pub attention: AtomicU32,
    requests: AtomicU32,
    pub owed: Mutex<Vec<Owed>>,
    pub task: u64,
    pub perl: usize,
    /// The thread that it last ran on, as the kernel and as the C library know it.
    pub thread: AtomicI32,
    pthread: AtomicUsize,
}

impl Shared {
    /// Adds the interpreter that this thread is starting.
    pub fn register(perl: Perl) -> Arc<Self> {
        let shared = Arc::new(Self { task: new_task(), perl: perl.address(), ..Self::default() });
        shared.move_here();
        let mut interpreters = registry();
        shared.set_attention(interpreters.attention);
        interpreters.all.push(shared.clone());
        shared
    }

    #[inline]
    pub fn attention(&self) -> u32 {
        self.attention.load(Relaxed)
    }

    /// The attention changes together with a request, so the run loop does that before it acts on the change.
    pub fn set_attention(&self, wanted: u32) {
        self.requests.fetch_or(Request::Replan as u32, SeqCst);
        self.attention.store(wanted | REQUEST, SeqCst);
    }

    /// The request is there before the attention is raised, and is taken after that is lowered, so none
    /// is left lying.
    pub fn ask(&self, request: Request) {
        self.requests.fetch_or(request as u32, SeqCst);
        self.attention.fetch_or(REQUEST, SeqCst);
    }

    pub fn take_requests(&self) -> u32 {
        self.attention.fetch_and(!REQUEST, SeqCst);
        self.requests.swap(0, SeqCst)
    }

    pub fn has_request(&self, request: Request) -> bool {
        self.requests.load(SeqCst) & request as u32 != 0
    }

    pub fn move_here(&self) {
        // SAFETY: it has no conditions.
        let (thread, pthread) = (thread_id() as i32, unsafe { libc::pthread_self() });
        self.thread.store(thread, Relaxed);
        self.pthread.store(pthread as usize, Relaxed);
    }

    /// In the child of a `fork`: whether it is this thread's. If so it is told about the fork.
    pub fn survives_fork(&self) -> bool {
        // SAFETY: it has no conditions.
        let survives = self.pthread.load(Relaxed) == unsafe { libc::pthread_self() } as usize;
        self.set_attention(0);
        if survives {
            self.move_here();
            self.ask(Request::Revive);
        }
        survives
    }
}

/// The address of the run loop that a module has put in the place of ours.
pub fn other_loop() -> Option<NonZeroUsize> {
    // SAFETY: an interpreter takes the lock to leave the list, before it ends.
    registry().all.iter().find_map(|interpreter| unsafe { Perl::other_loop(interpreter.perl) })
}

/// The number of a new interpreter or coroutine.
pub fn new_task() -> u64 {
    static NEXT_TASK: AtomicU64 = AtomicU64::new(1);
    NEXT_TASK.fetch_add(1, Relaxed)
}
