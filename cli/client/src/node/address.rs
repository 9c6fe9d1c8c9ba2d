//! From a node's name to its port, by way of epmd; and the cookie to show there.

use super::tls::Tls;
use anyhow::Context;
use anyhow::Result;
use anyhow::anyhow;
use anyhow::bail;
use anyhow::ensure;
use std::env;
use std::fs;
use std::io;
use std::io::Read;
use std::io::Write;
use std::net::Ipv6Addr;
use std::net::SocketAddr;
use std::net::TcpStream;
use std::net::ToSocketAddrs;
use std::path::Path;
use std::path::PathBuf;
use std::time::Duration;
use tracetap_core::model::text::suggestion;

const EPMD_PORT: u16 = 4369;
const NAMES_REQUEST: [u8; 3] = [0, 1, 110];
const MAX_NAMES: u64 = 1 << 20;
/// How long a machine has to answer.
pub const TIMEOUT: Duration = Duration::from_secs(10);

/// It can be neither displayed nor debugged, so that no message holds it.
#[derive(Clone)]
pub struct Cookie {
    secret: Vec<u8>,
    /// Where it came from.
    pub source: String,
}

impl Cookie {
    /// An atom's characters count as bytes, where they all can.
    pub fn new(text: &str, source: &str) -> Self {
        let latin1: Result<_, _> = text.chars().map(u8::try_from).collect();
        Self { secret: latin1.unwrap_or_else(|_| text.into()), source: source.into() }
    }

    /// The one that the user has given, if any.
    pub fn given(flag: Option<&str>) -> Option<Self> {
        let variable = env::var("TRACETAP_COOKIE").ok().filter(|text| !text.is_empty());
        flag.map(|text| Self::new(text, "--cookie"))
            .or(variable.map(|text| Self::new(&text, "TRACETAP_COOKIE")))
    }

    /// From the places where Erlang looks.
    pub fn from_file(home: &Path, config: Option<PathBuf>) -> Result<Self> {
        let usual = home.join(".erlang.cookie");
        let other = config.unwrap_or(home.join(".config")).join("erlang/.erlang.cookie");
        let path = if !usual.exists() && other.exists() { other } else { usual };
        let bytes = fs::read(&path).with_context(|| {
            format!(
                "no cookie: give --cookie or set TRACETAP_COOKIE, since {} cannot be read",
                path.display()
            )
        })?;
        Ok(Self { secret: bytes.trim_ascii_end().into(), source: path.display().to_string() })
    }

    pub fn of_user() -> Result<Self> {
        Self::from_file(
            &env::home_dir().unwrap_or_default(),
            env::var_os("XDG_CONFIG_HOME").map(PathBuf::from),
        )
    }

    pub fn digest(&self, challenge: u32) -> [u8; 16] {
        md5::compute([&self.secret, challenge.to_string().as_bytes()].concat()).0
    }
}

/// How to get to a node.
#[derive(Clone)]
pub struct Address {
    pub name: String,
    pub host: String,
    /// If it is not known, epmd is asked.
    pub port: Option<u16>,
    pub epmd_port: u16,
    pub cookie: Cookie,
    pub tls: Option<Tls>,
}

pub fn epmd_port(given: Option<String>) -> Result<u16> {
    given
        .map_or(Ok(EPMD_PORT), |port| port.parse().map_err(|_| anyhow!("ERL_EPMD_PORT={port} is not a port")))
}

pub fn this_host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

impl Address {
    /// `NAME`, `NAME@HOST` or `NAME@HOST:PORT`. An IPv6 address with a port goes in brackets.
    pub fn parse(text: &str, epmd_port: u16, cookie: Cookie, tls: Option<Tls>) -> Result<Self> {
        let (name, place) = text.split_once('@').unwrap_or((text, "localhost"));
        let (host, port) = match place.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                (host, Some(port.parse().map_err(|_| anyhow!("'{port}' is not a port"))?))
            }
            _ => (place, None),
        };
        ensure!(
            !name.is_empty() && !host.is_empty() && !name.contains(':'),
            "write NAME, NAME@HOST or NAME@HOST:PORT"
        );
        Ok(Self {
            name: name.into(),
            host: host.trim_matches(['[', ']']).into(),
            port,
            epmd_port,
            cookie,
            tls,
        })
    }

    pub fn connect(&self) -> Result<TcpStream> {
        let Self { name, host, .. } = self;
        let port = match self.port {
            Some(port) => port,
            None => {
                let nodes = registered(host, self.epmd_port)?;
                let names: Vec<_> = nodes.iter().map(|(name, _)| name.as_str()).collect();
                match nodes.iter().find(|(known, _)| known == name) {
                    Some((_, port)) => *port,
                    None if names.is_empty() => {
                        bail!("no node '{name}' on {host}: its epmd knows of none at all")
                    }
                    None => bail!(
                        "no node '{name}' on {host}, which has {}{}",
                        names.join(", "),
                        suggestion(name, names.iter().copied())
                    ),
                }
            }
        };
        let stream = open(&resolve(host, port)?).with_context(|| {
            format!(
                "cannot connect to port {port} of {host}; check that the node listens there, and any firewall"
            )
        })?;
        match &self.tls {
            Some(tls) => tls.wrap(stream, host),
            None => Ok(stream),
        }
    }
}

fn resolve(host: &str, port: u16) -> Result<Vec<SocketAddr>> {
    let found = (host, port).to_socket_addrs();
    // Many machines know that name only by IPv4.
    let also = (host == "localhost").then(|| (Ipv6Addr::LOCALHOST, port).into());
    Ok(found
        .with_context(|| format!("cannot find the host '{host}'; give its address in its place"))?
        .chain(also)
        .collect())
}

fn open(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in addresses {
        outcome = outcome.or_else(|earlier: io::Error| {
            let is_first = earlier.kind() == io::ErrorKind::AddrNotAvailable;
            TcpStream::connect_timeout(address, TIMEOUT)
                .map_err(|error| if is_first { error } else { earlier })
        });
    }
    let stream = outcome?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    Ok(stream)
}

/// The nodes that a machine's epmd knows, and their ports.
pub fn registered(host: &str, epmd_port: u16) -> Result<Vec<(String, u16)>> {
    let mut answer = Vec::new();
    open(&resolve(host, epmd_port)?)
        .and_then(|mut epmd| {
            epmd.write_all(&NAMES_REQUEST).and_then(|()| epmd.take(MAX_NAMES).read_to_end(&mut answer))
        })
        .with_context(|| {
            format!(
                "no epmd answers on port {epmd_port} of {host}; if the node runs, set ERL_EPMD_PORT, \
                 or give its own port as NAME@HOST:PORT"
            )
        })?;
    let entry = |line: &str| {
        let (name, port) = line.strip_prefix("name ")?.rsplit_once(" at port ")?;
        Some((name.into(), port.parse().ok()?))
    };
    Ok(String::from_utf8_lossy(answer.get(4..).unwrap_or_default()).lines().filter_map(entry).collect())
}
