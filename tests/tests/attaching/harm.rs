//! What a node is spared, whatever its client does.

use crate::machine::{CALLS, COUNT, Machine, interrupt};
use std::fs::File;
use tracetap_tests::{Otp, built, plugin};

#[test]
fn a_node_disarms_itself_when_its_client_is_killed_or_stopped() {
    let machine = Machine::new();
    let mut node = machine.node("app");
    let before = node.eval("served:state()");
    let tracers = ["--node", "app", "-t", "erlang:served:f:function-*, message-send, gc_minor-end | counter"];
    machine.attach(1, &tracers).signal(libc::SIGKILL);
    node.await_value("served:state()", &before);

    let mut stopped = machine.attach(1, &tracers);
    assert_eq!(node.eval("served:is_armed()"), "true");
    stopped.signal(libc::SIGSTOP);
    node.await_value("served:state()", &before);
    stopped.signal(libc::SIGCONT);
    stopped.finish().says(1, "app@localhost has disarmed itself");
    assert_eq!(node.log, "");
}

#[test]
fn a_node_that_has_stood_still_for_longer_than_a_lease_does_not_blame_its_client() {
    let machine = Machine::new();
    let mut node = machine.node("app");
    let running = machine.attach(1, &["--node", "app", "-t", &format!("{CALLS} | counter by=task")]);
    node.eval(
        "Relay = whereis(tracetap_remote), erlang:suspend_process(Relay), timer:sleep(3600), \
         erlang:resume_process(Relay), served:work(100)",
    );
    assert_eq!(interrupt(running).ok().counts(1), [100]);
}

#[test]
fn a_client_that_does_not_read_keeps_its_tracer_and_has_its_drops_counted() {
    let machine = Machine::new();
    let mut node = machine.node("app");
    machine.scratch.shell("mkfifo pipe").ok();
    let arguments =
        ["--node", "app", "--json", "--max-overhead", "off", "-x", "bufsize=256k", "-o", "pipe", "-t", CALLS];
    let mut running = machine.scratch.spawn(machine.command(built("tracetap")).args(arguments));
    let pipe = File::open(machine.scratch.path("pipe")).unwrap();
    node.await_value("served:is_armed()", "true");
    // For longer than a lease.
    node.eval("[begin served:work(5000), timer:sleep(100) end || _ <- lists:seq(1, 40)], ok");
    assert_eq!(node.eval("served:is_armed()"), "true");
    let queue = node.eval("element(2, process_info(whereis(tracetap_remote), message_queue_len))");
    assert!(queue.parse::<u32>().unwrap() < 20);
    running.signal(libc::SIGINT);
    let stdout = std::io::read_to_string(pipe).unwrap();
    let run =
        tracetap_tests::Run { stdout, ..running.finish().says(0, "output came faster than it was read") };
    let (summary, shown) = (run.summary(1), run.json("event", 1).len() as u64);
    assert_eq!(summary["offered"].as_u64(), Some(shown + summary["dropped"].as_u64().unwrap()));
}

#[test]
fn tracing_what_tracetap_and_distribution_use_does_not_feed_back() {
    for otp in [Otp::System, Otp::Release(29)] {
        let machine = Machine::new();
        let mut node = machine.node_on(otp, "app");
        let theirs = "erlang:erlang:send:function-entry, erlang:maps::function-entry, erlang:inet_tcp::function-entry, \
                      erlang:dist_util::function-entry, message-send*, message-queued, process-scheduled, port-*, dist-*";
        let running = machine.attach(1, &["--node", "app", "-Z", "-t", theirs]);
        let relay = node.eval("whereis(tracetap_remote)");
        running.await_output(r#""count":20}"#);
        let run = interrupt(running).ok();
        let events = run.json("event", 1);
        assert!(events.iter().all(|event| event["task"] != relay), "{otp:?}: {events:#?}");
        // Each of the ticks has been sent, and acknowledged.
        let late = events.iter().filter(|event| event["elapsed"].as_u64() > Some(500_000_000));
        assert!(late.count() < 60, "{otp:?}: {events:#?}");
    }
}

#[test]
fn the_costliest_tracer_is_stopped_from_inside_and_told_why() {
    let machine = Machine::new();
    let mut node = machine.node("app");
    let cheap = machine.attach(1, &["--node", "app", "-t", "erlang:served:g:function-entry | counter"]);
    let lifted = machine
        .attach(1, &["--node", "app", "--max-overhead", "off", "-t", &format!("{CALLS} | counter by=task")]);
    node.eval("served:spin()");
    for costly in ["counter by=task", "sampler every=1000000 | counter"] {
        let run = machine.tracetap(&[
            "--json",
            "--node",
            "app",
            "--max-overhead",
            "2",
            "-t",
            &format!("{CALLS} | {costly}"),
        ]);
        let run = run.says(0, "of one scheduler of app@localhost").says(0, "--max-overhead off");
        assert_eq!(run.summary(1)["stopped"], "overhead");
    }
    for survivor in [cheap, lifted] {
        assert_eq!(interrupt(survivor).ok().summary(1)["stopped"], "interrupted");
    }
}

#[test]
fn events_that_are_all_discarded_count_as_overhead_too() {
    let machine = Machine::new();
    let mut node = machine.node("app");
    node.eval("served:spin()");
    let never = format!(r#"{CALLS} match="[{{[never], [], []}}]" | print"#);
    for tracer in [["-t", &never], ["-n", "erlang:served:f:function-entry /timestamp == 0/ { trace(1); }"]] {
        let run = machine
            .tracetap(&[&["--json", "--node", "app", "--max-overhead", "2"][..], &tracer].concat())
            .ok();
        assert_eq!(run.summary(1)["stopped"], "overhead");
    }
}

#[test]
fn a_slow_backend_passes_the_default_limit_with_few_events() {
    let machine = Machine::new();
    let mut node = machine.node("app");
    node.eval("served:spin()");
    let run = machine.tracetap(&["--json", "--node", "app", "-t", &format!("{CALLS} | {}", plugin("slow"))]);
    assert_eq!(run.says(0, "the limit is 25%").summary(1)["stopped"], "overhead");
}

#[test]
fn on_otp_25_another_tool_s_tracing_is_worked_beside_and_left_alone() {
    let machine = Machine::new();
    let mut node = machine.node("app");
    let tool = |function: &str| {
        format!(
            "dbg:tracer(process, {{fun(_, N) -> persistent_term:put(seen, N + 1), N + 1 end, 0}}), \
             dbg:p(self(), [c, s]), dbg:tpl(served, {function}, []), self()"
        )
    };
    let theirs = "{erlang:trace_info(self(), flags), erlang:trace_info({served, f, 1}, traced)}";
    let tracers = ["--node", "app", "-t", COUNT, "-t", "message-send | counter"];

    let held = node.eval(&tool("f"));
    let before = node.eval(theirs);
    let running = machine.attach(1, &tracers);
    node.eval("served:work(100)");
    let run = interrupt(running).says(0, "another tool traces").says(0, &held);
    assert_eq!((run.counts(1), node.eval(theirs)), (vec![100], before));
    node.await_value("persistent_term:get(seen, 0) >= 100", "true");
    node.eval("dbg:stop_clear()");

    let running = machine.attach(1, &tracers);
    node.eval("erlang:trace(self(), false, [all])");
    node.eval(&tool("f"));
    let before = node.eval(theirs);
    node.eval("served:work(100), dbg:ctpl(served, g), served:work(100)");
    let run = interrupt(running).says(0, "another tool has taken").says(0, &held);
    assert_eq!((run.counts(1), node.eval(theirs)), (vec![200], before));

    let running = machine.attach(1, &["--node", "app", "-t", CALLS]);
    node.eval("erlang:trace_pattern({'_', '_', '_'}, false, [meta])");
    interrupt(running).says(0, "another tool has cleared");
}
