//! Runs `erlang/bench.erl` in a real VM.

use crate::table::{Target, Times};
use std::env;
use std::process::{Command, Stdio};

const TARGETS: &[Target] = &[
    ("counter by=task", "floor", 1.15),
    ("counter by=task, 1,000-element argument", "floor, 1,000-element argument", 1.15),
    ("four of counter by=task", "floor", 1.3),
    ("file", "floor", 1.4),
    ("file", "dbg:trace_port(file)", 0.5),
    ("D: @[probefunc, task] = count()", "floor", 1.25),
    ("counter, planned", "call_count", 1.5),
    ("D: @[probefunc] = count(), planned", "call_count", 1.5),
    ("every 1000th stack", "floor", 1.0),
    ("every 1000th stack, beside a counter", "floor", 1.5),
    ("D: @[caller] = count()", "a tracer process that counts callers", 0.8),
    ("after detach", "never traced", 1.05),
];

/// The lines that a function of a module in `erlang/` prints, each as a text and a number.
pub fn run(module: &str, function: &str) -> Vec<(String, f64)> {
    let release = env::current_exe().unwrap().with_file_name("");
    let mut erl = Command::new(env::var_os("ERL").unwrap_or("erl".into()));
    erl.current_dir(release.join("bench")).env("ERL_LIBS", release.join("lib")).stderr(Stdio::inherit());
    let output = erl.args(["-noshell", "-s", module, function, "-s", "erlang", "halt"]).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{text}");
    text.lines()
        .filter_map(|line| line.rsplit_once('\t'))
        .map(|(name, number)| (name.into(), number.parse().unwrap()))
        .collect()
}

pub fn speed() {
    let (lines, mut times) = (run("bench", "speed"), Times::default());
    lines[1..].iter().for_each(|(case, nanoseconds)| times.add(case, *nanoseconds));
    times.print(&format!("An Erlang call on OTP {}", lines[0].1), TARGETS);
}

pub fn memory() {
    println!("\nMegabytes added to the VM's resident memory by one tracer; the target is 32\n");
    run("bench", "memory").iter().for_each(|(case, megabytes)| println!("{case:52}{megabytes:6.1}"));
}
