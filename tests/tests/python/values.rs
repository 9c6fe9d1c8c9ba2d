//! Values of every kind, through each backend that reads them and each way of reading. The bridges only
//! format values, as `print` does.

use crate::vm::{Python, quoted};
use std::os::unix::net::UnixListener;
use std::{env, io, thread};
use tracetap_tests::{Scratch, built, plugin};

const PROBES: &str = "values:::passed, python:__main__:take:function-*";

/// `SEED=` chooses other values.
fn no_value_harms_the_program_or_is_changed_by_being_read(python: Python) {
    let (scratch, seed) = (Scratch::default(), env::var("SEED").unwrap_or(python.0[..2].into()));
    let command = python.command(&format!("-B -X dev -W ignore @every_value.py {seed}"));
    let untraced = scratch.shell(&format!("PYTHONPATH={} {command}", quoted(built("lib/python").display())));

    let receiver = UnixListener::bind(scratch.path("events")).unwrap();
    thread::spawn(move || io::copy(&mut receiver.accept()?.0, &mut io::sink()));
    let backends = [
        &plugin("python_reader"),
        "counter by=args.value,args.value.x,args.value.0,task,caller,stack",
        "sampler every=1 stack=true | file path=deep.tap depth=32",
        "file path=plain.tap",
        "forwarder to=unix://events",
        "print",
    ];
    let pipelines = backends.map(|backend| format!("{PROBES} | {backend}"));
    let script = Python::program("every_read.d");
    let mut arguments = vec!["--json", "-Z", "-c", &command];
    arguments.extend(pipelines.iter().flat_map(|pipeline| ["-t", pipeline]).chain(["-s", &script]));
    let traced = scratch.tracetap(&[&arguments[..], &["-o", "results"]].concat());

    assert!(untraced.stdout.starts_with("checksum") && untraced.stderr.is_empty(), "{untraced:?}");
    assert_eq!((traced.status, &traced.stdout), (0, &untraced.stdout), "seed {seed}: {}", traced.stderr);
    assert!(traced.stderr.contains("would have taken too long to search"), "{}", traced.stderr);
    let results = scratch.shell(r#"grep '^{"type":"summary"' results"#).ok();
    for summary in (1..=7).map(|tracer| results.summary(tracer)) {
        assert!(summary["offered"].as_u64() > Some(700) && summary["errors"] == 0, "{summary}");
        assert_eq!(summary["stopped"], "target-exit", "{summary}");
    }
    scratch.shell("tracetap report --format text -o text deep.tap").ok();
}

#[test]
fn any_value_on_3_11() {
    no_value_harms_the_program_or_is_changed_by_being_read(Python("11"));
}

#[test]
fn any_value_on_3_12() {
    no_value_harms_the_program_or_is_changed_by_being_read(Python("12"));
}

#[test]
fn any_value_on_3_13() {
    no_value_harms_the_program_or_is_changed_by_being_read(Python("13"));
}

#[test]
fn any_value_on_3_14() {
    no_value_harms_the_program_or_is_changed_by_being_read(Python("14"));
}

#[test]
fn any_value_on_free_threaded_3_14() {
    no_value_harms_the_program_or_is_changed_by_being_read(Python::FREE_THREADED);
}
