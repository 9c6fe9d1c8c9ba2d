//! The socket by which `-p` reaches a program that has tracetap loaded.
//!
//! It has an abstract name, so that no file is left behind however the program ends, and a private
//! `/tmp` does not hide it. Such a name has no permissions, so each end asks the kernel who the other is.

#![allow(unsafe_code, reason = "the boundary with the C library")]

use super::{LEASE, serve};
use crate::os;
use std::hash::{BuildHasher, RandomState};
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Once, OnceLock};
use std::time::Duration;
use std::{fs, io, mem, thread};

const PREFIX: &str = "tracetap-control-";
const VACANT: i32 = -1;
/// How long to rest when the program has run out of descriptors.
const RETRY: Duration = Duration::from_millis(200);

static UNINHERITED: [AtomicI32; 128] = [const { AtomicI32::new(VACANT) }; 128];

/// A socket that the child of a `fork` lets go of. Otherwise the other end would not hear of this
/// program's death for as long as any child lived.
pub(super) struct Uninherited<S>(S, Option<&'static AtomicI32>);

impl<S: AsRawFd> Uninherited<S> {
    pub fn new(socket: S) -> Self {
        // The threads that own the sockets do not exist in the child, so nothing closes them twice.
        extern "C" fn in_child() {
            for socket in
                UNINHERITED.iter().map(|place| place.swap(VACANT, SeqCst)).filter(|fd| *fd != VACANT)
            {
                // SAFETY: it is open and ours, and `close` may be called after a `fork`.
                unsafe { libc::close(socket) };
            }
        }
        static ONCE: Once = Once::new();
        // SAFETY: the library that holds the handler is never unloaded.
        ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        let fd = socket.as_raw_fd();
        Self(
            socket,
            UNINHERITED.iter().find(|place| place.compare_exchange(VACANT, fd, SeqCst, SeqCst).is_ok()),
        )
    }
}

impl<S> Deref for Uninherited<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.0
    }
}

impl<S> Drop for Uninherited<S> {
    fn drop(&mut self) {
        self.1.inspect(|place| place.store(VACANT, SeqCst));
    }
}

fn peer(stream: &UnixStream) -> io::Result<libc::ucred> {
    let mut length = size_of::<libc::ucred>() as libc::socklen_t;
    // SAFETY: a zeroed record is valid, and it and its length outlive the call.
    unsafe {
        let mut peer: libc::ucred = mem::zeroed();
        let place = (&raw mut peer).cast();
        match libc::getsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut length) {
            0 => Ok(peer),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Lets this program's owner, and root, attach with `-p`. Its thread sleeps until one does. Call it
/// once the host is installed; a second call does nothing.
pub fn listen() -> io::Result<()> {
    static LISTENING: OnceLock<Result<(), io::ErrorKind>> = OnceLock::new();
    let open = || {
        // Nobody can take a name beforehand that they cannot guess.
        let name = format!("{PREFIX}{}-{:x}", std::process::id(), RandomState::new().hash_one(0));
        let listener = Uninherited::new(UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?);
        os::spawn("tracetap-listen", move || {
            listener.incoming().for_each(|stream| stream.map_or_else(|_| thread::sleep(RETRY), admit))
        })
    };
    Ok((*LISTENING.get_or_init(|| open().map(drop).map_err(|error| error.kind())))?)
}

fn admit(stream: UnixStream) {
    // SAFETY: it has no conditions.
    let owner = unsafe { libc::geteuid() };
    if peer(&stream).is_ok_and(|peer| [0, owner].contains(&peer.uid))
        && stream.set_read_timeout(Some(LEASE)).is_ok()
    {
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
