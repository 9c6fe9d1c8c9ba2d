//! `profile-N`: one sample for each period of CPU time that a Perl thread uses.
//!
//! No signal is used, so no system call of the program's is interrupted. A ticker asks each thread that
//! it finds running for a sample, and the thread takes those that it owes when its present op ends. A
//! thread that is asleep is not asked, or the time that it used before would be laid on its `sleep`.

use crate::interpreters::{Request, registry};
use std::sync::atomic::{
    AtomicBool,
    Ordering::{Relaxed, SeqCst},
};
use std::time::Duration;
use tracetap_host::sampling::{Account, shortest_period};
use tracetap_host::{self as host, Description, PerProcess, Probe, Stopped};

/// However slow the rate, the ticker notices this soon that it has changed.
const MAX_TICK: Duration = Duration::from_millis(10);

static HAS_TICKER: PerProcess<AtomicBool> = PerProcess::new();

/// One thread's.
#[derive(Default)]
pub struct Sampling {
    account: Account,
    /// The thread's CPU time when the account was last added to. `None` while nothing samples.
    used: Option<u64>,
}

pub fn is_profile(description: &Description) -> bool {
    description.name.literal().is_some_and(|name| name.starts_with("profile-"))
}

fn fail(why: &str) {
    host::tracers_with(is_profile).for_each(|tracer| tracer.stop(Stopped::Failed(why.into())));
}

impl Sampling {
    fn charge_cpu(&mut self) {
        let now = host::cpu_time(host::thread_id().into());
        let now = now.inspect_err(|error| fail(&format!("cannot read a thread's CPU time: {error}"))).ok();
        if let Some((before, now)) = std::mem::replace(&mut self.used, now).zip(now) {
            self.account.add(now.saturating_sub(before));
        }
    }

    pub fn replan(&mut self) {
        let rates = host::profiles();
        if rates.is_empty() {
            self.used = None
        } else {
            self.charge_cpu()
        }
        self.account.set_rates(&rates);
    }

    pub fn sample(&mut self, fire: impl FnMut(&'static Probe, f64)) {
        self.charge_cpu();
        self.account.spend(fire);
    }
}

fn tick() {
    while let Some(period) = shortest_period() {
        host::sleep(period.min(MAX_TICK));
        let all = registry().all.clone();
        let running =
            all.iter().filter(|its| host::is_runnable(its.thread.load(Relaxed) as u64).unwrap_or(true));
        running.for_each(|interpreter| interpreter.ask(Request::Sample));
    }
    HAS_TICKER.store(false, SeqCst);
    // A profile may have come while this one was ending.
    start_ticker();
}

/// Starts the ticker, if a profile is wanted and there is none.
pub fn start_ticker() {
    if shortest_period().is_some()
        && !HAS_TICKER.swap(true, SeqCst)
        && let Err(error) = host::spawn_isolated("tracetap-ticker", tick)
    {
        HAS_TICKER.store(false, SeqCst);
        fail(&format!("cannot start the thread that times samples: {error}"));
    }
}
