//! The ready scripts, on work whose totals are known.

use serde_json::{Value, json};
use tracetap_tests::{Otp, Run, Scratch, erl, installed, root};

const ERLANG: &str = "ready_work:run()";

fn python(version: &str) -> String {
    let program = installed(&format!("python-{version}/bin/python"));
    format!("'{}' '{}'", program.display(), root().join("tests/python/programs/ready.py").display())
}

fn perl() -> String {
    format!("perl '{}'", root().join("tests/perl/ready.pl").display())
}

/// A script that serves several languages must not warn of the others.
fn run(command: &str, script: &str) -> Run {
    let words = ["--json", "-c", command, "-s"].into_iter().chain(script.split(' '));
    let run = Scratch::default().tracetap(&words.collect::<Vec<_>>()).says(0, " 0 dropped, 0 errors");
    assert_eq!(run.summary(1)["warnings"], Value::Null);
    run
}

/// The entry of an aggregation that has this key.
#[track_caller]
fn entry(run: &Run, kind: &str, name: &str, key: &[&str]) -> Value {
    let has_key = |entry: &Value| entry["key"].as_object().unwrap().values().eq(key);
    let found = run.json(kind, 1).into_iter().find(|entry| entry["name"] == name && has_key(entry));
    found.unwrap_or_else(|| panic!("{name} has no {key:?}: {run:#?}"))
}

/// The sender and the receiver of the workload's 500 messages.
fn pair(run: &Run) -> Vec<&str> {
    run.stdout.lines().find_map(|line| line.strip_prefix("pair ")).unwrap().split(' ').collect()
}

#[test]
fn latency_times_each_level_of_a_recursion_in_each_language() {
    for (command, functions, key) in [
        (erl(ERLANG), "ready_work:nap", "ready_work:nap/1"),
        (python("3.11"), "__main__:nap", "__main__:nap"),
        (perl(), "main:nap", "main:nap"),
    ] {
        let run = run(&command, &format!("latency {functions}"));
        let [total, longest] = [("sum", "@total_us"), ("max", "@max_us")]
            .map(|(kind, name)| entry(&run, kind, name, &[key])[kind].as_u64().unwrap());
        assert_eq!(entry(&run, "quantize", "@us", &[key])["count"], 15);
        // Five times 10, 20 and 30 ms, of which the total has the outermost; Erlang may slew its clock by 1%.
        assert!(longest >= 29_700 && (148_500..=5 * longest).contains(&total), "{run:?}");
    }
}

#[test]
fn methods_of_one_name_are_told_apart_and_a_class_is_no_function() {
    let (python, scratch) = (python("3.12"), Scratch::default());
    let latency = run(&python, "latency __main__:get");
    for (method, count) in [("__main__:Cache.get", 2), ("__main__:Remote.get", 1)] {
        assert_eq!(entry(&latency, "count", "@calls", &[method])["count"], count);
    }
    assert_eq!(run(&python, "callers __main__:get").counts(1), [1, 2]);
    assert_eq!(run(&python, "callers __main__:Cache.*").counts(1), [2]);
    let typo = |functions| scratch.tracetap(&["-c", &python, "-s", "latency", functions]);
    typo("__main__:Cache").says(1, "'Cache' is a class; '__main__:Cache.*' names its methods");
    typo("json.loads").says(1, "did you mean 'json:loads'?");
}

#[test]
fn a_replay_tells_methods_apart_and_refuses_an_event_that_comes_twice() {
    let scratch = Scratch::default();
    let recorders =
        ["python:__main__:get: | file path=all.tap", "python:__main__:get: | file path=bare.tap args=none"];
    scratch.trace(&python("3.12"), &recorders).ok();
    let report =
        |line: &str| scratch.shell(&format!("tracetap report {line} --json --arg __main__:get")).ok();
    let all = report("all.tap -s latency");
    assert_eq!(entry(&all, "count", "@calls", &["__main__:Cache.get"])["count"], 2);
    assert!(!all.stderr.contains("twice"), "{all:#?}");
    let bare = report("bare.tap -s latency");
    assert_eq!(entry(&bare, "count", "@calls", &["__main__:Cache.get"])["count"], 2);
    assert!(report("bare.tap -s exceptions").says(0, "not recorded").counts(1).is_empty());
    scratch.shell("tracetap report all.tap bare.tap -s latency --arg __main__:get").says(1, "counted twice");
}

#[test]
fn callers_are_counted_in_each_language() {
    for (command, functions) in
        [(erl(ERLANG), "ready_work:nap"), (python("3.14"), "__main__:nap"), (perl(), "main:nap")]
    {
        let run = run(&command, &format!("callers {functions}"));
        assert_eq!(run.counts(1), [5, 10]);
        assert!(run.json("count", 1)[1]["key"]["caller"].as_str().unwrap().contains(":nap"));
    }
}

#[test]
fn exceptions_and_exits_are_known_by_their_kinds() {
    let erlang = run(&erl(ERLANG), "exceptions ready_work:fail");
    for (exception, count) in [("error:refused", 2), ("error:Elixir.KeyError", 1), ("throw:done", 1)] {
        assert_eq!(
            entry(&erlang, "count", "@exceptions", &["ready_work", "fail/1", exception])["count"],
            count
        );
    }
    for version in ["3.11", "3.14"] {
        let python = run(&python(version), "exceptions __main__:fail");
        assert_eq!(entry(&python, "count", "@exceptions", &["__main__", "fail", "KeyError"])["count"], 3);
    }
    assert_eq!(entry(&run(&erl(ERLANG), "exits"), "count", "@exits", &["lost"])["count"], 3);
}

#[test]
fn messages_are_counted_by_pair_and_each_that_wakes_a_process_is_timed() {
    let messages = run(&erl(ERLANG), "messages");
    // The receiver is in its first second, at least at first.
    let is_its = |row: &&Value| {
        let [sender, receiver] = ["sender", "receiver"]
            .map(|end| row["key"][format!("groupof(args.{end})")].as_str().unwrap_or_default());
        sender == pair(&messages)[0]
            && (receiver == pair(&messages)[1] || receiver.starts_with("ready_work:"))
    };
    assert_eq!(
        messages
            .json("count", 1)
            .iter()
            .filter(is_its)
            .map(|row| row["count"].as_u64().unwrap())
            .sum::<u64>(),
        500,
        "{messages:#?}"
    );
    let scheduling = run(
        &Otp::Release(29).command(&format!("erlang:system_flag(schedulers_online, 1), {ERLANG}")),
        "scheduling",
    );
    // Loading code and writing files take messages too.
    let waits = entry(&scheduling, "quantize", "@wait_us", &[])["count"].as_u64().unwrap();
    assert!((500..1000).contains(&waits), "{scheduling:?}");
    assert_eq!(entry(&scheduling, "max", "@longest_turn_us", &pair(&scheduling)[1..])["type"], "max");
}

#[test]
fn collections_and_files_are_counted_in_erlang_and_python() {
    let gc = run(&erl(ERLANG), "gc");
    assert_eq!(entry(&gc, "sum", "@total_us", &pair(&gc)[1..])["count"], 500);
    assert_eq!(entry(&run(&python("3.11"), "gc"), "quantize", "@us", &["generation 2"])["count"], 7);
    let files = run(&Otp::Release(27).command(ERLANG), "files");
    assert_eq!(entry(&files, "count", "@calls", &["write"])["count"], 70);
    assert_eq!(entry(&files, "sum", "@failed", &["link"])["sum"], 4);
    for files in [files, run(&python("3.14"), "files")] {
        assert_eq!(entry(&files, "count", "@opens", &["ledger"])["count"], 70);
    }
}

#[test]
fn a_recording_of_two_languages_gives_one_table_and_a_typo_is_reported() {
    let scratch = Scratch::default();
    scratch.trace(&python("3.14"), &["python:__main__:nap: | file path=python.tap"]).ok();
    scratch.trace(&perl(), &["perl:main:nap: | file path=perl.tap"]).ok();
    let report = |functions| {
        scratch
            .tracetap(&["report", "python.tap", "perl.tap", "--json", "-s", "latency", "--arg", functions])
            .ok()
    };
    let both = report("*:nap");
    assert_eq!((both.counts(1), &both.summary(1)["warnings"]), (vec![15, 15], &Value::Null));
    let never = ["python:*:pan:function-return", "perl:*:pan:sub-return"];
    assert_eq!(
        report("*:pan").summary(1)["warnings"],
        json!(never.map(|probe| format!("'{probe}' never matched a probe")))
    );
}

#[test]
fn a_file_wins_and_each_mistake_is_named() {
    let scratch = Scratch::default();
    scratch.write("gc", "BEGIN { exit(7); }");
    scratch.tracetap(&["-s", "gc"]).says(7, "running the file ./gc, and not the ready script");
    for (arguments, message) in [
        (&["-s", "latency"][..], "takes MODULE:FUNCTION;"),
        (&["-s", "latency", "lists"], "takes MODULE:FUNCTION, and not 'lists'"),
        (&["-s", "latency.d"], "no file or ready script 'latency.d'; did you mean 'latency'?"),
        (&["scripts", "caller"], "no ready script 'caller'; did you mean 'callers'?"),
        (&["-c", &erl("ok"), "-s", "latency", "list:seq"], "did you mean 'lists'?"),
        (&["-c", &python("3.14"), "-s", "messages"], "is not for this target, whose language is python"),
    ] {
        scratch.tracetap(arguments).says(1, message);
    }
}
