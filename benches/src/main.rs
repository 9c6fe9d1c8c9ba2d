//! `make bench`: measures each case beside its floor and its peers, and ends with the ratios.
//! `ONLY` names one part to run, and `ERL` the VM.

mod attach;
mod bridges;
mod erlang;
mod forwarder;
mod native;
mod otlp;
mod overhead;
mod perl;
mod profile;
mod programs;
mod python;
mod report;
mod scale;
mod sharing;
mod table;
mod times;
mod user_probes;

use std::path::PathBuf;
use std::process::{Command, Stdio};
use table::Table;

type Part = fn(&mut Table);

const PARTS: &[(&str, Part)] = &[
    ("native", native::speed),
    ("threads", sharing::speed),
    ("erlang", erlang::speed),
    ("user-probes", user_probes::speed),
    ("profile", profile::speed),
    ("attach", attach::speed),
    ("incident", attach::incident),
    ("otlp", otlp::speed),
    ("forwarder", forwarder::speed),
    ("python", python::speed),
    ("python-services", python::services),
    ("perl", perl::speed),
    ("report", report::speed),
    ("programs", programs::slowdown),
    ("scale", scale::growth),
    ("memory", erlang::memory),
    ("overhead", overhead::compare),
    ("bridges", bridges::speed),
];

/// The folder of the optimised build.
fn release() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("")
}

/// Runs a program, and returns each line that it prints as a case, a tab and a number.
fn figures(program: &mut Command) -> Vec<(String, f64)> {
    let output = program.stderr(Stdio::inherit()).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{program:?} has failed: {text}");
    let lines = text.lines().filter_map(|line| line.rsplit_once('\t'));
    lines.map(|(case, number)| (case.into(), number.parse().unwrap())).collect()
}

fn main() {
    let only = std::env::args().nth(1);
    let parts: Vec<_> =
        PARTS.iter().filter(|(name, _)| only.as_ref().is_none_or(|only| only == name)).collect();
    if parts.is_empty() {
        let names: Vec<_> = PARTS.iter().map(|(name, _)| *name).collect();
        eprintln!("ONLY is one of {}", names.join(", "));
        std::process::exit(2);
    }
    let mut table = Table::default();
    parts.iter().for_each(|(_, part)| part(&mut table));
    print!("\n{table}");
}
