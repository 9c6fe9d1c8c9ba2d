//! The socket by which `-p` reaches a program that has tracetap loaded.
//!
//! It has an abstract name, so that no file is left behind however the program ends, and a private
//! `/tmp` does not hide it. Such a name has no permissions, so each end asks the kernel who the other is.

use super::socket::{Socket, is_from_owner, peer};
use super::{LEASE, serve};
use crate::os;
use std::hash::{BuildHasher, RandomState};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::OnceLock;
use std::time::Duration;
use std::{fs, io, thread};

const PREFIX: &str = "tracetap-control-";
/// How long to rest when the program has run out of descriptors.
const RETRY: Duration = Duration::from_millis(200);

/// Lets this program's owner, and root, attach with `-p`. Its thread sleeps until one does. Call it
/// once the host is installed; a second call does nothing.
pub fn listen() -> io::Result<()> {
    static LISTENING: os::PerProcess<OnceLock<Result<(), io::ErrorKind>>> = os::PerProcess::new();
    let open = || {
        // Nobody can take a name beforehand that they cannot guess.
        let name = format!("{PREFIX}{}-{:x}", std::process::id(), RandomState::new().hash_one(0));
        let listener = Socket::new(UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?)?;
        os::spawn("tracetap-listen", move || {
            while let Ok(listener) = listener.get() {
                listener.accept().map_or_else(|_| thread::sleep(RETRY), |(stream, _)| admit(stream));
            }
        })
    };
    Ok((*LISTENING.get_or_init(|| open().map(drop).map_err(|error| error.kind())))?)
}

fn admit(stream: UnixStream) {
    if is_from_owner(&stream) && stream.set_read_timeout(Some(LEASE)).is_ok() {
        let _ = os::spawn("tracetap-serve", move || serve(stream, &[], |_| {}));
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
