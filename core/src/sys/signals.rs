//! A signal that the program does not handle. `SIGTERM` is how a pool ends its workers, and their last
//! results would die with them.

use crate::sys;
use once_cell::race::OnceBox;
use rustix::thread::Timespec;
use rustix::thread::futex;
use std::ffi::c_int;
use std::mem;
use std::process;
use std::ptr;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// The longest that the program outlives the signal.
const MAX_DELAY: Duration = Duration::from_secs(2);

/// The process in which a thread waits for the signal.
static WATCHED: AtomicU32 = AtomicU32::new(0);
/// The process that has had the signal, or 0.
static SIGNALLED: AtomicU32 = AtomicU32::new(0);
static SIGNAL: AtomicI32 = AtomicI32::new(0);
static HOOKS: OnceBox<Hooks> = OnceBox::new();

pub const INTERRUPT: c_int = libc::SIGINT;
pub const TERMINATE: c_int = libc::SIGTERM;

/// What is asked of the rest of the core when the signal comes.
pub struct Hooks {
    /// Whether the thread with this number is handling an event. It is called in the signal's handler.
    pub is_in_event: fn(u32) -> bool,
    /// Stops the tracers, and waits for their results to leave.
    pub finish: fn(),
}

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
    SIGNALLED.store(pid, SeqCst);
    let _ = futex::wake(&SIGNALLED, futex::Flags::PRIVATE, 1);
    if !HOOKS.get().is_some_and(|hooks| (hooks.is_in_event)(sys::thread_id())) {
        let delay = Timespec { tv_sec: 0, tv_nsec: (MAX_DELAY / 4).as_nanos() as _ };
        let _ = rustix::thread::nanosleep(&delay);
    }
}

fn await_signal() {
    while let signalled = SIGNALLED.load(SeqCst)
        && signalled != process::id()
    {
        let _ = futex::wait(&SIGNALLED, futex::Flags::PRIVATE, signalled, None);
    }
    if HOOKS.get().is_some_and(|hooks| sys::spawn("tracetap-end", hooks.finish).is_ok()) {
        sys::sleep(MAX_DELAY);
    }
    die_if_signalled();
}

/// If the signal would end the program at once, lets the tracers' results leave first. The program still
/// dies of the signal, and a handler that it sets later replaces this one.
pub fn finish_before(signal: c_int, hooks: Hooks) {
    HOOKS.get_or_init(|| Box::new(hooks));
    let (ours, mut action) = (on_signal as *const () as usize, action(signal));
    let is_unhandled = |action: &libc::sigaction| [libc::SIG_DFL, ours].contains(&action.sa_sigaction);
    // The first process of a container is not ended by a signal that it does not handle.
    if !is_unhandled(&action) || process::id() == 1 {
        return;
    }
    if WATCHED.load(SeqCst) == process::id() || sys::spawn("tracetap-term", await_signal).is_ok() {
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
pub(crate) fn die_if_signalled() {
    if SIGNALLED.load(SeqCst) == process::id() {
        die(SIGNAL.load(SeqCst));
    }
}
