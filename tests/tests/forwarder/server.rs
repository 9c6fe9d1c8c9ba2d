//! Real NATS servers, and just enough of a client to look into them.

use crate::own_address;
use serde_json::Value;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::time::Duration;
use tracetap_tests::{Running, Scratch, wait_until};

pub struct Server {
    pub address: SocketAddr,
    pub process: Running,
}

impl Server {
    /// Its name is its port. Another at the same address has what this one has stored.
    pub fn at(scratch: &Scratch, address: SocketAddr, config: &str) -> Self {
        Self::run("nats-server".as_ref(), scratch, address, config)
    }

    /// Of 2.15. The others are Debian's, which in Debian 12 is 2.9.
    pub fn current(scratch: &Scratch, config: &str) -> Self {
        Self::run(&tracetap_tests::installed("python-3.11/bin/nats-server"), scratch, own_address(), config)
    }

    fn run(program: &std::path::Path, scratch: &Scratch, address: SocketAddr, config: &str) -> Self {
        let name = address.port().to_string();
        scratch.write(&format!("{name}.conf"), config);
        let mut command = Command::new(program);
        command.args(["-js", "-sd", &name, "-n", &name, "-p", &name, "-a", &address.ip().to_string()]);
        let process = scratch.spawn(command.args(["-c", &format!("{name}.conf")]));
        process.await_message("Server is ready");
        Self { address, process }
    }

    pub fn start(scratch: &Scratch, config: &str) -> Self {
        Self::at(scratch, own_address(), config)
    }

    pub fn cluster(scratch: &Scratch) -> Vec<Self> {
        let ports = [(); 3].map(|()| own_address());
        let routes = ports.map(|port| format!("\"nats://{port}\"")).join(", ");
        let start = |port| {
            Self::start(scratch, &format!("cluster {{ name: c, listen: \"{port}\", routes: [{routes}] }}"))
        };
        ports.map(start).into()
    }

    pub fn url(&self) -> String {
        format!("nats://{}/SHOP", self.address)
    }

    /// `Null` if no answer comes soon.
    pub fn request(&self, subject: &str, body: &str) -> Value {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(1))).unwrap();
        let (inbox, length) = (format!("answer.{}", fastrand::u64(..)), body.len());
        let hello = format!("CONNECT {{\"verbose\":false}}\r\nSUB {inbox} 1\r\n");
        stream.write_all(format!("{hello}PUB {subject} {inbox} {length}\r\n{body}\r\n").as_bytes()).unwrap();
        let lines = BufReader::new(stream).lines().map_while(Result::ok);
        let answer = lines.skip_while(|line| !line.starts_with("MSG")).nth(1);
        answer.map_or(Value::Null, |answer| serde_json::from_str(&answer).unwrap())
    }

    /// Asks JetStream until its answer is the one wanted.
    pub fn await_answer(&self, what: &str, body: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let mut answer = Value::Null;
        wait_until(&format!("{what} has the answer wanted"), || {
            answer = self.request(&format!("$JS.API.{what}"), body);
            answer.is_object() && answer["error"].is_null() && is_wanted(&answer) || {
                std::thread::sleep(Duration::from_millis(100));
                false
            }
        });
        answer
    }

    pub fn ask(&self, what: &str, body: &str) -> Value {
        self.await_answer(what, body, |_| true)
    }

    /// What is known of the stream, once it has this many messages.
    pub fn await_messages(&self, least: u64) -> Value {
        self.await_answer("STREAM.INFO.SHOP", "", |info| info["state"]["messages"].as_u64() >= Some(least))
    }

    /// Each message is in the stream once, as the server itself has it.
    pub fn assert_no_doubles(&self) {
        let last = crate::number(&self.await_messages(1)["state"]["last_seq"]);
        let get = |place| self.ask("STREAM.MSG.GET.SHOP", &format!("{{\"seq\":{place}}}"));
        let messages: std::collections::HashSet<_> =
            (1..=last).map(|place| get(place)["message"]["data"].to_string()).collect();
        assert_eq!(messages.len() as u64, last);
    }
}
