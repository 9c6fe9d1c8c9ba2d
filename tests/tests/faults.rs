//! Faults that befall a program as it is recorded. Its own results stand, and every event is in the
//! file or counted as dropped. `files.rs` has the faults of disks, and `forwarder/` those of receivers.

use serde_json::Value;
use tracetap_tests::{Run, Scratch, erl, installed, root};

const WORK: &str = "python:__main__:work:function-entry | file path=work.tap";

fn python(fault: &str) -> String {
    let (python, program) =
        (installed("python-3.13/bin/python"), root().join("tests/python/programs/faults.py"));
    format!("'{}' -W ignore '{}' {fault}", python.display(), program.display())
}

fn calls(run: &Run) -> u64 {
    run.stdout.lines().find_map(|line| line.strip_prefix("calls ")).unwrap().parse().unwrap()
}

/// The events in a file, which must be whole.
fn written(scratch: &Scratch, file: &str) -> u64 {
    let arguments = ["report", file, "--json", "-t", "function-entry | counter"];
    let run = scratch.tracetap(&arguments).ok();
    assert!(!run.stderr.contains("cut off") && !run.stderr.contains("damaged"), "{run:?}");
    run.counts(1).iter().sum()
}

fn number(summary: &Value, name: &str) -> u64 {
    summary[name].as_u64().unwrap()
}

#[test]
fn a_step_of_the_clock_moves_no_event_and_ends_no_tracer() {
    let scratch = Scratch::default();
    let command =
        format!("env FAKETIME_NO_CACHE=1 faketime -m --exclude-monotonic -f +0 {}", python("step_the_clock"));
    let run = scratch.tracetap(&["--json", "--duration", "24h", "-c", &command, "-t", WORK]).ok();
    assert_eq!((calls(&run), &run.summary(1)["stopped"]), (3000, &"target-exit".into()));
    let events = scratch.tracetap(&["report", "--json", "work.tap"]).ok().json("event", 1);
    let times =
        || events.iter().map(|event| humantime::parse_rfc3339(event["time"].as_str().unwrap()).unwrap());
    assert!(events.len() == 3000 && times().is_sorted());
    assert!(times().all(|time| time.elapsed().unwrap().as_secs() < 86400));
}

#[test]
fn a_fork_in_mid_write_neither_doubles_nor_loses_the_parent_s_events() {
    let scratch = Scratch::default();
    let run = scratch.trace(&python("fork_while_threads_write"), &[WORK]).ok();
    let live = run.summary(1);
    assert_eq!(number(&live, "offered"), calls(&run) + 20);
    assert_eq!(written(&scratch, "work.tap") + number(&live, "dropped"), calls(&run));
    assert_eq!(scratch.files().len(), 21, "each child has a file of its own");
}

#[test]
fn an_exit_while_threads_fire_keeps_its_status_and_closes_the_file() {
    let erlang = erl("[spawn(fun() -> served:spin() end) || _ <- [1, 2, 3]], served:work(5000), halt(7)");
    let cases = [
        (python("exit_while_threads_write"), WORK),
        (erlang, "erlang:served:f:function-entry | file path=work.tap"),
    ];
    for (command, pipeline) in cases {
        let scratch = Scratch::default();
        let live = scratch.trace(&command, &[pipeline]).says(0, "exit status: 7").summary(1);
        let written = written(&scratch, "work.tap");
        assert!(written >= 5000);
        assert_eq!(written + number(&live, "dropped"), number(&live, "offered"), "{command}");
    }
}
