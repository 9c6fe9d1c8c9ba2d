//! A Rust probe with three fields, beside the same as an event of `tracing`: the core's and the
//! backends' own cost, with no VM in the way. Each round of a case is a process, from `probe/`.

use crate::table::{Table, Target};
use crate::times::Times;
use std::process::Command;

const EVENTS: u64 = 500_000;
const ROUNDS: usize = 60;

/// Each case's backends, how many such tracers it has, and how many more that want another probe.
const CASES: &[(&str, &str, usize, usize)] = &[
    ("off", "", 0, 0),
    ("counter", "counter", 1, 0),
    ("counter, -x noplan", "counter -x noplan", 1, 0),
    ("counter by=task", "counter by=task", 1, 0),
    ("four counters", "counter", 4, 0),
    ("four counters, -x noplan", "counter -x noplan", 4, 0),
    ("one counter of 64 tracers", "counter", 1, 63),
    ("sampler every=1000 | file", "sampler every=1000 | file", 1, 0),
    ("file", "file", 1, 0),
    (D_COUNT, "script text='fired { @[probefunc] = count(); }' x=quiet", 1, 0),
    (D_COUNT_UNPLANNED, "script text='fired { @[probefunc] = count(); }' x=quiet -x noplan", 1, 0),
    (D_FALSE, "script text='fired /arg1 == 7/ { @ = count(); }' x=quiet", 1, 0),
    (D_ARITHMETIC, "script text='fired /arg0 % 2 == 5/ { @ = count(); }' x=quiet", 1, 0),
];
const D_COUNT: &str = "D: @[probefunc] = count()";
const D_COUNT_UNPLANNED: &str = "D: @[probefunc] = count(), -x noplan";
const D_FALSE: &str = "D: a false integer predicate";
const D_ARITHMETIC: &str = "D: a false predicate with arithmetic";

/// Each one's name and its number of counting layers.
const PEERS: [(&str, u32); 3] =
    [("tracing, no subscriber", 0), ("tracing, one layer", 1), ("tracing, four layers", 4)];

const TARGETS: &[Target] = &[
    ("off", PEERS[0].0, 1.0),
    ("counter", PEERS[1].0, 0.8),
    ("counter, -x noplan", PEERS[1].0, 0.8),
    ("four counters", PEERS[2].0, 0.9),
    ("four counters, -x noplan", PEERS[2].0, 0.9),
    ("one counter of 64 tracers", "counter", 1.1),
    ("sampler every=1000 | file", "counter", 1.2),
    (D_COUNT, "counter", 2.0),
    (D_COUNT_UNPLANNED, "counter, -x noplan", 2.0),
    // A predicate is tested for each event, so its measure is a counter that is shown each.
    (D_FALSE, "counter, -x noplan", 1.5),
    (D_ARITHMETIC, "counter, -x noplan", 1.5),
];

/// The words for the program `fire`. A file may take enough memory that it drops nothing, even if its
/// writer must wait for a core.
pub fn firing(events: u64, threads: u32, backends: &str, tracers: usize) -> Vec<String> {
    let options = if backends.ends_with("file") { " path=/dev/null buffer=512m" } else { "" };
    [
        vec![events.to_string(), threads.to_string()],
        vec![format!("bench:::fired | {backends}{options}"); tracers],
    ]
    .concat()
}

/// The nanoseconds an event that one of the programs of `probe/` reports.
pub fn time(program: &str, words: &[String]) -> f64 {
    crate::figures(Command::new(crate::release().join(program)).args(words))[0].1
}

pub fn speed(table: &mut Table) {
    let mut times = Times::whole("nanoseconds an event");
    for _ in 0..ROUNDS {
        for &(case, backends, tracers, idle) in CASES {
            let idle = vec!["bench:::idle | counter".into(); idle];
            times.add(case, time("fire", &[firing(EVENTS, 1, backends, tracers), idle].concat()));
        }
        for (peer, layers) in PEERS {
            times.add(peer, time("fire-tracing", &[EVENTS.to_string(), layers.to_string()]));
        }
    }
    table.compare("A Rust probe", &times, TARGETS);
}
