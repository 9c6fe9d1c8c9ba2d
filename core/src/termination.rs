//! A signal that the program does not handle. `SIGTERM` is how a pool ends its workers, and their last
//! results would die with them.

#![allow(unsafe_code, reason = "the boundary with the C library")]

use crate::event::thread::is_in_event;
use crate::{host, os};
use rustix::thread::{Timespec, futex};
use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::SeqCst};
use std::time::Duration;
use std::{mem, process, ptr};

/// The longest that the program outlives the signal.
const RESPITE: Duration = Duration::from_secs(2);

/// The process in which a thread waits for the signal.
static WATCHED: AtomicU32 = AtomicU32::new(0);
/// The process that has had the signal, or 0.
static DOOMED: AtomicU32 = AtomicU32::new(0);
static SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Every other thread may be blocking the signal: ours do, and so does one that is in its handler.
fn die(signal: c_int) {
    // SAFETY: a zeroed set is valid and outlives the calls, each of which may be made in a handler.
    unsafe {
        let mut only = mem::zeroed();
        libc::sigaddset(&mut only, signal);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, ptr::null_mut());
        libc::kill(libc::getpid(), signal);
    }
}

fn action(signal: c_int) -> libc::sigaction {
    // SAFETY: a zeroed action is valid and outlives the call, which may be made in a handler.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

/// The thread goes no further, as if the signal had killed it; unless it is within an event, which the
/// keepers wait for. It may hold a lock that they need, such as the loader's, so after a while it runs on,
/// as if the signal had been slow to come.
extern "C" fn on_signal(signal: c_int) {
    // A handler that the program has set since may pass the signal on to the one that it replaced.
    if action(signal).sa_sigaction != on_signal as *const () as usize {
        return;
    }
    let pid = process::id();
    if WATCHED.load(SeqCst) != pid {
        return die(signal);
    }
    SIGNAL.store(signal, SeqCst);
    DOOMED.store(pid, SeqCst);
    let _ = futex::wake(&DOOMED, futex::Flags::PRIVATE, 1);
    if !is_in_event(os::thread_id()) {
        let respite = Timespec { tv_sec: 0, tv_nsec: (RESPITE / 4).as_nanos() as _ };
        let _ = rustix::thread::nanosleep(&respite);
    }
}

fn await_signal() {
    while let doomed = DOOMED.load(SeqCst)
        && doomed != process::id()
    {
        let _ = futex::wait(&DOOMED, futex::Flags::PRIVATE, doomed, None);
    }
    if os::spawn("tracetap-end", host::program_ends).is_ok() {
        os::sleep(RESPITE);
    }
    conclude();
}

/// If the signal would end the program at once, lets the tracers' results leave first. The program still
/// dies of the signal, and a handler that it sets later replaces this one.
pub fn finish_before(signal: c_int) {
    let (ours, mut action) = (on_signal as *const () as usize, action(signal));
    let is_unhandled = |action: &libc::sigaction| [libc::SIG_DFL, ours].contains(&action.sa_sigaction);
    // The first process of a container is not ended by a signal that it does not handle.
    if !is_unhandled(&action) || process::id() == 1 {
        return;
    }
    if WATCHED.load(SeqCst) == process::id() || os::spawn("tracetap-term", await_signal).is_ok() {
        WATCHED.store(process::id(), SeqCst);
        (action.sa_sigaction, action.sa_flags) = (ours, libc::SA_RESTART);
        let mut replaced = action;
        // SAFETY: the actions outlive the calls, and the handler is never unloaded.
        unsafe {
            libc::sigaction(signal, &action, &mut replaced);
            // The program runs meanwhile, and may just have set a handler of its own.
            if !is_unhandled(&replaced) {
                libc::sigaction(signal, &replaced, ptr::null_mut());
            }
        }
    }
}

/// The results have left: a program that has had the signal dies of it now, however it was ending.
pub(crate) fn conclude() {
    if DOOMED.load(SeqCst) == process::id() {
        die(SIGNAL.load(SeqCst));
    }
}
