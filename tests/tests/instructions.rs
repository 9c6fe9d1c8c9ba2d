//! The instructions that one event of a Rust probe takes, counted by callgrind in the optimised build.
//! Unlike a time, that is the same on a busy machine. Each budget is about a quarter above what it takes.

use std::process::Command;
use tracetap_tests::{Scratch, built};

const EVENTS: u64 = 10_000;

/// The backends, how many such tracers there are, and the budget.
const BUDGETS: &[(&str, usize, u64)] = &[
    ("", 0, 10),
    ("counter", 1, 125),
    ("counter", 4, 170),
    ("counter by=task", 1, 335),
    ("sampler every=1000 | file path=/dev/null", 1, 130),
    ("file path=/dev/null", 1, 800),
];

fn instructions(backends: &str, tracers: usize) -> u64 {
    let scratch = Scratch::default();
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--tool=callgrind", "--toggle-collect=*timed_run*", "--callgrind-out-file=counts"]);
    valgrind.arg(built("fire")).args([&EVENTS.to_string(), "1"]).current_dir(scratch.path(""));
    let output = valgrind.args(vec![format!("bench:::fired | {backends}"); tracers]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let counts = std::fs::read_to_string(scratch.path("counts")).unwrap();
    counts.lines().find_map(|line| line.strip_prefix("totals: ")).unwrap().parse::<u64>().unwrap() / EVENTS
}

#[test]
fn an_event_keeps_to_its_budget() {
    for &(backends, tracers, budget) in BUDGETS {
        let taken = instructions(backends, tracers);
        assert!((1..=budget).contains(&taken), "{tracers} of '{backends}' took {taken}, of {budget}");
    }
}
