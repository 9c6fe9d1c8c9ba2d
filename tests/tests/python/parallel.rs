//! A free-threaded Python, whose threads are in the host at the same time.

use crate::counts_by;
use crate::vm::Python;
use tracetap_tests::{Run, Scratch};

const TAKE: &str = "python:__main__:take:function-*";

fn trace(arguments: &str, tracers: &[&str]) -> Run {
    let command = Python::FREE_THREADED.command(&format!("-B -X dev @parallel.py {arguments}"));
    let tracers = tracers.iter().flat_map(|tracer| ["-t", tracer]);
    let all: Vec<_> = ["--json", "-Z", "-c", &command].into_iter().chain(tracers).collect();
    let run = Scratch::default().tracetap(&all).ok();
    assert!(!run.stderr.contains("ended with"), "{}", run.stderr);
    run
}

#[test]
fn values_are_read_while_another_thread_changes_them_and_every_call_is_counted() {
    let backends = [
        "counter",
        "counter by=task,stack",
        "counter by=args.value.item.0,args.value.0.0",
        "file path=all.tap depth=8",
        "sampler every=10 | print",
    ];
    let tracers = backends.map(|backend| format!("{TAKE} | {backend}"));
    let run = trace("values 5000", &tracers.each_ref().map(String::as_str));
    assert_eq!(run.counts(1), [20_000; 2]);
    assert_eq!(run.counts(2), [5000; 8]);
}

#[test]
fn first_calls_that_come_at_once_are_all_counted() {
    let run = trace("first_calls 500", &["python:__main__:take_*:function-entry | counter"]);
    assert_eq!(run.counts(1), [4; 500]);
}

#[test]
fn each_thread_has_its_own_loop_and_tasks() {
    let tracers = [
        "python:__main__:step: | counter",
        &format!("{TAKE} | counter by=task"),
        "wall-499 | counter by=stack",
    ];
    let run = trace("loops 1000", &tracers);
    let counts = counts_by(&run, 1, "probe");
    for name in ["function-entry", "function-return", "coroutine-suspend", "coroutine-resume"] {
        assert_eq!(counts[&format!("python:__main__:step:{name}")], 4000, "{counts:?}");
    }
    assert_eq!(run.counts(2), [2; 4000]);
}

/// Setting a hook pauses every thread, and so would hold them all for as long as the slowest takes.
#[test]
fn a_thread_that_is_stuck_in_c_is_not_made_to_hold_up_the_others() {
    let scratch = Scratch::default();
    let command = Python::FREE_THREADED.command("-B @parallel.py stuck 0");
    let mut running = scratch.start_shell(&format!("exec {command}"));
    let pid = running.await_output("\n").trim().strip_prefix("ready ").unwrap().to_owned();
    scratch.tracetap(&["-p", &pid, "-t", &format!("{TAKE} | counter")]).says(1, "in one call to C code");
    assert!(scratch.tracetap(&["dump", "-p", &pid]).stdout.contains("re:match"));
    scratch.write("stop", "");
    running.await_output("undisturbed");
    running.finish().ok();
}
