//! Turns the CPU time that a thread has used into the samples of `profile-N`.
//!
//! A host looks at a thread when it can, which may be later than a period after its last look. So each thread has
//! an [`Account`], and one look gives a sample for each whole period that is in it. Nothing is lost to lateness or
//! to rounding.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;
use std::time::Instant;
use tracetap_core::host::{Loss, Probe, count_drop, profiles};

/// Each period is an event of its own, so that a script's `count()` is right without reading weights. Past this
/// many for one look, the events' weights grow instead, which bounds the work.
const MAX_EVENTS: u64 = 1000;

/// One thread's CPU time that has yet to be sampled, for each rate.
#[derive(Default)]
pub struct Account(Vec<Balance>);

struct Balance {
    probe: &'static Probe,
    period: u64,
    nanoseconds: u64,
}

/// The shortest period that any tracer samples at.
pub fn shortest_period() -> Option<Duration> {
    profiles().into_iter().map(|(_, period)| period).min()
}

impl Account {
    /// Keeps to these rates, as [`profiles`] gives them. One that is new starts anywhere in its period, so that a
    /// thread which uses less than a period has its fair chance of a sample.
    pub fn set_rates(&mut self, rates: &[(&'static Probe, Duration)]) {
        self.0.retain(|balance| rates.iter().any(|(probe, _)| probe.id() == balance.probe.id()));
        for &(probe, period) in rates {
            if self.0.iter().all(|balance| balance.probe.id() != probe.id()) {
                let period = period.as_nanos() as u64;
                self.0.push(Balance {
                    probe,
                    period,
                    nanoseconds: RandomState::new().hash_one(Instant::now()) % period,
                });
            }
        }
    }

    pub fn add(&mut self, nanoseconds: u64) {
        self.0
            .iter_mut()
            .for_each(|balance| balance.nanoseconds = balance.nanoseconds.saturating_add(nanoseconds));
    }

    /// The most whole periods that it holds at any rate.
    pub fn periods(&self) -> u64 {
        self.0.iter().map(|balance| balance.nanoseconds / balance.period).max().unwrap_or(0)
    }

    /// Takes out every whole period. `fire` is given the probe and the weight of each event that they make.
    pub fn spend(&mut self, mut fire: impl FnMut(&'static Probe, f64)) {
        for balance in &mut self.0 {
            let periods = balance.take_periods();
            let events = periods.min(MAX_EVENTS);
            (0..events).for_each(|event| fire(balance.probe, ((periods + event) / events) as f64));
        }
    }

    /// Takes out every whole period as a dropped sample, because the thread's stack could not be had.
    pub fn count_as_dropped(&mut self) {
        for balance in &mut self.0 {
            (0..balance.take_periods()).for_each(|_| count_drop(&[balance.probe], Loss::Sample));
        }
    }
}

impl Balance {
    fn take_periods(&mut self) -> u64 {
        let periods = self.nanoseconds / self.period;
        self.nanoseconds %= self.period;
        periods
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracetap_core::host::{Location, Shape};

    #[test]
    fn the_weights_add_up_to_the_periods_however_late_each_look_is() {
        let probe =
            &Probe::family(Location::default(), &[Shape::new("profile", "profile-1ms", &[]).leak()])[0];
        let (mut account, mut used, mut weights) = (Account::default(), 0, 0.0);
        account.set_rates(&[(probe, Duration::from_millis(1))]);
        used += account.0[0].nanoseconds;
        for nanoseconds in [300_000, 900_000, 4_100_000, 2_345_678_901, 1] {
            let mut events = 0;
            account.add(nanoseconds);
            account.spend(|_, weight| (weights, events) = (weights + weight, events + 1));
            used += nanoseconds;
            assert_eq!(weights, (used / 1_000_000) as f64);
            assert!(events <= MAX_EVENTS);
        }
    }
}
