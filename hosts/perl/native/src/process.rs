//! What the interpreters of a process share, and what becomes of that in the child of a `fork`.

use crate::calls::Counts;
use crate::interpreter::Remote;
use crate::subs::Subs;
use crate::user::Site;
use std::cell::Cell;
use std::collections::HashSet;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::Duration;
use tracetap_core::control::{self, Parting, Start};
use tracetap_core::host::{self, lock};
use tracetap_core::permanent;

/// A program on the terminal has had the ^C itself, and may take a second to mean "at once".
const SECOND_INTERRUPT: Duration = Duration::from_secs(2);

/// It is never held while the core is called, or Perl code runs.
static SHARED: LazyLock<Mutex<Shared>> = LazyLock::new(Mutex::default);

#[derive(Default)]
pub struct Shared {
    pub interpreters: Vec<Arc<Remote>>,
    /// The tasks of Coro's living coroutines, once it has been loaded.
    pub coroutines: Option<HashSet<u64>>,
    pub subs: Subs,
    pub counts: Counts,
    pub sites: Vec<&'static Site>,
    /// What the tracers want of every interpreter.
    pub attention: u32,
    pub has_ticker: bool,
    is_serving: bool,
}

pub fn shared() -> MutexGuard<'static, Shared> {
    lock(&SHARED)
}

/// Has a `fork` leave the shared state whole, and the child's one thread an errand. A child that
/// `system` makes never runs another op, so it costs no more than this.
pub fn watch_forks() {
    thread_local!(static HELD: Cell<Option<MutexGuard<'static, Shared>>> = const { Cell::new(None) });
    extern "C" fn before() {
        let _ = HELD.try_with(|held| held.set(Some(shared())));
    }
    extern "C" fn in_parent() {
        let _ = HELD.try_with(Cell::take);
    }
    extern "C" fn in_child() {
        let Ok(Some(mut shared)) = HELD.try_with(Cell::take) else { return };
        (shared.attention, shared.has_ticker, shared.is_serving) = (0, false, false);
        shared.interpreters.retain(|interpreter| interpreter.survives_fork());
    }
    // SAFETY: the core keeps this library from ever being unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Listens for `-p`, starts permanent tracers, and serves the command that started the program, if one did.
/// Returns when it is known whether the program is to run.
pub fn serve() -> Start {
    if std::mem::replace(&mut shared().is_serving, true) {
        return Start::Proceed;
    }
    // A program that cannot be attached to runs all the same, and `-p` says so.
    let _ = control::listen();
    permanent::start_from_environment(permanent::to_stderr);
    control::serve_starter(Vec::new(), |parting| {
        if parting == Parting::Quit {
            host::sleep(SECOND_INTERRUPT);
            // SAFETY: it takes no pointer.
            unsafe { libc::kill(libc::getpid(), libc::SIGINT) };
        }
    })
}

/// Makes the child of a `fork` a traced program of its own. It has begun, so it runs whatever is said.
pub fn revive() {
    if host::revive() {
        crate::host::rearm();
        serve();
    }
}
