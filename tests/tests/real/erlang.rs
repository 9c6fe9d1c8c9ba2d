//! Erlang's and Elixir's servers, which have never heard of tracetap.

use crate::trial::{BOTH, Trial, compare, quoted, without_numbers};
use std::fs;
use std::process::Command;
use tracetap_tests::{Epmd, Scratch, free_port, installed, root, wait_until};

const COOKIE: &str = "open-sesame";

/// Gives the trial an epmd of its own.
fn network(trial: &mut Trial) -> Epmd {
    let epmd = Epmd::start(&trial.ours);
    let variables = [("ERL_EPMD_PORT", epmd.port.to_string()), ("TRACETAP_COOKIE", COOKIE.into())];
    trial.environment.extend(variables.map(|(name, value)| (name.into(), value)));
    epmd
}

/// The broker's own data differ from run to run, so its messages and its log's complaints are compared.
#[test]
#[ignore = "make test-real"]
fn rabbitmq_delivers_the_same() {
    let tracers = [
        "erlang:rabbit_*::function-entry | counter",
        "erlang:rabbit_exchange::, erlang:rabbit_basic:: | sampler every=20 | file path=calls.tap",
        "message-*, process-*, gc_*, port-*, profile-97 | sampler every=20 | counter by=probe,task",
    ];
    let steady = |text: &str| {
        let lines: Vec<_> = text.lines().filter(|line| !line.contains("RABBIT-DATA")).collect();
        without_numbers(&lines.join("\n"))
    };
    compare(BOTH, &tracers, steady, |trial| {
        let (_epmd, port, data) =
            (network(trial), free_port(), tempfile::TempDir::with_prefix("RABBIT-DATA").unwrap());
        let fixture = |name: &str| root().join("tests/fixtures").join(name);
        let server = installed("rabbitmq/usr/lib/rabbitmq/bin/rabbitmq-server");
        let [script, server, folder] = [&fixture("rabbit.sh"), &server, data.path()].map(quoted);
        let pid = trial.start(&format!("exec {script} {server} {folder} {COOKIE} {port} {}", free_port()));
        trial.wait_until("the broker has started", || trial.output().contains("completed with"));
        let mut load =
            trial.spawn(Command::new("/usr/bin/python3").arg(fixture("publish.py")).arg(port.to_string()));
        load.await_output("1000\n");
        trial.attach(&["--node", "rabbit@localhost"]);
        let batches = || load.await_output("").lines().count();
        let before = batches();
        trial.wait_until("messages go round", || batches() >= before + 100);
        trial.measure(pid);
        trial.detach();
        trial.ours.write("enough", "");
        load.finish().ok();
        trial.terminate(pid);
        trial.await_end();
        let log = fs::read_to_string(data.path().join("LOG_BASE/rabbit@localhost.log")).unwrap();
        let complaints =
            log.lines().filter(|line| ["[warning]", "[error]"].iter().any(|level| line.contains(level)));
        steady(&complaints.collect::<Vec<_>>().join("\n"))
    });
}

/// Builds the release, and beside it the application's next version.
fn build_till() -> Scratch {
    let build = Scratch::default();
    build
        .shell(&format!(
            "cp -r {}/. . && export MIX_ENV=prod HOME=$PWD && mix release --quiet --path release
             TILL_VERSION=2.0.0 MIX_BUILD_ROOT=next mix compile && cp till.appup next/prod/lib/till/ebin",
            quoted(root().join("tests/fixtures/till"))
        ))
        .ok();
    build
}

#[test]
#[ignore = "make test-real"]
fn an_elixir_release_is_upgraded_and_restarted_the_same() {
    let tracers = [
        "erlang:Elixir.*::function-entry | counter",
        "erlang:Elixir.Till*:: | file path=calls.tap overwrite=true",
        "message-*, process-*, module-*, gc_*, port-*, profile-97 | counter by=probe,task",
    ];
    let build = build_till();
    compare(BOTH, &tracers, without_numbers, |trial| {
        let _epmd = network(trial);
        let flags = "+sbwt none -start_epmd false -kernel inet_dist_use_interface '{127,0,0,1}'";
        let variables =
            [("RELEASE_NODE", "till@localhost"), ("RELEASE_COOKIE", COOKIE), ("ERL_FLAGS", flags)];
        trial.environment.extend(variables.map(|(name, value)| (name.into(), value.into())));
        let till = build.path("release/bin/till");
        let pid = trial.start(&format!("exec {} start", quoted(&till)));
        let ask = |trial: &Trial, code: &str| {
            trial.spawn(Command::new(&till).args(["rpc", code])).finish().ok().stdout
        };
        let await_start = |trial: &Trial, times| {
            trial.wait_until("it has started", || trial.output().matches("open").count() == times);
        };
        let [old, new] = ["release/lib/till-1.0.0", "next/prod/lib/till"].map(|folder| build.path(folder));
        let upgrade = format!("Till.change(&:release_handler.upgrade_app(&1, ~c{new:?}))");
        let downgrade = format!("Till.change(&:release_handler.downgrade_app(&1, ~c\"1.0.0\", ~c{old:?}))");

        await_start(trial, 1);
        trial.attach(&["--node", "till@localhost"]);
        let steps = ["Till.sell(500)", &upgrade, "Till.sell(500)", &downgrade, "Till.sell(500)", &upgrade];
        let mut answers: String = steps.iter().map(|step| ask(trial, step)).collect();
        trial.measure(pid);
        // The answer may or may not leave before the node goes down.
        trial.spawn(Command::new(&till).args(["rpc", "System.restart()"])).finish();
        await_start(trial, 2);
        // Under -c, tracing goes on.
        if trial.await_loss() {
            wait_until("nothing of tracetap's is armed", || ask(trial, "Till.traced_functions()") == "0\n");
        }
        trial.attach(&["--node", "till@localhost"]);
        answers += &ask(trial, "Till.sell(500)");
        trial.measure(pid);
        trial.detach();
        trial.terminate(pid);
        assert_eq!(answers.matches("{:ok, []}").count(), 3, "{answers}");
        answers
    });
}
