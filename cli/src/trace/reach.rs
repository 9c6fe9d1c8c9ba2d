//! Finds the targets that are already running: -p, --node and --cluster.

use super::inject;
use super::link::{Link, Reports};
use super::node::{Address, Cookie, Kit, Node, epmd_port, process};
use crate::arguments::Target;
use crate::output::say;
use anyhow::{Context, Error, Result, bail, ensure};
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};
use std::{env, fs, thread};
use tracetap_core::control;

/// How long a process that has been woken may take to listen.
const WAKING: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Reached {
    pub links: Vec<(Link, Reports)>,
    /// A peer could not be reached, and the user has been told.
    pub has_missed_a_peer: bool,
}

enum Way {
    Socket(UnixStream),
    Node(Node, Box<Address>),
}

/// A way in, by the name that messages give it.
type Ways = BTreeMap<String, (Way, Rank)>;

#[derive(Clone, Copy, PartialEq)]
enum Rank {
    Named,
    Peer,
}

fn in_parallel<T: Send, U: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> U + Sync) -> Vec<U> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

fn cannot(name: &str) -> String {
    format!("cannot attach to {name}")
}

/// Nothing is loaded into any node until all that the user named have answered.
pub fn all(target: &Target) -> Result<Reached> {
    let (cookie, mut ways, mut reached) =
        (Cookie::given(target.cookie.as_deref()), Ways::new(), Reached::default());
    let by_pid = target.pids.iter().map(|pid| {
        let name = format!("process {pid}");
        to_process(*pid, cookie.clone(), target.cluster).with_context(|| cannot(&name)).map(|way| (name, way))
    });
    let by_name = in_parallel(&target.nodes, |name| {
        let connect = || {
            let cookie = cookie.clone().map_or_else(Cookie::of_user, Ok)?;
            to_node(Address::parse(name, epmd_port(env::var("ERL_EPMD_PORT").ok())?, cookie)?)
        };
        connect().with_context(|| cannot(name)).map(|way| (name.clone(), way))
    });
    for found in by_pid.chain(by_name) {
        let (name, way) = found?;
        let name = if let Way::Node(node, _) = &way { node.name().into() } else { name };
        ways.insert(name, (way, Rank::Named));
    }
    if target.cluster {
        add_peers(&mut ways, &mut reached)?;
    }
    let kit = ways.values().any(|(way, _)| matches!(way, Way::Node(..))).then(Kit::read).transpose()?;
    let entered = in_parallel(ways, |(name, (way, rank))| {
        let stream = match way {
            Way::Socket(stream) => Ok(stream),
            Way::Node(node, _) => {
                kit.as_ref().context("there is no host to load").and_then(|kit| node.enter(kit))
            }
        };
        (stream.and_then(Link::greet).with_context(|| cannot(&name)), rank)
    });
    for outcome in entered {
        match outcome {
            (Ok(link), _) => reached.links.push(link),
            (Err(error), Rank::Peer) => reached.miss(&error),
            (Err(error), Rank::Named) => return Err(error),
        }
    }
    Ok(reached)
}

impl Reached {
    fn miss(&mut self, error: &Error) {
        say(format_args!("{error:#}; going on without it"));
        self.has_missed_a_peer = true;
    }
}

fn to_node(address: Address) -> Result<Way> {
    Ok(Way::Node(Node::connect(&address)?, address.into()))
}

fn add_peers(ways: &mut Ways, reached: &mut Reached) -> Result<()> {
    let mut peers = BTreeMap::new();
    for (name, (way, _)) in ways.iter_mut() {
        if let Way::Node(node, address) = way {
            let names = node.peers().with_context(|| cannot(name))?;
            peers.extend(names.into_iter().map(|peer| (peer, address.clone())));
        }
    }
    ensure!(ways.values().any(|(way, _)| matches!(way, Way::Node(..))), "--cluster needs an Erlang node");
    peers.retain(|peer, _| !ways.contains_key(peer));
    let connect = |(peer, seed): (String, Box<Address>)| {
        let way = Address::parse(&peer, seed.epmd_port, seed.cookie).and_then(to_node);
        way.with_context(|| cannot(&peer)).map(|way| (peer, way))
    };
    for found in in_parallel(peers, connect) {
        match found {
            Ok((peer, way)) => _ = ways.insert(peer, (way, Rank::Peer)),
            Err(error) => reached.miss(&error),
        }
    }
    Ok(())
}

fn to_process(pid: i32, cookie: Option<Cookie>, wants_peers: bool) -> Result<Way> {
    match fs::read_link(format!("/proc/{pid}/ns/net")) {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("there is no such process"),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            bail!("it is another user's; run tracetap as that user, or as root")
        }
        Ok(network) if fs::read_link("/proc/self/ns/net").is_ok_and(|ours| ours != network) => {
            bail!(
                "it has a network of its own, as in a container; use --node, or run nsenter -t {pid} -n tracetap"
            )
        }
        _ => {}
    }
    let is_erlang = process::is_erlang(pid);
    if !(is_erlang && wants_peers)
        && let Some(stream) = control::reach(pid)?
    {
        return Ok(Way::Socket(stream));
    }
    if is_erlang {
        return to_node(process::address(pid, cookie)?);
    }
    ensure!(inject::wake(pid)?, "it is no Erlang VM, and does not have tracetap loaded; start it with -c");
    let start = Instant::now();
    while start.elapsed() < WAKING {
        if let Some(stream) = control::reach(pid)? {
            return Ok(Way::Socket(stream));
        }
        thread::sleep(Duration::from_millis(10));
    }
    bail!(
        "it was asked to load tracetap, and has not; its main thread may be blocked, so try again when it is busy"
    )
}
