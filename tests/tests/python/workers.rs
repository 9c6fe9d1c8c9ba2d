//! `-p` covers a process's children, present and future.

use crate::vm::Python;
use tracetap_tests::perl::with_module;
use tracetap_tests::{Running, Scratch};

fn start(scratch: &Scratch, command: &str) -> (Running, String) {
    let running = scratch.start_shell(&format!("echo $$; exec {command}"));
    let pid = running.await_output("ready").lines().next().unwrap().to_owned();
    (running, pid)
}

/// Lets the master go on once the tracers have started in it and in its first worker.
fn trace(scratch: &Scratch, pid: &str, probe: &str, more: &[&str]) -> Running {
    let counter = format!("{probe} | counter by=pid");
    let tracing = scratch.start(&[&["--json", "-p", pid, "-t", &counter, "-t", "BEGIN"], more].concat());
    tracetap_tests::wait_until("both have begun", || {
        tracing.await_output("BEGIN").matches("BEGIN").count() > 1
    });
    scratch.write("go", "");
    tracing
}

fn sorted(mut counts: Vec<u64>) -> Vec<u64> {
    counts.sort();
    counts
}

#[test]
fn every_call_of_every_worker_is_counted_and_a_new_program_is_found() {
    for python in [Python::OLDEST, Python("13"), Python::NEWEST] {
        let scratch = Scratch::default();
        let (mut master, pid) = start(&scratch, &python.command("-W error @master.py"));
        let anew = r#"python:::audit /args.event == "started anew" && !seen++/ { printf("found"); }"#;
        let mut tracing = trace(&scratch, &pid, "python:__main__:handle:function-entry", &["-n", anew]);
        tracing.await_output("found");
        scratch.write("found", "");
        let run = tracing.finish().ok();
        assert_eq!(sorted(run.counts(1)), [&[7][..], &[10; 10]].concat(), "{run:?}");
        assert!(run.json("event", 2).iter().any(|event| event["pid"] == pid.parse::<u64>().unwrap()));
        assert_eq!(master.finish().ok().stderr, "");
    }
}

#[test]
fn perl_s_workers_are_too() {
    let scratch = Scratch::default();
    let program = r#"sub handle { } sub worker { return if fork; select undef, undef, undef, 0.005 until -e "go"; handle() for 1 .. shift; exit }
        worker(7); $| = 1; print "ready\n"; wait; for (1 .. 10) { worker(10); wait }"#;
    scratch.write("master.pl", program);
    let (_master, pid) = start(&scratch, &format!("{} -MDevel::Tracetap master.pl", with_module("perl")));
    let run = trace(&scratch, &pid, "perl:main::handle:sub-entry", &[]).finish().ok();
    assert_eq!(sorted(run.counts(1)), [&[7][..], &[10; 10]].concat(), "{run:?}");
}

#[test]
fn a_limit_that_a_worker_reaches_ends_the_run_and_children_can_be_left_out() {
    let scratch = Scratch::default();
    let running =
        scratch.start_shell(&format!("echo $$; exec {}", Python::NEWEST.command("@server.py forked")));
    let pid = running.await_output("pid").lines().next().unwrap().to_owned();
    let trace = |more: &[&str]| {
        scratch.tracetap(&[&["-p", &pid, "-t", "python:__main__:serve:function-return"], more].concat()).ok()
    };
    assert_eq!(trace(&["--no-children", "--duration", "50ms"]).stdout, "");
    let lines = trace(&["--max-events", "1"]).stdout;
    let line = " (MainThread) python:__main__:serve:function-return file=";
    assert!(
        lines.starts_with("pid ")
            && lines.contains(line)
            && lines.ends_with(" line=11 value=\"tea\" raised=0\n"),
        "{lines}"
    );
}

#[test]
fn a_long_call_is_paired_in_a_worker_that_c_code_has_forked() {
    let scratch = Scratch::default();
    let program = "import ctypes, os, time\ndef nap(): time.sleep(0.6)\nif ctypes.PyDLL(None).fork(): os.wait()\nelse: nap()";
    scratch.write("forks.py", program);
    let script = "python:__main__:nap:function-return /elapsed > 0/ { @[pid == tid] = count(); }";
    for python in [Python::OLDEST, Python::NEWEST] {
        assert_eq!(
            scratch.tracetap(&["--json", "-c", &python.command("forks.py"), "-n", script]).ok().counts(1),
            [1]
        );
    }
}
