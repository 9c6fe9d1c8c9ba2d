//! The `forwarder` backend in a real VM, sending to sockets and to real NATS servers.

mod nats;
mod server;
mod sockets;

use serde_json::Value;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use tracetap_tests::{Run, Running, Scratch, built, installed, root};

/// A loopback address of this process's own, so that a port stays free while its server is down.
fn own_address() -> SocketAddr {
    static PORT: AtomicU16 = AtomicU16::new(14200);
    let [_, high, middle, low] = std::process::id().to_be_bytes();
    (Ipv4Addr::new(127, 64 + high, middle, low), PORT.fetch_add(1, Relaxed)).into()
}

fn python(program: &str) -> String {
    let program = root().join("tests/python/programs").join(program);
    format!("'{}' '{}'", installed("python-3.14/bin/python").display(), program.display())
}

/// Starts `steps.py`, with its calls forwarded.
fn forward(scratch: &Scratch, steps: &str, options: &str) -> Running {
    let pipeline = format!("python:__main__:f:function-return | forwarder {options}");
    scratch.start(&["--json", "-c", &format!("{} {steps}", python("steps.py")), "-t", &pipeline])
}

/// Runs `forwards.py`, in which a parent makes 5 calls and its child 3.
fn forward_from_within(scratch: &Scratch, url: &str, linger: &str) -> Run {
    let variables = format!("OTEL_EXPORTER_OTLP_TIMEOUT=0 PYTHONPATH='{}'", built("lib/python").display());
    let run = scratch.shell(&format!("{variables} {} {url} {linger}", python("forwards.py")));
    assert_eq!(run.stdout, "nothing is left\n", "{run:?}");
    run.ok()
}

fn report(scratch: &Scratch, words: &[&str]) -> Run {
    scratch.tracetap(&[&["report", "--json"], words].concat())
}

fn values(run: &Run, tracer: u64) -> Vec<u64> {
    run.json("event", tracer).iter().map(|event| number(&event["args"]["value"])).collect()
}

fn upto(end: u64) -> Vec<u64> {
    (0..end).collect()
}

#[track_caller]
fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// How many events were delivered, and how many dropped. Together they are all that were offered.
#[track_caller]
fn account(run: &Run) -> (u64, u64) {
    let (summary, said) = (run.summary(1), run.stderr.split_once("forwarder: delivered "));
    let delivered = said.and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    let delivered = delivered.unwrap_or_else(|| panic!("{run:#?}"));
    assert_eq!(number(&summary["offered"]), delivered + number(&summary["dropped"]), "{run:#?}");
    (delivered, number(&summary["dropped"]))
}

#[test]
fn with_a_collector_that_never_answers_a_detach_leaves_no_thread_and_no_socket() {
    let address = own_address();
    let _silent = TcpListener::bind(address).unwrap();
    let run = forward_from_within(&Scratch::default(), &format!("otlp+http://{address}"), "100ms");
    assert_eq!(run.stderr.matches("delivered 0 events").count(), 2, "{run:?}");
}

#[test]
fn a_mistake_is_refused_by_name_and_shows_no_secret() {
    let scratch = Scratch::default();
    scratch.write("empty", "");
    for (options, message) in [
        ("", "give to=tcp://HOST:PORT"),
        ("to=kafka://me:hush@localhost", "expected tcp://HOST:PORT"),
        ("to=tcp://me:hush@localhost:1", "expected tcp://HOST:PORT"),
        ("to=nats://me:hush@localhost", "expected nats://HOST:PORT/NAME"),
        ("to=nats://me:hush@localhost:port/A", "expected nats://HOST:PORT/NAME"),
        ("to=nats://localhost/a.b", "a stream's NAME is"),
        ("to=nats://localhost/A creds=absent", "cannot read the file of creds="),
        ("to=nats://localhost/A creds=empty", "creds: cannot parse"),
        ("to=nats://localhost/A ca=empty", "ca: it has no certificate"),
        ("to=nats://${TRACETAP_UNSET}@localhost/A", "the environment has no such variable"),
        ("to=unix://a ca=empty", "ca= does not go with unix://"),
        ("to=unix://a linger=1m", "linger=1m: expected a time of at most 8s"),
        ("to=unix://a buffer=nats://me:hush@localhost", "buffer=nats://***@localhost: expected a size"),
        ("nats://me:hush@localhost/A", "'nats://***@localhost/A' is not an option"),
    ] {
        let run = scratch.tracetap(&["-t", &format!("BEGIN | forwarder {options}")]).says(1, message);
        assert!(!run.stderr.contains("hush"), "{run:?}");
    }
}
