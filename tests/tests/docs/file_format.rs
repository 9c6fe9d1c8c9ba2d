//! A reader in Python, which knows only the page on the file format, agrees with `tracetap report`.

use serde_json::Value;
use tracetap_tests::{Scratch, erl, installed, root};

/// Runs a program of `tests/python/formats`.
fn python(program: &str) -> String {
    let program = root().join("tests/python/formats").join(program);
    format!("'{}' '{}'", installed("python-3.11/bin/python").display(), program.display())
}

fn of_type<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["type"] == kind).collect()
}

/// What the reader makes of some files, which is checked against the report of them.
fn read(scratch: &Scratch, files: &str) -> Vec<Value> {
    let lines = scratch.shell(&format!("{} {files}", python("read_trace.py"))).ok().stdout;
    let mut objects: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    objects.sort_by_key(|object| object["elapsed"].as_u64());
    let report = scratch.shell(&format!("tracetap report --format json --width 9000 {files}")).ok();
    for kind in ["event", "drops"] {
        let (read, reported) = (of_type(&objects, kind), report.json(kind, 1));
        assert_eq!(read.len(), reported.len());
        for (read, mut reported) in read.into_iter().zip(reported) {
            // The report has a name only from where the file gives it, and the reader passes over them.
            ["tracer", "task_name", "names"]
                .iter()
                .for_each(|member| _ = reported.as_object_mut().unwrap().remove(*member));
            assert_eq!(read, &reported);
        }
    }
    let events: u64 = of_type(&objects, "end").iter().map(|end| end["events"].as_u64().unwrap()).sum();
    assert_eq!(events, of_type(&objects, "event").len() as u64);
    objects
}

pub fn each_kind_of_value_is_read_as_the_report_shows_it() {
    let erlang = erl(
        "[work:f(X) || X <- [-5, 1 bsl 63, 1 bsl 70, 2.5, tea, <<0,255>>, [], [1,2|x], {}, {a}, #{a => [1]}, \
        self(), make_ref(), [[[[[[1]]]]]], lists:seq(1000, 2000), maps:from_keys(lists:seq(1, 99), x)]]",
    );
    let perl = r#"perl -e 'sub f {} f(undef, 1.5, "tea", [1], {a => 1}); f("a" x 999, 2)'"#;
    for (command, probes, events) in [
        (&*erlang, "erlang:work:f:function-return", 16),
        (&erlang, "erlang:work:f:function-entry | sampler every=4 per=task stack=true", 4),
        (&python("values.py"), "python:__main__:take:function-*", 24),
        (perl, "perl:main:f:sub-entry", 2),
    ] {
        let scratch = Scratch::default();
        let file = format!("{probes} | file size=200 depth=4");
        scratch
            .trace(command, &[&format!("{file} path=all.tap"), &format!("{file} path=bare.tap args=none")])
            .ok();
        for name in ["all.tap", "bare.tap"] {
            assert_eq!(of_type(&read(&scratch, name), "event").len(), events);
        }
    }
}

pub fn compressed_and_rotated_parts_are_each_read_alone() {
    let scratch = Scratch::default();
    let tracer = "python:__main__:take:function-entry | file path=t.tap compress=true rotate=16k";
    scratch.trace(&format!("{} 600", python("values.py")), &[tracer]).ok();
    let objects = read(&scratch, "*.tap");
    assert_eq!(of_type(&objects, "event").len(), 612);
    let ends = of_type(&objects, "end");
    assert!(ends.len() > 2);
    assert!(ends.iter().all(|end| end["continued"] == (end["part"] != ends.len() - 1)), "{ends:?}");
    assert_eq!(of_type(&read(&scratch, "t.1.tap"), "end").len(), 1);
}

pub fn drops_are_read_in_their_places() {
    let scratch = Scratch::default();
    scratch.write("program", format!("exec {} 2000 late.tap", python("values.py")));
    let script = "mkfifo slow; (until [ -e done ]; do sleep 0.05; done; cat slow >late.tap) &
        tracetap -c 'sh program' -t 'python:__main__:take:function-entry | file path=slow buffer=1m'; wait";
    scratch.shell(script).ok();
    let objects = read(&scratch, "late.tap");
    let dropped: u64 = of_type(&objects, "drops").iter().map(|drops| drops["count"].as_u64().unwrap()).sum();
    assert!(dropped > 0);
    assert_eq!(dropped + of_type(&objects, "event").len() as u64, 2012);
}
