//! Loading the host into a running program disturbs nothing. Each attach is the first of its process.

use crate::vm::Python;
use std::time::Duration;
use tracetap_tests::Scratch;

const WAYS: [&str; 12] = [
    "computing",
    "loading",
    "forking",
    "signalled",
    "poll",
    "nanosleep",
    "select",
    "epoll",
    "lock",
    "thread-computing",
    "thread-forking",
    "thread-loading",
];

/// Runs `restless.py`, and requires that it notices nothing of what is done to it.
fn disturb(round: usize, meddle: impl FnOnce(&Scratch, &[&str])) {
    let (scratch, python, way) = (
        Scratch::default(),
        Python::ALL[(round + round / WAYS.len()) % Python::ALL.len()],
        WAYS[round % WAYS.len()],
    );
    let command = python.command(&format!("-W ignore @restless.py {way}"));
    let mut running = scratch.start_shell(&format!("echo $$; exec {command}"));
    let pid = running.await_output("ready").lines().next().unwrap().to_owned();
    println!("{python:?} {way}");
    meddle(
        &scratch,
        &[
            "-p",
            &pid,
            "--no-children",
            "--json",
            "--max-events",
            "1",
            "-t",
            "python:__main__:step:function-entry | counter",
        ],
    );
    scratch.write("stop", "");
    let run = running.finish().ok();
    assert!(run.stdout.ends_with("undisturbed\n") && run.stderr.is_empty(), "{run:?}");
}

fn attach(rounds: usize) {
    (0..rounds).for_each(|round| {
        disturb(round, |scratch, arguments| assert_eq!(scratch.tracetap(arguments).ok().counts(1), [1]))
    });
}

#[test]
fn no_kind_of_work_or_wait_is_disturbed_by_an_attach() {
    attach(2 * WAYS.len());
}

#[test]
#[ignore = "make test-real"]
fn nor_by_a_thousand() {
    attach(1000);
}

/// A call that is resumed without the command's help may wait for its whole time again, and no less. Only the command
/// can undo the `EINTR` that any pause gives `epoll_wait`, so that way is left out.
#[test]
fn a_borrowed_thread_finds_its_way_back_if_the_command_is_killed() {
    for round in (0..2 * WAYS.len()).filter(|round| WAYS[round % WAYS.len()] != "epoll") {
        disturb(round, |scratch, arguments| {
            let mut command = scratch.start(arguments);
            let traced = |thread: std::fs::DirEntry| {
                std::fs::read_to_string(thread.path().join("status"))
                    .is_ok_and(|it| !it.contains("TracerPid:\t0"))
            };
            let is_borrowed =
                || std::fs::read_dir(format!("/proc/{}/task", arguments[1])).unwrap().flatten().any(traced);
            while !is_borrowed() && !command.has_ended() {}
            std::thread::sleep(Duration::from_micros(150 * round as u64));
            command.signal(libc::SIGKILL);
        });
    }
}
