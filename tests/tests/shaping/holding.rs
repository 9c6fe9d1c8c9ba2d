//! `tail`, and the events that it has held.

use crate::{arguments, erlang, events, perl, python};
use serde_json::Value;
use tracetap_tests::{Run, Scratch, built};

/// Each calls `f` with many kinds of value, and then `g`, which raises.
fn programs(scratch: &Scratch) -> [(String, &'static str); 3] {
    let in_erlang = r#"run() -> [?MODULE:f(N, {"str", <<"bin">>, <<1:3>>, 'A b', 1.5, 1 bsl 70, #{k => [1|2]}, self(), make_ref(), fun run/0, []})
                                 || N <- [1, 2, 3]], catch ?MODULE:g().
                       f(N, _) -> {ok, N}.
                       g() -> error(no)."#;
    let in_python = "def f(n, v): return (n,)\ndef g(): raise KeyError('no')\n\
                     for n in 1, 2, 3: f(n, {'é': [b'x', None, True, 2.5, 1 << 70, {1}, f, ()]})\n\
                     try: g()\nexcept KeyError: pass";
    let in_perl = "sub f { [$_[0]] } sub g { die 'no' } my $r; $r = f($_, {a => [undef, 2.5, 'x']}, \\1) for 1 .. 3; eval { g() }";
    [
        (erlang(scratch, in_erlang), "erlang:s:?:function-*"),
        (python(scratch, in_python), "python:__main__:?:function-*"),
        (perl(scratch, in_perl), "perl:main:?:sub-*"),
    ]
}

#[test]
fn a_released_event_is_as_the_live_one_was_in_each_language() {
    let scratch = Scratch::default();
    let slow_calls = format!("\"{}\" ms=0", built("libslow_calls.so").display());
    let script =
        r#"script text='::: { printf("%s %s %d\n", probename, stringof(caller), elapsed); }' x=quiet"#;
    for (command, probes) in programs(&scratch) {
        let endings = ["print width=999", &slow_calls, "counter by=probe,caller,stack,task", script];
        let pipelines: Vec<_> = endings
            .iter()
            .flat_map(|ending| [format!("{probes} | {ending}"), format!("{probes} | tail | {ending}")])
            .chain([format!("{probes} | tail last=3 | print width=999")])
            .collect();
        let run = scratch.trace(&command, &pipelines.iter().map(String::as_str).collect::<Vec<_>>()).ok();
        let all = |kind, tracer, member: &str| -> Vec<Value> {
            run.json(kind, tracer).iter().map(|object| object[member].clone()).collect()
        };
        assert_eq!((events(&run, 1).len(), events(&run, 1)), (8, events(&run, 2)), "{run:#?}");

        assert_eq!((events(&run, 3).len(), events(&run, 3)), (4, events(&run, 4)), "{run:#?}");
        assert_eq!(all("count", 5, "key"), all("count", 6, "key"), "{run:#?}");
        let text = |tracer| all("text", tracer, "text").iter().filter_map(Value::as_str).collect::<String>();
        assert_eq!((text(7).lines().count(), text(7)), (8, text(8)), "{run:#?}");
        assert_eq!(events(&run, 9), events(&run, 1)[5..], "{run:#?}");
    }
}

#[test]
fn only_the_task_whose_call_is_slow_has_its_events_passed_on() {
    let scratch = Scratch::default();
    let events = "0 <0.1.0> erlang:m:f/1:function-entry args=[1]\n\
                  0 <0.2.0> erlang:m:f/1:function-entry args=[2]\n\
                  0.049 <0.2.0> erlang:m:f/1:function-exception\n\
                  0.05 <0.1.0> erlang:m:f/1:function-return\n\
                  0.06 <0.1.0> erlang:m:f/1:function-entry args=[3]\n";
    scratch.write("events", events);
    let run = scratch.tracetap(&["backend", "feed", "tail on=slow:50ms", "events"]).ok();
    let words: Vec<_> =
        run.stdout.lines().map(|line| line.split_whitespace().take(2).collect::<Vec<_>>()).collect();
    assert_eq!(words, [["0.000000", "<0.1.0>"], ["0.050000", "<0.1.0>"]]);
}

#[test]
fn what_does_not_fit_is_counted_and_an_ended_task_gives_its_room_back() {
    let scratch = Scratch::default();
    let functions = "run() -> [receive {_, R, _, _, _} -> ok end || _ <- lists:seq(1, 3000), {_, R} <- [spawn_monitor(fun() -> ?MODULE:e(0) end)]],
                              timer:sleep(600), [?MODULE:f(N) || N <- lists:seq(1, 20000)], catch ?MODULE:g().
                     e(N) -> N. f(N) -> N. g() -> error(no).";
    let pipelines = [
        "erlang:s:[fg]:function-* | tail last=100000 | counter",
        "erlang:s:[eg]:function-* | tail | counter",
    ];
    let command = erlang(&scratch, functions);
    let run = scratch.tracetap(&[
        "--json",
        "-x",
        "holdsize=1m",
        "-c",
        &command,
        "-t",
        pipelines[0],
        "-t",
        pipelines[1],
    ]);
    let dropped = run.summary(1)["dropped"].as_u64().unwrap();
    assert!(dropped > 0 && run.stderr.contains("holdsize"), "{run:#?}");
    assert_eq!(run.counts(1).iter().sum::<u64>() + dropped, 40_002, "{run:#?}");
    assert_eq!(run.counts(2), [1, 1], "{run:#?}");
}

#[test]
fn a_recording_of_held_events_has_them_in_full_and_a_replay_can_hold_too() {
    let scratch = Scratch::default();
    for (command, probes) in programs(&scratch) {
        let pipelines = [("", "all"), ("tail last=4 |", "held")]
            .map(|(stage, name)| format!("{probes} | {stage} file path={name}.tap overwrite=true"));
        scratch.trace(&command, &[&pipelines[0], &pipelines[1]]).ok();
        let replay =
            |file, pipeline| -> Run { scratch.tracetap(&["report", "--json", file, "-t", pipeline]).ok() };
        let (held, replayed) = (replay("held.tap", "::: | print"), replay("all.tap", "::: | tail last=4"));
        assert_eq!((events(&held, 1).len(), events(&held, 1)), (4, events(&replayed, 1)));
        assert_ne!(arguments(&held, 1, "args")[0], Value::Null);
    }
}

#[test]
fn a_recording_has_several_tasks_released_events_in_the_order_of_time() {
    let scratch = Scratch::default();
    let program = "import asyncio\ndef f(n): pass\ndef g(n): raise KeyError\n\
        async def task(n, wait):\n    f(n)\n    await asyncio.sleep(wait)\n    g(n)\n\
        async def main(): await asyncio.gather(task(1, 0.01), task(2, 0), return_exceptions=True)\nasyncio.run(main())";
    scratch
        .trace(&python(&scratch, program), &["python:__main__:?:function-* | tail | file path=a.tap"])
        .ok();
    let report = scratch.tracetap(&["report", "a.tap", "--format", "json"]).ok();
    let lines = report.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let times: Vec<_> =
        lines.filter(|line| line["type"] == "event").map(|line| line["elapsed"].as_u64()).collect();
    assert!(times.len() == 8 && times.is_sorted() && !report.stderr.contains("late"), "{report:?}");
}
