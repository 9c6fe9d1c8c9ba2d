//! The child of a `fork`. None of our threads exists there, so nothing in it is traced until its host
//! [revives](crate::program::lifecycle::revive) the core, which makes it a program of its own with no tracers.

use std::ops::Deref;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

// Both change only while the process has one thread.
static FORKED: AtomicBool = AtomicBool::new(false);
static REVIVALS: AtomicUsize = AtomicUsize::new(0);

/// A static that is made anew in a revived child, where a thread that no longer exists may have left
/// the parent's locked or half changed. Not for the event path.
pub struct PerProcess<T> {
    value: OnceLock<T>,
    in_child: OnceLock<Box<PerProcess<T>>>,
}

impl<T> PerProcess<T> {
    /// One that is yet to be made.
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self { value: OnceLock::new(), in_child: OnceLock::new() }
    }
}

impl<T: Default> Deref for PerProcess<T> {
    type Target = T;

    fn deref(&self) -> &T {
        let ours = (0..REVIVALS.load(Relaxed))
            .fold(self, |parent, _| parent.in_child.get_or_init(|| Box::new(Self::new())));
        ours.value.get_or_init(T::default)
    }
}

/// Whether this is the child of a `fork` that has not been revived.
pub fn is_forked() -> bool {
    FORKED.load(Relaxed)
}

/// Registers handlers for every `fork`. Their library must never be unloaded, as the core's is not.
pub fn on_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: it only keeps the pointers.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// For the handler that runs in the child.
pub(crate) fn mark_as_child() {
    FORKED.store(true, Relaxed);
    super::memory::forget_pid();
}

/// Gives the child fresh [`PerProcess`] statics, and runs `reset` before anything can be traced in it.
pub(crate) fn mark_as_revived(reset: impl FnOnce()) {
    REVIVALS.fetch_add(1, Relaxed);
    reset();
    FORKED.store(false, Relaxed);
}
