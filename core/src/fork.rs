//! The child of a `fork`. None of our threads exists there, so nothing in it is traced until its host
//! [revives](revive) the core, which makes it a program of its own with no tracers.

#![allow(unsafe_code, reason = "the boundary with the C library")]

use crate::board;
use crate::event::thread;
use std::cell::Cell;
use std::ops::Deref;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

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

/// Has every `fork` leave the board whole, and the child untraced. To be called once.
pub(crate) fn watch() {
    thread_local!(static HELD: Cell<Option<board::Frozen>> = const { Cell::new(None) });
    extern "C" fn before() {
        let _ = HELD.try_with(|held| held.set(Some(board::freeze())));
    }
    extern "C" fn in_parent() {
        let _ = HELD.try_with(Cell::take);
    }
    extern "C" fn in_child() {
        in_parent();
        FORKED.store(true, Relaxed);
        thread::forget_in_child();
    }
    // SAFETY: the library that holds the handlers is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Lets the child of a `fork` be traced. It keeps its probes, and none is wanted. False if this is no
/// such child.
///
/// Call it outside any event, before the child has a second thread. The parent's [`Tracer`](crate::Tracer)s
/// must be forgotten, and neither used nor dropped.
pub fn revive() -> bool {
    let is_child = is_forked();
    if is_child {
        REVIVALS.fetch_add(1, Relaxed);
        board::forget_tracers();
        thread::vacate_all();
        FORKED.store(false, Relaxed);
    }
    is_child
}
