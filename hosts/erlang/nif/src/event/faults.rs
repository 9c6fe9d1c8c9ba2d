//! Tells the armer of a function that the event path finds to be armed wrongly, as one is that has just been loaded.

use crate::functions::Function;
use crate::vm::wakeup::ARMER;
use crossbeam_channel::{Receiver, Sender, bounded};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

type Report = &'static Function;

/// Nobody blocks on the channel, so sending takes no lock.
pub static REPORTS: LazyLock<(Sender<Report>, Receiver<Report>)> = LazyLock::new(|| bounded(4096));

/// Runs on the event path. A function has one report on its way at a time.
#[inline]
pub fn report(function: &'static Function) {
    if !function.reported.load(Relaxed) && !function.reported.swap(true, Relaxed) {
        if REPORTS.0.try_send(function).is_err() {
            function.reported.store(false, Relaxed);
        }
        ARMER.unpark();
    }
}
