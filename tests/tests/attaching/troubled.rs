//! Two real services with faults planted in them, and their load. `troubled.erl` and `troubled_shop.py` say what those are.

use crate::machine::{Machine, Node};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tracetap_tests::{Otp, Running, Scratch, built, free_port, installed, root, wait_until};

fn get(port: u16, path: &str) -> Option<String> {
    let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    write!(stream, "GET {path} HTTP/1.1\r\nHost: shop\r\nConnection: close\r\n\r\n").ok()?;
    stream.read_to_string(&mut answer).ok().map(|_| answer)
}

/// Four clients place orders, numbered from this one, until it is dropped.
pub struct Load(#[expect(dead_code, reason = "the clients see when it has gone")] Arc<AtomicU64>);

impl Load {
    pub fn start(port: u16, first: u64) -> Self {
        let next = Arc::new(AtomicU64::new(first));
        for next in [(); 4].map(|()| Arc::downgrade(&next)) {
            std::thread::spawn(move || {
                while let Some(number) = next.upgrade().map(|next| next.fetch_add(1, Relaxed)) {
                    get(port, &format!("/order/{number}"));
                    std::thread::sleep(Duration::from_millis(4));
                }
            });
        }
        Self(next)
    }
}

/// The nodes `web` and `db`.
pub struct Cowboy {
    pub web: Node,
    _db: Node,
    pub port: u16,
    pub machine: Machine,
}

impl Cowboy {
    pub fn start(otp: Otp) -> Self {
        let (machine, port) = (Machine::new(), free_port());
        let [mut web, mut db] = ["web", "db"].map(|name| machine.node_on(otp, name));
        let plugins = if let Otp::System = otp { "rabbitmq/usr" } else { "rabbitmq-4" };
        let plugins = installed(plugins).join("lib/rabbitmq/**/plugins/{cow,ranch}*/ebin");
        let paths = format!(
            "code:add_paths([{:?} | filelib:wildcard({plugins:?})]), logger:set_primary_config(level, none)",
            built("fixtures")
        );
        assert_eq!(db.eval(&format!("{paths}, troubled:start_db()")), "ok");
        assert_eq!(
            web.eval(&format!(
                "{paths}, pong = net_adm:ping(db@localhost), troubled:start({port}, db@localhost)"
            )),
            "ok"
        );
        Self { web, _db: db, port, machine }
    }
}

pub struct FastApi {
    _server: Running,
    pub pid: String,
    pub port: u16,
    pub scratch: Scratch,
}

impl FastApi {
    pub fn start() -> Self {
        let (scratch, port) = (Scratch::default(), free_port());
        let mut command = Command::new("sh");
        command.args(["-c", r#"echo $$; exec "$@""#, "-"]).arg(installed("python-3.14/bin/python"));
        command.args([
            "-B",
            "-m",
            "uvicorn",
            "--port",
            &port.to_string(),
            "--log-level",
            "critical",
            "troubled_shop:app",
        ]);
        let server = scratch.spawn(command.env("PYTHONPATH", root().join("tests/python/real")));
        wait_until("it serves", || get(port, "/plant").is_some());
        Self { pid: server.await_output("\n").trim().into(), _server: server, port, scratch }
    }
}
