//! A web server under load.

use crate::trial::{Trial, children};
use std::io::{Read, Write};
use std::net::TcpStream;
use tracetap_tests::free_port;

/// The status and body of the answer.
pub fn get(port: u16, path: &str) -> Option<String> {
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: shop\r\n\r\n").as_bytes()).ok()?;
    stream.read_to_string(&mut answer).ok()?;
    Some(format!("{} {}\n", answer.lines().next()?, answer.split_once("\r\n\r\n")?.1))
}

fn load(port: u16, numbers: std::ops::Range<u32>) -> String {
    numbers.map(|number| get(port, &format!("/order/{number}")).unwrap_or("no answer\n".into())).collect()
}

/// Puts a server under load before, during and after the tracing of the process that `target` chooses.
pub fn serve(trial: &mut Trial, command: &str, target: impl Fn(u32) -> u32) -> String {
    let port = free_port();
    let pid = trial.start(&command.replace("PORT", &port.to_string()));
    trial.wait_until("the server answers", || get(port, "/").is_some());
    let mut answers = load(port, 0..20);
    trial.attach(&["-p", &target(pid).to_string()]);
    answers += &load(port, 20..300);
    trial.measure(pid);
    trial.detach();
    answers += &load(port, 300..320);
    trial.terminate(pid);
    assert_eq!(answers.matches(" 200 OK ").count(), 320, "{answers}\n{}", trial.output());
    answers
}

pub fn first_worker(master: u32) -> u32 {
    children(master)[0]
}
