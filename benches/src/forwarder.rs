//! The forwarder beside `file`, at a million events a second, with a real NATS server on this machine.

use crate::table::{Goal, Table};
use crate::times::Times;
use std::io::{self, BufRead, BufReader};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::{fs, thread};

/// A round has six times as many bytes as the buffer holds.
const MILLISECONDS: u64 = 2000;
const ROUNDS: usize = 7;
const TCP: &str = "forwarder to=tcp://";
const NATS: &str = "forwarder to=nats://";

struct Server {
    process: Child,
    store: PathBuf,
    address: String,
}

impl Server {
    fn start() -> Self {
        let store = crate::release().join("bench/nats");
        let mut command = Command::new(tracetap_tests::installed("nats/usr/sbin/nats-server"));
        command.args(["-js", "-a", "127.0.0.1", "-p", "-1", "-sd"]).arg(&store).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = log.find_map(|line| Some(line.split_once("client connections on ")?.1.into())).unwrap();
        thread::spawn(|| log.count());
        Self { process, store, address }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        let _ = fs::remove_dir_all(&self.store);
    }
}

pub fn speed(table: &mut Table) {
    let (server, listener) = (Server::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let file = crate::release().join("bench/forwarder.tap");
    let cases = [
        ("file", format!("file path='{}' overwrite=true", file.display())),
        (TCP, format!("{TCP}{}", listener.local_addr().unwrap())),
        (NATS, format!("{NATS}{}/BENCH", server.address)),
    ];
    thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .try_for_each(|mut stream| io::copy(&mut stream, &mut io::sink()).map(drop))
    });
    let (mut times, mut rates, mut dropped) = (Times::whole("nanoseconds an event"), Vec::new(), 0.0);
    for (case, backend) in cases.iter().cycle().take(ROUNDS * cases.len()) {
        let mut program = Command::new(crate::release().join("fire-paced"));
        let figures =
            crate::figures(program.arg(MILLISECONDS.to_string()).arg(format!("bench:::fired | {backend}")));
        times.add(case, figures[0].1);
        if *case == NATS {
            rates.push(figures[1].1);
            dropped += figures[2].1;
        } else {
            assert_eq!(figures[2].1, 0.0, "{case} has dropped events");
        }
    }
    fs::remove_file(file).unwrap();
    let subject = "A Rust probe, forwarded at a million events a second";
    table.compare(subject, &times, &[(TCP, "file", 1.1), (NATS, "file", 1.1)]);
    table.figure(subject, "acknowledged by NATS", "millions a second", &rates, Goal::AtLeast(1.0));
    table.figure(
        subject,
        "dropped on the way to NATS, in all rounds",
        "events",
        &[dropped],
        Goal::AtMost(0.0),
    );
}
