//! Nothing stays in a node however tracetap ends there, and no wait for the node is without end.

use crate::machine::{CALLS, COUNT, Machine, Node, interrupt};
use tracetap_tests::{Otp, Running, wait_until};

const RELEASES: [Otp; 4] = [Otp::System, Otp::Release(26), Otp::Release(27), Otp::Release(29)];
const LOAD: &str = r#"code:load_abs(filename:join(filename:dirname(os:getenv("SERVED")), remains))"#;

/// Between them these arm all that tracetap can.
const TRACERS: [&str; 4] = [
    "erlang:served:g:function-entry | counter",
    "erlang:served:f:function-entry, erlang:served:f:function-return | counter by=stack",
    "message-send, message-queued, gc_major-end, port-open, port-busy, dist-monitor | counter",
    "profile-97 | counter",
];

fn arm_all(machine: &Machine) -> Running {
    let tracers = TRACERS.iter().flat_map(|tracer| ["-t", tracer]);
    let options = ["--node", "app", "--max-overhead", "off", "-x", "ustackframes=30"];
    machine.attach(1, &options.into_iter().chain(tracers).collect::<Vec<_>>())
}

fn await_remains(node: &mut Node, expected: &str, after: &str) {
    let mut last = String::new();
    wait_until(&format!("only {expected} remains after {after}"), || {
        let remains = node.eval("timer:sleep(200), remains:list()");
        if remains != std::mem::replace(&mut last, remains.clone()) {
            println!("after {after}: {remains}");
        }
        remains == expected
    });
}

fn counts_again(machine: &Machine, node: &mut Node) {
    let running = machine.attach(1, &["--node", "app", "-t", &format!("{CALLS} | counter by=task")]);
    node.eval("served:work(100)");
    assert_eq!(interrupt(running).ok().counts(1), [100]);
}

#[test]
fn nothing_stays_after_a_restart_and_the_node_can_be_traced_again() {
    for otp in RELEASES {
        let machine = Machine::new();
        let mut node = machine.node_on(otp, "app");
        let before = node.eval(&format!("{LOAD}, remains:list()"));
        machine.tracetap(&["--node", "app", "--background", "--duration", "1h", "-t", COUNT]).ok();
        let mut running = arm_all(&machine);
        node.restart();
        running.finish();
        node.eval(LOAD);
        await_remains(&mut node, &before, &format!("a restart of {otp:?}"));
        counts_again(&machine, &mut node);
        // The background tracer's results have outlived the restart, and keep the host until they are collected.
        assert!(machine.tracetap(&["stop", "--node", "app", "--all"]).stderr.contains("stopped: "));
        await_remains(&mut node, &before, "the next attach");
        assert_eq!(node.log, "");
    }
}

#[test]
fn nothing_stays_when_tracetap_s_processes_are_killed_or_its_modules_are_purged() {
    let ends = [
        "remains:kill(remains:processes())",
        "remains:kill([whereis(tracetap_server)])",
        "remains:kill([whereis(tracetap_remote)])",
        "remains:kill(remains:processes() -- [whereis(tracetap_server), whereis(tracetap_remote)])",
        "remains:purge([tracetap_nif])",
        "remains:purge(remains:modules())",
    ];
    for otp in [Otp::System, Otp::Release(29)] {
        let machine = Machine::new();
        let mut node = machine.node_on(otp, "app");
        let before = node.eval(&format!("{LOAD}, remains:list()"));
        for end in ends {
            let mut running = arm_all(&machine);
            node.eval(end);
            assert_eq!(running.finish().status, 1, "{end}");
            await_remains(&mut node, &before, &format!("{end} on {otp:?}"));
        }
        counts_again(&machine, &mut node);
        // The code server complains when the test and the relay delete one module at the same moment.
        let is_of_that =
            |line: &str| line.starts_with("=ERROR REPORT") || line.ends_with("purged before deleting");
        assert!(node.log.lines().all(|line| line.is_empty() || is_of_that(line)), "{}", node.log);
    }
}

#[test]
fn a_server_that_is_stuck_is_named_and_the_node_is_disarmed_without_it() {
    let machine = Machine::new();
    let mut node = machine.node("app");
    let before = node.eval(&format!("{LOAD}, remains:list()"));
    let running = arm_all(&machine);
    node.eval("erlang:suspend_process(whereis(tracetap_server))");
    let run = interrupt(running);
    assert!(run.stderr.contains("tracetap_server has not answered for 20s"), "{run:?}");
    await_remains(&mut node, &before, "a stuck server");
    counts_again(&machine, &mut node);
}
