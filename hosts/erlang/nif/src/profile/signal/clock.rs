//! The clocks that signal a scheduler each time that it has used so much CPU. Neither runs while its
//! thread sleeps, so no sleep is interrupted and an idle node pays nothing.

#![allow(unsafe_code, reason = "the boundary with the C library")]

use super::handler::SIGNAL;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;
use std::{fs, io, mem, ptr};
use tracetap_host::isolated;

const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;
const PERF_FLAG_FD_CLOEXEC: libc::c_ulong = 8;
const PERF_EVENT_IOC_ENABLE: u32 = 0x2400;
const PERF_EVENT_IOC_DISABLE: u32 = 0x2401;
const PERF_EVENT_IOC_PERIOD: u32 = 0x4008_2404;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Duty {
    Normal,
    DirtyCpu,
    DirtyIo,
}

#[derive(Clone, Copy)]
pub struct Scheduler {
    pub thread: libc::pid_t,
    pub duty: Duty,
}

impl Scheduler {
    /// Every scheduler, online or not. They are known by their names: `1_scheduler` on OTP 25, and later
    /// `erts_sched_1`. A thread that a NIF starts inherits such a name, but is listed after its owner.
    pub fn all() -> Vec<Self> {
        const NAMES: [(&str, &str, Duty); 3] = [
            ("_scheduler", "erts_sched_", Duty::Normal),
            ("_dirty_cpu", "erts_dcpus_", Duty::DirtyCpu),
            ("_dirty_io", "erts_dios_", Duty::DirtyIo),
        ];
        let scheduler = |entry: fs::DirEntry| {
            let name = fs::read_to_string(entry.path().join("comm")).ok()?;
            let unnumbered = name.trim_start_matches(|c: char| c.is_ascii_digit());
            let (.., duty) = NAMES
                .into_iter()
                .find(|(old, new, _)| unnumbered.starts_with(old) || name.starts_with(new))?;
            Some((name, Self { thread: entry.file_name().to_str()?.parse().ok()?, duty }))
        };
        let listed =
            isolated(|| Ok(fs::read_dir("/proc/self/task")?.flatten().filter_map(scheduler).collect()));
        let mut found = BTreeMap::new();
        for (name, scheduler) in listed.unwrap_or_else(|_| Vec::new()) {
            found.entry(name).or_insert(scheduler);
        }
        found.into_values().collect()
    }

    pub fn is_dirty(self) -> bool {
        self.duty != Duty::Normal
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// `perf_event_open`'s task clock. It keeps any rate, and passes over time in the kernel.
    Perf,
    /// A POSIX timer on the thread's CPU time. The kernel looks at it only at its own tick.
    Timer,
}

/// One thread's. It stops when it is dropped.
pub enum Clock {
    Perf(OwnedFd),
    Timer(libc::timer_t),
}

// SAFETY: a timer's handle is only a number, for any thread.
unsafe impl Send for Clock {}

/// The first version of `perf_event_attr`.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    period: u64,
    unused: [u64; 2],
    flags: u64,
    rest: [u64; 2],
}

fn check(result: impl Into<i64>) -> io::Result<i64> {
    Some(result.into()).filter(|result| *result >= 0).ok_or_else(io::Error::last_os_error)
}

impl Clock {
    /// It does not run until it is [set](Self::set).
    pub fn open(kind: Kind, thread: libc::pid_t) -> io::Result<Self> {
        if kind == Kind::Perf { Self::perf(thread) } else { Self::timer(thread) }
    }

    fn perf(thread: libc::pid_t) -> io::Result<Self> {
        const SOFTWARE: u32 = 1;
        const TASK_CLOCK: u64 = 1;
        const DISABLED: u64 = 1;
        const USER_ONLY: u64 = 0b110_0000;
        let (size, flags) = (size_of::<Attributes>() as u32, DISABLED | USER_ONLY);
        let attributes = Attributes {
            kind: SOFTWARE,
            size,
            config: TASK_CLOCK,
            period: 1 << 30,
            flags,
            ..Default::default()
        };
        // SAFETY: what is pointed to outlives the calls, and the descriptor is new.
        unsafe {
            let opened =
                libc::syscall(libc::SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
            let event = OwnedFd::from_raw_fd(check(opened)? as c_int);
            let mut limit: libc::rlimit = mem::zeroed();
            check(libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit))?;
            if opened as u64 > limit.rlim_cur / 4 * 3 {
                return Err(io::Error::other("the node is short of file descriptors"));
            }
            check(libc::fcntl(event.as_raw_fd(), F_SETOWN_EX, &[F_OWNER_TID, thread]))?;
            check(libc::fcntl(event.as_raw_fd(), F_SETSIG, SIGNAL))?;
            check(libc::fcntl(event.as_raw_fd(), libc::F_SETFL, libc::O_ASYNC))?;
            Ok(Self::Perf(event))
        }
    }

    fn timer(thread: libc::pid_t) -> io::Result<Self> {
        let clock = tracetap_host::cpu_clock(thread as u64);
        // SAFETY: a zeroed event is valid, and both outlive the call.
        unsafe {
            let (mut event, mut timer): (libc::sigevent, _) = (mem::zeroed(), ptr::null_mut());
            (event.sigev_notify, event.sigev_signo, event.sigev_notify_thread_id) =
                (libc::SIGEV_THREAD_ID, SIGNAL, thread);
            check(libc::timer_create(clock, &mut event, &mut timer)).map(|_| Self::Timer(timer))
        }
    }

    pub fn set(&self, period: Duration) -> io::Result<()> {
        // SAFETY: the handles are ours, and what is pointed to outlives the calls.
        unsafe {
            match self {
                Self::Perf(event) => {
                    check(libc::ioctl(
                        event.as_raw_fd(),
                        PERF_EVENT_IOC_PERIOD as _,
                        &(period.as_nanos() as u64),
                    ))?;
                    check(libc::ioctl(event.as_raw_fd(), PERF_EVENT_IOC_ENABLE as _, 0))?;
                }
                Self::Timer(timer) => {
                    let period = libc::timespec {
                        tv_sec: period.as_secs() as _,
                        tv_nsec: period.subsec_nanos().into(),
                    };
                    let times = libc::itimerspec { it_interval: period, it_value: period };
                    check(libc::timer_settime(*timer, 0, &times, ptr::null_mut()))?;
                }
            }
        }
        Ok(())
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        // SAFETY: the handles are ours.
        unsafe {
            match self {
                // A forked child may hold the descriptor too, so closing it is not enough.
                Self::Perf(event) => libc::ioctl(event.as_raw_fd(), PERF_EVENT_IOC_DISABLE as _, 0),
                Self::Timer(timer) => libc::timer_delete(*timer),
            }
        };
    }
}

/// The period of the kernel's tick, which is the shortest that a timer keeps.
pub fn kernel_tick() -> Duration {
    // SAFETY: a zeroed time is valid, and outlives the call.
    unsafe {
        let mut tick: libc::timespec = mem::zeroed();
        libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut tick);
        Duration::from_nanos(tick.tv_nsec as u64)
    }
}

/// Whether a seccomp filter is in force. One may answer a call that it forbids by killing the program.
pub fn is_filtered() -> bool {
    let status = isolated(|| fs::read("/proc/self/status")).unwrap_or_default();
    String::from_utf8_lossy(&status)
        .lines()
        .any(|line| line.strip_prefix("Seccomp:").is_some_and(|mode| mode.trim() != "0"))
}
