//! Python's servers. Before 3.14 the attached run is of a program that was started dormant.

use crate::trial::{Trial, Way, children, compare, quoted, without_numbers};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use tracetap_tests::{built, free_port, installed, root};

const BOTH: &[Way] = &[Way::Attached, Way::Started];
const TRACERS: &[&str] = &[
    "python::: | counter by=task",
    "python:::function-* | sampler every=20 | file path={pid}.tap",
    "python:::function-return | sampler every=20 | counter by=args.value,caller",
];

/// The start of a command that can import `tests/python/real`, and can be attached to if it is to be.
fn environment(trial: &Trial, minor: u8) -> String {
    let dormant = (trial.way == Way::Attached && minor < 14).then(|| built("lib/python/boot"));
    let folders = dormant.into_iter().chain([root().join("tests/python/real")]).map(quoted);
    let folders = folders.collect::<Vec<_>>().join(":");
    format!("exec env PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=${{PYTHONPATH:+$PYTHONPATH:}}{folders}")
}

fn python(trial: &Trial, minor: u8) -> String {
    format!("{} {}", environment(trial, minor), quoted(installed(&format!("python-3.{minor}/bin/python"))))
}

/// The status and body of the answer.
fn get(port: u16, path: &str) -> Option<String> {
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: shop\r\n\r\n").as_bytes()).ok()?;
    stream.read_to_string(&mut answer).ok()?;
    Some(format!("{} {}\n", answer.lines().next()?, answer.split_once("\r\n\r\n")?.1))
}

fn load(port: u16, numbers: std::ops::Range<u32>) -> String {
    numbers.map(|number| get(port, &format!("/order/{number}")).unwrap_or("no answer\n".into())).collect()
}

fn signal(trial: &Trial, name: &str, pid: u32) {
    trial.spawn(Command::new("bash").args(["-c", &format!("kill -{name} {pid}")])).finish().ok();
}

/// Puts a server under load before, during and after the tracing of the process that `target` chooses.
fn serve(trial: &mut Trial, command: &str, target: impl Fn(u32) -> u32) -> String {
    let port = free_port();
    let pid = trial.start(&command.replace("PORT", &port.to_string()));
    trial.wait_until("the server answers", || get(port, "/").is_some());
    let mut answers = load(port, 0..20);
    trial.attach(&["-p", &target(pid).to_string()]);
    answers += &load(port, 20..300);
    trial.measure(pid);
    trial.detach();
    answers += &load(port, 300..320);
    signal(trial, "TERM", pid);
    assert_eq!(answers.matches(" 200 OK ").count(), 320, "{answers}\n{}", trial.output());
    answers
}

fn first_worker(master: u32) -> u32 {
    children(master)[0]
}

#[test]
#[ignore = "make test-real"]
fn gunicorn_serves_the_same_with_each_kind_of_worker() {
    for minor in 11..=14 {
        for workers in ["-k sync --preload", "-k gthread --threads 4", "-k gevent"] {
            println!("3.{minor}: {workers}");
            compare(BOTH, TRACERS, without_numbers, |trial| {
                let arguments = format!("-m gunicorn -b 127.0.0.1:PORT {workers} wsgi_shop:app");
                serve(trial, &format!("{} {arguments}", python(trial, minor)), first_worker)
            });
        }
    }
}

#[test]
#[ignore = "make test-real"]
fn uvicorn_serves_the_same_on_each_event_loop() {
    for minor in 11..=14 {
        for event_loop in ["asyncio", "uvloop"] {
            println!("3.{minor}: {event_loop}");
            compare(BOTH, TRACERS, without_numbers, |trial| {
                let arguments = format!("-m uvicorn --port PORT --loop {event_loop} asgi_shop:app");
                serve(trial, &format!("{} {arguments}", python(trial, minor)), |server| server)
            });
        }
    }
}
