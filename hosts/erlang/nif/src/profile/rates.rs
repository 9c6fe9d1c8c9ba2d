//! Shares one clock's ticks among the probes of every rate.
//!
//! Each probe keeps an account of each scheduler's time, and fires when that holds a period. If it holds
//! several, because the clock is slower than the probe, the sample weighs as many.

use super::sample::{Sample, Stack};
use crate::enif::Immediate;
use std::sync::Mutex;
use std::time::Duration;
use tracetap_core::host::{self, lock};
use tracetap_core::probe::Probe;
use tracetap_core::results::summary::Loss;

static RATES: Mutex<Vec<Rate>> = Mutex::new(Vec::new());

/// Times are in nanoseconds.
struct Rate {
    probe: &'static Probe,
    period: u64,
    /// By the scheduler's place.
    accounts: Vec<u64>,
    lost: u64,
}

/// One look at a scheduler.
pub struct Tick {
    pub place: usize,
    pub time: u64,
    /// The nanoseconds that it stands for.
    pub worth: u64,
    pub task: Option<Immediate>,
}

/// Adds to an account, and takes out all the whole periods that it then holds.
fn periods(account: &mut u64, worth: u64, period: u64) -> u64 {
    let sum = account.saturating_add(worth);
    *account = sum % period;
    sum / period
}

pub fn set(wanted: &[(&'static Probe, Duration)]) {
    let mut rates = lock(&RATES);
    rates.retain(|rate| wanted.iter().any(|(probe, _)| probe.id() == rate.probe.id()));
    for &(probe, period) in wanted {
        if rates.iter().all(|rate| rate.probe.id() != probe.id()) {
            rates.push(Rate { probe, period: period.as_nanos() as u64, accounts: Vec::new(), lost: 0 });
        }
    }
}

/// Fires the probes that are due, unless all that the scheduler was doing is tracetap's own.
pub fn fire(&Tick { place, time, worth, task }: &Tick, stack: Stack) {
    let Some(stack) = stack.without_our_own(task) else { return };
    for rate in lock(&RATES).iter_mut() {
        rate.accounts.resize(rate.accounts.len().max(place + 1), 0);
        let weight = periods(&mut rate.accounts[place], worth, rate.period);
        if weight > 0 {
            host::fire(rate.probe, &Sample { task, time, weight, stack: &stack });
        }
    }
}

/// Counts as dropped the samples that so many nanoseconds would have given.
pub fn lose(worth: u64) {
    for rate in lock(&RATES).iter_mut() {
        (0..periods(&mut rate.lost, worth, rate.period))
            .for_each(|_| host::forgo(&[rate.probe], Loss::Sample));
    }
}
