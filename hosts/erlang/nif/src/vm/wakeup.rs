//! Wakes the armer's thread. Any of this may run on the event path.

use arc_swap::ArcSwapOption;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::Thread;

pub struct Wakeup {
    /// The thread, while it runs.
    thread: ArcSwapOption<Thread>,
    must_replan: AtomicBool,
}

pub static ARMER: Wakeup =
    Wakeup { thread: ArcSwapOption::const_empty(), must_replan: AtomicBool::new(false) };

impl Wakeup {
    pub fn set_thread(&self, thread: Option<Thread>) {
        self.thread.store(thread.map(Arc::new));
    }

    pub fn is_running(&self) -> bool {
        self.thread.load().is_some()
    }

    /// Has it look at the server, and at what has been reported.
    pub fn unpark(&self) {
        self.thread.load().iter().for_each(|thread| thread.unpark());
    }

    /// Something has happened that may change the plan.
    pub fn replan(&self) {
        self.must_replan.store(true, Relaxed);
        self.unpark();
    }

    /// Whether [`Self::replan`] has been called since this last was.
    pub fn take_replan(&self) -> bool {
        self.must_replan.swap(false, Relaxed)
    }
}
