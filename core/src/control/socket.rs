//! A socket of ours among the program's own descriptors.
//!
//! A daemon may close every descriptor and open others, so each use first makes sure that the number
//! still means our socket. And the child of a `fork` lets go of it, or the other end would not hear of
//! this program's death for as long as any child lived.

#![allow(unsafe_code, reason = "the boundary with the C library")]

use std::io::{self, Read, Write};
use std::mem::{self, ManuallyDrop};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Each socket's [`identity`], or 0.
static OPEN: [AtomicU64; 128] = [const { AtomicU64::new(0) }; 128];

pub struct Socket<S: AsRawFd> {
    inner: ManuallyDrop<S>,
    identity: u64,
}

/// A socket's inode above its descriptor; 0 if that is no socket. It may be called after a `fork`.
fn identity(fd: RawFd) -> u64 {
    // SAFETY: a zeroed record is valid, and outlives the call, which takes any number.
    unsafe {
        let mut status: libc::stat = mem::zeroed();
        let is_socket = libc::fstat(fd, &mut status) == 0 && status.st_mode & libc::S_IFMT == libc::S_IFSOCK;
        if is_socket { status.st_ino << 32 | fd as u64 } else { 0 }
    }
}

/// The threads that own the sockets do not exist in the child, so nothing closes them twice.
extern "C" fn in_child() {
    for ours in OPEN.iter().map(|place| place.swap(0, SeqCst)) {
        if ours != 0 && identity(ours as RawFd) == ours {
            // SAFETY: it is open and ours, and `close` may be called after a `fork`.
            unsafe { libc::close(ours as RawFd) };
        }
    }
}

impl<S: AsRawFd + From<OwnedFd> + Into<OwnedFd>> Socket<S> {
    pub fn new(socket: S) -> io::Result<Self> {
        static ONCE: Once = Once::new();
        // SAFETY: the library that holds the handler is never unloaded.
        ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        // In the place of a closed standard stream, it would get what the program prints.
        let socket = if socket.as_raw_fd() < 3 { S::from(socket.into().try_clone()?) } else { socket };
        let identity = identity(socket.as_raw_fd());
        OPEN.iter().any(|place| place.compare_exchange(0, identity, SeqCst, SeqCst).is_ok());
        Ok(Self { inner: ManuallyDrop::new(socket), identity })
    }
}

impl<S: AsRawFd> Socket<S> {
    pub fn get(&self) -> io::Result<&S> {
        let is_ours = identity(self.inner.as_raw_fd()) == self.identity;
        if is_ours { Ok(&self.inner) } else { Err(io::ErrorKind::NotConnected.into()) }
    }
}

impl<S: AsRawFd> Drop for Socket<S> {
    fn drop(&mut self) {
        OPEN.iter().any(|place| place.compare_exchange(self.identity, 0, SeqCst, SeqCst).is_ok());
        if self.get().is_ok() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.inner) };
        }
    }
}

impl Read for &Socket<UnixStream> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.get()?.read(buffer)
    }
}

impl Write for &Socket<UnixStream> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.get()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn peer(stream: &UnixStream) -> io::Result<libc::ucred> {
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

/// Whether the other end is this program's user, or root.
pub fn is_from_owner(stream: &UnixStream) -> bool {
    // SAFETY: it has no conditions.
    let owner = unsafe { libc::geteuid() };
    peer(stream).is_ok_and(|peer| [0, owner].contains(&peer.uid))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_that_the_program_has_reused_is_neither_written_nor_closed() {
        let ((ours, _client), (theirs, mut their_peer)) =
            (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
        let (number, socket) = (ours.as_raw_fd(), Socket::new(ours).unwrap());
        // SAFETY: both are open, and the socket is made to survive this.
        unsafe { libc::dup2(theirs.as_raw_fd(), number) };
        assert!((&socket).write(b"ours").is_err());
        drop(socket);
        assert_ne!(identity(number), 0);
        their_peer.set_nonblocking(true).unwrap();
        assert!(their_peer.read(&mut [0]).is_err());
    }
}
