//! A Rust probe with three fields: the core's and the backends' own cost, with no VM in the way.

use crate::table::{Target, Times};
use std::hint::black_box;
use std::time::Instant;
use tracetap_core::{attach, fire, provider};

const EVENTS: u64 = 2_000_000;
const ROUNDS: usize = 25;

provider! {
    mod bench {
        fn fired(number: u64, size: u64, name: &str);
    }
}

/// Each case's backends, and how many such tracers it has.
const CASES: &[(&str, &str, usize)] = &[
    ("off", "", 0),
    ("counter", "counter", 1),
    ("four counters", "counter", 4),
    ("sampler every=1000 | file", "sampler every=1000 | file path=/dev/null", 1),
    ("file", "file path=/dev/null", 1),
    ("D: @[probefunc] = count()", "script text='fired { @[probefunc] = count(); }' x=quiet", 1),
    ("D: a false integer predicate", "script text='fired /arg1 == 7/ { @ = count(); }' x=quiet", 1),
    (
        "D: a false predicate with arithmetic",
        "script text='fired /arg0 % 2 == 5/ { @ = count(); }' x=quiet",
        1,
    ),
];

const TARGETS: &[Target] = &[
    ("D: @[probefunc] = count()", "counter", 2.0),
    ("D: a false integer predicate", "counter", 1.5),
    ("D: a false predicate with arithmetic", "counter", 1.5),
];

#[inline(never)]
fn run() -> f64 {
    let start = Instant::now();
    for number in 0..EVENTS {
        fire!(bench::fired(black_box(number), 64, "name"));
    }
    start.elapsed().as_nanos() as f64 / EVENTS as f64
}

pub fn speed() {
    let mut times = Times::default();
    for (case, backends, count) in (0..ROUNDS).flat_map(|_| CASES) {
        let tracers: Vec<_> =
            (0..*count).map(|_| attach(&format!("bench:::fired | {backends}")).unwrap()).collect();
        times.add(case, run());
        for tracer in tracers {
            let summary = tracer.summary();
            assert_eq!((summary.offered, summary.dropped, summary.errors), (EVENTS, 0, 0), "{case}");
            // Once reset, a script's aggregation is not printed when it ends.
            assert!(tracer.read_and_reset().iter().all(|row| row.count as u64 == EVENTS), "{case}");
        }
    }
    times.print("A Rust probe", TARGETS);
}
