//! How long attaching and detaching pause a large node.

use crate::table::{Goal, Table};
use crate::times::Times;
use std::env;
use std::hash::{BuildHasher, RandomState};
use std::process::Command;

const SUBJECT: &str = "The longest pause of a node of 500,000 processes over an attach and a detach";
/// The cases that are not tracetap's.
const PEERS: [&str; 2] = ["nothing", "erlang:trace(all, ...)"];

pub fn speed(table: &mut Table) {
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
    erl.args(["-s", "attach", "pauses", "-s", "erlang", "halt"]);

    let mut pauses = Times::whole("milliseconds");
    pauses.extend(crate::figures(&mut erl));
    pauses.print(SUBJECT);
    for (case, rounds) in pauses.cases().filter(|(case, _)| !PEERS.contains(case)) {
        table.figure(SUBJECT, case, "ms", rounds, Goal::AtMost(20.0));
    }
}
