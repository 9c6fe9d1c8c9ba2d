//! No event goes missing, or is counted twice.

use crate::python;
use tracetap_tests::{Scratch, erl};

const PRICES: &str = "python:__main__:price:function-entry | counter";

fn prices(script: &str) -> [Vec<u64>; 4] {
    [11, 12, 13, 14].map(|minor| {
        let scratch = Scratch::default();
        let script = format!("import ctypes, os, signal\ndef price(n): pass\n{script}");
        scratch.trace(&python(&scratch, minor, &script), &[PRICES]).counts(1)
    })
}

#[test]
fn a_worker_that_is_forked_from_c_is_traced() {
    let script = "if pid := ctypes.PyDLL(None).fork(): os.waitpid(pid, 0)\nelse:\n    for n in range(200): price(n)\n    os._exit(0)\n";
    assert_eq!(prices(script), [[200]; 4]);
}

#[test]
fn the_last_events_leave_before_sigterm_ends_a_server() {
    let handled = "old = signal.signal(signal.SIGTERM, lambda *_: None)\nfor n in range(200): price(n)\n";
    let raised_again = "signal.signal(signal.SIGTERM, old)\nsignal.raise_signal(signal.SIGTERM)\n";
    let in_shutdown =
        "class Late:\n    def __del__(self, kill=os.kill, pid=os.getpid()): kill(pid, 15)\nlate = Late()\n";
    for end in [raised_again, in_shutdown] {
        assert_eq!(prices(&format!("{handled}{end}")), [[200]; 4], "{end}");
    }
}

#[test]
fn tasks_that_live_one_at_a_time_do_not_use_up_the_room_for_state() {
    let spawns = "[begin {_, M} = spawn_monitor(timer, hms, [1, 1, 1]), receive {_, M, _, _, _} -> ok end end || _ <- lists:seq(1, 50000)]";
    let script = "| script x=strsize=8k text='erlang:timer:hms:function-entry { self->name = probefunc; self->args = args.args; @ = count(); }'";
    let run = Scratch::default().trace(&erl(spawns), &[script]).ok();
    assert!(run.counts(1) == [50_000] && run.summary(1)["dropped"] == 0, "{run:?}");
}

#[test]
fn a_trace_that_comes_twice_is_read_once() {
    let scratch = Scratch::default();
    scratch.trace("perl -e 'sub f { } f() for 1 .. 7'", &["perl:main:f:sub-entry | file path=a.tap"]).ok();
    for reading in ["cat a.tap a.tap | tracetap report -", "cat a.tap a.tap >b.tap; tracetap report b.tap"] {
        assert_eq!(
            scratch.shell(&format!("{reading} --format text")).says(0, "twice").stdout.lines().count(),
            7
        );
    }
}

#[test]
fn a_trace_says_why_its_tracer_stopped_and_what_it_warned_of() {
    let scratch = Scratch::default();
    let command = tracetap_tests::erl("work:calls(1, 9)");
    scratch
        .tracetap(&[
            "--max-events",
            "3",
            "-c",
            &command,
            "-t",
            "erlang:work:f:function-return, erlang:::copy-struct | file path=a.tap",
        ])
        .ok();
    let summary = scratch.tracetap(&["report", "a.tap", "--format", "json"]).ok().summary(1);
    assert!(
        summary["tracer_stopped"] == "max-events" && summary["warnings"].to_string().contains("copy-struct"),
        "{summary}"
    );
}
