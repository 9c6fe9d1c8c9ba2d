//! D, on live values and under the tracer's limits.

use crate::python;
use tracetap_tests::{Run, Scratch, erl};

fn run(script: &str, options: &[&str], program: &str) -> Run {
    let scratch = Scratch::default();
    scratch.tracetap(&[&["-q", "-c", &python(&scratch, 13, script), "-n", program], options].concat())
}

#[test]
fn floats_and_large_integers_are_aggregated_as_they_are() {
    let script = "def f(x): pass\nfor x in (0.25, 7, 2**63 + 5, -2**70, 1.5): f(x)\n";
    let program = r#"python:__main__:f:function-entry { @least = min(args.args.x); @most = max(args.args.x); }
        python:__main__:f:function-entry /args.args.x > 0 && args.args.x < 10/ { @sum = sum(args.args.x); }
        python:__main__:f:function-entry /args.args.x < 0/ { printf("%d ", args.args.x); }
        END { printa("%@.3e %@d %@d", @least, @most, @sum); }"#;
    assert_eq!(
        run(script, &[], program).ok().stdout.trim(),
        "-1180591620717411303424 -1.181e+21 9223372036854775813 8.75"
    );
}

#[test]
fn only_the_events_that_a_clause_acts_on_use_up_the_limit() {
    let program = r#"python:__main__:f:function-entry /args.args.x >= 50/ { printf("%d ", args.args.x); }"#;
    let run = run("def f(x): pass\nfor n in range(100): f(n)\n", &["--max-events", "2"], program);
    assert_eq!(run.ok().stdout.trim(), "50 51");
}

#[test]
fn a_mistyped_argument_is_refused_at_the_attach() {
    let program = "erlang:::process-exit { @[args.raeson] = count(); }";
    Scratch::default().tracetap(&["-c", &erl("ok"), "-n", program]).says(1, "did you mean `reason`?");
}

#[test]
fn the_speculations_of_killed_tasks_do_not_use_up_the_buffers() {
    let program = r#"erlang:timer:sleep:function-entry /args.args[0] == "infinity"/ { self->spec = speculation(); }
        erlang:timer:hms:function-entry { this->spec = speculation(); speculate(this->spec); trace("kept"); }
        erlang:timer:hms:function-entry { commit(this->spec); }"#;
    let kills = "[begin {P, M} = spawn_monitor(timer, sleep, [infinity]), receive after 5 -> exit(P, kill) end, receive {_, M, _, _, _} -> ok end end \
                 || _ <- lists:seq(1, 8)], [begin receive after 100 -> timer:hms(1, 1, 1) end end || _ <- lists:seq(1, 20)]";
    let run = Scratch::default().tracetap(&["-q", "-x", "nspec=8", "-c", &erl(kills), "-n", program]).ok();
    assert!(run.stdout.contains("kept"), "{run:?}");
}

#[test]
fn a_total_has_a_recursion_once() {
    let script = "import time\ndef f(n):\n    if n: f(n - 1)\n    else: time.sleep(0.05)\nf(9)\n";
    let scratch = Scratch::default();
    let run = scratch
        .tracetap(&["--json", "-c", &python(&scratch, 13, script), "-s", "latency", "__main__:f"])
        .ok();
    let (total, longest) = (&run.json("sum", 1)[0], &run.json("max", 1)[0]);
    assert!(
        total["count"] == 10 && total["sum"] == longest["max"] && total["sum"].as_u64() >= Some(50_000),
        "{run:?}"
    );
}
