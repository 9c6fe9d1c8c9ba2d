//! Programs that do what we did not expect of them. Each must run as it would untraced.

mod c;
mod debuggers;
mod descriptors;
mod erlang;
mod perl;
mod refusals;
mod stacks;
mod values;
mod waits;

use serde_json::Value;
use std::process::Command;
use tracetap_tests::{Running, Scratch, built, installed, root};

/// The command of a program in `tests/embedding`.
fn embedder(name: &str, arguments: &str) -> String {
    format!("'{}' {arguments}", built(&format!("fixtures/{name}")).display())
}

/// The command of a program in `tests/python/programs`.
fn python(version: &str, name: &str, arguments: &str) -> String {
    let (python, program) =
        (installed(&format!("python-{version}/bin/python")), root().join("tests/python/programs"));
    format!("'{}' '{}' {arguments}", python.display(), program.join(name).display())
}

/// Starts a program that says its process id when it is ready. Python has tracetap loaded, and dormant.
fn serve(scratch: &Scratch, command: &str) -> (Running, String) {
    let mut shell = Command::new("sh");
    let program = scratch
        .spawn(shell.args(["-c", &format!("exec {command}")]).env("PYTHONPATH", built("lib/python/boot")));
    let pid = program.await_output("\n").lines().next().unwrap().into();
    (program, pid)
}

#[track_caller]
fn number(summary: &Value, name: &str) -> u64 {
    summary[name].as_u64().unwrap_or_else(|| panic!("{summary} has no {name}"))
}

/// How many events a trace file has.
fn recorded(scratch: &Scratch, file: &str) -> u64 {
    scratch.tracetap(&["report", file, "--json", "-t", "::: | counter"]).ok().counts(1).iter().sum()
}

/// Does something for each of some cases at once, since each mostly waits.
fn at_once<T: Send>(cases: impl IntoIterator<Item = T>, check: impl Fn(T) + Sync) {
    std::thread::scope(|scope| cases.into_iter().for_each(|case| _ = scope.spawn(|| check(case))));
}
