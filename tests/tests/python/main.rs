//! The Python host, on CPython 3.11 to 3.15.

mod attaching;
mod calls;
mod fidelity;
mod loading;
mod parallel;
mod starting;
mod values;
mod vm;
mod workers;

use std::collections::BTreeMap;
use tracetap_tests::{Run, Scratch, built, root};
use vm::{Python, quoted};

/// A tracer's counts, by the text of one part of their keys.
fn counts_by(run: &Run, tracer: u64, key: &str) -> BTreeMap<String, u64> {
    let text = |value: &serde_json::Value| value.as_str().map_or(value.to_string(), String::from);
    let rows = run.json("count", tracer);
    rows.iter().map(|row| (text(&row["key"][key]), row["count"].as_u64().unwrap())).collect()
}

/// Runs the suites of `tests/python`, which trace themselves.
fn suites(python: Python) {
    let [library, suites] =
        [built("lib/python"), root().join("tests/python")].map(|path| quoted(path.display()));
    let command = python.command(&format!("-B -X dev -m unittest discover -s {suites}"));
    Scratch::default().shell(&format!("PYTHONPATH={library} {command}")).says(0, "\nOK\n");
}

#[test]
fn suites_on_3_11() {
    suites(Python("11"));
}

#[test]
fn suites_on_3_12() {
    suites(Python("12"));
}

#[test]
fn suites_on_3_13() {
    suites(Python("13"));
}

#[test]
fn suites_on_3_14() {
    suites(Python("14"));
}

#[test]
fn suites_on_free_threaded_3_14() {
    suites(Python::FREE_THREADED);
}

#[test]
fn suites_on_3_15() {
    suites(Python("15"));
}
