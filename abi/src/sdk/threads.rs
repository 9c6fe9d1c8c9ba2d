//! Threads that can live in somebody else's program.
//!
//! A daemon may close every descriptor and then open others, so a number that a backend keeps can come to mean
//! one of the program's files. An *isolated* thread has a table of descriptors of its own, which the program can
//! neither see nor close, and which a forked child does not inherit. The threads that it starts share that table.
//!
//! A descriptor means something only in the table where it was opened. So open, use and close each within
//! isolated threads, and pass only data in and out. `stdout` and `stderr` lead nowhere in such a thread.

use std::cell::Cell;
use std::ffi::{c_int, c_long, c_uint};
use std::fs::{self, File};
use std::mem::{self, ManuallyDrop};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::{Condvar, Mutex};
use std::thread::{self, Builder, JoinHandle};
use std::time::Duration;
use std::{io, panic, ptr};

/// Giving a size also keeps the standard library from reading one from the program's environment.
const STACK_BYTES: usize = 2 << 20;

const SIG_SETMASK: c_int = 2;
const SYS_CLOSE_RANGE: c_long = 436;
const CLOSE_RANGE_UNSHARE: c_uint = 2;
const CLONE_FILES: c_int = 0x400;

type SignalSet = [u64; 16];

unsafe extern "C" {
    fn pthread_sigmask(how: c_int, set: *const SignalSet, old: *mut SignalSet) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
    fn unshare(flags: c_int) -> c_int;
    fn close(descriptor: c_int) -> c_int;
}

thread_local!(static IS_ISOLATED: Cell<bool> = const { Cell::new(false) });

/// A thread inherits the signal mask of the one that starts it.
fn start<T>(name: &str, spawn: impl FnOnce(Builder) -> T) -> T {
    let mut old = [0; 16];
    // SAFETY: both sets are as large as the C library's, and outlive the call.
    unsafe { pthread_sigmask(SIG_SETMASK, &[u64::MAX; 16], &mut old) };
    let thread = spawn(Builder::new().name(name.into()).stack_size(STACK_BYTES));
    // SAFETY: as above.
    unsafe { pthread_sigmask(SIG_SETMASK, &old, ptr::null_mut()) };
    thread
}

/// Starts a thread that takes none of the program's signals, nor do the threads that it starts. A write to a
/// closed pipe, or past a limit of file size, is then an error and not the program's death.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    start(name, |builder| builder.spawn(work))
}

/// [Starts](spawn) an isolated thread.
pub fn spawn_isolated<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    spawn(name, || {
        isolate();
        work()
    })
}

/// Does some work, such as reading a file, on an isolated thread, and waits for it.
pub fn isolated<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let work = || {
            isolate();
            work()
        };
        let thread = start("tracetap-io", |builder| builder.spawn_scoped(scope, work))?;
        thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
    })
}

/// Sleeps. The standard library's way panics if a sandbox refuses its system call; this needs only `futex`, without
/// which no thread can run.
pub fn sleep(time: Duration) {
    let (lock, never) = (Mutex::new(()), Condvar::new());
    let _ = lock.lock().map(|held| never.wait_timeout_while(held, time, |()| true).is_ok());
}

/// Gives this thread an empty table. If the kernel refuses, the thread goes on sharing the program's.
fn isolate() {
    // SAFETY: it takes no pointer. It closes descriptors only in a new table, which has no other user.
    let is_emptied = unsafe { syscall(SYS_CLOSE_RANGE, 0 as c_uint, c_uint::MAX, CLOSE_RANGE_UNSHARE) } == 0;
    if is_emptied || unshare_and_close() {
        IS_ISOLATED.set(true);
        // The message of a panic goes to number 2, which must not be a trace file by then.
        (0..3).for_each(|_| mem::forget(io::pipe().map(|(unwritable, _)| unwritable)));
    }
}

/// Before Linux 5.9. The copies would keep the program's pipes and sockets open after it had closed them.
fn unshare_and_close() -> bool {
    const OWN: &str = "/proc/thread-self/fd";
    // SAFETY: it takes no pointer.
    if fs::metadata(OWN).is_err() || unsafe { unshare(CLONE_FILES) } != 0 {
        return false;
    }
    // SAFETY: the table is this thread's alone, and holds nothing that the thread has opened.
    let close = |number| _ = unsafe { close(number) };
    // The table may be full, and listing it takes a place.
    close(0);
    let number = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
    let copies: Vec<_> = fs::read_dir(OWN).into_iter().flatten().flatten().filter_map(number).collect();
    copies.into_iter().for_each(close);
    true
}

/// A descriptor that an isolated thread keeps open.
///
/// A sandbox may refuse to isolate a thread. Then each use first makes sure that the number still means the
/// same file, and a number that does not is neither used nor closed.
pub struct Guarded<T: AsRawFd> {
    inner: ManuallyDrop<T>,
    /// `None` in a table of our own, where nothing need be checked.
    identity: Option<Identity>,
}

/// A file's device and inode.
pub type Identity = (u64, u64);

/// What a number means at present. It may be called in the child of a `fork`.
pub fn identify(number: RawFd) -> io::Result<Identity> {
    // SAFETY: the file is only asked for its status, which any number allows, and is not closed.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(number) });
    file.metadata().map(|status| (status.dev(), status.ino()))
}

impl<T: AsRawFd + From<OwnedFd> + Into<OwnedFd>> Guarded<T> {
    /// Takes a descriptor that this thread has just opened.
    pub fn new(inner: T) -> io::Result<Self> {
        if IS_ISOLATED.get() {
            return Ok(Self { inner: ManuallyDrop::new(inner), identity: None });
        }
        // In the place of a closed standard stream, it would get what the program prints.
        let inner = if inner.as_raw_fd() < 3 { T::from(inner.into().try_clone()?) } else { inner };
        Ok(Self { identity: Some(identify(inner.as_raw_fd())?), inner: ManuallyDrop::new(inner) })
    }
}

impl<T: AsRawFd> Guarded<T> {
    /// The descriptor, unless the program has closed it.
    pub fn get(&self) -> io::Result<&T> {
        match self.identity {
            Some(ours) if identify(self.inner.as_raw_fd()).ok() != Some(ours) => {
                Err(io::Error::other("the program has closed its descriptor"))
            }
            _ => Ok(&self.inner),
        }
    }

    /// Its number and its file, if it is in the program's table.
    pub fn shared(&self) -> Option<(RawFd, Identity)> {
        Some((self.inner.as_raw_fd(), self.identity?))
    }
}

impl<T: AsRawFd> Drop for Guarded<T> {
    fn drop(&mut self) {
        if self.get().is_ok() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.inner) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;
    use std::sync::mpsc;

    unsafe extern "C" {
        fn dup2(old: c_int, new: c_int) -> c_int;
    }

    #[test]
    fn either_way_to_isolate_lets_go_of_the_program_s_descriptors() {
        for way in [isolate, || assert!(unshare_and_close())] {
            let (mut reader, writer) = io::pipe().unwrap();
            let ((ready, is_ready), (end, ended)) = (mpsc::channel(), mpsc::channel::<()>());
            spawn("test", move || (way(), ready.send(()), ended.recv())).unwrap();
            is_ready.recv().unwrap();
            (&writer).write_all(b"still open").unwrap();
            drop(writer);
            assert_eq!(reader.read_to_end(&mut Vec::new()).unwrap(), 10);
            drop(end);
        }
    }

    #[test]
    fn in_a_shared_table_a_number_that_the_program_has_reused_is_neither_used_nor_closed() {
        let ((ours, _), (theirs, _)) = (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
        let (number, socket) = (ours.as_raw_fd(), Guarded::new(ours).unwrap());
        // SAFETY: both are open, and the socket is made to survive this.
        unsafe { dup2(theirs.as_raw_fd(), number) };
        assert!(socket.get().is_err());
        drop(socket);
        assert_eq!(identify(number).unwrap(), identify(theirs.as_raw_fd()).unwrap());
    }
}
