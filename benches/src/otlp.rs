//! What OTLP costs the traced thread, beside `file` and `counter`; and how many spans a second it can send. The
//! collector only reads each request, and answers.

use crate::table::{Goal, Table};
use crate::times::Times;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Instant;

const ROUNDS: usize = 15;
/// `bench.pl` runs its turns ten times.
const TURNS: u32 = 4_000;
const CALLS: &str = "perl:main:work:sub-*";
const SPANS: &str = "spans";
const METRICS: &str = "counter | forwarder";

fn answer(mut stream: &TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last();
        io::copy(&mut reader.by_ref().take(length.ok_or(io::ErrorKind::UnexpectedEof)?), &mut io::sink())?;
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")?;
    }
}

/// The program fails if an event is dropped.
fn time(pipeline: Option<String>) -> f64 {
    let mut perl = Command::new("perl");
    perl.env("PERL5LIB", crate::release().join("lib/perl")).stderr(Stdio::piped());
    perl.args(["-MDevel::Tracetap", concat!(env!("CARGO_MANIFEST_DIR"), "/perl/bench.pl"), "calls"]);
    let output = perl.arg(TURNS.to_string()).args(pipeline).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).trim().parse().unwrap()
}

pub fn speed(table: &mut Table) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let forwarder =
        format!("forwarder to=otlp+http://{} linger=8s buffer=64m", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(answer(&stream))));
    let cases = [
        ("untraced", None),
        ("file", Some("file path=/dev/null buffer=64m".into())),
        (SPANS, Some(forwarder.clone())),
        ("counter", Some("counter".into())),
        (METRICS, Some(format!("counter | {forwarder}"))),
    ];
    let (mut times, mut rates) = (Times::default(), Vec::new());
    for (case, backends) in cases.iter().cycle().take(ROUNDS * cases.len()) {
        let (pipeline, start) =
            (backends.as_ref().map(|backends| format!("{CALLS} | {backends}")), Instant::now());
        times.add(case, time(pipeline));
        if *case == SPANS {
            rates.push(f64::from(TURNS) * 10.0 / start.elapsed().as_secs_f64() / 1000.0);
        }
    }
    let subject = "A Perl sub's entry and return, sent by OTLP";
    table.compare(subject, &times, &[(SPANS, "file", 1.1), (METRICS, "counter", 1.1)]);
    table.figure(
        subject,
        "delivered, with none dropped",
        "thousand spans a second",
        &rates,
        Goal::AtLeast(100.0),
    );
}
