//! Programs that embed tracetap, and the bridges to the system's tracers.

mod bridges;
mod lua;
mod programs;

use std::process::Command;
use tracetap_tests::{Run, Running, Scratch, built, root};

/// A file of `tests/embedding`, quoted for a shell.
fn source(name: &str) -> String {
    format!("'{}'", root().join("tests/embedding").join(name).display())
}

/// The command of `shop.c`.
fn shop(what: &str) -> String {
    format!("'{}' {what}", built("fixtures/shop").display())
}

/// Starts a program that says its process id when it is ready.
fn serve(scratch: &Scratch, command: &str) -> (Running, String) {
    let program = scratch.spawn(Command::new("sh").args(["-c", &format!("exec {command}")]));
    let pid = program.await_output("\n").trim().into();
    (program, pid)
}

/// A tracer's rows, each as its keys and its count with spaces between, sorted.
fn rows(run: &Run, tracer: u64) -> Vec<String> {
    let word = |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let row = |row: serde_json::Value| {
        row["key"]
            .as_object()
            .unwrap()
            .values()
            .chain([&row["count"]])
            .map(word)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let mut rows: Vec<_> = run.json("count", tracer).into_iter().map(row).collect();
    rows.sort();
    rows
}
