//! `usdt` with the real bpftrace, and `lttng` with a real session daemon and babeltrace2.
//!
//! bpftrace needs root. It is given only a file of the test's own, or the test's own process.

use crate::{serve, shop, source};
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};
use tracetap_tests::{Run, Running, Scratch, built, erl, root, wait_until};

/// Each language's command, and a probe that fires three times, in `leaf` within `branch`.
fn programs(scratch: &Scratch) -> [(String, &'static str); 3] {
    scratch.shell(&format!("erlc -Werror {}", source("stacked.erl"))).ok();
    [
        (erl("stacked:branch()"), "erlang:stacked:leaf/0:function-entry"),
        (format!("python3 -B {}", source("stacked.py")), "python:__main__:leaf:function-entry"),
        (format!("perl {}", source("stacked.pl")), "perl:main:leaf:sub-entry"),
    ]
}

fn is_the_stack(text: &str) -> bool {
    text.split_once("leaf")
        .and_then(|(_, rest)| rest.split_once('\n'))
        .is_some_and(|(_, rest)| rest.contains("branch"))
}

fn bpftrace(scratch: &Scratch, script: &str) -> Running {
    let mut command = Command::new("bpftrace");
    let mut bpftrace =
        scratch.spawn(command.env("BPFTRACE_STRLEN", "110").args(["-f", "json", "-e", script]));
    wait_until("bpftrace is ready", || bpftrace.has_ended() || bpftrace.await_output("").contains("ready"));
    bpftrace
}

/// Ends bpftrace, and returns the keys and counts of one of its maps.
fn finish(mut bpftrace: Running) -> impl Fn(&str) -> Vec<(String, u64)> {
    // bpftrace 0.17 misses a signal that does not find it asleep, as happens on a busy machine.
    let mut due = Instant::now();
    wait_until("bpftrace ends", || {
        if Instant::now() >= due {
            bpftrace.signal(libc::SIGINT);
            due = Instant::now() + Duration::from_secs(5);
        }
        bpftrace.has_ended()
    });
    let run = bpftrace.finish();
    move |name| {
        let objects =
            run.stdout.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
        let map = objects.filter_map(|object| object["data"][name].as_object().cloned()).next_back();
        let map = map.unwrap_or_else(|| panic!("no {name}: {run:?}"));
        map.into_iter().map(|(key, count)| (key, count.as_u64().unwrap())).collect()
    }
}

fn counting_script() -> String {
    fs::read_to_string(root().join("examples/bridges/count.bt")).unwrap()
}

#[test]
fn bpftrace_counts_every_event_of_each_vm_and_reads_its_stack() {
    let scratch = Scratch::default();
    fs::copy(built("libtracetap_usdt.so"), scratch.path("libtracetap_usdt.so")).unwrap();
    let (programs, bpftrace) = (programs(&scratch), bpftrace(&scratch, &counting_script()));
    for (command, probe) in &programs {
        let pipeline = format!("{probe} | usdt file=libtracetap_usdt.so args=none stack=true");
        assert_eq!(scratch.trace(command, &[&pipeline]).ok().summary(1)["dropped"], 0);
    }
    scratch
        .trace(
            &shop("threads"),
            &["shop:::sold | sampler every=10 | usdt file=libtracetap_usdt.so args=item,weight"],
        )
        .ok();
    let map = finish(bpftrace);
    for (_, probe) in programs {
        assert!(map("@events").contains(&(probe.into(), 3)), "{:?}", map("@events"));
    }
    let stacks = map("@stacks");
    assert_eq!(
        stacks.iter().filter(|(stack, _)| is_the_stack(stack)).map(|(_, count)| count).sum::<u64>(),
        9,
        "{stacks:?}"
    );
    for value in [("milk,10", 5000), ("tea,10", 20_000)] {
        assert!(map("@values").contains(&(value.0.into(), value.1)), "{:?}", map("@values"));
    }
}

#[test]
fn the_path_that_usdt_gives_leads_bpftrace_to_each_event_that_is_not_counted_as_dropped() {
    let scratch = Scratch::default();
    let (_program, pid) = serve(&scratch, &shop("serve"));
    let mut tracer = scratch.spawn(
        Command::new("sh")
            .args(["-c", &format!("exec tracetap --json -p {pid} -t 'shop:::sold | usdt' 2>&1")]),
    );
    let said = tracer.await_output("no tool is attached");
    let probe = said.lines().find_map(|line| line.split_once("the probe is ")).unwrap().1;
    let script = counting_script().replace("usdt:./libtracetap_usdt.so:tracetap:event", probe);
    let bpftrace = bpftrace(
        &scratch,
        &script.replace("/!@ready/", "/!@ready && @fired/").replace("  @events", "@fired = 1; @events"),
    );
    tracer.signal(libc::SIGINT);
    let summary = tracer.finish().summary(1);
    let [offered, dropped] = ["offered", "dropped"].map(|name| summary[name].as_u64().unwrap());
    assert_eq!(finish(bpftrace)("@values"), [("tea,3".into(), offered - dropped)]);
}

#[test]
fn a_bridge_names_what_is_wrong_with_its_options() {
    let scratch = Scratch::default();
    scratch.write("cut.so", &fs::read(built("libtracetap_usdt.so")).unwrap()[..5000]);
    let mistakes = [
        ("usdt file=cut.so", "file=cut.so: it is not this tracetap's"),
        ("usdt file=missing.so", "file=missing.so: No such file"),
        ("usdt args=a,b,c,d,e,f,g", "at most 6 names"),
        ("lttng stack=yes", "true or false"),
    ];
    for (backend, why) in mistakes {
        scratch.trace(&shop(""), &[&format!("shop:::sold | {backend}")]).says(1, why);
    }
}

/// Runs a script under a session daemon, and returns what it did and the events that were recorded.
fn record(scratch: &Scratch, events: &str, script: &str) -> (Run, Vec<String>) {
    let mut command = Command::new(root().join("examples/bridges/record.sh"));
    let run =
        scratch.spawn(command.env("EVENTS", events).args(["trace", "bash", "-ec", script])).finish().ok();
    (run, scratch.shell("babeltrace2 trace || true").stdout.lines().map(String::from).collect())
}

fn tracetap(command: &str, pipeline: &str) -> String {
    let quote = |word: &str| format!("'{}'", word.replace('\'', r"'\''"));
    format!("tracetap --json -c {} -t {}\n", quote(command), quote(pipeline))
}

#[test]
fn lttng_records_every_event_of_each_vm_with_its_stack() {
    let scratch = Scratch::default();
    let programs = programs(&scratch);
    let mut script = programs
        .each_ref()
        .map(|(command, probe)| tracetap(command, &format!("{probe} | lttng stack=true")))
        .concat();
    script +=
        &tracetap(&shop("threads"), "shop:::sold | sampler every=100 | lttng args=price,item,colour,weight");
    let (run, events) = record(&scratch, "tracetap:event", &script);
    for (_, probe) in programs {
        let stacks = events
            .iter()
            .filter(|event| event.contains(probe))
            .filter_map(|event| event.split_once("stack = "));
        assert_eq!(
            stacks.filter(|(_, stack)| is_the_stack(&stack.replace("\\n", "\n"))).count(),
            3,
            "{:?}",
            &events[..9]
        );
    }
    let milk = r#"args = "price=3 item=milk weight=100", _numbers_length = 4, numbers = [ [0] = 3, [1] = -1, [2] = -1, [3] = 100 ]"#;
    assert_eq!(
        (events.iter().filter(|event| event.contains(milk)).count(), events.len()),
        (500, 4509),
        "{:?}",
        events.last()
    );
    run.says(0, "no event had an argument or a field 'colour'");
}

#[test]
fn a_child_of_a_program_that_has_loaded_lttng_is_recorded_and_ends_well() {
    let command = format!("python3 -B {} fork", source("stacked.py"));
    let (run, events) = record(
        &Scratch::default(),
        "tracetap:event",
        &tracetap(&command, "python::leaf:function-entry | lttng"),
    );
    assert!(events.len() == 6 && !run.stderr.contains("ended with"), "{run:?} {events:?}");
}

#[test]
fn events_that_no_session_records_are_counted_as_dropped() {
    let script = tracetap(&shop("handles"), "shop:::sold | lttng");
    let (run, events) = record(&Scratch::default(), "other:event", &script);
    assert_eq!(
        (&run.says(0, "no LTTng session records").summary(1)["dropped"], events.len()),
        (&4.into(), 0)
    );
}
