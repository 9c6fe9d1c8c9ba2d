//! A Perl sub call. A run loop is chosen as perl starts, so each case is a process of its own, which
//! runs `perl/bench.pl`.

use crate::table::{Table, Target};
use crate::times::Times;
use std::process::{Command, Stdio};

const ROUNDS: usize = 30;
const LOADED: &[&str] = &["-MDevel::Tracetap"];
const CALLS: &str = "perl:::sub-entry, perl:::sub-return | counter";
const TOP: &str = r#"| script text='sub-entry { @[strjoin(strjoin(copyinstr(arg3),"::"),copyinstr(arg0))] = count() } END { trunc(@) }'"#;

/// Its name, perl's switches, and its hook.
type Case = (&'static str, &'static [&'static str], &'static [&'static str]);

const UNTRACED: Case = ("untraced", &[], &[]);
const DORMANT: Case = ("dormant", LOADED, &[]);
const COUNTING: Case = ("counting entries and returns", LOADED, &[CALLS]);
const NYTPROF: Case = ("NYTProf, subs only", &["-d:NYTProf"], &[]);

const CALL_CASES: &[Case] = &[
    UNTRACED,
    DORMANT,
    ("floor", &[], &["floor"]),
    COUNTING,
    ("the same, -x noplan", LOADED, &[CALLS, "noplan", "1"]),
    ("a sub that no tracer wants", LOADED, &["perl:Other::sub-entry | counter"]),
    (
        "entries and returns to a file",
        LOADED,
        &["perl:::sub-entry, perl:::sub-return | file path=perl.tap overwrite=true"],
    ),
    ("D: count by package and sub", LOADED, &[TOP, "quiet", "1"]),
    NYTPROF,
];
const CALL_TARGETS: &[Target] = &[
    (COUNTING.0, "floor", 3.0),
    (COUNTING.0, NYTPROF.0, 0.05),
    ("the same, -x noplan", "floor", 3.0),
    ("the same, -x noplan", NYTPROF.0, 0.05),
    (DORMANT.0, UNTRACED.0, 1.05),
];

const JOB_CASES: &[Case] = &[
    UNTRACED,
    ("counting", LOADED, COUNTING.2),
    ("counting: NYTProf", NYTPROF.1, &[]),
    ("sampling", LOADED, &["perl:::sub-entry | sampler every=1000 stack=true | counter by=stack"]),
    ("profiling", LOADED, &["profile-997 | counter by=stack"]),
    (
        "recording",
        LOADED,
        &["perl:::sub-entry, perl:::sub-return | file path=perl.tap overwrite=true args=none"],
    ),
];

fn time(workload: &str, turns: u32, (name, switches, hook): &Case) -> f64 {
    let release = crate::release();
    let mut perl = Command::new("perl");
    perl.current_dir(release.join("bench"))
        .env("PERL5LIB", release.join("lib/perl"))
        .stderr(Stdio::inherit());
    perl.env("NYTPROF", "stmts=0:slowops=0:calls=0").args(*switches);
    perl.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/perl/bench.pl")).arg(workload).arg(turns.to_string());
    let output = perl.args(*hook).output().unwrap();
    assert!(output.status.success(), "{name} has failed");
    String::from_utf8_lossy(&output.stdout).lines().last().unwrap().parse().unwrap()
}

fn measure(workload: &str, turns: u32, cases: &[Case]) -> Times {
    let mut times = Times::default();
    for case in (0..ROUNDS).flat_map(|_| cases) {
        times.add(case.0, time(workload, turns, case));
    }
    times
}

pub fn speed(table: &mut Table) {
    table.compare("A Perl sub's entry and return", &measure("calls", 10_000, CALL_CASES), CALL_TARGETS);
    let times = measure("pod", 1, &[UNTRACED, DORMANT]);
    table.compare("A character of a page that Pod::Text formats", &times, &[(DORMANT.0, UNTRACED.0, 1.05)]);
}

/// Nanoseconds for each character of that page.
pub fn job() -> Times {
    measure("pod", 1, JOB_CASES)
}
