//! Tells the armer of a function that the event path finds to be armed wrongly.

use crate::enif::Immediate;
use crate::functions::Function;
use crate::vm::wakeup::ARMER;
use crossbeam_channel::{Receiver, Sender, bounded};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

/// What the event path finds wrong with a function's arming.
#[derive(Clone, Copy)]
pub enum Fault {
    /// It is armed for more than is wanted.
    Stray,
    /// It keeps adding to the pending returns of a task that has too many.
    Overflow(Immediate),
    /// It withholds the returns of a task that has room for them again.
    Relief(Immediate),
}

pub type Report = (&'static Function, Fault);

/// Nobody blocks on the channel, so sending takes no lock.
pub static REPORTS: LazyLock<(Sender<Report>, Receiver<Report>)> = LazyLock::new(|| bounded(4096));

/// Runs on the event path. A function has one report on its way at a time.
#[inline]
pub fn report(function: &'static Function, fault: Fault) {
    if !function.reported.load(Relaxed) && !function.reported.swap(true, Relaxed) {
        if REPORTS.0.try_send((function, fault)).is_err() {
            function.reported.store(false, Relaxed);
        }
        ARMER.unpark();
    }
}
