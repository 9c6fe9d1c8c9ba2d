//! From the pid of a local Erlang VM to the way to its node.

use super::address;
use super::address::Address;
use super::address::Cookie;
use super::flags::Flags;
use super::tls::Tls;
use super::tls::read_pems;
use anyhow::Context;
use anyhow::Result;
use anyhow::bail;
use std::fs;
use std::net::IpAddr;
use std::net::Ipv4Addr;
use std::net::Ipv6Addr;
use std::net::SocketAddr;
use std::path::Path;
use std::path::PathBuf;

/// In `/proc/net/tcp`.
const LISTENING: &str = "0A";

pub fn is_erlang(pid: i32) -> bool {
    let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    program.file_name().is_some_and(|name| name.to_string_lossy().starts_with("beam"))
}

fn words(pid: i32, file: &str) -> Result<Vec<String>> {
    let bytes = fs::read(format!("/proc/{pid}/{file}"))?;
    Ok(bytes.split(|byte| *byte == 0).map(|word| String::from_utf8_lossy(word).into()).collect())
}

/// Only a port that epmd or the VM's flags name is tried: its others are the program's own.
pub fn address(pid: i32, cookie: Option<Cookie>, tls: Option<Tls>) -> Result<Address> {
    let (flags, environment) = (Flags(words(pid, "cmdline")?), words(pid, "environ")?);
    let flag = |name: &str| flags.first(name).map(String::from);
    let variable = |name: &str| {
        environment.iter().find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_string()))
    };
    let epmd_port = address::epmd_port(flag("-epmd_port").or(variable("ERL_EPMD_PORT")))?;
    let listeners = listeners(pid)?;
    let known = if listeners.is_empty() {
        Vec::new()
    } else {
        address::registered("localhost", epmd_port).unwrap_or_default()
    };
    let fixed = [flags.first("-erl_epmd_port"), flags.kernel("inet_dist_listen_min")]
        .into_iter()
        .filter_map(|port| port?.parse().ok());
    let mut ports = known.into_iter().map(|(_, port)| port).chain(fixed);
    let Some(place) = ports.find_map(|port| listeners.iter().find(|listener| listener.port() == port)) else {
        bail!(
            "it is an Erlang VM that is not distributed, or whose port is not in epmd; start it with -sname, or \
             give --node NAME@HOST:PORT, or call tracetap:listen() in it"
        );
    };
    let within = |path: String| {
        let start = if path.starts_with('/') { "root" } else { "cwd" };
        PathBuf::from(format!("/proc/{pid}/{start}")).join(path.trim_start_matches('/'))
    };
    let cookie = match (cookie, flags.cookie(), flag("-home").or(variable("HOME"))) {
        (Some(given), ..) => given,
        (_, Some(text), _) => Cookie::new(text, "its -setcookie"),
        (.., Some(home)) => Cookie::from_file(&within(home), variable("XDG_CONFIG_HOME").map(within))?,
        _ => Cookie::of_user()?,
    };
    let pems = match tls {
        None if flags.uses_tls() => {
            let options = flag("-ssl_dist_optfile").map(within).map(fs::read).transpose();
            let options = options.context("cannot read its -ssl_dist_optfile; give --cert and --tls-key")?;
            let paths = flags
                .tls_files(&String::from_utf8_lossy(&options.unwrap_or_default()))
                .map(|path| path.map(within));
            Some(read_pems(paths.each_ref().map(Option::as_deref)).context("give --cert and --tls-key")?)
        }
        given => given.map(|given| given.pems),
    };
    let tls = pems.map(|pems| Tls { pems, is_known: true });
    let host = if place.ip().is_unspecified() { "localhost".into() } else { place.ip().to_string() };
    Ok(Address { name: String::new(), host, port: Some(place.port()), epmd_port, cookie, tls })
}

/// Where the process listens for TCP.
fn listeners(pid: i32) -> Result<Vec<SocketAddr>> {
    let links = fs::read_dir(format!("/proc/{pid}/fd")).context("cannot list its sockets")?;
    let files: std::collections::HashSet<_> =
        links.flatten().filter_map(|link| fs::read_link(link.path()).ok()).collect();
    let tables = ["tcp", "tcp6"]
        .map(|table| fs::read_to_string(format!("/proc/{pid}/net/{table}")).unwrap_or_default());
    let listener = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let is_its = *fields.get(3)? == LISTENING
            && files.contains(Path::new(&format!("socket:[{}]", fields.get(9)?)));
        is_its.then(|| socket_address(fields[1]))?
    };
    Ok(tables.iter().flat_map(|table| table.lines()).filter_map(listener).collect())
}

/// The kernel writes an address as 32-bit words, each in the machine's own order.
fn socket_address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let word = |index: usize| {
        Some(u32::from_str_radix(words.get(index * 8..index * 8 + 8)?, 16).ok()?.to_ne_bytes())
    };
    let bytes: Vec<u8> = (0..).map_while(word).flatten().collect();
    let ip: IpAddr = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(short) => Ipv4Addr::from(short).into(),
        Err(_) => Ipv6Addr::from(<[u8; 16]>::try_from(bytes).ok()?).into(),
    };
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}
