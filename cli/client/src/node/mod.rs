//! A running Erlang node: loads the host into it over distribution, and carries the conversation with
//! it the same way. `tracetap_remote.erl` is the other end.

mod address;
mod dist;
mod flags;
mod host_files;
pub mod process;
pub mod term;
mod tls;

use anyhow::Result;
use anyhow::bail;
use dist::Connection;
use std::io::Read;
use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;
use std::time::Instant;
use term::Term;
use term::atom;
use term::string;
use term::tuple;

pub use address::{Address, Cookie, epmd_port};
pub use host_files::{HostFiles, RELAY};
pub use tls::{Tls, read_pems};

/// How long another user's host may take to leave a node.
const TURN: Duration = Duration::from_secs(60);
/// On an overloaded node, a few tries may take all of that.
const MIN_TRIES: u32 = 10;
const RETRY: Duration = Duration::from_millis(20);

pub struct Node(Connection);

impl Node {
    /// It changes nothing there.
    pub fn connect(address: &Address) -> Result<Self> {
        Connection::open(address).map(Self)
    }

    pub fn name(&self) -> &str {
        &self.0.node
    }

    /// The visible nodes that it is connected to.
    pub fn peers(&mut self) -> Result<Vec<String>> {
        Ok(self.0.call("erlang", "nodes", [])?.elements().iter().filter_map(Term::text).collect())
    }

    /// Where it would call a peer, which it may know without any epmd.
    pub fn port_of(&mut self, peer: &str) -> Option<u16> {
        let (name, host) = peer.split_once('@')?;
        let module = self.0.call("net_kernel", "epmd_module", []).ok()?.text()?;
        match self.0.call(&module, "port_please", [string(name), string(host)]).ok()?.tagged() {
            ("port", [Term::Int(port), _]) => (*port).try_into().ok(),
            _ => None,
        }
    }

    /// An exception comes back as `{badrpc, _}`, or an empty list.
    pub fn call<const N: usize>(
        &mut self,
        module: &str,
        function: &str,
        arguments: [Term; N],
    ) -> Result<Term> {
        self.0.call(module, function, arguments)
    }

    /// What `erlang:system_info/1` says, as text.
    pub fn fact(&mut self, name: &str) -> Result<String> {
        Ok(self.0.call("erlang", "system_info", [atom(name)])?.text().unwrap_or_default())
    }

    pub fn has_host(&mut self) -> Result<bool> {
        Ok(self.0.call("erlang", "module_loaded", [atom("tracetap_nif")])?.tagged().0 == "true")
    }

    /// Returns a socket whose other end is, in effect, the node's host.
    pub fn enter(mut self, host_files: &HostFiles) -> Result<UnixStream> {
        let (start, mut parts_to_ship) = (Instant::now(), atom("none"));
        self.0.set_patience(TURN)?;
        let mut tries = 0;
        while tries < MIN_TRIES || start.elapsed() < TURN {
            tries += 1;
            // In embedded mode this fails, unless it is loaded.
            if self.0.call("code", "ensure_loaded", [atom(RELAY)])?.tagged().0 != "module" {
                host_files.check(&self.fact("otp_release")?, &self.fact("system_architecture")?)?;
                let file = string(&format!("/dev/null/tracetap-guest-{}/{RELAY}.beam", host_files.build));
                // Unlike `load_binary` it purges nothing, which would kill another user's relay.
                let modules =
                    Term::List(vec![tuple([atom(RELAY), file, Term::Binary(host_files.relay().into())])]);
                self.0.call("code", "atomic_load", [modules])?;
            }
            let arguments = [self.0.sender.pid.clone(), string(&host_files.build), parts_to_ship.clone()];
            match self.0.call(RELAY, "enter", arguments)?.tagged() {
                ("ok", _) => return self.tunnel(),
                ("send_kit", _) => parts_to_ship = host_files.to_term(),
                ("error", [why]) => bail!("{}", why.text().unwrap_or_default()),
                _ => thread::sleep(RETRY),
            }
        }
        bail!("it did not load tracetap's host; its log may say why")
    }

    fn tunnel(self) -> Result<UnixStream> {
        let Self(mut connection) = self;
        let (outer, inner) = UnixStream::pair()?;
        let (mut reading, sender) = (inner.try_clone()?, connection.sender.clone());
        let tell = move |what: Term| sender.send(RELAY, tuple([atom("client"), sender.pid.clone(), what]));
        let acknowledge = tell.clone();
        thread::spawn(move || {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(length @ 1..) = reading.read(&mut buffer)
                && tell(Term::Binary(buffer[..length].into())).is_ok()
            {}
            tell(atom("eof"))
        });
        thread::spawn(move || {
            // The node sends more only as this is acknowledged, so a slow reader costs it no memory.
            let pass_on = |bytes: &[u8]| (&inner).write_all(bytes).and_then(|()| acknowledge(atom("taken")));
            while let Ok(message) = connection.receive() {
                match message.tagged() {
                    ("tracetap", [Term::Binary(bytes)]) if pass_on(bytes).is_ok() => {}
                    ("tracetap", _) => break,
                    _ => {}
                }
            }
            let _ = inner.shutdown(Shutdown::Both);
            connection.close();
        });
        Ok(outer)
    }
}
