//! The summary and the formats of profiles, from real VMs' traces, each opened by its real consumer.

mod consumers;
mod summary;

use consumers::{Numbers, Times, callgrind, flamegraph, folded, pprof};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use tracetap_tests::{Run, Scratch, erl, root};

const SCHEDULING: &str = "erlang:::process-scheduled, erlang:::process-unscheduled";

/// Records `t.tap`. The probes may end in a pipeline, and the file's options follow a `+`.
fn record(command: &str, probes: &str) -> Scratch {
    let (scratch, (probes, options)) = (Scratch::default(), probes.split_once('+').unwrap_or((probes, "")));
    scratch.trace(command, &[&format!("{probes} | file path=t.tap {options}")]).ok();
    scratch
}

fn report(scratch: &Scratch, options: &[&str]) -> Run {
    scratch.tracetap(&[&["report", "t.tap"], options].concat()).ok()
}

fn events(scratch: &Scratch) -> Vec<Value> {
    report(scratch, &["--json"]).json("event", 1)
}

/// Works out the times of a trace that is whole, with a stack for each `strand`.
fn model(events: &[Value], strand: fn(&Value) -> String, name: fn(&Value) -> String, running: bool) -> Times {
    let (mut times, mut strands) = (Times::default(), BTreeMap::<_, (Vec<String>, u64)>::new());
    for event in events {
        let (stack, last) = strands.entry(strand(event)).or_default();
        let (time, probe) = (event["elapsed"].as_u64().unwrap(), event["probe"].as_str().unwrap());
        if !(running && probe.ends_with("-scheduled")) {
            times.add(&stack.iter().map(String::as_str).collect::<Vec<_>>(), time - *last);
        }
        *last = time;
        if probe.ends_with("-entry") {
            stack.push(name(event));
        } else if !probe.ends_with("scheduled") {
            assert_eq!(stack.pop(), Some(name(event)));
        }
    }
    times
}

fn argument(event: &Value, name: &str) -> String {
    event["args"][name].as_str().unwrap().into()
}

/// Asserts that the consumers of the formats all find these times. `kind` is pprof's word for them.
#[track_caller]
fn all_agree(scratch: &Scratch, options: &[&str], [kind, unit]: [&str; 2], expected: &Times) {
    for file in ["t.pb.gz", "t.callgrind", "t.svg"] {
        report(scratch, &[options, &["-o", file]].concat());
    }
    assert_eq!(&pprof(scratch, "t.pb.gz", kind), expected);
    assert_eq!(&callgrind(scratch, "t.callgrind"), expected);
    assert!(flamegraph(scratch, "t.svg", unit).contains(&("all".into(), expected.sum())));
}

fn stacks(scratch: &Scratch, options: &[&str]) -> Run {
    report(scratch, &[options, &["--format", "folded"]].concat())
}

fn calls(scratch: &Scratch) -> Numbers {
    report(scratch, &["-o", "calls.pprof"]);
    pprof(scratch, "calls.pprof", "calls").own
}

#[test]
fn erlang_s_times_are_right_through_recursion_tail_calls_exceptions_and_waiting() {
    let scratch = record(&erl("timed:run()"), &format!("erlang:timed::function-*, {SCHEDULING}"));
    let events = events(&scratch);
    // A probe's name has no quotes.
    let name = |event: &Value| argument(event, "mfa").replace('\'', "");
    let [wall, running] =
        [false, true].map(|running| model(&events, |event| event["task"].to_string(), name, running));
    assert!(wall.own["timed:nap/0"] >= 60_000_000 && running.own["timed:nap/0"] < wall.own["timed:nap/0"]);
    for (options, kind, expected) in [(&[][..], "wall", wall), (&["--running"], "running", running)] {
        let run = stacks(&scratch, options);
        assert_eq!(folded(&run.stdout), expected);
        assert!(run.stdout.contains("timed:work/0;timed:fib/1 ") && !run.stdout.contains("fib/1;"));
        assert_eq!(run.stderr.lines().count(), 1, "nothing is missing: {run:?}");
        all_agree(&scratch, options, [kind, "ns"], &expected);
    }
    let calls = calls(&scratch);
    assert_eq!(
        ["fib", "even", "odd", "pass"].map(|name| calls[&format!("timed:{name}/1")]),
        [354, 102, 102, 8]
    );
}

#[test]
fn an_entry_that_two_probes_report_is_one_call_even_with_no_arguments() {
    let scratch = record(
        &erl("timed:run()"),
        "erlang:timed::function-*, erlang:timed::local-function-entry +args=none",
    );
    assert_eq!(calls(&scratch)["timed:fib/1"], 354);
    let run = stacks(&scratch, &["--running"]).says(0, "t.tap lacks erlang:::process-scheduled");
    assert!(folded(&run.stdout).own["timed:nap/0"] >= 60_000_000);
}

#[test]
fn python_s_tasks_each_have_their_own_calls_and_any_name_stays_text() {
    let names =
        ["<script>alert(1)</script>&amp;", "a;b", "(7) x", "ends in 5", "two\nlines", "k_[k]", "名前"];
    let scratch = Scratch::default();
    scratch.write("timed.py", fs::read(root().join("tests/python/formats/timed.py")).unwrap());
    let command = format!("python3 timed.py '{}'", names.join("' '"));
    scratch.trace(&command, &["python:__main__::function-* | file path=t.tap"]).ok();
    let name = |event: &Value| format!("__main__:{}", argument(event, "qualname").replace('\n', "\\n"));
    let expected = model(&events(&scratch), |event| event["task"].to_string(), name, false);
    all_agree(&scratch, &[], ["wall", "ns"], &expected);
    assert_eq!(folded(&stacks(&scratch, &[]).stdout).sum(), expected.sum());

    let boxes = flamegraph(&scratch, "t.svg", "ns");
    let shown = [
        "__main__:<script>alert(1)</script>&amp,",
        "__main__:a,b",
        "__main__:(7) x",
        "'__main__:ends in 5'",
        "__main__:two\\nlines",
        "'__main__:k_[k]'",
        "__main__:名前",
    ];
    for (name, shown) in names.iter().zip(shown) {
        let total = expected.total[&format!("__main__:{}", name.replace('\n', "\\n"))];
        assert!(boxes.contains(&(shown.into(), total)), "{shown} in {boxes:?}");
    }
    let calls = calls(&scratch);
    let counts = ["Cat.speak", "Dog.speak", "numbers", "fib"].map(|name| calls[&format!("__main__:{name}")]);
    assert_eq!(counts, [1, 1, 4, 10]);
}

#[test]
fn perl_s_times_are_right_through_goto_and_die() {
    let program = "sub A::B::f { goto &g } sub g { eval { d() } for 1 .. 3 } sub d { die } A::B::f()";
    let scratch = record(&format!("perl -e '{program}'"), "perl:::sub-*");
    let name = |event: &Value| format!("{}::{}", argument(event, "package"), argument(event, "sub"));
    let (expected, run) = (model(&events(&scratch), |_| String::new(), name, false), stacks(&scratch, &[]));
    assert_eq!(folded(&run.stdout), expected);
    let stacks: Vec<_> = run.stdout.lines().map(|line| line.rsplit_once(' ').unwrap().0).collect();
    assert_eq!(stacks, ["A::B::f", "main::g", "main::g;main::d"]);
}

#[test]
fn calls_whose_returns_were_given_up_are_counted_and_their_time_is_set_apart() {
    let (scratch, pipeline) = (Scratch::default(), "erlang:timed:loop:function-* | file path=t.tap");
    scratch.tracetap(&["-x", "pendingreturns=100", "-c", &erl("timed:loop(999)"), "-t", pipeline]).ok();
    let run = stacks(&scratch, &[]).says(0, "900 calls whose return was given up");
    let (times, events) = (folded(&run.stdout), events(&scratch));
    let time = |index: usize| events[index]["elapsed"].as_u64().unwrap();
    assert_eq!(times.total["timed:loop/1"], time(1099) - time(0));
    assert_eq!(times.own["[untimed calls]"], time(1000) - time(100));
    assert_eq!(calls(&scratch)["timed:loop/1"], 1000);
    assert!(!run.stderr.contains("may be off"), "{run:?}");
}

#[test]
fn a_killed_process_s_call_is_not_timed_to_the_end_of_the_trace() {
    for exits in ["", ", erlang:::process-exit"] {
        let scratch = record(&erl("timed:kill(), timed:run()"), &format!("erlang:timed::function-*{exits}"));
        let times = folded(&stacks(&scratch, &[]).says(0, "0 dropped").stdout);
        assert!(times.total["timed:victim/1"] < times.total["timed:kill/0"], "{times:?}");
    }
}

#[test]
fn two_calls_are_not_joined_when_the_events_between_them_are_dropped() {
    let scratch = Scratch::default();
    scratch.write("stalled.pl", fs::read(root().join("tests/perl/stalled.pl")).unwrap());
    let script = "mkfifo slow; (until [ -e stalled ]; do sleep 0.01; done; cat slow > t.tap) &
        tracetap -c 'perl stalled.pl' -t 'perl:main::sub-* | file path=slow'; wait";
    scratch.shell(script).ok();
    let run = stacks(&scratch, &[]).says(0, "with no end in the trace").says(0, "with no entry in the trace");
    let events = report(&scratch, &["--json", "--width", "8"]).json("event", 1);
    let is_before = |event: &Value| event["args"]["args"].as_str().is_some_and(|args| args.contains('x'));
    let next = events.iter().rposition(is_before).unwrap() + 2;
    let time = |index: usize| events[index]["elapsed"].as_u64().unwrap();
    assert!(folded(&run.stdout).total["main::outer"] < time(next) - time(0), "{run:?}");
}

#[test]
fn sampled_calls_give_estimates_and_no_self_times() {
    let scratch =
        record(&erl("timed:leaves(1000)"), "erlang:timed:leaf:function-* | sampler every=10 per=task");
    assert_eq!(stacks(&scratch, &[]).says(0, "the calls were sampled").stdout, "timed:leaf/1 1000\n");

    let probes = "erlang:timed:leaf:function-* | sampler every=10 per=task stack=true";
    let scratch = record(&erl("timed:leaves(1000)"), probes);
    let run = stacks(&scratch, &[]);
    assert!(run.stdout.ends_with(";timed:branch/1;timed:leaf/1 1000\n"), "{run:?}");
    all_agree(&scratch, &[], ["events", "events"], &folded(&run.stdout));
}

#[test]
fn a_trace_with_no_returns_gives_counts_and_one_with_no_calls_says_what_to_record() {
    let scratch = record(&erl("timed:leaves(7)"), "erlang:timed:leaf:function-entry");
    assert_eq!(stacks(&scratch, &[]).says(0, "no call was timed").stdout, "timed:leaf/1 7\n");
    let scratch = record(&erl("timed:chat(1)"), "erlang:::message-send");
    scratch.tracetap(&["report", "t.tap", "-o", "t.svg"]).says(1, "no calls or stacks");
}

#[test]
fn calls_that_are_open_at_either_end_of_a_rotated_trace_are_reported() {
    let scratch =
        record(&erl("timed:leaves(3000)"), "erlang:timed::function-*, erlang:::process-exit +rotate=100k");
    let first = stacks(&scratch, &[]).says(0, "still open at the end");
    let events = events(&scratch);
    let time = |event: Option<&Value>| event.unwrap()["elapsed"].as_u64().unwrap();
    assert_eq!(folded(&first.stdout).total["timed:leaves/1"], time(events.last()) - time(events.first()));

    let last = format!("t.{}.tap", scratch.files().len() - 1);
    let last = scratch.tracetap(&["report", &last, "--format", "folded"]);
    let last = last.says(0, "with no entry in the trace, left out").says(0, "part of the trace is missing");
    assert!(!last.stdout.contains("timed:leaves/1"), "{last:?}");
}

#[test]
fn recorded_samples_become_cpu_time() {
    let scratch = record(&erl("profile_work:for(chain, 200)"), "profile-1ms");
    let samples: f64 = events(&scratch).iter().map(|event| event["weight"].as_f64().unwrap_or(1.0)).sum();
    let run = stacks(&scratch, &[]);
    let times = folded(&run.stdout);
    assert!(
        run.stdout.contains("profile_work:outer/0;profile_work:middle/0;profile_work:spin/1 "),
        "{run:?}"
    );
    assert_eq!(times.sum(), samples as u64);
    all_agree(&scratch, &[], ["samples", "samples"], &times);
    assert_eq!(pprof(&scratch, "t.pb.gz", "cpu").sum(), 1_000_000 * times.sum());

    let stack = events(&scratch)
        .iter()
        .map(|event| event["args"]["stack"].to_string())
        .find(|stack| stack.contains("middle/0"));
    let line = stack
        .unwrap()
        .split_once("middle/0 (profile_work.erl:")
        .unwrap()
        .1
        .split(')')
        .next()
        .unwrap()
        .to_string();
    let by_line = scratch
        .shell(&format!(
            "'{}' tool pprof -top -lines t.pb.gz",
            tracetap_tests::installed("go/bin/go").display()
        ))
        .ok();
    assert!(
        by_line.stdout.contains(&format!("middle/0 tests/erlang/profile_work.erl:{line}")),
        "{by_line:?}"
    );
    let calls = scratch.shell("grep -A1 ^calls= t.callgrind").ok().stdout;
    assert!(calls.lines().any(|call| call.starts_with(&format!("{line} "))), "{calls}");
}

#[test]
fn the_profile_command_writes_the_same_formats() {
    let (scratch, command) = (Scratch::default(), "perl -e 'sub spin { 1 until (times)[0] > 0.1 } spin()'");
    let profile = |options: &[&str]| scratch.tracetap(&[&["profile", "-c", command], options].concat());
    profile(&["-o", "p.svg"]).ok();
    assert!(flamegraph(&scratch, "p.svg", "samples").iter().any(|(name, _)| name == "main::spin"));
    profile(&["--hz", "500", "--format", "pprof", "-o", "p"]).ok();
    let [samples, cpu] = ["samples", "cpu"].map(|kind| pprof(&scratch, "p", kind).total["main::spin"]);
    assert_eq!(cpu, 2_000_000 * samples);
    assert!(profile(&["--format", "summary"]).ok().stdout.contains("main::spin"));
    profile(&["-o", "p.json"]).says(1, "a profile has none");
    profile(&["-o", "p.png"]).says(0, "the extension of p.png is no format's, so it gets folded stacks");
    assert_eq!(scratch.files(), ["p", "p.png", "p.svg"]);
}
