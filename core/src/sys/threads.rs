//! The threads of this process, by the kernel's numbers for them.

use rustix::thread::MembarrierCommand;
use std::fs;
use std::io;
use std::mem;
use std::path::Path;

/// The calling thread's number.
pub fn thread_id() -> u32 {
    rustix::thread::gettid().as_raw_nonzero().get() as u32
}

/// Has the kernel put a full barrier in each of the process's threads. False if it refuses.
///
/// The process must first be registered, which takes some 20 ms. Under gVisor a forked child must be too.
pub fn membarrier() -> bool {
    let ask = |command| rustix::thread::membarrier(command).is_ok();
    ask(MembarrierCommand::PrivateExpedited)
        || ask(MembarrierCommand::RegisterPrivateExpedited) && ask(MembarrierCommand::PrivateExpedited)
}

/// False if that cannot be told, so that state which is kept for the thread is not lost.
pub fn thread_has_ended(thread: u64) -> bool {
    Path::new(&format!("/proc/self/task/{thread}")).try_exists().is_ok_and(|exists| !exists)
}

/// The nanoseconds that a thread has spent on a processor. It fails if the thread has ended.
pub fn cpu_time(thread: u64) -> io::Result<u64> {
    // SAFETY: a zeroed time is valid, and outlives the call.
    unsafe {
        let mut time: libc::timespec = mem::zeroed();
        if libc::clock_gettime(cpu_clock(thread), &mut time) != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
}

/// The clock that [`cpu_time`] reads, as Linux numbers it.
pub fn cpu_clock(thread: u64) -> libc::clockid_t {
    !(thread as libc::clockid_t) << 3 | 6
}

/// Whether a thread is on a processor, or waiting for one. It opens a file, so call it on an isolated thread.
pub fn is_runnable(thread: u64) -> io::Result<bool> {
    // The state is the letter after the thread's name, which is in brackets.
    let status = fs::read(format!("/proc/self/task/{thread}/stat"))?;
    Ok(status.rsplit(|byte| *byte == b')').next().is_some_and(|rest| rest.starts_with(b" R")))
}

/// The nanoseconds that all the process's threads have spent on processors, those that have ended too.
pub fn process_cpu_time() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
