//! Several nodes as one target.

use crate::machine::{CALLS, COOKIE, COUNT, Machine, Node, interrupt};
use std::process::Command;
use std::time::UNIX_EPOCH;
use tracetap_tests::{Otp, wait_until};

fn three(machine: &Machine) -> [Node; 3] {
    let mut nodes = [(Otp::System, "a"), (Otp::Release(27), "b"), (Otp::Release(29), "c")]
        .map(|(otp, name)| machine.node_on(otp, name));
    assert_eq!(nodes[0].eval("[net_adm:ping(Node) || Node <- [b@localhost, c@localhost]]"), "[pong,pong]");
    nodes
}

#[test]
fn a_cluster_s_results_are_labelled_merged_and_brought_home() {
    let machine = Machine::new();
    let mut nodes = three(&machine);
    let tracers = [
        ["-t", &format!("{COUNT} by=node")],
        ["-t", COUNT],
        ["-t", &format!("{CALLS} | file path={{node}}.tap rotate=64k")],
        ["-t", &format!("{CALLS} | file path=all.tap compress=true")],
        ["-n", "erlang:served:g:function-entry { @ = quantize(5); }"],
    ];
    let running = machine.attach(
        3,
        &[&["--node", "a", "--cluster", "--max-overhead", "off"], tracers.as_flattened()].concat(),
    );
    for (node, calls) in nodes.iter_mut().zip([10, 100, 20_000]) {
        node.eval(&format!("served:work({calls}), served:g(1)"));
    }
    wait_until("a file grows before the end", || machine.scratch.path("c@localhost.1.tap").exists());
    let run = interrupt(running).says(0, "each target writes a file of its own, all-{node}.tap");
    assert_eq!((run.counts(1), run.counts(2)), (vec![10, 100, 20_000], vec![20_110]));
    assert_eq!(run.json("count", 1)[1]["key"]["node"], "b@localhost");
    assert!(run.json("quantize", 5)[0]["buckets"] == serde_json::json!([{"min": 4, "max": 7, "count": 3}]));
    for files in ["?@*.tap", "all-*.tap"] {
        let events =
            machine.scratch.shell(&format!(r#"tracetap report --json {files} | grep -c '"event"'"#)).ok();
        assert_eq!(events.stdout, "20110\n");
    }
    assert_eq!(machine.theirs.files(), [""; 0]);

    nodes[1].eval("served:every(5, fun() -> served:f(1) end)");
    let run = machine.tracetap(&["--node", "a", "--node", "b", "--duration", "300ms", "-t", CALLS]).ok();
    assert!(run.stdout.starts_with("b@localhost "), "{run:?}");

    nodes[2].eval("{module, _} = code:load_binary(only_c, \"\", element(3, compile:forms([{attribute, 1, module, only_c}])))");
    let only_c =
        ["--node", "a", "--cluster", "--duration", "10ms", "-t", "erlang:only_c:module_info:function-entry"];
    machine.tracetap(&only_c).says(0, "matched 2 probes on c@localhost");
    for tracer in
        [["-t", "erlang:nowhere::function-entry"], ["-n", "erlang:nowhere::function-entry {} END {}"]]
    {
        machine
            .tracetap(&[&["--node", "a", "--cluster"][..], &tracer].concat())
            .says(1, "no module 'nowhere'");
    }
}

#[test]
fn when_one_of_three_nodes_is_killed_the_others_go_on_and_its_results_are_kept() {
    let machine = Machine::new();
    let [mut a, mut b, mut c] = three(&machine);
    let tracer = format!("{COUNT} by=node every=5");
    let running = machine.attach(3, &["--node", "a", "--node", "b", "--node", "c", "-t", &tracer]);
    b.eval("served:work(5)");
    running.await_output(r#""args":"[5]""#);
    b.kill();
    a.await_value("lists:member(b@localhost, nodes())", "false");
    a.eval("served:work(6)");
    c.eval("served:work(7)");
    let run = interrupt(running).says(1, "lost b@localhost");
    assert_eq!((run.counts(1), &run.summary(1)["stopped"]), (vec![5, 6, 7], &"lost".into()));
}

#[test]
fn a_node_s_wrong_clock_is_corrected_in_events_and_files() {
    let machine = Machine::new();
    let mut erl = Command::new("faketime");
    erl.env("FAKETIME_DONT_FAKE_MONOTONIC", "1").args([
        "-f",
        "+400d",
        "erl",
        "-sname",
        "fast@localhost",
        "-setcookie",
        COOKIE,
    ]);
    let mut node = machine.launch(&mut erl);
    let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert!(node.eval("os:system_time(second)").parse::<u64>().unwrap() > now + 399 * 86_400);
    let date = || machine.scratch.shell("date -u +%Y-%m-%dT%H:%M:%S.%NZ").ok().stdout;
    let before = date();
    let running =
        machine.attach(1, &["--node", "fast", "-t", CALLS, "-t", &format!("{CALLS} | file path=a.tap")]);
    node.eval("served:f(1)");
    let run = interrupt(running).ok();
    let report = machine.tracetap(&["report", "--json", "a.tap"]).ok();
    for event in [&run.json("event", 1)[0], &report.json("event", 1)[0]] {
        assert!((before.as_str()..date().as_str()).contains(&event["time"].as_str().unwrap()), "{event}");
    }
}
