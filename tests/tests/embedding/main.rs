//! Programs that embed tracetap, and the bridges to the system's tracers.

mod lua;

use tracetap_tests::{Run, root};

/// A file of `tests/embedding`, quoted for a shell.
fn source(name: &str) -> String {
    format!("'{}'", root().join("tests/embedding").join(name).display())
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
