//! The socket by which `-p` reaches a program that has tracetap loaded.
//!
//! It has an abstract name, so that no file is left behind however the program ends, and a private
//! `/tmp` does not hide it. Such a name has no permissions, so each end asks the kernel who the other is.

use super::Connection;
use super::LEASE;
use super::serve;
use crate::sys;
use crate::sys::socket;
use crate::sys::socket::Socket;
use crate::sys::socket::is_from_owner;
use crossbeam_channel::Sender;
use crossbeam_channel::bounded;
use std::io;
use std::os::unix::net::UnixListener;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::time::Duration;

const PREFIX: &str = "tracetap-control-";
/// How long to rest after a failure to accept, and after how many in a row to stop listening.
const RETRY: Duration = Duration::from_millis(200);
const MAX_FAILURES: u32 = 300;

/// Lets this program's owner, and root, attach with `-p`. Its threads sleep until one does. Call it
/// once the host is installed; a second call does nothing.
pub fn listen() -> io::Result<()> {
    static LISTENING: sys::PerProcess<OnceLock<Result<(), io::ErrorKind>>> = sys::PerProcess::new();
    Ok((*LISTENING.get_or_init(|| start().map_err(|error| error.kind())))?)
}

/// An isolated thread has the socket. A thread that it started would be isolated too, so another starts those
/// that serve.
fn start() -> io::Result<()> {
    let ((admitted, clients), (bound, is_bound)) = (bounded(0), bounded(1));
    sys::spawn("tracetap-listen", move || {
        for connection in clients {
            let _ = sys::spawn("tracetap-serve", move || serve(connection, &[], |_| {}));
        }
    })?;
    sys::spawn_isolated("tracetap-listen", move || match socket::bind(PREFIX) {
        Ok(listener) => {
            let _ = bound.send(Ok(()));
            accept(&listener, &admitted);
        }
        Err(error) => _ = bound.send(Err(error)),
    })?;
    is_bound.recv().map_err(io::Error::other)?
}

fn accept(listener: &Socket<UnixListener>, admitted: &Sender<Connection>) {
    let mut failures = 0;
    while let Some(listener) = listener.get().ok().filter(|_| failures < MAX_FAILURES) {
        let Ok((stream, _)) = listener.accept() else {
            failures += 1;
            sys::sleep(RETRY);
            continue;
        };
        failures = 0;
        if is_from_owner(&stream) && stream.set_read_timeout(Some(LEASE)).is_ok() {
            let _ =
                Socket::new(stream).and_then(Connection::open).map(|connection| admitted.send(connection));
        }
    }
}

/// Connects to a process that listens; `None` if it does not.
pub fn reach(pid: i32) -> io::Result<Option<UnixStream>> {
    socket::connect(PREFIX, pid)
}
