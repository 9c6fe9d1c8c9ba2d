//! Erlang distribution, as a hidden node that has one process.

use super::address::Address;
use super::address::this_host;
use super::term::Term;
use super::term::atom;
use super::term::tuple;
use anyhow::Context;
use anyhow::Result;
use anyhow::anyhow;
use anyhow::bail;
use anyhow::ensure;
use std::collections::VecDeque;
use std::io;
use std::io::ErrorKind;
use std::io::Read;
use std::io::Write;
use std::net::TcpStream;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::sync::Mutex;
use std::time::Duration;
use tracetap_core::host::lock;

/// What OTP 25 to 29 insist on. It lacks `PUBLISHED`, and so is hidden.
const FLAGS: u64 = 0x04_0707_0f94;
const PASS_THROUGH: u8 = 112;
const SEND_TO_NAME: i32 = 6;
const MAX_MESSAGE: u32 = 64 << 20;
const USUAL_NAMES: u32 = 64;
const MAX_CLIENTS: u32 = 10_000;
/// How a TLS alert begins.
const TLS_ALERT: [u8; 2] = [21, 3];
const FOR_TLS: &str = "give --ca, --cert and --tls-key, or -p PID on its machine";
const WITHOUT_DISTRIBUTION: &str = "put the tracetap application in the release, and use -p PID on its machine, or tracetap:attach/1 in its shell";

/// The half that sends. It may be shared.
#[derive(Clone)]
pub struct Sender {
    stream: Arc<Mutex<TcpStream>>,
    pub pid: Term,
}

pub struct Connection {
    /// The name that the node gives itself.
    pub node: String,
    pub sender: Sender,
    stream: TcpStream,
    /// What has come while a call awaited its answer.
    postponed: VecDeque<Term>,
    _reserved: UnixDatagram,
}

/// Keeps a number from every other connection on this machine, for as long as the socket lives.
fn reserve(number: u32) -> io::Result<UnixDatagram> {
    UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(format!("tracetap-name-{number}"))?)
}

/// `width` is the bytes of a step's length.
fn write_step(mut stream: &TcpStream, width: usize, parts: &[&[u8]]) -> io::Result<()> {
    let step = parts.concat();
    stream.write_all(&[&(step.len() as u32).to_be_bytes()[4 - width..], &step[..]].concat())
}

fn read_step(mut stream: &TcpStream, width: usize) -> Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length[4 - width..])?;
    let length = [length[2], length[3]];
    ensure!(length != TLS_ALERT, "it uses TLS distribution; {FOR_TLS}");
    let mut step = vec![0; u16::from_be_bytes(length).into()];
    stream.read_exact(&mut step)?;
    Ok(step)
}

/// Says what it means that the node hung up, or kept silent, at this step.
fn explain(error: anyhow::Error, hung_up: &str) -> anyhow::Error {
    match error.downcast_ref().map(io::Error::kind) {
        Some(ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
            anyhow!(
                "it does not answer; it may be stopped or overloaded, or the port may be another program's"
            )
        }
        Some(_) => anyhow!("{hung_up}"),
        None => error,
    }
}

impl Connection {
    pub fn open(address: &Address) -> Result<Self> {
        // Each name stays in the node's atom table, so there are few. The lowest free one would be that of the
        // client that has just gone, to which the node may still be trying to send.
        let numbers = fastrand::u32(1..=USUAL_NAMES)..=MAX_CLIENTS;
        let free = numbers.filter_map(|number| Some((number, reserve(number).ok()?)));
        for (number, reserved) in free {
            let name = format!("tracetap_{number}@{}", this_host());
            if let Some(connection) = Self::shake_hands(address, name, reserved)? {
                return Ok(connection);
            }
        }
        bail!("it turns every connection away; try again")
    }

    /// `None` if the name is taken.
    fn shake_hands(address: &Address, name: String, _reserved: UnixDatagram) -> Result<Option<Self>> {
        let (stream, creation) = (address.connect()?, fastrand::u32(4..).to_be_bytes());
        let width = if address.tls.is_some() { 4 } else { 2 };
        let length = (name.len() as u16).to_be_bytes();
        write_step(&stream, width, &[b"N", &FLAGS.to_be_bytes(), &creation, &length, name.as_bytes()])?;
        let hung_up = match address.tls {
            Some(_) => {
                "it hung up after the TLS handshake; it may want another --cert, and its log says".into()
            }
            None => format!(
                "it hung up before the handshake: it is no Erlang node of OTP 25 or later, or it uses TLS distribution; for TLS, {FOR_TLS}"
            ),
        };
        match &read_step(&stream, width).map_err(|error| explain(error, &hung_up))?[..] {
            b"sok" | b"sok_simultaneous" => {}
            b"salive" => return Ok(write_step(&stream, width, &[b"sfalse"]).map(|()| None)?),
            b"snok" => return Ok(None),
            b"snot_allowed" => {
                bail!("it lets only certain nodes connect (net_kernel:allow/1); {WITHOUT_DISTRIBUTION}")
            }
            _ => bail!("what listens on its port is no Erlang node"),
        }
        let step = read_step(&stream, width).map_err(|error| explain(error, &hung_up))?;
        let (challenge, node) =
            read_challenge(&step).context("its handshake is not that of OTP 25 or later")?;
        let is_meant = address.name.is_empty() || node.split('@').next() == Some(&address.name);
        ensure!(is_meant, "the node on that port is {node}");
        let own_challenge = fastrand::u32(..);
        write_step(&stream, width, &[b"r", &own_challenge.to_be_bytes(), &address.cookie.digest(challenge)])?;
        let refused = format!(
            "{node} refused the cookie from {}; give the right one with --cookie or TRACETAP_COOKIE",
            address.cookie.source
        );
        let proof = read_step(&stream, width).map_err(|error| explain(error, &refused))?;
        ensure!(proof.get(1..) == Some(&address.cookie.digest(own_challenge)), "it does not know the cookie");
        let mut numbers = [0; 12];
        numbers[8..].copy_from_slice(&creation);
        let sender =
            Sender { stream: Arc::new(Mutex::new(stream.try_clone()?)), pid: Term::Pid(name, numbers) };
        Ok(Some(Self { node, sender, stream, postponed: VecDeque::new(), _reserved }))
    }

    /// The next message for our process. One that cannot be read is an empty list.
    pub fn receive(&mut self) -> io::Result<Term> {
        self.postponed.pop_front().map_or_else(|| self.read_message(), Ok)
    }

    /// Another process's message may overtake it.
    fn read_answer(&mut self) -> io::Result<Term> {
        loop {
            match self.read_message()? {
                message if message.tagged().0 == "tracetap" => self.postponed.push_back(message),
                answer => return Ok(answer),
            }
        }
    }

    fn read_message(&mut self) -> io::Result<Term> {
        loop {
            let mut length = [0; 4];
            self.stream.read_exact(&mut length)?;
            let length = u32::from_be_bytes(length);
            if length > MAX_MESSAGE {
                return Err(ErrorKind::InvalidData.into());
            }
            let mut packet = vec![0; length as usize];
            self.stream.read_exact(&mut packet)?;
            let Some(mut terms) = packet.get(1..) else {
                lock(&self.sender.stream).write_all(&[0; 4])?;
                continue;
            };
            if Term::decode(&mut terms)
                .is_some_and(|control| control.elements().last() == Some(&self.sender.pid))
            {
                return Ok(Term::decode(&mut terms).unwrap_or(Term::List(Vec::new())));
            }
        }
    }

    /// Calls a function on the node. An exception comes back as `{badrpc, _}`, or an empty list.
    pub fn call<const N: usize>(
        &mut self,
        module: &str,
        function: &str,
        arguments: [Term; N],
    ) -> Result<Term> {
        let call =
            tuple([atom("call"), atom(module), atom(function), Term::List(arguments.into()), atom("user")]);
        let answer =
            self.sender.send("rex", tuple([self.sender.pid.clone(), call])).and_then(|()| self.read_answer());
        let answer = answer.map_err(|error| explain(error.into(), "the connection was lost"))?;
        Ok(answer.elements().get(1).cloned().unwrap_or(answer))
    }

    /// How long the node may keep silent.
    pub fn set_patience(&self, patience: Duration) -> io::Result<()> {
        self.stream.set_read_timeout(Some(patience))
    }

    pub fn close(self) {
        let _ = self.stream.shutdown(std::net::Shutdown::Both);
    }
}

fn read_challenge(step: &[u8]) -> Option<(u32, String)> {
    let step = step.strip_prefix(b"N")?;
    let challenge = u32::from_be_bytes(*step.get(8..)?.first_chunk()?);
    let (length, rest) = step.get(16..)?.split_first_chunk()?;
    Some((challenge, String::from_utf8_lossy(rest.get(..u16::from_be_bytes(*length).into())?).into()))
}

impl Sender {
    /// Sends to a registered process.
    pub fn send(&self, name: &str, message: Term) -> io::Result<()> {
        let mut packet = vec![0, 0, 0, 0, PASS_THROUGH];
        tuple([Term::Int(SEND_TO_NAME), self.pid.clone(), atom(""), atom(name)]).encode(&mut packet);
        message.encode(&mut packet);
        let length = packet.len() as u32 - 4;
        packet[..4].copy_from_slice(&length.to_be_bytes());
        lock(&self.stream).write_all(&packet)
    }
}
