//! Runs `erlang/bench.erl` in a real VM.

use crate::table::{Goal, Table, Target};
use crate::times::Times;
use std::env;
use std::process::Command;

/// The floor is lower from OTP 26, so the same cost is a greater part of it.
fn targets(otp: f64) -> Vec<Target> {
    let goal = |on_25, later| if otp < 26.0 { on_25 } else { later };
    vec![
        ("every 1000th stack", "floor", goal(0.06, 0.1)),
        ("counter by=task", "floor", goal(0.15, 0.25)),
        ("counter by=task, 1,000-element argument", "floor, 1,000-element argument", goal(0.15, 0.25)),
        ("D: @[probefunc, task] = count()", "floor", goal(0.15, 0.25)),
        ("a pattern that does not match", "floor", goal(0.15, 0.25)),
        ("four of counter by=task", "floor", goal(0.3, 0.45)),
        ("counter by=caller", "floor", goal(0.3, 0.45)),
        ("file", "floor", goal(0.4, 0.6)),
        ("file", "dbg:trace_port(file)", 0.5),
        ("tail, holding for file", "file", 1.0),
        ("redact and file", "file", 1.3),
        ("-s latency", "floor, with returns", goal(0.4, 0.45)),
        ("counter, planned", "call_count", 1.5),
        ("D: @[probefunc] = count(), planned", "call_count", 1.5),
        ("D: @[caller] = count()", "a tracer process that counts callers", 0.8),
        ("counter by=task, -x nodirect", "floor", 1.25),
        ("after detach", "never traced", 1.05),
    ]
}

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
    table.compare(&format!("An Erlang call on OTP {otp}"), &times, &targets(otp));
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
