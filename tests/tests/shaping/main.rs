//! Pipelines that hold, change and add events, and tracers that are changed while they run.

mod apis;
mod emitting;
mod holding;
mod secrets;
mod tables;

use serde_json::Value;
use tracetap_tests::{Run, Scratch, erl, installed};

/// The command that runs a script on Python.
fn python(scratch: &Scratch, script: &str) -> String {
    scratch.write("program.py", script);
    format!("'{}' program.py", installed("python-3.13/bin/python").display())
}

/// The command that runs `s:run()`, of a module with these functions.
fn erlang(scratch: &Scratch, functions: &str) -> String {
    scratch.write("s.erl", format!("-module(s).\n-compile([export_all, nowarn_export_all]).\n{functions}"));
    scratch.shell("erlc s.erl").ok();
    erl("s:run()")
}

fn perl(scratch: &Scratch, script: &str) -> String {
    scratch.write("program.pl", script);
    "perl program.pl".into()
}

/// One argument of each of a tracer's events.
fn arguments(run: &Run, tracer: u64, name: &str) -> Vec<Value> {
    run.json("event", tracer).iter().map(|event| event["args"][name].clone()).collect()
}

/// A tracer's events, but for what differs between two tracers of one program.
fn events(run: &Run, tracer: u64) -> Vec<Value> {
    let mut all = run.json("event", tracer);
    for event in &mut all {
        (event["tracer"], event["time"], event["elapsed"]) = (Value::Null, Value::Null, Value::Null);
    }
    all
}
