//! The socket by which `-p` reaches a program that has tracetap loaded.
//!
//! It has an abstract name, so that no file is left behind however the program ends, and a private
//! `/tmp` does not hide it. Such a name has no permissions, so each end asks the kernel who the other is.

use super::socket::{Socket, is_from_owner, peer};
use super::{Connection, LEASE, serve};
use crate::os;
use crossbeam_channel::{Sender, bounded};
use std::hash::{BuildHasher, RandomState};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::OnceLock;
use std::time::Duration;
use std::{fs, io};

const PREFIX: &str = "tracetap-control-";
/// How long to rest after a failure to accept, and after how many in a row to stop listening.
const RETRY: Duration = Duration::from_millis(200);
const MOST_FAILURES: u32 = 300;

/// Lets this program's owner, and root, attach with `-p`. Its threads sleep until one does. Call it
/// once the host is installed; a second call does nothing.
pub fn listen() -> io::Result<()> {
    static LISTENING: os::PerProcess<OnceLock<Result<(), io::ErrorKind>>> = os::PerProcess::new();
    Ok((*LISTENING.get_or_init(|| start().map_err(|error| error.kind())))?)
}

/// An isolated thread has the socket. A thread that it started would be isolated too, so another starts those
/// that serve.
fn start() -> io::Result<()> {
    let ((admitted, clients), (bound, is_bound)) = (bounded(0), bounded(1));
    os::spawn("tracetap-listen", move || {
        for connection in clients {
            let _ = os::spawn("tracetap-serve", move || serve(connection, &[], |_| {}));
        }
    })?;
    os::spawn_isolated("tracetap-listen", move || match bind() {
        Ok(listener) => {
            let _ = bound.send(Ok(()));
            accept(&listener, &admitted);
        }
        Err(error) => _ = bound.send(Err(error)),
    })?;
    is_bound.recv().map_err(io::Error::other)?
}

fn bind() -> io::Result<Socket<UnixListener>> {
    // Nobody can take a name beforehand that they cannot guess.
    let name = format!("{PREFIX}{}-{:x}", std::process::id(), RandomState::new().hash_one(0));
    Socket::new(UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?)
}

fn accept(listener: &Socket<UnixListener>, admitted: &Sender<Connection>) {
    let mut failures = 0;
    while let Some(listener) = listener.get().ok().filter(|_| failures < MOST_FAILURES) {
        let Ok((stream, _)) = listener.accept() else {
            failures += 1;
            os::sleep(RETRY);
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
    let status = fs::read(format!("/proc/{pid}/status"))?;
    let status = String::from_utf8_lossy(&status);
    // In a container it knows itself by another number.
    let own_pid = status.lines().find_map(|line| line.strip_prefix("NSpid:")?.split_whitespace().last());
    let prefix = format!("{PREFIX}{}-", own_pid.map_or(pid.to_string(), String::from));
    let sockets = fs::read(format!("/proc/{pid}/net/unix"))?;
    let sockets = String::from_utf8_lossy(&sockets);
    let names = sockets.lines().filter_map(|line| line.rsplit_once(" @")).map(|(_, name)| name);
    let connect = |name| UnixStream::connect_addr(&SocketAddr::from_abstract_name(name).ok()?).ok();
    let mut streams = names.filter(|name| name.starts_with(&prefix)).filter_map(connect);
    Ok(streams.find(|stream| peer(stream).is_ok_and(|peer| peer.pid == pid)))
}
