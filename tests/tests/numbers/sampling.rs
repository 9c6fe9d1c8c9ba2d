//! Each sampler and profiler is unbiased on periodic, bursty and short-lived work.

use crate::{assert_near, members, python, trace_python};
use tracetap_tests::{Scratch, erl};

const TURNS: &str = "def a(x): pass\ndef b(x): pass\nfor n in range(200000):\n    a(n % 2); b(0)\n";
const ENTRIES: &str = "python:__main__:?:function-entry";

#[test]
fn a_loop_s_period_biases_no_estimate() {
    let ways = ["every=100", "every=100 per=task", "probability=0.01", "every=2"];
    let pipelines =
        ways.map(|way| format!("{ENTRIES} | sampler {way} seed=1 | counter by=probe,args.args.x"));
    let run = trace_python(TURNS, &pipelines.each_ref().map(String::as_str));
    for tracer in 1..=4 {
        assert_near(&members(&run, "count", tracer, "estimate"), &[1e5, 1e5, 2e5], 0.12);
    }
    let mut samples = run.counts(1);
    assert_eq!((samples.pop(), samples.iter().sum()), (Some(2000), 2000), "exactly one in 100 of each probe");
}

#[test]
fn what_is_only_shown_is_the_nth_of_each_probe() {
    let script = "def a(x): pass\ndef b(x): pass\nfor n in range(1, 31):\n    a(n); b(-n)\n";
    let run = trace_python(script, &[&format!("{ENTRIES} | sampler every=10")]);
    let shown: Vec<_> = run.json("event", 1).iter().map(|event| event["args"]["args"].to_string()).collect();
    let has = |(shown, number): (&String, i32)| shown.contains(&number.to_string());
    assert!(shown.len() == 6 && shown.iter().zip([10, -10, 20, -20, 30, -30]).all(has), "{shown:?}");
}

#[test]
fn a_seed_repeats_a_run() {
    let pipeline = format!("{ENTRIES} | sampler every=100 seed=7 | counter by=probe,args.args.x");
    let [first, second] = [(); 2].map(|()| trace_python(TURNS, &[&pipeline]).counts(1));
    assert_eq!(first, second);
}

#[test]
fn tasks_with_fewer_events_than_the_stride_are_sampled() {
    let spawns = "[begin {_, M} = spawn_monitor(fun() -> [timer:hms(1, 1, N) || N <- lists:seq(1, 50)] end), \
                  receive {_, M, _, _, _} -> ok end end || _ <- lists:seq(1, 2000)]";
    let run = Scratch::default()
        .trace(
            &erl(spawns),
            &["erlang:timer:hms:function-entry | sampler every=100 per=task seed=1 | counter"],
        )
        .ok();
    assert_near(&members(&run, "count", 1, "estimate"), &[1e5], 0.1);
}

#[test]
fn short_lived_forks_are_estimated_in_full() {
    let forks = "perl -e 'sub f { } for (1 .. 100) { if (fork) { wait } else { f() for 1 .. 500; exit } }'";
    let pipelines =
        ["every=1000", "rate=100/s"].map(|way| format!("perl:main:f:sub-entry | sampler {way} | counter"));
    let run = Scratch::default().trace(forks, &pipelines.each_ref().map(String::as_str)).ok();
    // Forks that are given one seed would all choose alike. Each margin is five standard deviations.
    assert_near(&members(&run, "count", 1, "estimate"), &[5e4], 0.5);
    assert_near(&members(&run, "count", 2, "estimate"), &[5e4], 0.12);
}

#[test]
fn a_rate_does_not_favour_what_follows_a_pause() {
    let script = "import time\ndef a(x): pass\nfor burst in range(40):\n    time.sleep(0.01); a(0)\n    for n in range(2000): a(1)\n";
    let run =
        trace_python(script, &[&format!("{ENTRIES} | sampler rate=2000/s seed=1 | counter by=args.args.x")]);
    assert_near(&members(&run, "count", 1, "estimate").split_off(run.counts(1).len() - 1), &[8e4], 0.25);
}

#[test]
fn sums_and_histograms_have_their_estimates() {
    let script = |program| {
        format!(
            "python:__main__:a:function-entry | sampler every=10 | script text='function-entry {{ {program} }}'"
        )
    };
    let scripts = ["@s = sum(3); @q = quantize(args.args.x);", "@ = sum(weight);"].map(script);
    let run = trace_python(TURNS, &scripts.each_ref().map(String::as_str));
    let (sum, buckets) = (&run.json("sum", 1)[0], &run.json("quantize", 1)[0]["buckets"]);
    assert_eq!(
        [&sum["count"], &sum["estimate"], &sum["sum"], &sum["sum_estimate"]],
        [20_000, 200_000, 60_000, 600_000]
    );
    assert_near(&[0, 1].map(|bucket| buckets[bucket]["estimate"].as_f64().unwrap()), &[1e5, 1e5], 0.05);
    assert!(run.json("sum", 2)[0]["sum"] == 200_000 && members(&run, "sum", 2, "estimate").is_empty());

    let scratch = Scratch::default();
    let run = scratch.tracetap(&["-q", "-c", &python(&scratch, 13, TURNS), "-t", &script("@ = sum(3);")]);
    assert_eq!(run.says(0, "@ is an estimate").stdout.trim(), "600000");
}

#[test]
fn a_replay_makes_no_estimate_that_its_stride_could_bias() {
    let scratch = Scratch::default();
    let record = |way, path| format!("{ENTRIES} | sampler every=100 {way} seed=1 | file path={path}");
    scratch
        .trace(
            &python(&scratch, 13, TURNS),
            &[&record("", "fixed.tap"), &record("stride=varied", "varied.tap")],
        )
        .ok();
    let replay = |path| {
        scratch
            .tracetap(&[
                "report",
                path,
                "--json",
                "-t",
                "python::: | counter",
                "-t",
                "python::: | counter by=args.args.x",
            ])
            .ok()
    };
    let (fixed, varied) = (replay("fixed.tap").says(0, "stride=varied"), replay("varied.tap"));
    assert_near(&members(&fixed, "count", 1, "estimate"), &[2e5, 2e5], 0.0);
    assert!(members(&fixed, "count", 2, "estimate").is_empty() && fixed.counts(2) == [2000, 2000]);
    assert_near(&members(&varied, "count", 2, "estimate"), &[1e5, 3e5], 0.12);
}

#[test]
fn a_profile_has_the_time_of_short_threads() {
    let script = "import sys, threading, time\n\
        def spin():\n    end = time.thread_time() + 0.0005\n    while time.thread_time() < end: pass\n\
        def request(): spin()\ndef chores(): spin()\n\
        for _ in range(2000):\n    thread = threading.Thread(target=request); thread.start(); thread.join(); chores()\n\
        print(time.thread_time(), file=sys.stderr)\n";
    let run = trace_python(script, &["profile-499 | counter by=stack"]);
    let samples = |name: &str| {
        let rows = run
            .json("count", 1)
            .into_iter()
            .filter(|row| row["key"]["stack"].as_str().unwrap().contains(name));
        rows.map(|row| row["count"].as_f64().unwrap()).sum::<f64>()
    };
    // On a busy machine the sampler is late more often for one thread than for another.
    assert_near(&[samples("request")], &[499.0], 0.6);
    let main: f64 = run.stderr.lines().find_map(|line| line.parse().ok()).unwrap();
    assert_near(&[samples("<module>")], &[499.0 * main], 0.25);
}

/// Such a thread is on the interpreter's list only during each call.
#[test]
fn a_thread_of_c_s_that_calls_python_again_and_again_has_its_time_once() {
    let scratch = Scratch::default();
    scratch.write(
        "again.c",
        "#include <pthread.h>\n#include <unistd.h>\n\
         static void *again(void *call) { for (int n = 0; n < 6; n++) { ((void (*)(void))call)(); usleep(100000); } return 0; }\n\
         void run(void *call) { pthread_t thread; pthread_create(&thread, 0, again, call); pthread_join(thread, 0); }\n",
    );
    scratch.shell("cc -shared -fPIC -o again.so again.c").ok();
    let script = "import ctypes, time\n\
        def spin():\n    end = time.thread_time() + 0.2\n    while time.thread_time() < end: pass\n\
        ctypes.CDLL('./again.so').run(ctypes.CFUNCTYPE(None)(spin))\n";
    let run = scratch.trace(&python(&scratch, 13, script), &["profile-499 | counter"]).ok();
    assert_near(&members(&run, "count", 1, "count"), &[499.0 * 1.2], 0.25);
}
