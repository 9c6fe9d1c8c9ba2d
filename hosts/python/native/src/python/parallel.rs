//! What stands in for the interpreter lock in a free-threaded build. In any other build, none of this does anything.
//!
//! - An object that can change is read under its own [`Lock`], and what is found in it is [pinned](Object::pinned).
//! - The host's own state has [one lock](Gil::exclusively), which a thread's calls take only the first time.
//! - Other threads' frames are read while [all are paused](Gil::alone).

use super::gil::outlasting;
use super::layout::{RUNTIME_FIRST_INTERPRETER, is_free_threaded};
use super::sys::{self, Raw};
use super::{Gil, Object, Owned, Thread};
use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicUsize};
use std::time::{Duration, Instant};
use std::{hint, iter, ptr, thread};

/// How long an object's lock is waited for. The program holds one for long only as it sorts a huge list, or the like.
const TIMEOUT: Duration = Duration::from_millis(100);
const SPINS: usize = 100;
const LOCKED: u8 = 1;
const OBJECT_MUTEX: usize = 10;
const THREAD_REQUESTS: usize = 24;
const THREAD_STATE: usize = 44;
const THREAD_SECTION: usize = 176;
const ATTACHED: i32 = 1;
/// Asks a thread to bring its counts of references up to date, which it may be asked at any time.
const IDLE_REQUEST: usize = 1 << 6;
/// The marks on a link to a critical section.
const IS_SUSPENDED: usize = 1;
const HAS_TWO_MUTEXES: usize = 2;
/// Room for more pins than this is given back.
const PINS_KEPT: usize = 1024;

struct Functions {
    unlock: unsafe extern "C" fn(*const AtomicU8),
    begin_section: unsafe extern "C-unwind" fn(*mut [usize; 2], *const AtomicU8),
    end_section: unsafe extern "C-unwind" fn(*mut [usize; 2]),
    stop_world: unsafe extern "C-unwind" fn(*mut c_void),
    start_world: unsafe extern "C" fn(*mut c_void),
    try_own: unsafe extern "C" fn(Raw) -> c_int,
    referent: unsafe extern "C" fn(Raw, *mut Raw) -> c_int,
    set_module_lock: unsafe extern "C" fn(Raw, usize) -> c_int,
}

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();
static HOST_MUTEX: AtomicU8 = AtomicU8::new(0);

thread_local! {
    static PINS: RefCell<Vec<Raw>> = const { RefCell::new(Vec::new()) };
    /// Every other thread is paused. One of them may have been handed a lock, so none is waited for.
    static IS_ALONE: Cell<bool> = const { Cell::new(false) };
}

/// `None` if the interpreter lacks one.
pub(super) fn find_functions() -> Option<()> {
    // SAFETY: those are their types.
    let functions = unsafe {
        Functions {
            unlock: sys::find(&[c"PyMutex_Unlock"])?,
            begin_section: sys::find(&[c"PyCriticalSection_BeginMutex"])?,
            end_section: sys::find(&[c"PyCriticalSection_End"])?,
            stop_world: sys::find(&[c"_PyEval_StopTheWorld"])?,
            start_world: sys::find(&[c"_PyEval_StartTheWorld"])?,
            try_own: sys::find(&[c"PyUnstable_TryIncRef"])?,
            referent: sys::find(&[c"PyWeakref_GetRef"])?,
            set_module_lock: sys::find(&[c"PyUnstable_Module_SetGIL"])?,
        }
    };
    FUNCTIONS.get_or_init(|| functions);
    Some(())
}

fn functions() -> &'static Functions {
    FUNCTIONS.get().expect("they are found as the layout is chosen")
}

/// In the child of a `fork`: a thread that is gone may have had the host's lock.
pub fn free_host_lock() {
    HOST_MUTEX.store(0, Relaxed);
}

/// One of CPython's mutexes, held. Its holder calls nothing that could wait, so this cannot deadlock.
pub struct Lock(Option<&'static AtomicU8>);

impl Lock {
    /// `None` if another thread keeps it, and the tracers have been warned.
    #[inline(always)]
    pub(super) fn of(object: Object) -> Option<Self> {
        if is_free_threaded() { Self::of_shared(object) } else { Some(Self(None)) }
    }

    #[inline(never)]
    fn of_shared(object: Object) -> Option<Self> {
        // SAFETY: every object has it there, and outlives its reading.
        let mutex = unsafe { AtomicU8::from_ptr(object.raw().byte_add(OBJECT_MUTEX).cast()) };
        let is_ours = || IS_ALONE.get() || is_in_section_of(Thread::current(object.gil()), mutex);
        let lock = Self::take(mutex, is_ours);
        if lock.is_none() {
            tracetap_host::warn_all("some values are missing: another thread kept their object locked");
        }
        lock
    }

    /// While it is held, no thread's state is made or freed.
    pub(super) fn of_threads() -> Option<Self> {
        if !is_free_threaded() {
            return Some(Self(None));
        }
        let runtime = &raw mut sys::_PyRuntime;
        // SAFETY: the runtime's table says where its first interpreter is, and the mutex is in the word before.
        let mutex = unsafe {
            let first = runtime.byte_add(RUNTIME_FIRST_INTERPRETER).cast::<usize>().read();
            AtomicU8::from_ptr(runtime.byte_add(first - size_of::<usize>()).cast())
        };
        Self::take(mutex, || false)
    }

    fn take(mutex: &'static AtomicU8, is_ours: impl FnOnce() -> bool) -> Option<Self> {
        let try_once = || {
            let locked = |bits| (bits & LOCKED == 0).then_some(bits | LOCKED);
            mutex.fetch_update(Acquire, Relaxed, locked).ok().map(|_| Self(Some(mutex)))
        };
        let waiting = || {
            let start = Instant::now();
            let pauses = (0..SPINS).map(|_| hint::spin_loop()).chain(iter::repeat_with(thread::yield_now));
            pauses.take_while(|()| start.elapsed() < TIMEOUT).find_map(|()| try_once())
        };
        try_once().or_else(|| if is_ours() { Some(Self(None)) } else { waiting() })
    }
}

impl Drop for Lock {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: this thread has locked it.
        self.0.inspect(|mutex| unsafe { (functions().unlock)(*mutex) });
    }
}

/// Whether this thread has that mutex already, as it has a dict's while it compares two keys.
fn is_in_section_of(thread: Thread, mutex: &AtomicU8) -> bool {
    // SAFETY: a thread's sections are on its own stack. Each is a link to the one before, and its mutexes.
    let word = |link: usize, index| unsafe { *ptr::with_exposed_provenance::<usize>(link & !3).add(index) };
    let is_active = |link: &usize| *link != 0 && link & IS_SUSPENDED == 0;
    let innermost = Some(word(thread.raw().addr() + THREAD_SECTION, 0)).filter(is_active);
    iter::successors(innermost, |link| Some(word(*link, 0)).filter(is_active)).any(|link| {
        let count = if link & HAS_TWO_MUTEXES == 0 { 1 } else { 2 };
        (1..=count).any(|index| word(link, index) == mutex.as_ptr().addr())
    })
}

impl<'g> Object<'g> {
    /// Keeps it alive until the end of the [scope](Gil::scope). Call it under the lock of the object that has it.
    #[inline(always)]
    pub(super) fn pinned(self) -> Self {
        if is_free_threaded() { self.own().into_pinned() } else { self }
    }

    /// `None` if it is being freed. It must be of a class that CPython keeps weak links to, as it does to tasks.
    pub fn try_own(self) -> Option<Owned<'g>> {
        // SAFETY: an object starts with its count of references, unless the build is free-threaded.
        unsafe {
            match is_free_threaded() {
                true => ((functions().try_own)(self.raw()) != 0)
                    .then(|| Owned::steal(self.gil(), self.raw()))?
                    .ok(),
                false => (self.field::<isize>(0) > 0).then(|| self.own()),
            }
        }
    }

    /// # Safety
    /// It must be a weak reference, in a free-threaded build.
    pub(super) unsafe fn shared_referent(self) -> Option<Owned<'g>> {
        let mut found = ptr::null_mut();
        // SAFETY: the caller vouches for it, and the result is null or a new reference.
        unsafe {
            (functions().referent)(self.raw(), &mut found);
            Owned::steal(self.gil(), found).ok()
        }
    }

    /// Says that a new module of ours needs no interpreter lock, or importing it would turn that on.
    pub fn spare_the_lock(self) {
        const NOT_USED: usize = 1;
        if is_free_threaded() {
            // SAFETY: it checks that it is given a module.
            unsafe { (functions().set_module_lock)(self.raw(), NOT_USED) };
        }
    }
}

impl<'g> Owned<'g> {
    /// A thread that is ending has no pins, and the reference is then never given back.
    #[inline(never)]
    pub(super) fn into_pinned(self) -> Object<'g> {
        let (object, raw) = (*self, self.into_raw());
        let _ = PINS.try_with(|pins| pins.borrow_mut().push(raw));
        object
    }
}

/// How many pins there were when a [scope](Gil::scope) began.
struct Scope(usize);

impl Scope {
    #[inline(never)]
    fn begin() -> Self {
        Self(PINS.try_with(|pins| pins.borrow().len()).unwrap_or(0))
    }
}

impl Drop for Scope {
    /// Giving a reference back may run a finalizer, and so other scopes.
    #[inline(never)]
    fn drop(&mut self) {
        let last = |pins: &RefCell<Vec<Raw>>| {
            let pins = &mut *pins.borrow_mut();
            if pins.len() > self.0 { pins.pop() } else { (pins.shrink_to(PINS_KEPT), None).1 }
        };
        while let Ok(Some(object)) = PINS.try_with(last) {
            // SAFETY: the reference is ours, and the thread is attached.
            unsafe { sys::Py_DecRef(object) };
        }
    }
}

impl Gil<'_> {
    /// What is [pinned](Object::pinned) during the work is let go at its end. Each way into the host has one.
    #[inline(always)]
    pub fn scope<T>(self, work: impl FnOnce() -> T) -> T {
        let _scope = is_free_threaded().then(Scope::begin);
        work()
    }

    /// Does some work under the host's lock. Like the interpreter lock, that is let go whenever the thread waits within
    /// CPython, so it keeps neither a collection nor a `fork` waiting. It may be taken again within the work.
    #[inline(always)]
    pub fn exclusively<T>(self, work: impl FnOnce() -> T) -> T {
        struct Section<'a>(&'a mut [usize; 2]);
        impl Drop for Section<'_> {
            fn drop(&mut self) {
                // SAFETY: it is this thread's innermost section.
                outlasting(|| unsafe { (functions().end_section)(self.0) })
            }
        }
        let mut place = [0; 2];
        let _section = (is_free_threaded() && !IS_ALONE.get()).then(|| {
            // SAFETY: the thread is attached, and the place outlives the section.
            outlasting(|| unsafe { (functions().begin_section)(&mut place, &HOST_MUTEX) });
            Section(&mut place)
        });
        work()
    }

    /// Does some work while no other thread runs Python code. The work may call nothing of CPython's that takes a lock.
    pub fn alone<T>(self, work: impl FnOnce() -> T) -> T {
        struct Paused;
        impl Drop for Paused {
            fn drop(&mut self) {
                IS_ALONE.set(false);
                // SAFETY: this thread has paused them.
                unsafe { (functions().start_world)(sys::PyInterpreterState_Main()) }
            }
        }
        let _paused = (is_free_threaded() && !IS_ALONE.get()).then(|| {
            // SAFETY: the thread is attached.
            outlasting(|| unsafe { (functions().stop_world)(sys::PyInterpreterState_Main()) });
            IS_ALONE.set(true);
            Paused
        });
        work()
    }

    /// Waits until no other thread is in the midst of one long call to C code. Setting a hook pauses every thread,
    /// and those that stop would all have to wait for such a one.
    pub(super) fn await_others(self) {
        if !is_free_threaded() {
            return;
        }
        let ours = Thread::current(self).raw();
        // SAFETY: a thread's state has them there, and is not freed while the threads are listed.
        let (requests, is_attached) = unsafe {
            (
                |thread: Thread| AtomicUsize::from_ptr(thread.raw().byte_add(THREAD_REQUESTS).cast()),
                |thread: Thread| {
                    AtomicI32::from_ptr(thread.raw().byte_add(THREAD_STATE).cast()).load(Relaxed) == ATTACHED
                },
            )
        };
        let busy =
            || Thread::all(self).into_iter().flatten().filter(|its| its.raw() != ours && is_attached(*its));
        busy().for_each(|thread| _ = requests(thread).fetch_or(IDLE_REQUEST, Relaxed));
        let start = Instant::now();
        while busy().any(|thread| requests(thread).load(Relaxed) & IDLE_REQUEST != 0) {
            self.released(|| tracetap_host::sleep((start.elapsed() / 8).min(TIMEOUT)));
        }
    }
}
