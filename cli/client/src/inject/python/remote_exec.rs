//! Asks Python 3.14 to run a script, by the protocol that `sys.remote_exec` speaks (PEP 768).
//!
//! That function would need a Python of the target's version to run it, and asks only the main thread,
//! which in a server is often blocked for good. So if the main thread does not answer, each thread is asked.

#![allow(unsafe_code, reason = "the boundary with the C library")]

use super::runtime::Entry;
use super::runtime::Runtime;
use anyhow::Result;
use anyhow::ensure;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::thread;
use std::time::Duration;

/// The bit of a thread's eval breaker that makes it look for requests.
const PLEASE_STOP: u8 = 1 << 5;
/// How many milliseconds the main thread has to answer, and any thread to pause.
const TIMEOUT: u32 = 200;

fn soon(mut condition: impl FnMut() -> bool) -> bool {
    (0..TIMEOUT).any(|_| condition() || (thread::sleep(Duration::from_millis(1)), false).1)
}

/// Returns the address of the flag that stays set until the thread takes the request.
fn ask(runtime: &Runtime, thread: u64, script: &[u8]) -> Result<u64> {
    let request = runtime.place(thread, Entry::Request)?;
    let (is_pending, breaker) =
        (runtime.place(request, Entry::IsPending)?, runtime.place(thread, Entry::EvalBreaker)?);
    runtime.write(runtime.place(request, Entry::ScriptPath)?, script)?;
    runtime.write(is_pending, &1_i32.to_ne_bytes())?;
    let [bits] = runtime.read(breaker)?;
    runtime.write(breaker, &[bits | PLEASE_STOP])?;
    Ok(is_pending)
}

/// Pauses a thread for the length of some work, as a debugger would. An event loop that it was waiting in
/// then takes a turn. If it does not pause in time, it is let go when the calling thread ends.
fn while_paused(id: libc::pid_t, work: impl FnOnce()) {
    let (nothing, mut status) = (ptr::null_mut::<()>(), 0);
    // SAFETY: the only pointer is to the status, which outlives the call.
    unsafe {
        if libc::ptrace(libc::PTRACE_SEIZE, id, nothing, nothing) == 0
            && libc::ptrace(libc::PTRACE_INTERRUPT, id, nothing, nothing) == 0
            && soon(|| libc::waitpid(id, &mut status, libc::WNOHANG | libc::__WALL) == id)
            && libc::WIFSTOPPED(status)
        {
            work();
            // It may have stopped for a signal instead, which it must still get.
            let signal = if status >> 16 == 0 { libc::WSTOPSIG(status) } else { 0 };
            libc::ptrace(libc::PTRACE_DETACH, id, nothing, signal as usize);
        }
    }
}

pub fn request(runtime: &Runtime, script: &Path) -> Result<()> {
    let script = &[script.as_os_str().as_bytes(), b"\0"].concat();
    ensure!(script.len() as u64 <= runtime.entry(Entry::ScriptPathSize)?, "the path to tracetap is too long");
    let is_pending = ask(runtime, runtime.main_thread()?, script)?;
    if soon(|| runtime.read(is_pending).is_ok_and(|flag| flag == [0; 4])) {
        return Ok(());
    }
    // Any other thread may end and free its state, but not while it is paused.
    for state in runtime.threads()?.collect::<Vec<_>>() {
        let Ok(id @ 1..) = runtime.field(state, Entry::NativeId) else { continue };
        let is_still_its = || {
            runtime.threads().is_ok_and(|mut all| all.any(|other| other == state))
                && runtime.field(state, Entry::NativeId).is_ok_and(|its| its == id)
        };
        if runtime.has_thread(id) {
            let work = || _ = is_still_its().then(|| ask(runtime, state, script));
            thread::scope(|scope| _ = scope.spawn(|| while_paused(id as libc::pid_t, work)));
        }
    }
    Ok(())
}
