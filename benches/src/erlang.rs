//! Runs `erlang/bench.erl` in a real VM.

use crate::table::{Goal, Table, Target};
use crate::times::Times;
use std::env;
use std::process::Command;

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

/// A VM that calls a function of a module in `erlang/`, and halts.
pub fn command(module: &str, function: &str) -> Command {
    let release = crate::release();
    let mut erl = Command::new(env::var_os("ERL").unwrap_or("erl".into()));
    erl.current_dir(release.join("bench")).env("ERL_LIBS", release.join("lib"));
    erl.args(["-noshell", "-s", module, function, "-s", "erlang", "halt"]);
    erl
}

/// The lines that it prints, each as a text and a number.
pub fn run(module: &str, function: &str) -> Vec<(String, f64)> {
    crate::figures(&mut command(module, function))
}

/// The release of OTP, which a module's `speed` prints first, and the times that follow.
pub fn times(module: &str) -> (f64, Times) {
    let (mut lines, mut times) = (run(module, "speed").into_iter(), Times::default());
    let (_, otp) = lines.next().unwrap();
    times.extend(lines);
    (otp, times)
}

pub fn speed(table: &mut Table) {
    let (otp, times) = times("bench");
    table.compare(&format!("An Erlang call on OTP {otp}"), &times, TARGETS);
}

pub fn memory(table: &mut Table) {
    for (case, megabytes) in run("bench", "memory") {
        table.figure(
            "What one tracer adds to the VM's resident memory",
            &case,
            "MB",
            &[megabytes],
            Goal::AtMost(32.0),
        );
    }
}
