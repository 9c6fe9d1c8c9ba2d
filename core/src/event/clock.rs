//! A thread's view of the monotonic clock.
//!
//! Reading that clock stalls the processor, and is a fifth of the cost of recording an event. So for a
//! short while after each reading, a busy thread adds the cycle counter's progress to it. Whatever the
//! counter does, the time is then wrong by less than that while, and normally by some nanoseconds.

use crate::sys;

/// How long a reading is built upon.
const WHILE_NANOS: u64 = 20_000;
/// The counter's rate is measured anew over intervals of at least this long.
const CALIBRATION_NANOS: u64 = 10_000_000;
const FRACTION_BITS: u32 = 24;

#[derive(Clone, Copy, Default)]
struct Reading {
    cycles: u64,
    nanos: u64,
}

#[derive(Default)]
pub struct Clock {
    last: Reading,
    interval_start: Reading,
    /// Nanoseconds for a cycle, in fixed point; and the cycles in a while, 0 until the rate is known.
    rate: u64,
    while_cycles: u64,
    latest: u64,
}

/// 0 where there is no cheap counter, so that its rate is never known.
#[inline]
fn cycles() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}

impl Clock {
    /// Nanoseconds on `CLOCK_MONOTONIC`, never fewer than last time.
    #[inline]
    pub fn now(&mut self) -> u64 {
        let since = cycles().wrapping_sub(self.last.cycles);
        let nanos = if since < self.while_cycles {
            self.last.nanos + ((since * self.rate) >> FRACTION_BITS)
        } else {
            self.read()
        };
        self.latest = self.latest.max(nanos);
        self.latest
    }

    #[inline(never)]
    fn read(&mut self) -> u64 {
        let (before, nanos, after) = (cycles(), sys::now(), cycles());
        self.last = Reading { cycles: after, nanos };
        // A reading that was interrupted is neither built upon, nor used for the rate.
        if after.wrapping_sub(before) > 2000 {
            self.last.cycles = after.wrapping_sub(u64::MAX / 2);
        } else if let span @ CALIBRATION_NANOS.. = nanos - self.interval_start.nanos {
            let cycles =
                after.checked_sub(self.interval_start.cycles).filter(|_| self.interval_start.nanos != 0);
            let rate =
                cycles.and_then(|cycles| (u128::from(span) << FRACTION_BITS).checked_div(cycles.into()));
            self.rate = rate.and_then(|rate| rate.try_into().ok()).unwrap_or(0);
            self.while_cycles = (WHILE_NANOS << FRACTION_BITS).checked_div(self.rate).unwrap_or(0);
            self.interval_start = self.last;
        }
        nanos
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_with_the_system_s_clock_and_never_goes_back() {
        let (mut clock, mut earlier, start) = (Clock::default(), 0, sys::now());
        while earlier < start + 5 * CALIBRATION_NANOS {
            let (before, time, after) = (sys::now(), clock.now(), sys::now());
            assert!(time >= earlier && time + WHILE_NANOS > before && time < after + WHILE_NANOS);
            earlier = time;
        }
        assert!(clock.while_cycles > 0 || cycles() == 0);
    }
}
