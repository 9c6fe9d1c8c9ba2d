//! The child of a `fork`. None of our threads exists there, so nothing in it is traced until its host
//! [revives](crate::program::lifecycle::revive) the core, which makes it a program of its own with no tracers.

use once_cell::race::OnceBox;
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
    in_child: OnceBox<PerProcess<T>>,
}

impl<T> PerProcess<T> {
    /// One that is yet to be made.
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> Self {
        Self { value: OnceLock::new(), in_child: OnceBox::new() }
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

/// A static that is made at its first use, and that a child keeps. With a `LazyLock`, a child would wait for ever if
/// one of our threads was making it during the `fork`. Here nobody waits: two threads may each make one, and the first is kept.
pub struct Lazy<T> {
    value: OnceBox<T>,
    make: fn() -> T,
}

impl<T> Lazy<T> {
    /// One that is yet to be made.
    pub const fn new(make: fn() -> T) -> Self {
        Self { value: OnceBox::new(), make }
    }
}

impl<T> Deref for Lazy<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.value.get_or_init(|| Box::new((self.make)()))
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

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Barrier;

    #[test]
    fn nobody_waits_for_a_thread_that_is_making_a_lazy_static() {
        static MIDST: Barrier = Barrier::new(2);
        static IS_FIRST: AtomicBool = AtomicBool::new(true);
        static MADE_BY_FIRST: Lazy<bool> =
            Lazy::new(|| IS_FIRST.swap(false, Relaxed) && (MIDST.wait(), MIDST.wait(), true).2);
        let first = std::thread::spawn(|| *MADE_BY_FIRST);
        MIDST.wait();
        assert!(!*MADE_BY_FIRST);
        MIDST.wait();
        assert!(!first.join().unwrap());
    }
}
