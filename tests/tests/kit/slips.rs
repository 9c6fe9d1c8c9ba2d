//! What those who write a first backend get wrong, or could be misled by.

use crate::feeding::feed;
use serde_json::json;
use tracetap_tests::{Run, Scratch, erl, plugin};

fn first(command: &str, probes: &str) -> Run {
    Scratch::default().trace(command, &[&format!("{probes} | {}", plugin("first"))]).ok()
}

#[test]
fn a_call_s_first_argument_is_found_alike_in_a_list_and_a_map() {
    let python = first("python3 -c 'def f(a, b): pass\nf([7, 8], 9)'", "python:__main__:f:function-entry");
    assert_eq!(python.json("count", 1)[0]["key"], json!({"first": "[7, 8]", "length": 2}));
    let erlang = first(&erl("served:f([7, 8 | 9])"), "erlang:served:f:function-entry");
    assert_eq!(erlang.json("count", 1)[0]["key"], json!({"first": "[7,8|9]", "length": 2}));
    let fed = feed(&plugin("first"), "0 <0.1.0> erlang:m:f/1:function-entry args=[[7,8|9]]").ok().stdout;
    assert!(fed.split_whitespace().skip(3).eq(["[7,8|9]", "2", "1"]), "{fed}");
}

#[test]
fn probes_that_the_backend_does_not_want_are_reported() {
    first(&erl("ok"), "erlang:lists:seq:function-return").says(0, "first wants none of the probes");
}

#[test]
fn keys_that_are_cut_alike_have_rows_of_their_own() {
    let calls = erl("[served:f({lists:seq(1, 400), Last}) || Last <- [x, y]]");
    assert_eq!(first(&calls, "erlang:served:f:function-entry").ok().counts(1), [1, 1]);
}

#[test]
fn a_wrong_path_a_wrong_option_and_a_forgotten_build_are_each_named() {
    let scratch = Scratch::default();
    scratch.shell("tracetap backend new counter --lang c; make -C counter").says(0, "name yours by its path");
    let attach = |path: &str| scratch.tracetap(&["-e", "-t", &format!("BEGIN | {path}")]);
    attach("./counter").says(1, "it is a folder");
    assert!(!attach("counter/counter.so").ok().stderr.contains("newer"));
    let checked = scratch.tracetap(&["backend", "check", "counter/counter.so", "abov=1"]);
    assert!(checked.stdout.contains("the options are mistyped"), "{checked:?}");

    scratch.shell("cp counter/counter.so libmine.so; touch -d tomorrow counter/counter.c 'my lib.rs'").ok();
    attach("counter/counter.so").says(0, "counter.c is newer than counter/counter.so");
    attach("./mine.so").says(1, "did you mean 'libmine.so'?");
    scratch.write("libmine.d", "libmine.rlib: my\\ lib.rs\n");
    attach("./libmine.so").says(0, "my lib.rs is newer");
}
