//! A socket of ours, which an [isolated](tracetap_abi::threads) thread has opened.
//!
//! Where the kernel will not isolate a thread, the socket is among the program's descriptors. The child of a
//! `fork` then closes it, or the other end would not learn of this program's death for as long as any child lived.

use super::fork::Lazy;
use std::ffi::c_int;
use std::fs;
use std::hash::BuildHasher;
use std::hash::RandomState;
use std::io;
use std::mem;
use std::os::fd::AsRawFd;
use std::os::fd::OwnedFd;
use std::os::fd::RawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;
use std::os::unix::net::UnixListener;
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use tracetap_abi::threads::Guarded;
use tracetap_abi::threads::Identity;
use tracetap_abi::threads::identify;

/// The [`mark`] of each socket that is in the program's table, or 0.
static SHARED: [AtomicU64; 128] = [const { AtomicU64::new(0) }; 128];

pub struct Socket<S: AsRawFd>(Guarded<S>);

/// A socket's inode, above its descriptor.
fn mark((number, (_, inode)): (RawFd, Identity)) -> u64 {
    inode << 32 | number as u64
}

/// The threads that own the sockets do not exist in the child, so nothing closes them twice.
extern "C" fn in_child() {
    for ours in SHARED.iter().map(|place| place.swap(0, SeqCst)).filter(|ours| *ours != 0) {
        let number = ours as RawFd;
        if identify(number).is_ok_and(|identity| mark((number, identity)) == ours) {
            // SAFETY: it is open and ours, and `close` may be called after a `fork`.
            unsafe { libc::close(number) };
        }
    }
}

fn watch_forks() -> c_int {
    // SAFETY: the library that holds the handler is never unloaded, and running it twice does no harm.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) }
}

impl<S: AsRawFd + From<OwnedFd> + Into<OwnedFd>> Socket<S> {
    pub fn new(socket: S) -> io::Result<Self> {
        static WATCHES_FORKS: Lazy<c_int> = Lazy::new(watch_forks);
        let socket = Guarded::new(socket)?;
        if let Some(ours) = socket.shared().map(mark) {
            let _ = *WATCHES_FORKS;
            SHARED.iter().any(|place| place.compare_exchange(0, ours, SeqCst, SeqCst).is_ok());
        }
        Ok(Self(socket))
    }

    pub fn get(&self) -> io::Result<&S> {
        self.0.get()
    }
}

impl<S: AsRawFd> Drop for Socket<S> {
    fn drop(&mut self) {
        if let Some(ours) = self.0.shared().map(mark) {
            SHARED.iter().any(|place| place.compare_exchange(ours, 0, SeqCst, SeqCst).is_ok());
        }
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

/// The process at the other end.
pub fn peer_pid(stream: &UnixStream) -> io::Result<i32> {
    peer(stream).map(|peer| peer.pid)
}

pub fn connect_to(abstract_name: &str) -> io::Result<UnixStream> {
    UnixStream::connect_addr(&SocketAddr::from_abstract_name(abstract_name)?)
}

/// Whether the other end is this program's user, or root.
pub fn is_from_owner(stream: &UnixStream) -> bool {
    // SAFETY: it has no conditions.
    let owner = unsafe { libc::geteuid() };
    peer(stream).is_ok_and(|peer| [0, owner].contains(&peer.uid))
}

/// Listens under an abstract name: the prefix, the process's id, and a random part.
pub fn bind(prefix: &str) -> io::Result<Socket<UnixListener>> {
    // Nobody can take a name beforehand that they cannot guess.
    let name = format!("{prefix}{}-{:x}", std::process::id(), RandomState::new().hash_one(0));
    Socket::new(UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?)
}

/// Connects to the socket that a process has [bound](bind); `None` if it has none.
pub fn connect(prefix: &str, pid: i32) -> io::Result<Option<UnixStream>> {
    let status = fs::read(format!("/proc/{pid}/status"))?;
    let status = String::from_utf8_lossy(&status);
    // In a container it knows itself by another number.
    let own_pid = status.lines().find_map(|line| line.strip_prefix("NSpid:")?.split_whitespace().last());
    let prefix = format!("{prefix}{}-", own_pid.map_or(pid.to_string(), String::from));
    let sockets = fs::read(format!("/proc/{pid}/net/unix"))?;
    let sockets = String::from_utf8_lossy(&sockets);
    let names = sockets.lines().filter_map(|line| line.rsplit_once(" @")).map(|(_, name)| name);
    let mut streams = names.filter(|name| name.starts_with(&prefix)).flat_map(connect_to);
    Ok(streams.find(|stream| peer(stream).is_ok_and(|peer| peer.pid == pid)))
}
