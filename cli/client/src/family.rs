//! Finds the children that the processes of `-p` have later.
//!
//! The child of a `fork` that has our host connects by itself, before it runs on. One that runs a new program has
//! no host, so it must be looked for, and its first moments are not seen.

use crate::flags::Target;
use crate::link::{Link, Reports};
use crate::output::say;
use crate::process::{self, Stat, Tree};
use crate::reach;
use std::collections::HashMap;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;
use tracetap_core::control;
use tracetap_core::host::lock;

const PERIOD: Duration = Duration::from_millis(50);
/// A process is looked at when it has been seen so many times. It may load its interpreter late.
const LOOKS: [u32; 5] = [2, 4, 10, 40, 200];

/// A process, and the program that it runs now.
type Identity = (i32, [u64; 2]);

struct Shared {
    /// How often each process has been seen; or `None` once it is a target, or is never to be.
    known: Mutex<HashMap<Identity, Option<u32>>>,
    /// It is held while the host is being loaded into a process.
    is_closed: Mutex<bool>,
    admit: Box<dyn Fn((Link, Reports)) + Send + Sync>,
}

/// Children are found for as long as this lives.
pub struct Family {
    /// The abstract name at which it listens.
    pub name: String,
    shared: Arc<Shared>,
}

fn identity(pid: i32) -> Option<Identity> {
    Some((pid, Stat::of(pid, pid)?.program))
}

impl Family {
    /// The processes that have been `reached` are targets already.
    pub fn watch(
        target: &Target,
        reached: &[i32],
        admit: impl Fn((Link, Reports)) + Send + Sync + 'static,
    ) -> Self {
        let taken = reached.iter().chain(&target.left_out).filter_map(|pid| Some((identity(*pid)?, None)));
        let shared = Arc::new(Shared {
            known: Mutex::new(taken.collect()),
            is_closed: false.into(),
            admit: Box::new(admit),
        });
        let name = format!("tracetap-family-{:x}", fastrand::u64(..));
        // The name is taken already in a network that an earlier one shares.
        let bind = || UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?);
        for listener in target.pids.iter().chain(reached).flat_map(|pid| process::in_network_of(*pid, bind)) {
            let shared = shared.clone();
            thread::spawn(move || {
                for stream in listener.incoming().flatten() {
                    let shared = shared.clone();
                    thread::spawn(move || shared.welcome(stream));
                }
            });
        }
        let (searcher, target) = (shared.clone(), target.clone());
        thread::spawn(move || searcher.search(&target));
        Self { name, shared }
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        *lock(&self.shared.is_closed) = true;
    }
}

impl Shared {
    /// False if it has been claimed before, so that no process is counted twice.
    fn claim(&self, process: Identity) -> bool {
        lock(&self.known).insert(process, None) != Some(None)
    }

    /// Anyone can connect to an abstract name, so it must have the user of a process that is known.
    fn welcome(&self, stream: UnixStream) -> Option<()> {
        let pid = control::peer_pid(&stream).ok()?;
        let user = process::status(pid, "Uid")?;
        let known: Vec<_> = lock(&self.known).keys().map(|(pid, _)| *pid).collect();
        known.iter().find(|known| process::status(**known, "Uid").as_ref() == Some(&user))?;
        self.claim(identity(pid)?).then(|| Link::greet(stream, Some(pid)))?.ok().map(&self.admit)
    }

    fn search(&self, target: &Target) {
        let mut tree = Tree::default();
        while !*lock(&self.is_closed) {
            thread::sleep(PERIOD);
            lock(&self.known).retain(|known, _| identity(known.0) == Some(*known));
            for child in tree.descendants(&target.pids).into_iter().filter_map(identity) {
                let seen = lock(&self.known)
                    .entry(child)
                    .or_insert(Some(0))
                    .as_mut()
                    .map(|seen| (*seen += 1, *seen).1);
                if seen.is_some_and(|seen| LOOKS.contains(&seen)) {
                    self.look_at(child, target).map(&self.admit);
                }
            }
        }
    }

    fn look_at(&self, child @ (pid, _): Identity, target: &Target) -> Option<(Link, Reports)> {
        let _is_open = Some(lock(&self.is_closed)).filter(|is_closed| !**is_closed)?;
        let way = reach::to_child(pid, target).filter(|_| self.claim(child))?;
        let is_there = || identity(pid) == Some(child) && !process::has_ended(pid);
        let tell = |error: &_| {
            _ = is_there()
                .then(|| say(format_args!("cannot attach to process {pid}: {error:#}; going on without it")))
        };
        way.and_then(reach::enter).inspect_err(tell).ok()
    }
}
