//! `profile-N`: one sample for each period of CPU time that a Perl thread uses.
//!
//! No signal is used, so no system call of the program's is interrupted. A ticker asks each thread that
//! it finds running for a sample, and the thread takes those that it owes when its present op ends. A
//! thread that is asleep is not asked, or the time that it used before would be laid on its `sleep`.

use crate::event::What;
use crate::interpreter::{Errand, Interpreter};
use crate::process::shared;
use crate::shim::Name;
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tracetap_abi::threads::Guarded;
use tracetap_core::host;
use tracetap_core::probe::Probe;

/// However slow the rate, the ticker notices this soon that it has changed.
const LONGEST_TICK: Duration = Duration::from_millis(10);

/// For each profile: its period, and the thread's CPU time up to which it has been sampled.
#[derive(Default)]
pub struct Sampling(Vec<(&'static Probe, Duration, Duration)>);

fn cpu_time() -> Option<Duration> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the record outlives the call.
    if unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) } != 0 {
        crate::host::fail_profiles(&format!(
            "cannot read a thread's CPU time: {}",
            std::io::Error::last_os_error()
        ));
        return None;
    }
    Some(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

impl Sampling {
    pub fn replan(&mut self) {
        let since = |probe: &Probe| {
            self.0
                .iter()
                .find(|(old, ..)| old.id() == probe.id())
                .map_or_else(cpu_time, |(.., since)| Some(*since))
        };
        self.0 = host::profiles()
            .into_iter()
            .filter_map(|(probe, period)| Some((probe, period, since(probe)?)))
            .collect();
    }

    pub fn sample(&mut self, interpreter: &Interpreter, xs: Option<&Name>) {
        let Some(now) = cpu_time() else { return };
        for (probe, period, since) in &mut self.0 {
            while *since + *period <= now {
                *since += *period;
                interpreter.fire(probe, What::Sample(xs));
            }
        }
    }
}

/// The kernel's word on one thread.
struct Status(Guarded<File>);

impl Status {
    fn open(thread: i32) -> Option<Self> {
        File::open(format!("/proc/self/task/{thread}/stat")).and_then(Guarded::new).ok().map(Self)
    }

    /// The state is the letter after the thread's name, which is in brackets.
    fn is_running(&self) -> Option<bool> {
        let mut line = [0; 48];
        let length = self.0.get().ok()?.read_at(&mut line, 0).ok()?;
        let end = line[..length].iter().rposition(|byte| *byte == b')')?;
        Some(*line.get(end + 2)? == b'R')
    }
}

fn tick() {
    let mut statuses = HashMap::<i32, Option<Status>>::new();
    while let Some(period) = host::profiles().into_iter().map(|(_, period)| period).min() {
        host::sleep(period.min(LONGEST_TICK));
        let interpreters = shared().interpreters.clone();
        statuses.retain(|thread, _| interpreters.iter().any(|other| other.thread.load(Relaxed) == *thread));
        for interpreter in interpreters {
            let thread = interpreter.thread.load(Relaxed);
            let status = statuses.entry(thread).or_insert_with(|| Status::open(thread));
            if status.as_ref().and_then(Status::is_running).unwrap_or(true) {
                interpreter.ask(Errand::Sample);
            }
        }
    }
    shared().has_ticker = false;
    // A profile may have come while this one was making up its mind.
    start_ticker();
}

/// Starts the ticker, if a profile is wanted and there is none.
pub fn start_ticker() {
    if host::profiles().is_empty() || std::mem::replace(&mut shared().has_ticker, true) {
        return;
    }
    if let Err(error) = host::spawn_isolated("tracetap-ticker", tick) {
        shared().has_ticker = false;
        crate::host::fail_profiles(&format!("cannot start the thread that times samples: {error}"));
    }
}
