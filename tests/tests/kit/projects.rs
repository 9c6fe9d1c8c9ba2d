//! `backend new` and `backend list`.

use serde_json::{Value, json};
use std::fs;
use tracetap_tests::{Scratch, built, root};

#[test]
fn a_new_project_needs_nothing_but_the_command_s_own_file() {
    let scratch = Scratch::default();
    fs::copy(built("tracetap"), scratch.path("alone")).unwrap();
    scratch.shell("./alone backend new one; ./alone backend new two --lang c; make -C two").ok();
    let same = |copy: &str, original: &str| {
        scratch.shell(&format!("diff -r {copy} '{}'", root().join(original).display())).ok()
    };
    same("one/sdk/src", "abi/src");
    same("two/tracetap_backend.h", "abi/include/tracetap_backend.h");
    let traces = scratch.shell(&format!("grep -rIlF -e my_backend -e '{}' one two", root().display()));
    assert_eq!((traces.status, &*traces.stdout), (1, ""));
}

#[test]
fn the_c_project_s_test_fails_when_the_backend_is_wrong() {
    let run = Scratch::default().shell(
        "tracetap backend new x --lang c; sed -i 's/<= self->above/> self->above/' x/x.c; make -C x test",
    );
    assert!(run.status != 0 && run.stdout.contains("+  0.002000 <0.85.0>"), "{run:?}");
}

#[test]
fn a_bad_name_or_a_taken_one_is_refused_and_nothing_is_touched() {
    let scratch = Scratch::default();
    for name in ["", "../up", "a/b", "Two Words", "my-plugin", "9lives", "wörd"] {
        scratch.tracetap(&["backend", "new", name]).says(2, "expected small letters, digits and _");
    }
    scratch.tracetap(&["backend", "new", &"a".repeat(65)]).says(2, "at most 64");
    scratch.tracetap(&["backend", "new", "test"]).says(2, "try my_test");
    scratch.shell("mkdir mine; echo precious >mine/Makefile").ok();
    scratch.tracetap(&["backend", "new", "mine", "--lang", "c"]).says(1, "./mine is there already");
    assert_eq!(scratch.shell("ls; cat mine/*").ok().stdout, "mine\nprecious\n");
}

#[test]
fn the_list_has_what_a_pipeline_can_name_as_each_describes_itself() {
    let scratch = Scratch::default();
    for (fixture, name) in
        [("faulty", "libmine"), ("least", "print"), ("future", "later"), ("no_backend", "other")]
    {
        fs::copy(built(&format!("fixtures/{fixture}.so")), scratch.path(&format!("{name}.so"))).unwrap();
    }
    let list = |flags| scratch.shell(&format!("TRACETAP_BACKEND_PATH=. tracetap backend list {flags}"));
    let run = list("--json").says(0, "cannot load backend 'later': it was built for ABI version 99");
    assert_eq!(run.stderr.lines().count(), 1);
    let all: Vec<Value> = run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let named = |name: &str| all.iter().filter(|backend| backend["name"] == name).collect::<Vec<_>>();
    for (name, count) in
        [("counter", 1), ("file", 1), ("print", 1), ("erlang", 0), ("slow_calls", 0), ("other", 0)]
    {
        assert_eq!(named(name).len(), count, "{name}");
    }
    assert_eq!(named("print")[0]["options"], json!([]), "the one on the path hides the stock one");
    let fault = json!({"name": "fault", "about": "what it is to do wrong", "repeatable": false});
    assert_eq!(named("mine")[0]["options"][0], fault);
    let text =
        "\nmine\n  fault=  what it is to do wrong\n  size=   nothing, but \\u{1b}[2J is text; repeatable\n";
    assert!(list("").stdout.contains(text));
}
