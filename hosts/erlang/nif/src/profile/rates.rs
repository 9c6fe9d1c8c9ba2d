//! Shares one clock's ticks among the probes of every rate.

use super::sample::{Sample, Stack};
use crate::enif::Immediate;
use std::sync::Mutex;
use std::time::Duration;
use tracetap_host::sampling::Account;
use tracetap_host::{self as host, Probe, lock};

static RATES: Mutex<Rates> = Mutex::new(Rates { wanted: Vec::new(), accounts: Vec::new() });

struct Rates {
    wanted: Vec<(&'static Probe, Duration)>,
    /// One for the time that was lost, and then one for each scheduler.
    accounts: Vec<Account>,
}

/// One look at a scheduler.
pub struct Tick {
    pub place: usize,
    pub time: u64,
    /// The nanoseconds that it stands for.
    pub worth: u64,
    pub task: Option<Immediate>,
}

impl Rates {
    fn add(&mut self, index: usize, nanoseconds: u64) -> &mut Account {
        self.accounts.resize_with(self.accounts.len().max(index + 1), Account::default);
        let account = &mut self.accounts[index];
        account.set_rates(&self.wanted);
        account.add(nanoseconds);
        account
    }
}

pub fn set(wanted: &[(&'static Probe, Duration)]) {
    let mut rates = lock(&RATES);
    rates.wanted = wanted.into();
    rates.accounts.iter_mut().for_each(|account| account.set_rates(wanted));
}

/// Fires the probes that are due, unless all that the scheduler was doing is tracetap's own.
pub fn fire(&Tick { place, time, worth, task }: &Tick, stack: Stack) {
    let Some(stack) = &stack.without_our_own(task) else { return };
    lock(&RATES)
        .add(place + 1, worth)
        .spend(|probe, weight| host::fire(probe, &Sample { task, time, weight, stack }));
}

/// Counts as dropped the samples that so many nanoseconds would have given.
pub fn lose(worth: u64) {
    lock(&RATES).add(0, worth).count_as_dropped();
}
