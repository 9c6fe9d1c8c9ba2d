//! `tracetap report`: its sources, filters and output; damaged files; and replay.

mod damage;
mod made;
mod replay;

use made::{MILLISECOND, Made};
use serde_json::{Value, json};
use std::fs;
use tracetap_tests::{Run, Scratch, erl, installed, root};

fn report(scratch: &Scratch, arguments: &[&str]) -> Run {
    scratch.tracetap(&[&["report", "--json"], arguments].concat())
}

/// The argument `n` of each event, in the order shown.
fn numbers(run: &Run) -> Vec<u64> {
    let objects = run.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    objects
        .filter(|object| object["type"] == "event")
        .map(|event| event["args"]["n"].as_u64().unwrap())
        .collect()
}

/// Two nodes, whose threads take turns at the milliseconds up to 400. A slow thread's one chunk comes last.
fn two_nodes(scratch: &Scratch) {
    for (first, node) in [(0, "a"), (1, "b")] {
        let mut made = Made::new(node, 0);
        for start in (0..400).step_by(40) {
            made.events(1, (start + first..start + 40).step_by(4));
        }
        scratch.write(&format!("{node}.tap"), made.events(2, (first + 2..400).step_by(4)).end(400, false));
    }
}

#[test]
fn files_and_pipes_are_merged_by_time() {
    let scratch = Scratch::default();
    two_nodes(&scratch);
    for command in [
        "tracetap report --json b.tap a.tap",
        "cat b.tap | tracetap report --json a.tap -",
        "cat b.tap a.tap | tracetap report --json /dev/stdin",
        "cat b.tap a.tap > both; tracetap report --json both",
    ] {
        let run = scratch.shell(command).says(0, "200 events, 0 dropped");
        assert!(numbers(&run).into_iter().eq(0..400) && !run.stdout.contains("warnings"), "{command}");
    }
    let text = scratch.tracetap(&["report", "--format", "text", "a.tap", "b.tap"]).ok().stdout;
    assert!(text.starts_with("a   0.000000 1 shop:::sale n=0\nb   0.001000 1 shop:::sale n=1\n"), "{text}");
    scratch.shell("echo words | tracetap report -").says(1, "standard input: it is not a tracetap trace");
    scratch.shell("tracetap report - < /dev/null").says(1, "it is empty");
    scratch.tracetap(&["report", "."]).says(1, "Is a directory");
}

#[test]
fn a_trace_that_is_still_being_written_is_followed_through_a_pipe() {
    let scratch = Scratch::default();
    scratch.shell("mkfifo pipe").ok();
    let mut following = scratch.start(&[
        "report",
        "pipe",
        "-n",
        "function-return { calls++ } tick-10ms /calls == 100/ { printf(\"all %d\\n\", calls) }",
    ]);
    let _traced =
        scratch.start(&["-c", &erl("work:idle()"), "-t", "erlang:work:f:function-return | file path=pipe"]);
    following.await_output("all 100");
    following.signal(libc::SIGINT);
    following.finish().says(0, "pipe: 100 events");
}

#[test]
fn an_event_too_late_for_its_place_is_shown_and_owned_up_to() {
    let (scratch, mut made) = (Scratch::default(), Made::new("a", 0));
    (1..9000).for_each(|time| _ = made.events(1, [time]));
    scratch.write("late.tap", made.events(2, [0]).end(9000, false));
    let run = report(&scratch, &["late.tap"]).says(0, "1 event of late.tap came too late");
    assert_eq!(numbers(&run).len(), 9000);
}

#[test]
fn filters_take_times_probes_and_tasks() {
    let scratch = Scratch::default();
    two_nodes(&scratch);
    let filtered = |filters: &[&str]| report(&scratch, &[&["a.tap", "b.tap"], filters].concat());
    assert_eq!(
        numbers(&filtered(&["--from", "10ms", "--to", "0.013s"]).says(0, "let through 3")),
        [10, 11, 12]
    );
    assert_eq!(numbers(&filtered(&["--from", "2023-11-14T22:13:20.398Z"])), [398, 399]);
    assert_eq!(
        numbers(&filtered(&["--tasks", "2,9", "--to", "8ms"]).says(0, "of the task '9'")),
        [2, 3, 6, 7]
    );
    assert_eq!(
        numbers(&filtered(&["--probes", "shop:::s*, refund"]).says(0, "'refund' matches no")).len(),
        400
    );
    assert_eq!(numbers(&filtered(&["--probes", "refund"])), [0; 0]);
    filtered(&["--from", "noon"]).says(2, "such as 1.5s");
    filtered(&["--from", "2s", "--to", "1s"]).says(0, "let through 0");
}

#[test]
fn drops_are_shown_in_their_place() {
    let (scratch, mut made) = (Scratch::default(), Made::new("a", 0));
    scratch.write("a.tap", made.events(1, [1, 9]).drops(5, 70).end(10, false));
    let run = report(&scratch, &["a.tap"]).says(0, "2 events, 70 dropped");
    let second: Value = serde_json::from_str(run.stdout.lines().nth(1).unwrap()).unwrap();
    assert_eq!([&second["count"], &second["elapsed"]], [&json!(70), &json!(5 * MILLISECOND)]);
    let replayed = report(&scratch, &["a.tap", "-t", "sale | counter"]).says(0, "the recording lacks them");
    assert_eq!((replayed.counts(1), &replayed.summary(1)["dropped"]), (vec![2], &json!(70)));
}

#[test]
fn the_output_never_costs_an_input_or_an_earlier_report() {
    let scratch = Scratch::default();
    two_nodes(&scratch);
    let mut unsigned = fs::read(scratch.path("b.tap")).unwrap();
    unsigned[3] ^= 1;
    scratch.write("b.tap", &unsigned);
    scratch.write("count.d", "sale { @ = count() }");
    scratch.write("out.json", "earlier");
    scratch.shell("ln -s out.json link.json; chmod 600 out.json").ok();
    let files = scratch.files();
    for (command, message) in [
        ("tracetap report b.tap -o ./b.tap", "is an input too"),
        ("tracetap report - -o b.tap < b.tap", "is an input too"),
        ("tracetap report a.tap -s count.d -o count.d", "is an input too"),
        ("tracetap report b.tap -o a.tap", "would spoil the trace"),
        ("cat a.tap | tracetap report a.tap - -o link.json", "counted twice"),
        ("cat a.tap | tracetap report a.tap - -o new.json", "counted twice"),
        ("trap '' XFSZ; ulimit -f 8; tracetap report a.tap -o out.json", "File too large"),
        ("tracetap report a.tap -o nowhere/out.json", "cannot write nowhere/out.json"),
    ] {
        scratch.shell(command).says(1, message);
        assert_eq!(scratch.files(), files, "{command}");
    }
    assert_eq!(fs::read(scratch.path("b.tap")).unwrap(), unsigned);
    assert_eq!(fs::read_to_string(scratch.path("out.json")).unwrap(), "earlier");
    let run =
        scratch.shell("tracetap report a.tap -o link.json; stat -c %a out.json; grep -c event out.json").ok();
    assert_eq!((run.stdout.as_str(), scratch.files()), ("600\n200\n", files));
}

#[test]
fn long_work_shows_its_progress_only_on_a_terminal() {
    let scratch = Scratch::default();
    two_nodes(&scratch);
    // The report's input stays open until it has shown its progress.
    let command =
        "{ cat a.tap; until grep -q read.0 shown; do sleep 0.05; done; } | tracetap report - -o out.json";
    let run = scratch.shell(&format!("touch shown; script -qefc '{command}' shown")).ok();
    assert!(run.stdout.contains("tracetap: read 0 events\x1b[K\r"), "{run:?}");
    assert!(!report(&scratch, &["a.tap"]).stderr.contains('\r'));
}

#[test]
fn duckdb_reads_the_json_with_the_right_totals() {
    let scratch = Scratch::default();
    scratch.trace(&erl("work:calls(3, 1000)"), &["erlang:work:f: | file path=calls.tap"]).ok();
    scratch.tracetap(&["report", "calls.tap", "-o", "events.jsonl"]).ok();
    let run = scratch.shell(&format!(
        "'{}' -c 'import duckdb, sys; print(duckdb.sql(sys.stdin.read()).fetchall())' < '{}'",
        installed("python-3.11/bin/python").display(),
        root().join("tests/report/totals.sql").display()
    ));
    assert_eq!(
        run.ok().stdout,
        "[('erlang:work:f/1:function-entry', 3000, 3, None, True), ('erlang:work:f/1:function-return', 3000, 3, 1501500, True)]\n"
    );
}
