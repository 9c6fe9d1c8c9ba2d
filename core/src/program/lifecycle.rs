//! Ties the core to the life of the program: its start, its forks, and its end.

use crate::control;
use crate::control::Disconnect;
use crate::control::Start;
use crate::event::thread;
use crate::model::summary::Stopped;
use crate::sys;
use crate::sys::fork;
use crate::sys::signals;
use crate::tracer::host;
use crate::tracer::host::Host;
use crate::tracer::registry;
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::time::Instant;

/// Makes this the process's host, unless it has one.
///
/// From now on the core hears of `exit` and `fork`. The library that holds it is never unloaded, since its threads
/// and thread-local destructors may outlive any `dlclose`.
pub fn install(new: &'static dyn Host) {
    extern "C" fn at_exit() {
        let _ = std::panic::catch_unwind(program_ends);
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        sys::on_exit(at_exit);
        watch_forks();
    });
    host::set(new);
}

/// Has every `fork` leave the registry whole, and the child untraced.
fn watch_forks() {
    thread_local!(static HELD: Cell<Option<registry::Frozen>> = const { Cell::new(None) });
    extern "C" fn before() {
        let _ = HELD.try_with(|held| held.set(Some(registry::freeze())));
    }
    extern "C" fn in_parent() {
        let _ = HELD.try_with(Cell::take);
    }
    extern "C" fn in_child() {
        in_parent();
        fork::mark_as_child();
        thread::forget_in_child();
    }
    fork::on_fork(before, in_parent, in_child);
}

/// Lets the child of a `fork` be traced. It keeps its probes, and none is wanted. False if this is no such child.
///
/// Call it outside any event, before the child has a second thread. The parent's [`Tracer`](crate::Tracer)s
/// must be forgotten, and neither used nor dropped.
pub fn revive() -> bool {
    let is_child = sys::is_forked();
    if is_child {
        fork::mark_as_revived(|| {
            registry::forget_tracers();
            thread::vacate_all();
        });
    }
    is_child
}

/// Listens for `-p`, starts the permanent tracers, and serves the command that started the program, if one did.
/// Returns when it is known whether the program is to run. The caller must hold nothing that arming needs.
pub fn open_to_clients() -> Start {
    /// A program on the terminal has had the ^C itself, and may take a second one to mean "at once".
    const SECOND_INTERRUPT: Duration = Duration::from_secs(2);
    // A program that cannot be attached to runs all the same, and `-p` says so.
    let _ = control::listen();
    super::permanent::start_from_environment(super::permanent::to_stderr);
    control::serve_followers();
    control::serve_starter(Vec::new(), |disconnect| {
        if disconnect == Disconnect::Quit {
            sys::sleep(SECOND_INTERRUPT);
            sys::interrupt();
        }
    })
}

/// If the signal would end the program at once, lets the tracers' results leave first.
pub fn finish_before(signal: c_int) {
    signals::finish_before(signal, signals::Hooks { is_in_event: thread::is_in_event, finish: program_ends });
}

/// How many threads are in [`program_ends`].
static ENDING: AtomicU32 = AtomicU32::new(0);

/// The program is about to end: stops every tracer, and waits a little for their results to leave.
pub fn program_ends() {
    if sys::is_forked() {
        return;
    }
    ENDING.fetch_add(1, Relaxed);
    host::current().flush();
    let tracers = registry::tracers();
    // Disarming may go wrong in a VM that is half shut down, and would fail any tracer that had yet to stop.
    tracers.iter().for_each(|tracer| tracer.close(Stopped::TargetExit));
    tracers.iter().for_each(|tracer| tracer.keeper.unpark());
    // Long enough for a backend that is stuck to be given up on, and named.
    let deadline = Instant::now() + crate::backend::monitor::TIMEOUT + Duration::from_secs(2);
    tracers.iter().for_each(|tracer| tracer.await_results(deadline));
    if Instant::now() < deadline {
        control::announce_exit();
    }
    control::await_sent();
    signals::die_if_signalled();
    ENDING.fetch_sub(1, Relaxed);
}

/// Whether the program is waiting to end, so that none of its own code can be relied on to run.
pub fn is_ending() -> bool {
    ENDING.load(Relaxed) > 0
}
