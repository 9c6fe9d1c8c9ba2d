//! The interpreter lock. It also guards the host's own state, which so needs no lock of its own and is
//! whole in the child of a `fork`. A free-threaded build has [other means](super::parallel).

use super::sys;
use super::sys::Raw;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_host::Lazy;

/// The kernel's number for the thread of ours that last asked for the lock.
pub(super) static LAST_TAKER: AtomicU64 = AtomicU64::new(0);

/// Proof that this thread holds the main interpreter's lock or, in a free-threaded build, is attached to that.
#[derive(Clone, Copy)]
pub struct Gil<'g>(PhantomData<&'g *const ()>);

/// Holds a thread for ever if CPython tries to end it. Unwinding through Rust would abort the program.
struct ExitBlocker;

impl Drop for ExitBlocker {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

/// Makes a call in which the thread may have to wait for the lock.
pub(super) fn outlasting<T>(call: impl FnOnce() -> T) -> T {
    let halt = ExitBlocker;
    let result = call();
    std::mem::forget(halt);
    result
}

impl Gil<'_> {
    /// # Safety
    /// The lock must be held for as long as the result is used.
    #[inline(always)]
    pub unsafe fn assume() -> Self {
        Self(PhantomData)
    }

    /// Takes the lock on a thread of our own, where no hook fires and no collection starts.
    pub fn take<T>(work: impl FnOnce(Gil) -> T) -> T {
        struct Taken(c_int);
        impl Drop for Taken {
            fn drop(&mut self) {
                // SAFETY: it undoes what is done below.
                unsafe {
                    sys::PyThreadState_LeaveTracing(sys::PyThreadState_Get());
                    sys::PyGILState_Release(self.0);
                }
            }
        }
        // SAFETY: the lock is held from the first call until `_taken` is dropped.
        unsafe {
            LAST_TAKER.store(libc::syscall(libc::SYS_gettid) as u64, Relaxed);
            let _taken = Taken(outlasting(|| sys::PyGILState_Ensure()));
            sys::PyThreadState_EnterTracing(sys::PyThreadState_Get());
            let (gil, _quiet) = (Gil::assume(), Quiet::begin(Gil::assume()));
            gil.await_others();
            gil.scope(|| work(gil))
        }
    }

    /// Gives the proof to some work if this thread, which may be any, holds the lock.
    pub fn if_held<T>(work: impl FnOnce(Option<Gil>) -> T) -> T {
        // SAFETY: that is its type, and it needs no lock. The state that it gives is this thread's only if
        // this thread holds the lock.
        let holder = unsafe {
            let names = [c"PyThreadState_GetUnchecked", c"_PyThreadState_UncheckedGet"];
            sys::find::<extern "C" fn() -> sys::RawThread>(&names).map_or(ptr::null_mut(), |get| get())
        };
        let is_held = !holder.is_null() && holder == sys::PyGILState_GetThisThreadState();
        work(is_held.then_some(Gil(PhantomData)))
    }

    /// Lets other threads run meanwhile.
    pub fn released<T>(self, work: impl FnOnce() -> T + Send) -> T {
        struct Released(sys::RawThread);
        impl Drop for Released {
            fn drop(&mut self) {
                // SAFETY: this thread saved it.
                outlasting(|| unsafe { sys::PyEval_RestoreThread(self.0) })
            }
        }
        // SAFETY: the lock is held, and `work` is `Send`, so it has nothing that needs it.
        let _released = Released(unsafe { sys::PyEval_SaveThread() });
        work()
    }
}

/// Whether the interpreter is being taken apart.
pub fn is_finalizing() -> bool {
    // SAFETY: that is its type, and it needs no lock.
    static ASK: Lazy<Option<extern "C" fn() -> c_int>> =
        Lazy::new(|| unsafe { sys::find(&[c"Py_IsFinalizing", c"_Py_IsFinalizing"]) });
    ASK.is_some_and(|ask| ask() != 0)
}

/// A static that only the lock's holder can reach.
pub struct Guarded<T>(T);

// SAFETY: the lock orders all use of it, and a reference is not `Send` unless `T` is `Sync`.
unsafe impl<T> Sync for Guarded<T> {}

impl<T> Guarded<T> {
    pub const fn new(value: T) -> Self {
        Self(value)
    }

    #[inline(always)]
    pub fn with<R>(&self, gil: Gil, work: impl FnOnce(&T) -> R) -> R {
        gil.exclusively(|| work(&self.0))
    }

    /// # Safety
    /// The build must not be free-threaded.
    #[inline(always)]
    pub unsafe fn under_interpreter_lock<'g>(&'g self, _: Gil<'g>) -> &'g T {
        &self.0
    }
}

/// Objects that are found once, and then kept for every thread.
pub struct Kept<T>(OnceLock<T>);

// SAFETY: it holds only references to objects, which any thread that has the lock may use.
unsafe impl<T> Sync for Kept<T> {}

impl<T> Kept<T> {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    #[inline(always)]
    pub fn get(&self, _: Gil) -> Option<&T> {
        self.0.get()
    }

    /// No thread waits while another one finds it.
    pub fn get_or_find(&self, gil: Gil, find: impl FnOnce() -> Option<T>) -> Option<&T> {
        self.get(gil).or_else(|| find().map(|found| self.0.get_or_init(|| found)))
    }
}

/// While it lives, making objects is unseen by the program: it starts no collection, which would run
/// finalizers, and an error neither escapes nor replaces one that is on its way.
pub struct Quiet<'g> {
    collects: bool,
    error: [Raw; 3],
    _gil: Gil<'g>,
}

impl<'g> Quiet<'g> {
    pub fn begin(gil: Gil<'g>) -> Self {
        let [mut class, mut value, mut traceback] = [ptr::null_mut(); 3];
        // SAFETY: the lock is held.
        unsafe {
            sys::PyErr_Fetch(&mut class, &mut value, &mut traceback);
            // The switch is every thread's. A free-threaded build collects only between instructions, and needs none.
            let collects = !super::layout::is_free_threaded() && sys::PyGC_Disable() != 0;
            Self { collects, error: [class, value, traceback], _gil: gil }
        }
    }
}

impl Quiet<'_> {
    /// Clears the error indicator, and returns the name of the exception's class.
    pub fn take_error(gil: Gil) -> String {
        let error = std::mem::replace(&mut Quiet::begin(gil).error, [ptr::null_mut(); 3]);
        // SAFETY: the references are those that were fetched, and are not put back.
        let [class, ..] = error.map(|part| unsafe { super::Owned::steal(gil, part) }.ok());
        String::from_utf8_lossy(class.as_ref().and_then(|class| class.class_name()).unwrap_or(b"nothing"))
            .into()
    }
}

impl Drop for Quiet<'_> {
    fn drop(&mut self) {
        let [class, value, traceback] = self.error;
        // SAFETY: the lock is held, and the references are those that were fetched.
        unsafe {
            sys::PyErr_Restore(class, value, traceback);
            if self.collects {
                sys::PyGC_Enable();
            }
        }
    }
}
