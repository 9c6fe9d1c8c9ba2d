//! Tracers that a program starts from its own configuration.

use crate::collector::{Collector, ORDERS, orders};
use serde_json::{Value, json};
use std::process::Command;
use tracetap_tests::{Otp, Running, Scratch, built, root, wait_until};

fn pid(running: &Running) -> String {
    let output = running.await_output("pid ");
    output.split("pid ").nth(1).unwrap().split_whitespace().next().unwrap().into()
}

fn status(scratch: &Scratch, pid: &str) -> Vec<Value> {
    let run = scratch.tracetap(&["status", "--json", "-p", pid]).ok();
    run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_release_runs_the_tracers_of_its_sys_config_and_logs_the_bad_ones() {
    let collector = Collector::start(json!({}));
    let scratch = &collector.scratch;
    scratch.write("sys.config", std::fs::read(root().join("tests/fixtures/permanent.config")).unwrap());
    let make = root().join("tests/fixtures/release.escript");
    scratch.spawn(Command::new("escript").arg(make).env("ERL_LIBS", built("lib"))).finish().ok();
    let mut release = Command::new("erl");
    release.args([
        "-mode", "embedded", "-boot", "shop", "-config", "sys", "-noshell", "-noinput", "+sbwt", "none",
    ]);
    release.arg("-eval").arg(format!("code:load_abs({:?}), work:idle().", built("fixtures").join("work")));
    release.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", collector.address));
    let mut running = scratch.spawn(
        release
            .env("TRACETAP_ERLANG_TRACER", "erlang:work:idle:function-entry")
            .env("TRACETAP_OPTIONS", "zdefs"),
    );
    for logged in [
        "tracetap: tracers[3]: not started: no backend 'countr'; did you mean 'counter'?",
        "tracetap: tracers[4]: not started: a tracer must be a pipeline's text",
        "erlang:work:idle/0:function-entry",
    ] {
        running.await_output(logged);
    }
    let (pid, owner) = (pid(&running), |tracer: &Value| tracer["owner"].as_str().unwrap().to_string());
    let tracers = status(scratch, &pid);
    assert_eq!(
        tracers.iter().map(owner).collect::<Vec<_>>(),
        ["tracers[1]", "tracers[2]", "TRACETAP_ERLANG_TRACER"]
    );
    assert!(tracers.iter().all(|tracer| tracer["permanent"] == true));
    let stopped = scratch.tracetap(&["stop", "--json", "-p", &pid, &tracers[1]["id"].to_string()]).ok();
    assert_eq!((stopped.counts(1), status(scratch, &pid).len()), (vec![100], 2));
    running.signal(libc::SIGTERM);
    let run = running.finish().ok();
    assert!(run.stdout.contains("tracers[1]: forwarder: delivered 1 data point"), "{run:?}");
    assert_eq!(collector.sums("tracetap.count")[0]["as_int"], 100);
}

#[test]
fn each_release_of_otp_takes_the_variable_and_logs_its_results_at_a_halt() {
    for otp in Otp::ALL {
        let command = otp.command("application:start(tracetap), work:call_f(9)");
        let variables = format!(
            "ERL_LIBS='{}' TRACETAP_TRACER='erlang:work:f:function-entry | counter'",
            built("lib").display()
        );
        let said = "tracetap: TRACETAP_TRACER: count: probe=erlang:work:f/1:function-entry count=9\n";
        Scratch::default().shell(&format!("{variables} {command}")).says(0, said);
    }
}

#[test]
fn a_forked_child_has_tracers_of_its_own_and_another_language_s_are_passed_over() {
    let collector = Collector::start(json!({}));
    let mut python = orders("10 fork");
    python.env("TRACETAP_TRACER_ORDERS", format!("{ORDERS} | counter | {}\r\n", collector.forwarder()));
    python.envs([("TRACETAP_PERL_TRACER", "perl:main:f:sub-entry | counter"), ("TRACETAP_TRACER", " ")]);
    let run = collector.scratch.spawn(&mut python).finish().ok();
    assert!(run.stderr.lines().all(|line| line.contains("delivered 1 data point")), "{run:?}");
    assert_eq!(
        collector.sums("tracetap.count").iter().map(|point| &point["as_int"]).collect::<Vec<_>>(),
        [7, 10]
    );
    let requests = collector.requests();
    assert_ne!(
        requests[0]["resource"]["service.instance.id"],
        requests[1]["resource"]["service.instance.id"]
    );

    let mut perl = Command::new("perl");
    perl.args(["-MDevel::Tracetap", "-e", "sub f {} f() for 1..3; if (fork) { wait } else { f() }"]);
    perl.env("PERL5LIB", built("lib/perl")).env("TRACETAP_PERL_TRACER", "perl:main:f:sub-entry | counter");
    let run = collector.scratch.spawn(&mut perl).finish().ok();
    assert_eq!(
        run.stderr.lines().filter_map(|line| line.rsplit(' ').next()).collect::<Vec<_>>(),
        ["count=1", "count=3"]
    );
}

#[test]
fn a_bad_configuration_is_logged_without_its_secrets_and_the_program_runs() {
    let good = format!("{ORDERS} | counter");
    for (pipeline, options, said) in [
        (
            "a | forwarder to=otlp headers='s3cret",
            "",
            "not started: the pipeline has a ' that is never closed",
        ),
        (
            "BEGIN | forwarder to=otlp headers=a=${NO_SUCH_VARIABLE}",
            "",
            "the environment has no such variable",
        ),
        (&good, "max_overhead=200", "not started: TRACETAP_OPTIONS: max_overhead=200: expected a percentage"),
        (&good, "agsize=1m", "no setting 'agsize'; did you mean 'aggsize'?"),
    ] {
        let variables = [("TRACETAP_TRACER", pipeline), ("TRACETAP_OPTIONS", options)];
        let run = Scratch::default().spawn(orders("1").envs(variables)).finish().says(0, said);
        assert!(run.stdout.starts_with("pid ") && !run.stderr.contains("s3cret"));
    }
}

#[test]
fn output_reaches_the_log_at_a_bounded_rate_and_never_the_program_s_output() {
    let variables = [("TRACETAP_TRACER", ORDERS), ("TRACETAP_OPTIONS", "max_overhead=off")];
    let run = Scratch::default().spawn(orders("1000").envs(variables)).finish().says(0, "left out 900 lines");
    assert_eq!((run.stderr.lines().count(), run.stdout.lines().count()), (101, 1));
}

#[test]
fn deltas_follow_one_another_while_the_program_runs() {
    let collector = Collector::start(json!({}));
    let pipeline = format!("{ORDERS} | counter | {} interval=1s temporality=delta", collector.forwarder());
    let running = collector.scratch.spawn(orders("10 wait").env("TRACETAP_TRACER", pipeline));
    running.await_output("pid ");
    let total =
        || collector.sums("tracetap.count").iter().map(|it| it["as_int"].as_u64().unwrap()).sum::<u64>();
    wait_until("the first orders are exported", || total() == 10);
    collector.scratch.write("more", "3");
    wait_until("more are exported", || total() > 10);
    let points = collector.sums("tracetap.count");
    assert!(
        points
            .windows(2)
            .all(|two| two[0]["time_unix_nano"].as_u64() <= two[1]["start_time_unix_nano"].as_u64())
    );
    assert_eq!(collector.items("metrics")[0]["sum"]["aggregation_temporality"], 1);
}

#[test]
fn a_tracer_that_costs_too_much_rests_and_comes_back_under_its_number() {
    let scratch = Scratch::default();
    let variables = [
        ("TRACETAP_TRACER", &*format!("{ORDERS} | counter by=stack")),
        ("TRACETAP_OPTIONS", "max_overhead=0.2"),
    ];
    let running = scratch.spawn(orders("0 wait").envs(variables));
    let pid = pid(&running);
    let before = status(&scratch, &pid);
    scratch.write("more", "40000");
    wait_until("it rests", || status(&scratch, &pid).iter().any(|tracer| tracer["stopped"] == "overhead"));
    scratch.write("more", "0");
    let is_back = |tracer: &Value| tracer["stopped"].is_null() && tracer["id"] == before[0]["id"];
    wait_until("it is back", || status(&scratch, &pid).iter().any(is_back));
}
