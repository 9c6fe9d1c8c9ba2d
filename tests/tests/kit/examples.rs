//! The example backends: on real VMs, and on made-up events for what a VM will not do on demand.

use crate::feeding::{feed, with_examples};
use serde_json::Value;
use tracetap_tests::{Scratch, built, erl, root};

#[test]
fn one_binary_of_slow_calls_gives_the_same_results_in_each_language() {
    let file = |path: &str| format!("'{}'", root().join("tests").join(path).display());
    let modules = format!("LUA_CPATH={}/?.so", built("fixtures").display());
    let languages = [
        (erl("kit_work:naps()"), "erlang:kit_work:*er:function-*", "[N]"),
        (
            format!("python3 {}", file("python/programs/naps.py")),
            "python:__main__:*er:function-*",
            "{'ms': N}",
        ),
        (format!("perl {}", file("perl/naps.pl")), "perl:main:*er:sub-*", "[N]"),
        (
            format!("env '{modules}' lua5.4 -l traced {}", file("tests/kit/naps.lua")),
            "lua:naps:*er:function-*",
            "{N}",
        ),
    ];
    for (command, probes, notation) in languages {
        let pipelines = [0, 30].map(|ms| format!("{probes} | slow_calls ms={ms}"));
        let arguments = ["--json", "-c", &command, "-t", &pipelines[0], "-t", &pipelines[1]];
        let run = with_examples(&Scratch::default(), &arguments).ok();
        let field = |event: &Value, name: &str| event["args"][name].clone();
        let (all, slow) = (run.json("event", 1), run.json("event", 2));

        let seen: Vec<_> = all.iter().map(|event| (field(event, "args"), field(event, "value"))).collect();
        let calls = [(1, 2), (0, 3), (31, 62), (30, 63), (1, 2), (0, 3)];
        let call = |(ms, value): (u8, u8)| (notation.replace('N', &ms.to_string()).into(), value.into());
        assert_eq!(seen, calls.map(call), "{run:#?}");

        // On a loaded machine the short calls may be slow too.
        let micros = |event: &Value| field(event, "micros").as_u64().unwrap();
        let over: Vec<_> = all.iter().map(micros).filter(|micros| *micros >= 30_000).collect();
        assert!(micros(&all[2]) >= 30_000 && micros(&all[3]) >= micros(&all[2]), "{run:#?}");
        assert_eq!(slow.iter().map(micros).collect::<Vec<_>>(), over, "{run:#?}");
    }
}

#[test]
fn slow_calls_keeps_tasks_apart_and_times_calls_too_deep_to_have_arguments() {
    let entries =
        (0..18).map(|depth| format!("{depth} <0.1.0> erlang:m:f/1:function-entry args=[{depth}]\n"));
    let other = format!("18 <0.2.0> erlang:m:f/1:function-entry args=[{}]\n", "a".repeat(200));
    let ends =
        "20 <0.1.0> erlang:m:f/1:function-return\n".repeat(4) + "21 <0.2.0> erlang:m:f/1:function-exception";
    let run = feed("slow_calls ms=3000", &(entries.collect::<String>() + &other + &ends)).ok();
    let fields: Vec<_> = run.stdout.lines().map(|line| line.split_once("micros=").unwrap().1).collect();
    let cut = format!("3000000 args=[{}...", "a".repeat(124));
    assert_eq!(fields, ["3000000", "4000000", "5000000 args=[15]", "6000000 args=[14]", &cut]);
    feed("slow_calls", "0 1 erlang:m:f/1:function-return").says(0, "give it the entries too");
}

#[test]
fn the_flight_recorder_writes_the_last_events_of_the_process_that_crashed() {
    let pipeline = "erlang:kit_work:step:function-entry, erlang:::process-exit | flight_recorder last=3";
    let run = with_examples(&Scratch::default(), &["-c", &erl("kit_work:crashes()"), "-t", pipeline]).ok();
    let lines: Vec<_> = run.stdout.lines().map(|line| line.trim().split_once(' ').unwrap().1).collect();
    let step = |number| format!("erlang:kit_work:step/1:function-entry [{{oops,{number}}}]");
    assert_eq!(lines, ["crashed: oops", &step(3), &step(4), &step(5)]);
}

/// The tail, head and label of each edge, as Graphviz has read them.
fn edges(graph: &str) -> Vec<[String; 3]> {
    let scratch = Scratch::default();
    scratch.write("graph.dot", graph);
    let read: Value = serde_json::from_str(&scratch.shell("dot -Tdot_json graph.dot").ok().stdout).unwrap();
    let name = |end: &Value| &read["objects"][end.as_u64().unwrap() as usize]["name"];
    let edge = |edge: &Value| {
        [name(&edge["tail"]), name(&edge["head"]), &edge["label"]].map(|text| text.as_str().unwrap().into())
    };
    read["edges"].as_array().unwrap().iter().map(edge).collect()
}

#[test]
fn graphviz_reads_the_message_graph_with_its_counts() {
    let pipeline = "erlang:::message-queued | message_graph least=10";
    let run = with_examples(&Scratch::default(), &["-c", &erl("kit_work:rally()"), "-t", pipeline]).ok();
    let pids = run.stderr.lines().find_map(|line| line.strip_prefix("pids ")?.split_once(' '));
    let ((server, other), edges) = (pids.unwrap(), edges(&run.stdout));
    assert!(edges.contains(&[server, other, "100"].map(String::from)), "{edges:?}");
    assert!(edges.contains(&[other, server, "10"].map(String::from)), "{edges:?}");
    assert!(edges.iter().all(|[_, _, count]| count.len() > 1));
}

#[test]
fn a_process_s_name_cannot_add_to_the_graph() {
    let run =
        feed("message_graph", r#"0 <0.1.0> erlang:::message-send sender=<0.1.0> receiver='a" -> "b'"#).ok();
    assert_eq!(edges(&run.stdout), [["<0.1.0>", r#"'a" -> "b'"#, "1"]]);
}
