//! Clients that trace this program's future children too, as `-p` does.
//!
//! Such a client listens under an abstract name, and says which. The child of a `fork` has a copy of those names. It
//! connects to each before it runs on, so that none of its events is missed.

use super::connection::{Connection, QueuedReport};
use super::{FOLLOWER_TIMEOUT, LEASE, Report, Socket};
use crate::sys::{self, lock, socket};
use crossbeam_channel::Sender;
use std::collections::HashMap;
use std::io;
use std::sync::Mutex;
use std::time::Instant;

/// The child of a `fork` only tries the lock, since a thread that is gone may have held it.
static NAMES: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// A child has none of its parent's.
static CLIENTS: sys::PerProcess<Mutex<Clients>> = sys::PerProcess::new();

#[derive(Default)]
struct Clients {
    by_name: HashMap<String, Sender<QueuedReport>>,
    /// When the program was last about to end. It has not if, say, its `exec` failed.
    exit: Option<Instant>,
}

fn say_exiting(reports: &Sender<QueuedReport>) {
    let _ = reports.send(QueuedReport::new(Report::Exiting, None));
}

/// A client's name is known to children for as long as this lives.
pub(super) struct Follower(String);

fn with_names<T>(work: impl FnOnce(&mut Vec<String>) -> T) -> Option<T> {
    static TURN: sys::PerProcess<Mutex<()>> = sys::PerProcess::new();
    let _turn = lock(&TURN);
    NAMES.try_lock().ok().map(|mut names| work(&mut names))
}

impl Follower {
    pub fn new(name: String, reports: Sender<QueuedReport>) -> Self {
        let mut clients = lock(&CLIENTS);
        if clients.exit.is_some_and(|exit| exit.elapsed() < FOLLOWER_TIMEOUT) {
            say_exiting(&reports);
        }
        clients.by_name.insert(name.clone(), reports);
        with_names(|names| names.push(name.clone()));
        Self(name)
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        lock(&CLIENTS).by_name.remove(&self.0);
        with_names(|names| names.retain(|name| *name != self.0));
    }
}

/// A child may end at any step of an attach. This tells its clients that nothing of theirs is lost by that.
pub(crate) fn announce_exit() {
    let mut clients = lock(&CLIENTS);
    clients.exit = Some(Instant::now());
    clients.by_name.values().for_each(say_exiting);
}

/// In a revived child: whether its parent had any such client.
pub fn has_followers() -> bool {
    with_names(|names| !names.is_empty()) == Some(true)
}

/// In a revived child: connects to each that its parent had. They will say again if they follow this one.
pub(super) fn connect() -> Vec<Connection> {
    let open = |name: String| {
        let stream = socket::connect_to(&name)?;
        socket::is_from_owner(&stream).then_some(()).ok_or(io::ErrorKind::PermissionDenied)?;
        stream.set_read_timeout(Some(LEASE))?;
        Connection::open(Socket::new(stream)?)
    };
    let names = with_names(std::mem::take).unwrap_or_default();
    names.into_iter().filter_map(|name| sys::isolated(|| open(name)).ok()).collect()
}
