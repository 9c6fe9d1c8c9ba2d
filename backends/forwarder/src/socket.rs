//! `tcp://` and `unix://`: the file format as a stream. Each connection is a part of the trace, as each
//! file of one that rotates is.
//!
//! Nothing acknowledges, so a chunk is delivered when the kernel has taken the whole of it. It is never
//! sent again; one that a broken connection cut short is.

use crate::post::{Delivery, Failure, Receiver};
use socket2::{SockAddr, Socket, TcpKeepalive, Type};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, ToSocketAddrs};
use std::path::Path;
use std::time::{Duration, Instant};
use tracetap_abi::Result;
use tracetap_abi::threads::Guarded;
use tracetap_recorder::Feed;
use url::Url;

/// How often a wait looks whether the forwarder has been abandoned.
const GLANCE: Duration = Duration::from_millis(50);
const CONNECTING: Duration = Duration::from_secs(5);
const KEEPALIVE: Duration = Duration::from_secs(15);

enum Address {
    /// It is looked up for each connection.
    Tcp(String),
    Unix(SockAddr),
}

struct Stream {
    address: Address,
    connection: Option<Connection>,
    /// How many connections have been sent a header.
    parts: u64,
}

struct Connection {
    socket: Guarded<Socket>,
    /// How many it has been sent.
    probes: usize,
    events: u64,
}

pub fn tcp(url: &Url) -> Result<Box<dyn Receiver>> {
    let address = url.host_str().zip(url.port()).map(|(host, port)| format!("{host}:{port}"));
    match address.filter(|address| url.as_str().trim_end_matches('/') == format!("tcp://{address}")) {
        Some(address) => Ok(stream(Address::Tcp(address))),
        None => Err("to=: expected tcp://HOST:PORT".into()),
    }
}

pub fn unix(path: &Path) -> Result<Box<dyn Receiver>> {
    let address = SockAddr::unix(path).map_err(|error| format!("to=unix://{}: {error}", path.display()))?;
    Ok(stream(Address::Unix(address)))
}

fn stream(address: Address) -> Box<dyn Receiver> {
    Box::new(Stream { address, connection: None, parts: 0 })
}

impl Address {
    fn connect(&self, feed: &Feed) -> io::Result<Socket> {
        let addresses = match self {
            Self::Tcp(name) => name.to_socket_addrs()?.map(SockAddr::from).collect(),
            Self::Unix(address) => vec![address.clone()],
        };
        let none = Err(ErrorKind::AddrNotAvailable.into());
        addresses.iter().fold(none, |so_far, address| so_far.or_else(|_| connect(address, feed)))
    }
}

fn connect(address: &SockAddr, feed: &Feed) -> io::Result<Socket> {
    let (socket, start) = (Socket::new(address.domain(), Type::STREAM, None)?, Instant::now());
    // It limits each call of `connect` too, and the next call goes on waiting.
    socket.set_write_timeout(Some(GLANCE))?;
    if !address.is_unix() {
        socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    }
    while let Err(error) = socket.connect(address) {
        match error.raw_os_error() {
            Some(libc::EISCONN) => break,
            Some(libc::EINPROGRESS | libc::EALREADY | libc::EAGAIN | libc::EINTR) => {}
            _ => return Err(error),
        }
        if feed.is_abandoned() || start.elapsed() > CONNECTING {
            return Err(ErrorKind::TimedOut.into());
        }
    }
    Ok(socket)
}

impl Connection {
    /// It waits for a slow consumer for as long as the tracer does.
    fn write(&mut self, feed: &Feed, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.socket.get()?.write(bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(error) => return Err(error),
            }
            if feed.is_abandoned() && !bytes.is_empty() {
                return Err(ErrorKind::TimedOut.into());
            }
        }
        Ok(())
    }

    /// The kernel would take one more write for a consumer that has gone. What a consumer says is ignored.
    fn check(&mut self) -> io::Result<()> {
        let mut socket = self.socket.get()?;
        socket.set_nonblocking(true)?;
        let heard = socket.read(&mut [0; 4096]);
        socket.set_nonblocking(false)?;
        match heard {
            Ok(0) => Err(io::Error::other("the consumer closed the connection")),
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ => Ok(()),
        }
    }
}

impl Drop for Connection {
    /// If the thread could not be isolated, a child of the program may have the socket open too.
    fn drop(&mut self) {
        let _ = self.socket.get().and_then(|socket| socket.shutdown(Shutdown::Write));
    }
}

impl Stream {
    fn open(&mut self, feed: &Feed) -> io::Result<Connection> {
        let socket = Guarded::new(self.address.connect(feed)?)?;
        let mut connection = Connection { socket, probes: feed.probes().len(), events: 0 };
        connection.write(feed, &feed.opening(self.parts, feed.probes()))?;
        self.parts += 1;
        Ok(connection)
    }
}

impl Receiver for Stream {
    fn deliver(&mut self, post: &mut Delivery) -> std::result::Result<(), Failure> {
        let mut connection = self.connection.take().map_or_else(|| self.open(post), Ok)?;
        connection.check()?;
        if let new @ [_, ..] = &post.probes()[connection.probes..] {
            connection.write(post, &post.later_probes(new))?;
            connection.probes += new.len();
        }
        let drops = post.drops();
        connection.write(post, &drops)?;
        post.drops_are_written();
        while let Some(batch) = post.batches().first() {
            if batch.count > 0 {
                let (head, payload) = post.events(batch.first_time, batch.count, &batch.bytes);
                connection.write(post, &head)?;
                connection.write(post, &payload)?;
                connection.events += u64::from(batch.count);
                post.count_delivered(batch.count.into());
            }
            post.release(1);
        }
        if post.is_last() {
            connection.write(post, &post.ending(connection.events, false))?;
        }
        self.connection = Some(connection);
        Ok(())
    }
}
