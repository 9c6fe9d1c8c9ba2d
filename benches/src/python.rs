//! Runs `python/calls.py` in each version of CPython. An event there is a call: its entry and its return.

use crate::table::{Table, Target};
use crate::times::Times;
use std::env;
use std::path::PathBuf;
use std::process::Command;

const FILES: [Target; 3] = [
    ("file args=none", "viztracer", 1.0),
    ("file", "viztracer", 1.0),
    ("file", "viztracer, with arguments and values", 1.0),
];
const OLD: &[Target] = &[("counter", "floor", 1.25), ("counter, -x noplan", "floor", 1.25)];
const NEW: &[Target] = &[
    ("counter", "floor", 1.4),
    ("counter", "cProfile", 0.4),
    ("counter, -x noplan", "floor", 1.4),
    ("counter, -x noplan", "cProfile", 0.4),
    ("another function's counter", "untraced", 1.05),
];

pub fn speed(table: &mut Table) {
    let release = crate::release();
    let cache =
        env::var_os("XDG_CACHE_HOME").map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    for minor in 11..=14 {
        let mut python = Command::new(cache.join(format!("tracetap/python-3.{minor}/bin/python")));
        python.arg(release.join("bench/calls.py")).env("PYTHONPATH", release.join("lib/python"));
        let mut times = Times::default();
        times.extend(crate::figures(&mut python));
        table.compare(
            &format!("A call and its return on Python 3.{minor}"),
            &times,
            &[if minor == 11 { OLD } else { NEW }, &FILES].concat(),
        );
    }
}
