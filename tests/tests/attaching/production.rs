//! Real systems that have never heard of tracetap.

use crate::machine::{COOKIE, Machine, interrupt};
use tracetap_tests::{built, free_port, installed, root, wait_until};

const LOOPBACK: &str = "+sbwt none -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}";

#[test]
fn rabbitmq_under_load_shows_its_publish_path_and_loses_no_message() {
    let (machine, port) = (Machine::new(), free_port().to_string());
    let theirs = &machine.theirs;
    let fixture = |name: &str| root().join("tests/fixtures").join(name).display().to_string();
    let (data, mut broker) = (tempfile::tempdir().unwrap(), machine.command(fixture("rabbit.sh")));
    broker.arg(installed("rabbitmq/usr/lib/rabbitmq/bin/rabbitmq-server")).arg(data.path());
    let broker = theirs.spawn(broker.args([COOKIE, &port, &free_port().to_string()]));
    broker.await_output("completed with");
    let mut load = theirs.spawn(machine.command("/usr/bin/python3").args([&fixture("publish.py"), &port]));
    let await_batches = |more: usize| {
        let batches = load.await_output("").lines().count() + more;
        wait_until("messages go round", || load.await_output("").lines().count() >= batches);
    };
    await_batches(1);

    let tracers = [
        ["-s", &fixture("publish_latency.d")],
        ["-t", "erlang:rabbit_exchange:route:function-entry | counter by=caller"],
        ["-t", "erlang:::message-queued | counter by=args.sender,args.receiver"],
    ];
    let running = machine.attach(1, &[&["--node", "rabbit"], tracers.as_flattened()].concat());
    await_batches(6);
    let run = interrupt(running).ok();
    let (callers, pairs) = (run.json("count", 2), run.counts(3));
    assert!(
        callers[0]["key"]["caller"].as_str().unwrap().starts_with("rabbit_channel:handle_method"),
        "{callers:?}"
    );
    assert!(run.counts(2)[0] >= 1000 && pairs.last() >= Some(&1000), "{run:?}");
    for function in ["route/2", "deliver/3"] {
        assert!(
            run.stdout.lines().any(|line| line.contains(function) && line.contains("buckets")),
            "{run:?}"
        );
    }
    assert!((1..=3).all(|tracer| run.summary(tracer)["dropped"] == 0));

    await_batches(5);
    theirs.write("enough", "");
    load.finish().ok();
    machine.tracetap(&["status", "--node", "rabbit"]).says(0, "there are no tracers");
}

#[test]
fn a_stripped_elixir_release_in_embedded_mode_is_reached_by_name_and_by_pid() {
    let machine = Machine::new();
    let source = root().join("tests/fixtures/shop");
    let script = r#"cp -r "$1"/. . && MIX_ENV=prod mix release --quiet"#;
    machine.theirs.spawn(machine.command("sh").args(["-c", script, "-"]).arg(source)).finish().ok();
    let mut release = machine.command(machine.theirs.path("_build/prod/rel/shop/bin/shop"));
    release.envs([
        ("RELEASE_NODE", "shop@localhost"),
        ("RELEASE_COOKIE", COOKIE),
        ("ERL_FLAGS", &LOOPBACK.replace("{127,0,0,1}", "'{127,0,0,1}'")),
    ]);
    let shop = machine.theirs.spawn(release.arg("start"));
    let greeting = shop.await_output("embedded\n");
    let pid = greeting.split_whitespace().next().unwrap();

    let run = machine
        .tracetap(&["calls", "--node", "shop", "--max-events", "2", "Shop.price(%Shop{}) -> return"])
        .ok();
    assert!(run.stdout.contains(r#"Shop.price(%Shop{item: "tea"})"#), "{run:?}");
    let mut by_pid = machine.command(built("tracetap"));
    by_pid.env_remove("TRACETAP_COOKIE").args(["--json", "-p", pid, "--max-events", "3"]);
    let run = machine.run(by_pid.args(["-t", "erlang:Elixir.Shop:price:function-entry | counter"])).ok();
    assert_eq!(run.counts(1), [3]);
}
