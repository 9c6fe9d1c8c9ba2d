//! How long attaching and detaching pause a large node.

use std::env;
use std::hash::{BuildHasher, RandomState};
use std::net::TcpListener;
use std::process::{Command, Stdio};

const TARGET: f64 = 20.0;
const PEER: &str = "erlang:trace(all, ...)";

pub fn speed() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let cookie = format!("c{:x}", RandomState::new().hash_one(0));
    let mut erl = Command::new(env::var_os("ERL").unwrap_or("erl".into()));
    erl.current_dir(env::current_exe().unwrap().with_file_name("bench")).stderr(Stdio::inherit());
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
    let output = erl.args(["-s", "attach", "pauses", "-s", "erlang", "halt"]).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{text}");

    let mut cases = Vec::<(&str, Vec<f64>)>::new();
    for (case, pause) in text.lines().filter_map(|line| line.rsplit_once('\t')) {
        match cases.iter_mut().find(|(name, _)| *name == case) {
            Some((_, pauses)) => pauses.push(pause.parse().unwrap()),
            None => cases.push((case, vec![pause.parse().unwrap()])),
        }
    }
    cases.iter_mut().for_each(|(_, pauses)| pauses.sort_by(f64::total_cmp));
    let peer = cases.iter().find(|(name, _)| *name == PEER).unwrap().1[0];
    println!(
        "\nThe longest pause of a node of 500,000 processes over an attach and a detach, in milliseconds;"
    );
    println!("the target is {TARGET}, and the ratio is to {PEER}\n");
    println!("{:44}{:>9}{:>9}{:>9}", "case", "least", "most", "ratio");
    for (case, pauses) in cases {
        let (least, most) = (pauses[0], pauses[pauses.len() - 1]);
        let verdict = if least > TARGET && case != PEER { "  missed" } else { "" };
        println!("{case:44}{least:9.1}{most:9.1}{:9.3}{verdict}", least / peer);
    }
}
