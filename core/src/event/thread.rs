//! A record for each thread that fires probes, and the grace period.

use super::barrier;
use super::context::Scratch;
use super::lane::Lane;
use super::meter::Meter;
use super::protocol;
use super::protocol::Mark;
use super::route::Routes;
use super::route_cache::CachedRoute;
use super::route_cache::RouteCache;
use crate::event::route::MAX_TRACERS;
use crate::model::probe::ProbeId;
use crate::sys;
use crate::sys::stack::Bounds;
use crate::sys::stack::SpareStack;
use crate::sys::stack::with_ample_stack;
use once_cell::race::OnceRef;
use std::cell::Cell;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::Ordering::Release;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::time::Duration;

/// How many milliseconds of sleep a grace period gives one callback. Sleeps are counted, not timed,
/// so that a process that was paused does not seem stuck.
pub const TIMEOUT: u32 = 5000;

/// The records form a list that only grows. One whose thread has ended serves the next new thread,
/// lanes and all, so a program that churns through threads uses no more than it has at once.
static FIRST: OnceRef<'static, Thread> = OnceRef::new();

thread_local! {
    static CURRENT: Cell<Option<&'static Thread>> = const { Cell::new(None) };
    static RELEASE_ON_EXIT: ReleaseOnExit = const { ReleaseOnExit };
}

#[repr(align(128))]
pub struct Thread {
    mark: Mark,
    /// Other threads read it, to find their own record from a signal's handler.
    id: AtomicU32,
    pub stack: Cell<Bounds>,
    /// For events that fire on a stack other than the thread's own. It is taken out while it is in use.
    pub spare_stack: Cell<Option<SpareStack>>,
    route_cache: UnsafeCell<RouteCache>,
    /// By the tracers' slots. The thread makes a lane; the tracer's keeper takes it away.
    pub lanes: [AtomicPtr<Lane>; MAX_TRACERS],
    pub scratch: UnsafeCell<Scratch>,
    pub meter: Meter,
    taken: AtomicBool,
    next: OnceRef<'static, Thread>,
}

// SAFETY: the cells are used only by the thread that has `taken` the record.
unsafe impl Sync for Thread {}

struct ReleaseOnExit;

impl Drop for ReleaseOnExit {
    fn drop(&mut self) {
        if let Some(thread) = CURRENT.take() {
            // Release: the next thread sees the lanes as this one left them.
            thread.taken.store(false, Release);
        }
    }
}

/// In the child of a `fork`, makes the one thread ask for a record again, and be refused.
pub fn forget_in_child() {
    CURRENT.set(None);
}

/// In the child of a `fork`, frees the parent's records. One that was in an event may be half written,
/// and stays taken.
pub fn vacate_all() {
    for thread in all() {
        thread.lanes.iter().for_each(|lane| lane.store(ptr::null_mut(), Relaxed));
        thread.taken.store(thread.is_in_event(), Relaxed);
        thread.mark.leave(0);
    }
}

/// Whether the calling thread, which has this number, is in an event. A signal's handler may ask: the
/// first use of a thread-local can allocate, so this uses none.
pub fn is_in_event(id: u32) -> bool {
    all().any(|thread| thread.is_in_event() && thread.id() == id)
}

pub fn all() -> impl Iterator<Item = &'static Thread> {
    std::iter::successors(FIRST.get(), |thread| thread.next.get())
}

impl Thread {
    /// This thread's record; `None` in the child of a `fork`, or if there is no memory for one.
    #[inline]
    pub fn current() -> Option<&'static Self> {
        CURRENT.get().or_else(Self::claim_record)
    }

    /// The same, but `None` too if it has yet to fire a probe.
    #[inline(always)]
    pub fn known() -> Option<&'static Self> {
        CURRENT.get()
    }

    #[cold]
    fn claim_record() -> Option<&'static Self> {
        if sys::is_forked() {
            return None;
        }
        // `malloc` alone can overrun a coroutine's stack.
        with_ample_stack(Self::claim_here).unwrap_or_else(Self::claim_here)
    }

    #[inline(never)]
    fn claim_here() -> Option<&'static Self> {
        if !sys::can_allocate() {
            return None;
        }
        let vacant =
            all().find(|thread| thread.taken.compare_exchange(false, true, Acquire, Relaxed).is_ok());
        let thread = vacant.unwrap_or_else(Self::append);
        thread.occupy(sys::thread_id());
        // This fails only in a thread that is ending, which then keeps the record for good.
        let _ = RELEASE_ON_EXIT.try_with(|_| {});
        // A keeper that has not seen this record has made its change visible to us.
        fence(SeqCst);
        if barrier::is_refused() {
            thread.require_fences();
        }
        Some(thread)
    }

    /// Makes it the calling thread's record.
    fn occupy(&'static self, id: u32) {
        self.id.store(id, Relaxed);
        self.stack.set(Bounds::own());
        CURRENT.set(Some(self));
    }

    /// A record is larger than some threads' whole stacks, so it is built in place, a field at a time.
    #[inline(never)]
    fn append() -> &'static Self {
        let record = Box::leak(Box::<Self>::new_uninit()).as_mut_ptr();
        // SAFETY: `lanes` starts as zeroes, and each other field is written here.
        let thread: &'static Self = unsafe {
            record.write_bytes(0, 1);
            (&raw mut (*record).mark).write(Mark::default());
            (&raw mut (*record).id).write(AtomicU32::new(0));
            (&raw mut (*record).stack).write(Cell::default());
            (&raw mut (*record).spare_stack).write(Cell::new(None));
            RouteCache::write_latest(UnsafeCell::raw_get(&raw const (*record).route_cache));
            (&raw mut (*record).scratch).write(UnsafeCell::default());
            (&raw mut (*record).meter).write(Meter::new());
            (&raw mut (*record).taken).write(AtomicBool::new(true));
            (&raw mut (*record).next).write(OnceRef::new());
            &*record
        };
        let mut link = &FIRST;
        while let Some(earlier) = link.set(thread).err().and_then(|()| link.get()) {
            link = &earlier.next;
        }
        thread
    }

    /// The kernel's number for the thread.
    #[inline(always)]
    pub fn id(&self) -> u32 {
        self.id.load(Relaxed)
    }

    pub(super) fn require_fences(&self) {
        self.mark.require_fences();
    }

    pub fn is_in_event(&self) -> bool {
        self.mark.is_in_event()
    }

    /// Begins an event. `None` if the thread is already in one.
    #[inline]
    pub fn enter(&self) -> Option<EventGuard<'_>> {
        Some(EventGuard { thread: self, end: self.mark.enter()? })
    }
}

/// A thread's stay in one event. Whatever it finds through the routes lives until this is dropped.
pub struct EventGuard<'a> {
    pub thread: &'a Thread,
    end: u64,
}

impl EventGuard<'_> {
    #[inline(always)]
    fn route_cache(&mut self) -> &mut RouteCache {
        // SAFETY: only the record's thread has a guard, and only one at a time.
        unsafe { &mut *self.thread.route_cache.get() }
    }

    pub fn routes(&mut self) -> &Routes {
        self.route_cache().routes()
    }

    /// The probe's subscriptions, if it has fired lately. They last until the guard is next used, or ends.
    #[inline(always)]
    pub fn cached_route(&mut self, probe: ProbeId) -> Option<*const CachedRoute> {
        self.route_cache().cached_route(probe).map(ptr::from_ref)
    }

    #[inline(always)]
    pub fn route(&mut self, probe: ProbeId) -> &CachedRoute {
        let thread = self.thread;
        // SAFETY: this is the guard.
        unsafe {
            self.cached_route(probe)
                .map_or_else(|| self.route_cache().look_up(thread, probe), |cached| &*cached)
        }
    }
}

impl Drop for EventGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.thread.mark.leave(self.end);
    }
}

/// The threads that a keeper has given up waiting for.
#[derive(Default)]
pub struct Stuck(protocol::Stuck<'static>);

impl Stuck {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, thread: &Thread) -> bool {
        self.0.has(&thread.mark)
    }

    /// Waits until every thread has left the event that it was in, or is known to be stuck.
    pub fn await_grace(&mut self) {
        let wait = |gone: &dyn Fn() -> bool| {
            let pause = |micros| gone() || (sys::sleep(Duration::from_micros(micros)), false).1;
            (0..1000).any(|_| gone()) || (0..10).any(|_| pause(50)) || (0..TIMEOUT).any(|_| pause(1000))
        };
        self.0.await_grace(|| all().map(|thread| &thread.mark), wait);
    }
}

/// A spare record, which never leaves the thread that made it. To replay, that thread takes each recorded
/// thread's in its turn.
#[derive(Clone, Copy)]
pub struct ReplayThread(pub(crate) &'static Thread, PhantomData<*const ()>);

impl ReplayThread {
    /// It is never freed.
    pub fn make() -> Self {
        Self(Thread::append(), PhantomData)
    }

    /// The calling thread's events are now those of the thread with this number.
    pub fn take(self, id: u32) {
        self.0.occupy(id);
    }
}
