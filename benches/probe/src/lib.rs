//! The loop that each program times, so that they differ only in their probes.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::Instant;

/// Each thread runs its events once to warm up, and then again to be timed.
pub const RUNS: u64 = 2;

/// A tool that counts instructions knows it by its name.
#[inline(never)]
fn timed_run(events: u64, probe: impl Fn(u64, u64, &str)) {
    run(events, probe);
}

#[inline(always)]
fn run(events: u64, probe: impl Fn(u64, u64, &str)) {
    (0..events).for_each(|number| probe(black_box(number), 64, "name"));
}

/// Fires so many events on each of so many threads at once. Prints the nanoseconds an event of the slowest.
pub fn time(events: u64, threads: u64, probe: impl Fn(u64, u64, &str) + Copy + Sync) {
    let warm = Barrier::new(threads as usize);
    let work = || {
        run(events, probe);
        warm.wait();
        let start = Instant::now();
        timed_run(events, probe);
        start.elapsed()
    };
    let longest = thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).max().unwrap()
    });
    println!("nanoseconds\t{}", longest.as_nanos() as f64 / events as f64);
}
