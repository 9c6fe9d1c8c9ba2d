//! Finds the targets that are already running: -p, --node and --cluster.

use crate::flags::Target;
use crate::inject;
use crate::link::Link;
use crate::link::Reports;
use crate::node::Address;
use crate::node::Cookie;
use crate::node::HostFiles;
use crate::node::Node;
use crate::node::Tls;
use crate::node::epmd_port;
use crate::node::process;
use crate::node::read_pems;
use crate::output::say;
use crate::process::{Tree, has_ended, has_own_network, in_network_of, why_not_debugged};
use anyhow::Context;
use anyhow::Result;
use anyhow::bail;
use anyhow::ensure;
use std::collections::BTreeMap;
use std::env;
use std::fmt;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;
use std::time::Instant;
use tracetap_core::control;

/// How long a process that has been woken may take to listen.
const WAKING: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Reached {
    pub links: Vec<(Link, Reports)>,
    /// A peer or a child could not be reached, and the user has been told.
    pub has_missed_a_peer: bool,
}

pub enum Access {
    /// A process that listens.
    Socket(i32, UnixStream),
    Node(Node, Box<Address>),
    /// A process that does not listen yet.
    Asleep(i32, inject::Alarm),
}

/// The way in, or why there is none, by the name that messages give it.
type Accesses = BTreeMap<String, (Result<Access>, Rank)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Rank {
    Named,
    Peer,
    Child(i32),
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

/// Finds the way to each, and changes nothing in any.
pub fn find(target: &Target) -> Result<Accesses> {
    let cookie = Cookie::given(target.cookie.as_deref());
    let pems = read_pems([&target.ca, &target.cert, &target.tls_key].map(Option::as_deref))?;
    let tls = (!pems.is_empty()).then_some(Tls { pems, is_known: false });
    let by_pid =
        target.pids.iter().filter(|pid| !target.left_out.contains(pid)).map(|pid| {
            (format!("process {pid}"), to_process(*pid, cookie.clone(), tls.clone(), target.cluster))
        });
    let by_name = in_parallel(&target.nodes, |name| {
        let connect = || {
            let cookie = cookie.clone().map_or_else(Cookie::of_user, Ok)?;
            to_node(Address::parse(name, epmd_port(env::var("ERL_EPMD_PORT").ok())?, cookie, tls.clone())?)
        };
        (name.clone(), connect())
    });
    let mut ways = Accesses::new();
    for (name, way) in by_pid.chain(by_name) {
        let name = if let Ok(Access::Node(node, _)) = &way { node.name().into() } else { name };
        ways.insert(name, (way, Rank::Named));
    }
    if target.cluster && ways.values().all(|(way, _)| way.is_ok()) {
        add_peers(&mut ways)?;
    }
    Ok(ways)
}

/// Nothing is loaded into any target until all that the user named have answered.
pub fn all(target: &Target) -> Result<Reached> {
    chosen(target, |_| Ok(true))
}

/// Only those that may have tracers. Nothing is loaded into the others.
pub fn hosting(target: &Target) -> Result<Reached> {
    chosen(target, |way| match way {
        Access::Socket(..) => Ok(true),
        Access::Node(node, _) => node.has_host(),
        Access::Asleep(..) => Ok(false),
    })
}

/// Whether it is known to be Erlang, or may be, before anything is started.
pub fn is_erlang(target: &Target) -> bool {
    let names_other = |word: &String| ["python", "perl"].iter().any(|other| word.contains(other));
    target.pids.iter().all(|pid| process::is_erlang(*pid))
        && !target.commands.iter().any(|command| names_other(&command.0[0]))
}

/// The way to a descendant of a process that was named; `None` if it is of no language that can be traced there.
pub fn to_child(pid: i32, target: &Target) -> Option<Result<Access>> {
    if let Ok(Some(stream)) = connect(pid) {
        return Some(Ok(Access::Socket(pid, stream)));
    }
    let alarm = target.purpose.may_concern_python().then(|| inject::python_alarm(pid))?;
    alarm.transpose().map(|alarm| alarm.map(|alarm| Access::Asleep(pid, alarm)))
}

/// A named process may be only a wrapper or a supervisor of what is to be traced.
fn add_children(ways: &mut Accesses, target: &Target) {
    for root in target.pids.iter().filter(|_| !target.no_children) {
        let children = Tree::default().descendants(&[*root]).into_iter();
        let children = children.filter(|pid| !target.pids.contains(pid) && !target.left_out.contains(pid));
        let found: Vec<_> = children
            .filter_map(|pid| Some((format!("process {pid}"), (to_child(pid, target)?, Rank::Child(pid)))))
            .collect();
        let is_wrapper =
            |(way, _): &(Result<Access>, _)| way.as_ref().is_err_and(|error| error.is::<NoLanguage>());
        let name = format!("process {root}");
        if ways.get(&name).is_some_and(is_wrapper)
            && (!target.left_out.is_empty() || found.iter().any(|(_, (way, _))| way.is_ok()))
        {
            ways.remove(&name);
        }
        ways.extend(found);
    }
}

/// Loads the host if need be, and greets it.
pub fn enter(way: Access) -> Result<(Link, Reports)> {
    match way {
        Access::Socket(pid, stream) => Link::greet(stream, Some(pid)),
        Access::Node(mut node, _) => {
            let host_files = HostFiles::read(&node.fact("system_architecture")?)?;
            let (mut link, reports) = Link::greet(node.enter(&host_files)?, None)?;
            link.is_foreign = host_files.are_foreign();
            Ok((link, reports))
        }
        Access::Asleep(pid, alarm) => Link::greet(wake(pid, alarm)?, Some(pid)),
    }
}

fn chosen(target: &Target, is_wanted: impl Fn(&mut Access) -> Result<bool>) -> Result<Reached> {
    let (mut found, mut ways, mut reached) = (find(target)?, Vec::new(), Reached::default());
    add_children(&mut found, target);
    for (name, (way, rank)) in found {
        let way = way.and_then(|mut way| Ok(is_wanted(&mut way)?.then_some(way)));
        ways.extend(reached.skip_failed_peer(way, &name, rank)?.flatten().map(|way| (name, way, rank)));
    }
    let entered = in_parallel(ways, |(name, way, rank)| {
        let is_asleep = matches!(way, Access::Asleep(..));
        (enter(way), name, rank, is_asleep)
    });
    let has_any = entered.iter().any(|(link, ..)| link.is_ok());
    for (link, name, rank, was_asleep) in entered {
        // One that is stuck must not keep the others from being traced.
        let rank = if was_asleep && has_any && rank == Rank::Named { Rank::Peer } else { rank };
        let link = reached.skip_failed_peer(link, &name, rank)?;
        reached.links.extend(link);
    }
    Ok(reached)
}

impl Reached {
    /// The others go on without a peer, but not without a target that the user has named.
    fn skip_failed_peer<T>(&mut self, outcome: Result<T>, name: &str, rank: Rank) -> Result<Option<T>> {
        match outcome.with_context(|| cannot(name)) {
            Err(_) if matches!(rank, Rank::Child(pid) if has_ended(pid)) => Ok(None),
            Err(error) if rank != Rank::Named => {
                say(format_args!("{error:#}; going on without it"));
                self.has_missed_a_peer = true;
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}

fn to_node(address: Address) -> Result<Access> {
    Ok(Access::Node(Node::connect(&address)?, address.into()))
}

fn add_peers(ways: &mut Accesses) -> Result<()> {
    let (mut peers, mut has_node) = (BTreeMap::new(), false);
    for (name, (way, _)) in ways.iter_mut() {
        if let Ok(Access::Node(node, address)) = way {
            let names = node.peers().with_context(|| cannot(name))?;
            peers
                .extend(names.into_iter().map(|peer| (peer.clone(), (node.port_of(&peer), address.clone()))));
            has_node = true;
        }
    }
    ensure!(has_node, "--cluster needs an Erlang node; give --node NAME");
    peers.retain(|peer, _| !ways.contains_key(peer));
    ways.extend(in_parallel(peers, |(peer, (port, seed))| {
        let tls = seed.tls.map(|tls| Tls { is_known: false, ..tls });
        let way = Address::parse(&peer, seed.epmd_port, seed.cookie, tls)
            .and_then(|address| to_node(Address { port, ..address }));
        (peer, (way, Rank::Peer))
    }));
    Ok(())
}

#[derive(Debug)]
struct NoLanguage;

impl std::error::Error for NoLanguage {}

impl fmt::Display for NoLanguage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("it is no Erlang VM or Python, and does not have tracetap loaded; start it with -c")
    }
}

fn connect(pid: i32) -> io::Result<Option<UnixStream>> {
    in_network_of(pid, || control::reach(pid))
}

fn to_process(pid: i32, cookie: Option<Cookie>, tls: Option<Tls>, wants_peers: bool) -> Result<Access> {
    let is_erlang = process::is_erlang(pid);
    match fs::read_link(format!("/proc/{pid}/ns/net")) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("there is no such process; tracetap doctor lists the VMs that run here")
        }
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            bail!("{}", why_not_debugged(pid))
        }
        Ok(_) if has_own_network(pid) && (is_erlang || in_network_of(pid, || Ok(())).is_err()) => {
            bail!(
                "it has a network of its own, as in a container; use --node, or run nsenter -t {pid} -n tracetap"
            )
        }
        _ => {}
    }
    if !(is_erlang && wants_peers)
        && let Some(stream) = connect(pid)?
    {
        return Ok(Access::Socket(pid, stream));
    }
    if is_erlang {
        return to_node(process::address(pid, cookie, tls)?);
    }
    let alarm = inject::alarm(pid)?.ok_or(NoLanguage)?;
    Ok(Access::Asleep(pid, alarm))
}

fn wake(pid: i32, alarm: inject::Alarm) -> Result<UnixStream> {
    alarm()?;
    let start = Instant::now();
    while start.elapsed() < WAKING {
        if let Some(stream) = connect(pid)? {
            return Ok(stream);
        }
        thread::sleep(Duration::from_millis(2));
    }
    bail!(
        "it was asked to load tracetap, and has not; its main thread may be blocked, so try again when it is busy"
    )
}
