//! Clients that trace this program's future children too, as `-p` does.
//!
//! Such a client listens under an abstract name, and says which. The child of a `fork` has a copy of those names. It
//! connects to each before it runs on, so that none of its events is missed.

use super::connection::Connection;
use super::{LEASE, Socket};
use crate::sys::{self, lock, socket};
use std::io;
use std::sync::Mutex;

/// The child of a `fork` only tries the lock, since a thread that is gone may have held it.
static NAMES: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// A client's name is known to children for as long as this lives.
pub(super) struct Follower(String);

fn with_names<T>(work: impl FnOnce(&mut Vec<String>) -> T) -> Option<T> {
    static TURN: sys::PerProcess<Mutex<()>> = sys::PerProcess::new();
    let _turn = lock(&TURN);
    NAMES.try_lock().ok().map(|mut names| work(&mut names))
}

impl Follower {
    pub fn new(name: String) -> Self {
        with_names(|names| names.push(name.clone()));
        Self(name)
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        with_names(|names| names.retain(|name| *name != self.0));
    }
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
