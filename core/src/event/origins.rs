//! Whose [request](super::requests) a call between two nodes is.
//!
//! Both nodes can work out the call's token, and on the one that is called that is the request's id. Only the caller knows
//! where the request began. It keeps a *note* of that, which a keeper later has the host send. So a note comes after its
//! call, and serves only what is done off the event path.

use super::words::WordMap;
use crate::sys::{self, PerProcess, lock};
use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::Origin;

/// A call's token, and the origin of its request.
pub type Note = (u64, Origin);

/// For how many nanoseconds a note waits for that of the call which has brought its request here.
const PATIENCE: u64 = 1_000_000_000;
/// At least so many of the latest notes are remembered, and at most twice that.
const GENERATION: usize = 50_000;

/// By token: the node, the time, the request, whether that began here, and the program's own trace.
static UNSENT: WordMap<6, 5> = WordMap::new();
/// By token: the newer generation, and the older.
static KNOWN: PerProcess<Mutex<[HashMap<u64, Origin>; 2]>> = PerProcess::new();
static IS_ON: AtomicBool = AtomicBool::new(false);

pub(crate) fn switch(is_on: bool) {
    if IS_ON.swap(is_on, Relaxed) != is_on {
        UNSENT.clear();
        *lock(&KNOWN) = Default::default();
    }
}

/// A task is calling a node for a request. False if there is no room.
pub(super) fn note(token: u64, node: u64, request: u64, began_here: bool, [high, low]: [u64; 2]) -> bool {
    !IS_ON.load(Relaxed) || UNSENT.add(token, [node, sys::now(), request, began_here.into(), high, low])
}

/// The notes that can be sent now, by node.
pub(crate) fn take_unsent() -> BTreeMap<u64, Vec<Note>> {
    let (mut by_node, pid) = (BTreeMap::<_, Vec<_>>::new(), std::process::id().into());
    for token in UNSENT.keys() {
        let Some([node, time, request, began_here, trace @ ..]) = UNSENT.read(token) else { continue };
        match if began_here == 0 { find(request) } else { Some(Origin { request, pid, trace }) } {
            Some(origin) => by_node.entry(node).or_default().push((token, origin)),
            None if sys::now().saturating_sub(time) < PATIENCE => continue,
            None => {}
        }
        UNSENT.remove(token);
    }
    by_node
}

/// Notes have come from another node, or from its recording.
pub fn learn(notes: impl IntoIterator<Item = Note>) {
    let mut known = lock(&KNOWN);
    for (token, origin) in notes.into_iter().filter(|_| IS_ON.load(Relaxed)) {
        if known[0].len() >= GENERATION {
            known.swap(0, 1);
            known[0].clear();
        }
        known[0].insert(token, origin);
    }
}

pub fn find(request: u64) -> Option<Origin> {
    lock(&KNOWN).iter().find_map(|generation| generation.get(&request).copied())
}

/// These requests are still at work, so their origins must outlast the older generation.
pub(super) fn renew(requests: impl Iterator<Item = u64>) {
    for request in requests.filter(|_| IS_ON.load(Relaxed)) {
        let [newer, older] = &mut *lock(&KNOWN);
        newer.extend(older.remove_entry(&request));
    }
}
