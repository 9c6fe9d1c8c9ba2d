//! The names that `threading` has for threads. Each is read as a tracer attaches, or at the thread's first event.

use crate::python::{Budget, Dict, Gil, Guarded, Object, Thread, hash};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Mutex;
use tracetap_host::{PerProcess, lock};

/// With more names than this, those of the threads that have ended are forgotten.
const MAX_NAMES: usize = 20_000;

/// By the kernel's number: the interpreter's, which is never used again, and the name.
static NAMES: Guarded<RefCell<BTreeMap<u64, (u64, String)>>> = Guarded::new(RefCell::new(BTreeMap::new()));
/// A copy for our own threads, which do not wait for the interpreter lock.
static PUBLISHED: PerProcess<Mutex<BTreeMap<u64, String>>> = PerProcess::new();

pub fn read(thread: Thread) -> Option<String> {
    let all = Dict::of(Object::module(thread.gil(), b"threading")?.attribute(b"_active")?)?;
    let is_its = |key: Object| key.as_int() == Some(thread.ident() as i64);
    all.table()
        .find(&Budget::new(), || Some(hash::of_int(thread.ident().into())), is_its)?
        .attribute(b"_name")?
        .to_name()
}

fn keep(thread: Thread) {
    let name = read(thread).unwrap_or_default();
    lock(&PUBLISHED).insert(thread.native_id(), name.clone());
    NAMES.get(thread.gil()).borrow_mut().insert(thread.native_id(), (thread.id(), name));
}

/// Reads a thread's name, if it has not been.
pub fn note(thread: Thread) {
    let names = NAMES.get(thread.gil());
    if names.borrow().len() >= MAX_NAMES {
        note_all(thread.gil());
    }
    if names.borrow().get(&thread.native_id()).is_none_or(|(id, _)| *id != thread.id()) {
        keep(thread);
    }
}

pub fn note_all(gil: Gil) {
    NAMES.get(gil).borrow_mut().clear();
    lock(&PUBLISHED).clear();
    Thread::all(gil).into_iter().flatten().take(MAX_NAMES / 2).for_each(keep);
}

pub fn with_name<T>(gil: Gil, thread: u64, work: impl FnOnce(&str) -> T) -> T {
    work(NAMES.get(gil).borrow().get(&thread).map_or("", |(_, name)| name))
}

/// The same, for any thread to ask.
pub fn published(thread: u64) -> Option<String> {
    lock(&PUBLISHED).get(&thread).filter(|name| !name.is_empty()).cloned()
}
