//! The processor time of threads that have ended, which checks what was estimated for them.
//!
//! A thread that lasts for less than a tick can only be sampled by chance, and on a busy machine the sampler's turns
//! are not independent of the program's. But the process's own clock counts every thread. Less the threads that are
//! still there, it gives the truth about those that are not.

use std::collections::HashMap;
use std::{fs, io};
use tracetap_host::{cpu_time, process_cpu_time};

#[derive(Default)]
pub struct Ended {
    /// The nanoseconds of each thread that are accounted for, until it is seen to have ended.
    counted: HashMap<u64, u64>,
    /// The same for all that have, and the corrections that have been made. `None` before the first look.
    settled: Option<i64>,
    /// What they used beyond that, or if it is negative, short of that.
    unaccounted: i64,
}

/// Every thread of the process. It opens a folder, so call it on an isolated thread.
pub fn list_threads() -> io::Result<Vec<u64>> {
    Ok(fs::read_dir("/proc/self/task")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect())
}

impl Ended {
    /// Notes what one of Python's threads has earned in all.
    pub fn count(&mut self, thread: u64, earned: u64) {
        self.counted.insert(thread, earned);
    }

    /// What is accounted for of a thread that is not among Python's now.
    pub fn counted(&self, thread: u64) -> u64 {
        self.counted.get(&thread).copied().unwrap_or(0)
    }

    /// The other threads have no samples, so whatever they have used is accounted for.
    pub fn look(&mut self, all: &[u64], is_python_s: impl Fn(u64) -> bool) {
        let living: HashMap<_, _> =
            all.iter().filter_map(|thread| Some((*thread, cpu_time(*thread).ok()?))).collect();
        let ended = process_cpu_time() as i64 - living.values().sum::<u64>() as i64;
        let newly_ended: u64 =
            self.counted.extract_if(|thread, _| !living.contains_key(thread)).map(|(_, used)| used).sum();
        let settled = self.settled.map_or(ended, |settled| settled + newly_ended as i64);
        (self.settled, self.unaccounted) = (Some(settled), ended - settled);
        self.counted.extend(living.into_iter().filter(|(thread, _)| !is_python_s(*thread)));
    }

    /// Corrects an estimate for a young thread, as far as it can be trusted to stand for those that have ended.
    pub fn correct(&mut self, estimate: u64) -> u64 {
        const MOST: i64 = 4;
        let correction = self.unaccounted.clamp(-(estimate as i64), MOST * estimate as i64);
        self.unaccounted -= correction;
        self.settled = self.settled.map(|settled| settled + correction);
        estimate.saturating_add_signed(correction)
    }
}
