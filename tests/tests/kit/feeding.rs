//! `backend feed`: made-up events, through the real core.

use std::process::Command;
use tracetap_tests::{Run, Scratch, built, plugin};

/// Runs `tracetap` so that the example backends go by their names.
pub fn with_examples(scratch: &Scratch, arguments: &[&str]) -> Run {
    let mut tracetap = Command::new(built("tracetap"));
    scratch.spawn(tracetap.args(arguments).env("TRACETAP_BACKEND_PATH", built(""))).finish()
}

pub fn feed(backends: &str, events: &str) -> Run {
    let scratch = Scratch::default();
    scratch.write("my ëvents", events);
    with_examples(&scratch, &["backend", "feed", backends, "my ëvents"])
}

#[test]
fn what_print_shows_is_what_was_written() {
    let events = include_str!("values.events");
    assert_eq!(feed("print", events).ok().stdout, events);
    for line_end in [" \r\n", "\r"] {
        let as_saved = format!("\u{feff}# A comment\n\n{}", events.trim_end()).replace('\n', line_end);
        assert_eq!(feed("print", &as_saved).ok().stdout, events);
    }
}

#[test]
fn a_script_reads_nested_values_callers_and_times() {
    let events = "1 <0.1.0> erlang:m:f/1:function-entry args=[{a,#{k => [5,<<\"tea\">>]}}] caller=m:g/0\n\
                  1.25 <0.1.0> erlang:m:f/1:function-return\n";
    let script = "erlang:m:f:function-entry { self->t = timestamp; printf(\"%d %s \", args.args[0][1].k[0], stringof(caller)); } \
                  erlang:m:f:function-return { printf(\"%d\", timestamp - self->t); }";
    assert_eq!(feed(&format!("script x=quiet text='{script}'"), events).ok().stdout, "5 m:g/0 250000000\n");
}

#[test]
fn more_output_than_a_tracer_holds_is_not_dropped() {
    let line = format!("  0.000000 1 a:::b text={}\n", "x".repeat(1000));
    let run = feed("print width=1000", &line.repeat(8000)).ok();
    assert!(run.stdout == line.repeat(8000) && run.stderr.is_empty(), "{}", run.stderr);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let deep = format!("0 1 a:::b x={}", "[".repeat(100_000));
    for (line, message) in [
        ("<0.1.0> a:::b", "expected the time in seconds at '<0.1.0> a:::b'"),
        ("-1 1 a:::b", "expected the time in seconds"),
        ("0 1 message-send", "expected provider:module:function:name at 'message-send'"),
        ("0 1 a:*x::b", "expected provider:module:function:name"),
        ("0 1 a:::b {x}", "expected name=value at '{x}'"),
        ("0 1 a:::b x=1 x=2", "x= is given twice"),
        ("0 1 a:::b x=", "expected a value at the end"),
        ("0 1 a:::b x={1 2}", "expected ',' or '}' at '2}'"),
        ("0 1 a:::b x=#{a}", "expected '=>' at '}'"),
        ("0 1 a:::b x=\"tea", "a \" is never closed"),
        ("0 1 a:::b x=<<256>>", "expected a text, or numbers from 0 to 255"),
        ("0 1 a:::b x=1.2.3", "'1.2.3' is not a number"),
        (&deep, "a value may be nested at most 64 deep"),
    ] {
        feed("print", &format!("0 1 a:::b\n\n{line}")).says(1, &format!("my ëvents, line 3: {message}"));
    }
}

#[test]
fn a_refusal_or_a_failure_is_told_and_is_the_exit_status() {
    feed("sampler evry=1", "").says(1, "did you mean 'every'?");
    feed(&format!("{} does=panic-in-trace", plugin("libprobing")), "0 1 a:::b").says(1, "panicked at");
}
