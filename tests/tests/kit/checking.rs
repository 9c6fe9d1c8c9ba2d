//! `backend check` passes sound backends, and finds each fault of `plugins/faulty.c`.

use crate::feeding::with_examples;
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::{io, thread};
use tracetap_tests::{Run, Scratch, built, erl, plugin, root};

/// Only a hang may take this long, however loaded the machine is.
const PATIENT: &str = "--timeout=200s";

const SENDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kit/sends.events");

fn check(arguments: &[&str]) -> Run {
    with_examples(&Scratch::default(), &[&["backend", "check"], arguments].concat())
}

fn check_fixture(name: &str, arguments: &[&str]) -> Run {
    check(&[&[built(&format!("fixtures/{name}.so")).to_str().unwrap()], arguments].concat())
}

#[track_caller]
fn assert_fails(run: Run, trial: &str, why: &str) {
    let last = run.stdout.lines().last().unwrap_or_default();
    assert!(
        run.status == 1 && last.starts_with(&format!("FAILED  {trial}")) && last.contains(why),
        "{run:#?}"
    );
}

#[track_caller]
fn finds(fault: &str, trial: &str, why: &str) {
    assert_fails(check_fixture("faulty", &[&format!("fault={fault}"), PATIENT]), trial, why);
}

#[test]
fn the_stock_backends_and_the_examples_pass() {
    let scratch = Scratch::default();
    let receiver = UnixListener::bind(scratch.path("events.sock")).unwrap();
    thread::spawn(move || {
        for mut sender in receiver.incoming().flatten() {
            thread::spawn(move || io::copy(&mut sender, &mut io::sink()));
        }
    });
    let to = format!("to=unix://{}", scratch.path("events.sock").display());
    let all: [&[&str]; _] = [
        &["calls", "on=return :::function-*"],
        &["counter", "by=task,args.message,stack"],
        &["file", "path=a.tap", "overwrite=true"],
        &["forwarder", &to],
        &["print"],
        &["process", "to=shop", "--events", SENDS],
        &["redact"],
        &["tail"],
        &["heavy_hitters", "by=args.args"],
        &["sampler", "every=2", "per=task", "stack=true"],
        &["script", "text=::: { self->last = probename; @[stringof(arg0)] = count(); }"],
        &["usdt", "stack=true"],
        &["big_binaries", "bytes=1"],
        &["flight_recorder"],
        &["message_graph"],
        &["slow_calls"],
        &["tagged", "tag=order"],
    ];
    for arguments in all {
        let run = check(&[arguments, &[PATIENT]].concat()).ok();
        assert!(run.stdout.lines().last().unwrap().contains(" ns an event"), "{run:#?}");
    }
}

#[test]
fn the_lttng_backend_passes_under_a_session_daemon() {
    let mut record = Command::new(root().join("examples/bridges/record.sh"));
    let run = Scratch::default()
        .spawn(record.args(["trace", "tracetap", "backend", "check", "lttng", PATIENT]))
        .finish();
    assert!(run.ok().stdout.contains(" ns an event"));
}

#[test]
fn a_crash_is_laid_at_the_value_or_option_that_caused_it() {
    finds("crash", "odd values", "it crashed with SIGSEGV while it was given - within message in 0.003");
    finds("crash_on_option", "options", "while it was being created with size=\"\"");
    finds("exit", "life cycle", "it ended the program");
    assert_fails(check_fixture("libprobing", &["does=panic-in-trace", PATIENT]), "life cycle", "panicked at");
}

#[test]
fn what_would_harm_a_program_is_found() {
    finds(
        "large_integer",
        "odd values",
        "it crashed with SIGABRT while it was given 9223372036854775807 within args",
    );
    finds("allocate", "allocation", "allocat");
    finds("lock", "locks", "lock");
    finds("stack", "stack", "extra_stack");
}

#[test]
fn a_panic_has_a_backtrace_only_when_asked() {
    let (scratch, backend) = (Scratch::default(), format!("{} does=panic-in-trace", plugin("libprobing")));
    let (program, pipeline) = (erl("work:f(1)"), format!("erlang:work:f:function-entry | {backend}"));
    for (setting, has_frames) in [("backtrace", true), ("quiet", false)] {
        let run = scratch.tracetap(&["-x", setting, "-c", &program, "-t", &pipeline]).says(1, "panicked at");
        assert_eq!(run.stderr.contains("panic_in"), has_frames, "{run:#?}");
    }
}

#[test]
fn a_hang_is_given_up_on() {
    // On a loaded machine so short a wait may run out before the backend has been reached.
    let reached = ["300ms", "3s", "30s"].into_iter().find_map(|timeout| {
        let run = check_fixture("faulty", &["fault=hang", "--timeout", timeout]);
        run.stdout.contains("it was given").then_some((run, timeout))
    });
    let (run, timeout) = reached.unwrap();
    assert_fails(run, "life cycle", &format!("it hung for {timeout} while it was given 0.000"));
}

#[test]
fn a_leak_of_memory_files_or_threads_is_measured() {
    finds("leak", "leaks", "bytes in 28 attaches");
    finds("leak_in_create", "leaks", "bytes in 28 attaches");
    finds("leak_file", "leaks", "it leaked 28 open files");
    finds("leak_thread", "leaks", "it leaked 28 threads");
}

#[test]
fn whatever_was_only_lent_cannot_be_used_later() {
    finds("keep_value", "borrowed values", "it kept a value from an earlier event, and used it in 0.004");
    finds("keep_until_finish", "life cycle", "after its event");
    for fault in ["keep_text", "keep_event", "keep_option"] {
        finds(fault, "borrowed values", "that it was only lent");
    }
}

#[test]
fn what_cannot_be_tried_does_not_pass() {
    assert_fails(
        check_fixture("future", &[PATIENT]),
        "version",
        "ABI version 99, and this tracetap has version 1",
    );
    assert_fails(check_fixture("no_backend", &[PATIENT]), "version", "it is not a tracetap backend");
    assert_fails(check(&["missing.so", PATIENT]), "version", "No such file");
    assert_fails(check(&["tagged", PATIENT]), "life cycle", "give tag=ATOM");

    assert_fails(
        check(&["slow_calls", "--events", SENDS, PATIENT]),
        "life cycle",
        "it wants none of the events",
    );
}
