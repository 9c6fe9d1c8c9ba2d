//! The life of the process: its start under the command, and its forks.

use crate::calls::{Counts, counts};
use crate::interpreters::{Interpreters, registry};
use crate::subs::{Subs, subs};
use crate::user::{Site, sites};
use std::cell::Cell;
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracetap_host::control::Start;
use tracetap_host::{self as host, PerProcess};

type Guard<T> = MutexGuard<'static, T>;
type Locks = (Guard<Interpreters>, Guard<Subs>, Guard<Counts>, Guard<Vec<&'static Site>>);

/// Has a `fork` leave the host's state whole, and the child's one thread a request. A child that `system` makes
/// never runs another op, so it costs no more than this.
pub fn watch_forks() {
    thread_local!(static HELD: Cell<Option<Locks>> = const { Cell::new(None) });
    extern "C" fn before() {
        let _ = HELD.try_with(|held| held.set(Some((registry(), subs(), counts(), sites()))));
    }
    extern "C" fn in_parent() {
        let _ = HELD.try_with(Cell::take);
    }
    extern "C" fn in_child() {
        let Ok(Some((mut interpreters, ..))) = HELD.try_with(Cell::take) else { return };
        interpreters.attention = 0;
        interpreters.all.retain(|interpreter| interpreter.survives_fork());
    }
    host::on_fork(before, in_parent, in_child);
}

/// Opens the program to clients, the first time. Returns when it is known whether the program is to run.
pub fn serve() -> Start {
    static IS_SERVING: PerProcess<AtomicBool> = PerProcess::new();
    if IS_SERVING.swap(true, Relaxed) { Start::Proceed } else { host::open_to_clients() }
}

/// Makes the child of a `fork` a traced program of its own. It has begun, so it runs whatever is said.
pub fn revive() {
    if host::revive() {
        crate::host::rearm();
        serve();
    }
}
