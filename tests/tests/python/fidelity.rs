//! Python's own test suite, traced. Only Debian packs it, so every version runs that of 3.11; a test that
//! a later version fails must then fail when traced too.
//!
//! Each function's entries equal cProfile's calls, but that cProfile counts each resumption of a coroutine, has one
//! name for every dataclass's `__init__`, and on 3.11 sees only one thread.

use crate::vm::{Python, quoted};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use tracetap_tests::{Run, Scratch, built};

const SUITE: &str = "/usr/lib/python3.11/test";
const COUNTED: &str = "test_contextlib test_shlex test_textwrap";
const SAMPLE: &str = "test_coroutines test_with test_raise test_scope test_super test_yield_from";

fn totals(run: &Run, key: impl Fn(&Value) -> &Value) -> BTreeMap<String, u64> {
    let mut totals = BTreeMap::new();
    for row in run.stdout.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        if let Some((key, count)) = key(&row).as_str().zip(row["count"].as_u64()) {
            *totals.entry(key.into()).or_default() += count;
        }
    }
    totals
}

#[test]
fn counts_equal_those_of_cprofile() {
    // `inspect` goes through every loaded module, so tracetap's are loaded in both runs.
    let (scratch, dormant) = (Scratch::default(), quoted(built("lib/python/boot").display()));
    for python in Python::ALL {
        let command = |option| {
            format!(
                "env PYTHONHASHSEED=0 {}",
                python.command(&format!("-B @suite.py {SUITE} {option} {COUNTED}"))
            )
        };
        let theirs =
            totals(&scratch.shell(&format!("PYTHONPATH={dormant} {}", command("--cprofile"))).ok(), |row| {
                &row["called"]
            });
        let traced =
            scratch.tracetap(&["--json", "-c", &command(""), "-s", &Python::program("counts.d")]).ok();
        let ours =
            totals(&traced, |row| row["key"].as_object().and_then(|key| key.values().next()).unwrap_or(row));
        assert!(theirs.len() > 300 && theirs.values().sum::<u64>() > 10_000);
        // cProfile has one name for the `__init__` of every dataclass.
        let names = ours
            .keys()
            .chain(theirs.keys())
            .filter(|name| !name.starts_with("<string> "))
            .filter(|name| ours.get(*name) != theirs.get(*name));
        let differences: BTreeSet<_> = names.map(|name| (name, ours.get(name), theirs.get(name))).collect();
        assert_eq!(differences, [].into(), "{python:?}");
    }
}

#[test]
fn a_sample_of_the_suite_gives_the_same_results_with_every_probe_on() {
    let scratch = Scratch::default();
    let tracers = "-t 'python::: | counter by=task' -t 'python:test_*::function-* | file path={pid}.tap' -t 'profile-997 | counter by=stack'";
    for python in Python::ALL {
        let command = python.command(&format!("-B @suite.py {SUITE} {SAMPLE}"));
        let untraced = scratch.shell(&command).ok().stdout;
        let traced = scratch
            .shell(&format!("tracetap --max-overhead off -o results -c {} {tracers}", quoted(&command)))
            .ok();
        assert!(untraced.split_whitespace().nth(1).unwrap().parse::<u32>().unwrap() > 200, "{untraced}");
        assert_eq!(traced.stdout, untraced, "{python:?}");
    }
}
