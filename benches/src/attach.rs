//! How long attaching and detaching pause a large node, and what the commands of an incident cost one.

use crate::table::{Goal, Table};
use crate::times::Times;
use std::env;
use std::hash::{BuildHasher, RandomState};
use std::process::Command;

const SUBJECT: &str = "The longest pause of a node of 500,000 processes over an attach and a detach";
/// The cases that are not tracetap's.
const PEERS: [&str; 2] = ["nothing", "erlang:trace(all, ...)"];

/// The figures that a function prints, on a node that can be attached to.
fn on_a_node(module: &str, function: &str, flags: &[&str]) -> Vec<(String, f64)> {
    let port = tracetap_tests::free_port().to_string();
    let cookie = format!("c{:x}", RandomState::new().hash_one(0));
    let mut erl = Command::new(env::var_os("ERL").unwrap_or("erl".into()));
    erl.current_dir(crate::release().join("bench"));
    erl.env("TRACETAP_COOKIE", &cookie)
        .env("BENCH_NODE", format!("bench@localhost:{port}"))
        .env_remove("ERL_LIBS");
    erl.args(["+P", "1000000", "-noshell", "-sname", "bench@localhost", "-setcookie", &cookie]);
    erl.args([
        "-start_epmd",
        "false",
        "-erl_epmd_port",
        &port,
        "-kernel",
        "inet_dist_use_interface",
        "{127,0,0,1}",
    ]);
    crate::figures(erl.args(flags).args(["-s", module, function, "-s", "erlang", "halt"]))
}

pub fn incident(table: &mut Table) {
    let plugins =
        tracetap_tests::installed("rabbitmq/usr/lib/rabbitmq/lib").join("*/plugins/{cow,ranch}*/ebin");
    let paths = format!("code:add_paths(filelib:wildcard({plugins:?}))");
    let goals = [
        ("top", "percent of a core", [5.0; 2]),
        ("wall", "percent of a core", [5.0; 2]),
        ("split", "points", [5.0; 2]),
        ("dump", "ms", [20.0, 5000.0]),
        ("follow", "percent added to Cowboy's CPU", [10.0, 2.0]),
    ];
    for (function, unit, limits) in goals {
        let mut figures = Times::whole(unit);
        figures.extend(on_a_node("incident", function, &["+sbwt", "none", "-eval", &paths]));
        for ((case, rounds), most) in figures.cases().zip(limits) {
            table.figure("What a command costs a node", case, unit, rounds, Goal::AtMost(most));
        }
    }
}

pub fn speed(table: &mut Table) {
    let mut pauses = Times::whole("milliseconds");
    pauses.extend(on_a_node("attach", "pauses", &[]));
    pauses.print(SUBJECT);
    for (case, rounds) in pauses.cases().filter(|(case, _)| !PEERS.contains(case)) {
        table.figure(SUBJECT, case, "ms", rounds, Goal::AtMost(20.0));
    }
}
