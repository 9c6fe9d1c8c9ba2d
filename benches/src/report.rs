//! `tracetap report` over a real recording of Erlang calls on two threads, and over one ten times as
//! long: how fast it reads, and how its time and its memory grow.

use crate::table::{Goal, Table};
use crate::times::Times;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

const ROUNDS: usize = 3;
/// The turns of each process's loop, for the shorter file. Each is an entry and a return.
const TURNS: u64 = 125_000;

/// Those that keep no events, each with the least millions of events a second that it should read.
const CASES: &[(&str, &[&str], Option<f64>)] = &[
    ("summary", &[], Some(3.0)),
    ("folded", &["--format", "folded"], Some(3.0)),
    ("flamegraph", &["--format", "flamegraph"], None),
    ("pprof", &["--format", "pprof"], None),
    ("callgrind", &["--format", "callgrind"], None),
    ("text", &["--format", "text"], None),
    ("json", &["--format", "json"], None),
    ("perfetto", &["--format", "perfetto"], None),
    ("-t counter", &["-t", "::: | counter"], Some(3.0)),
    ("-n, the time of each call", &["-n", TIMED], None),
];
const TIMED: &str =
    "function-entry { self->t = timestamp } function-return { @ = quantize(timestamp - self->t) }";

/// Returns how many events it holds.
fn record(path: &Path, turns: u64) -> u64 {
    let work = format!("lists:foreach(fun queue:from_list/1, lists:duplicate({turns}, [tea]))");
    let both = format!(
        "[receive {{_, M, _, _, _}} -> ok end || {{_, M}} <- [spawn_monitor(fun() -> {work} end) || _ <- [1, 2]]]"
    );
    let tracer = format!("erlang:queue:from_list: | file path={} overwrite=true buffer=512m", path.display());
    let mut tracetap = Command::new(crate::release().join("tracetap"));
    tracetap.args(["-q", "-c", &format!("erl -noshell -eval '{both}, halt().'"), "-t", &tracer]);
    assert!(tracetap.status().unwrap().success());
    4 * turns
}

/// Its seconds, and its peak of memory in MB.
fn report(path: &Path, events: u64, arguments: &[&str]) -> (f64, f64) {
    let mut command = Command::new("/usr/bin/time");
    command.args(["-f", "%M"]).arg(crate::release().join("tracetap")).arg("report").arg(path).args(arguments);
    let (start, output) = (Instant::now(), command.stdout(Stdio::null()).output().unwrap());
    let (seconds, said) = (start.elapsed().as_secs_f64(), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && said.contains(&format!(".tap: {events} events, 0 dropped")), "{said}");
    (seconds, said.lines().last().unwrap().parse::<f64>().unwrap() / 1024.0)
}

pub fn speed(table: &mut Table) {
    let paths = ["short.tap", "long.tap"].map(|name| crate::release().join("bench").join(name));
    let (short, long) = (record(&paths[0], TURNS), record(&paths[1], 10 * TURNS));
    let mut figures =
        ["millions of events a second", "times the time", "MB", "times the memory"].map(Times::whole);
    for _ in 0..ROUNDS {
        for (case, arguments, _) in CASES {
            let (once, tenfold) = (report(&paths[0], short, arguments), report(&paths[1], long, arguments));
            let round = [long as f64 / tenfold.0 / 1e6, tenfold.0 / once.0, tenfold.1, tenfold.1 / once.1];
            figures.iter_mut().zip(round).for_each(|(figures, figure)| figures.add(case, figure));
        }
    }
    paths.iter().for_each(|path| std::fs::remove_file(path).unwrap());
    let [speeds, times, peaks, growths] = figures;
    let subject = format!("A report of {} million events", long / 1_000_000);
    speeds.print(&subject);
    peaks.print(&subject);
    for (case, least) in CASES.iter().filter_map(|(case, _, least)| Some((case, (*least)?))) {
        table.figure(&subject, case, "million events a second", speeds.rounds(case), Goal::AtLeast(least));
    }
    for (case, ..) in CASES {
        let subject = "A report of ten times the file";
        table.figure(subject, case, "times the time", times.rounds(case), Goal::AtMost(12.0));
        table.figure(subject, case, "times the memory", growths.rounds(case), Goal::AtMost(1.2));
    }
}
