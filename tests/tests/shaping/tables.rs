//! Percentiles, the greatest rows, and samples by key.

use crate::{erlang, python};
use serde_json::Value;
use tracetap_tests::{Scratch, built};

#[test]
fn percentiles_over_threads_and_processes_are_within_one_percent() {
    let scratch = Scratch::default();
    let program = "import os, threading\ndef f(n): pass\nchild = os.fork() == 0\n\
                   threads = [threading.Thread(target=lambda k=k: [f(n) for n in range(1 + k + 2 * child, 100001, 4)]) for k in (0, 1)]\n\
                   [t.start() for t in threads]; [t.join() for t in threads]; child or os.wait()";
    let script = "python:__main__:f:function-entry { @ = percentiles(args.args.n); }";
    let run = scratch.trace(&python(&scratch, program), &[&format!("| script text='{script}'")]).ok();
    let [row] = &run.json("percentiles", 1)[..] else { panic!("{run:#?}") };
    assert!(row["count"] == 100_000 && row["max"] == 100_000, "{row}");
    for (name, wanted) in [("p50", 50_000.0), ("p90", 90_000.0), ("p99", 99_000.0), ("p99.9", 99_900.0)] {
        assert!((row[name].as_f64().unwrap() / wanted - 1.0).abs() <= 0.01, "{row}");
    }
}

#[test]
fn top_shows_the_greatest_rows_and_one_for_the_rest() {
    let scratch = Scratch::default();
    let command = erlang(
        &scratch,
        "run() -> [?MODULE:f(N) || N <- lists:seq(1, 10), _ <- lists:seq(1, N)]. f(N) -> N.",
    );
    let hitters = format!(
        "erlang:s:f:function-entry | \"{}\" by=args.args.0 top=1",
        built("libheavy_hitters.so").display()
    );
    let run =
        scratch.trace(&command, &["erlang:s:f:function-entry | counter by=args.args.0 top=2", &hitters]).ok();
    let rows: Vec<_> =
        run.json("count", 1).iter().map(|row| (row["count"].as_u64(), row["others"].as_u64())).collect();
    assert!(rows.len() == 3, "{rows:?}");
    assert!(
        [(Some(10), None), (Some(9), None), (Some(36), Some(8))].iter().all(|row| rows.contains(row)),
        "{rows:?}"
    );
    assert!(run.stdout.contains("55 events, of about 10 keys"), "{run:#?}");
}

#[test]
fn a_sampler_by_key_chooses_the_same_whole_keys_in_each_language() {
    let scratch = Scratch::default();
    let programs = [
        (
            erlang(&scratch, "run() -> [?MODULE:f(N rem 2000) || N <- lists:seq(1, 6000)]. f(N) -> N."),
            "erlang:s:f",
        ),
        (python(&scratch, "def f(n): pass\nfor n in range(6000): f(n % 2000)"), "python:__main__:f"),
    ];
    let [erlang, python] = programs.map(|(command, function)| {
        let sampled = format!("{function}:function-entry | sampler every=10 by=args.args.0 | counter");
        let run = scratch.trace(&command, &[&format!("{sampled} by=args.args.0"), &sampled]).ok();
        let (rows, estimate) = (run.json("count", 1), run.json("count", 2)[0]["estimate"].as_f64().unwrap());
        assert!(rows.iter().all(|row| row["count"] == 3 && row["estimate"].is_null()), "{rows:?}");
        assert!((estimate / 6000.0 - 1.0).abs() < 0.2, "{estimate}");
        let mut keys: Vec<_> =
            rows.iter().map(|row| Value::as_u64(&row["key"]["args.args.0"]).unwrap()).collect();
        keys.sort_unstable();
        keys
    });
    assert_eq!(erlang, python);
}

#[test]
fn two_presenters_each_have_a_heading() {
    let scratch = Scratch::default();
    let command = erlang(&scratch, "run() -> ?MODULE:f(1). f(N) -> N.");
    let hitters =
        format!("erlang:s:f:function-entry | \"{}\" by=args.args.0", built("libheavy_hitters.so").display());
    let run = scratch.tracetap(&["-c", &command, "-t", &hitters, "-t", &format!("{hitters} top=1")]).ok();
    let lines: Vec<_> = run.stdout.lines().collect();
    let before: Vec<_> =
        lines.windows(2).filter(|pair| pair[1].starts_with("1 events")).map(|pair| pair[0]).collect();
    assert!(before.len() == 2 && before.iter().all(|line| line.contains("heavy_hitters")), "{run:#?}");
}
