//! Says where a backend has panicked.

use std::any::Any;
use std::backtrace::Backtrace;
use std::cell::Cell;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Naming a backtrace's frames takes this much of the thread's stack.
pub const BACKTRACE_STACK: usize = 128 << 10;

thread_local! {
    /// The place of this thread's last panic, and its backtrace.
    static LAST: Cell<Option<(String, String)>> = const { Cell::new(None) };
}

/// Whether the tracer that was created last has asked for them.
pub static WANTS_BACKTRACE: AtomicBool = AtomicBool::new(false);

/// The hook is this library's own, as its copy of `std` is. The default one would write on the traced program's
/// standard error.
pub fn set_hook() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(Location::to_string).unwrap_or_default();
        let backtrace = if WANTS_BACKTRACE.load(Relaxed) { backtrace() } else { String::new() };
        let _ = LAST.try_with(|last| last.set(Some((place, backtrace))));
    }));
}

#[inline(never)]
fn backtrace() -> String {
    format!("\n{}", Backtrace::force_capture().to_string().trim_end())
}

#[cold]
pub fn describe(panic: Box<dyn Any + Send>) -> String {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    let text = owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    match LAST.try_with(Cell::take) {
        Ok(Some((place, backtrace))) => format!("panicked at {place}: {text}{backtrace}"),
        _ => format!("panicked: {text}"),
    }
}
