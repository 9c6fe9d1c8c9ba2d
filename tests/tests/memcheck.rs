//! The core, the C library, the SDK and the backends under valgrind's memcheck, driven by `embedding/churn.c`.

use std::os::unix::net::UnixListener;
use std::process::Command;
use std::{io, thread};
use tracetap_tests::{Run, Scratch, built, plugin};

const FAULT: i32 = 99;

/// Threads that live as long as the program leave blocks that are "possibly lost", so those do not count.
fn memcheck(scratch: &Scratch, backends: &[&str]) -> Run {
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--quiet", "--leak-check=full", &format!("--error-exitcode={FAULT}")]);
    valgrind.args(["--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"]);
    // A longer jump of the stack pointer is a switch to a spare stack.
    valgrind.arg("--max-stackframe=500000");
    valgrind
        .arg(built("fixtures/churn"))
        .args(backends.iter().map(|backends| format!("toy::: | {backends}")));
    scratch.spawn(valgrind.env("TRACETAP_BACKEND_PATH", built(""))).finish()
}

#[test]
fn tracers_come_and_go_with_no_bad_access_and_no_leak() {
    let scratch = Scratch::default();
    let receiver = UnixListener::bind(scratch.path("events.sock")).unwrap();
    thread::spawn(move || {
        for mut sender in receiver.incoming().flatten() {
            let _ = io::copy(&mut sender, &mut io::sink());
        }
    });
    let backends = [
        "counter",
        "counter by=task,args.message,stack",
        "sampler every=2 per=task stack=true | file path=a.tap overwrite=true compress=true",
        &format!("forwarder linger=8s to=\"unix://{}\"", scratch.path("events.sock").display()),
        "script text='toy::: { self->last = probename; @[stringof(arg0)] = quantize(timestamp); }'",
        "slow_calls ms=0 | print",
        "tagged tag=order | message_graph",
        "big_binaries bytes=1",
        "redact keys=order | tail last=3 on=slow:1ns | counter by=args.args,stack",
        "flight_recorder",
        &plugin("first"),
    ];
    let run = memcheck(&scratch, &backends).ok();
    let fed = |line: &&str| line.starts_with("detached after") && !line.contains(" 0 ");
    assert_eq!(run.stderr.lines().filter(fed).count(), 2 * backends.len(), "{run:#?}");
}

#[test]
fn a_plugin_that_leaks_or_keeps_what_it_was_lent_is_caught() {
    let [leak, keep] = ["leak", "keep_option"].map(|fault| format!("{} fault={fault}", plugin("faulty")));
    memcheck(&Scratch::default(), &[&leak, &keep])
        .says(FAULT, "are definitely lost")
        .says(FAULT, "Invalid read");
}
