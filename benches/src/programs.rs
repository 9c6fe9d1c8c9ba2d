//! How much whole programs are slowed, under tracetap and under each runtime's own tools.

use crate::table::{Table, number};
use crate::times::{Times, quartiles};
use crate::{erlang, perl, python};
use std::hash::{BuildHasher, RandomState};
use std::process::Command;
use tracetap_tests::{Epmd, Scratch, free_port, installed, root};

const WAYS: [&str; 4] = ["Counting", "Sampling", "Profiling", "Recording"];

pub fn slowdown(_: &mut Table) {
    let times = |lines| {
        let mut times = Times::default();
        times.extend(lines);
        times
    };
    let mut latencies = rabbitmq();
    let throughput = latencies.extract_if(.., |(case, _)| !case.starts_with("p99 ")).collect();
    latencies.iter_mut().for_each(|(case, _)| *case = case.replace("p99 ", ""));
    let programs = [
        ("The Erlang compiler's time", times(erlang::run("programs", "compiler"))),
        ("RabbitMQ's time for a message", times(throughput)),
        ("RabbitMQ's p99 latency", times(latencies)),
        ("A Python job's time", times(python::run(14, "job.py"))),
        ("A Perl job's time", perl::job()),
    ];
    println!("\nWhole programs, against themselves untraced, by least times and by medians:\n");
    println!("| Program | {} |\n|---|{}", WAYS.join(" | "), "---|".repeat(WAYS.len()));
    for (subject, times) in programs {
        println!("| {subject} | {} |", WAYS.map(|way| cell(&times, way)).join(" | "));
    }
}

/// tracetap's case is named for the way, and a peer's `WAY: PEER`.
fn cell(times: &Times, way: &str) -> String {
    let untraced = quartiles(times.rounds("untraced"));
    let ratios = times.cases().filter_map(|(case, rounds)| {
        let (peer, rounds) = (case.strip_prefix(&way.to_lowercase())?, quartiles(rounds));
        let [least, median] = [0, 2].map(|place| number(rounds[place] / untraced[place]));
        Some(format!("{} {least}, {median}", peer.trim_start_matches(": ")).trim().to_owned())
    });
    ratios.collect::<Vec<_>>().join("; ")
}

fn rabbitmq() -> Vec<(String, f64)> {
    let [amqp, distribution] = [(); 2].map(|()| free_port().to_string());
    let (scratch, data) = (Scratch::default(), tempfile::tempdir().unwrap());
    let cookie = format!("c{:x}", RandomState::new().hash_one(0));
    let running = Epmd::start(&scratch);
    let epmd = running.port.to_string();
    let mut broker = Command::new(root().join("tests/fixtures/rabbit.sh"));
    broker.arg(installed("rabbitmq/usr/lib/rabbitmq/bin/rabbitmq-server")).arg(data.path());
    let broker = scratch.spawn(broker.args([&cookie, &amqp, &distribution]).env("ERL_EPMD_PORT", &epmd));
    broker.await_output("completed with");

    let mut client = erlang::command("programs", "rabbitmq");
    client.args(["+S", "1", "+sbwt", "none", "-sname", "bench@localhost", "-setcookie", &cookie]);
    client.args(["-hidden", "-dist_listen", "false", "-start_epmd", "false"]);
    crate::figures(client.env("ERL_EPMD_PORT", &epmd).env("AMQP_PORT", &amqp))
}
