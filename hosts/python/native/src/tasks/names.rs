//! The names that `threading` has for threads. Each is read as a tracer attaches, and at the thread's first event after that.

use crate::python::{Budget, Dict, Gil, Object, Thread, hash};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Mutex;
use tracetap_host::{PerProcess, lock, thread_has_ended};

/// With more names than this, those of the threads that have ended are forgotten.
const MAX_NAMES: usize = 20_000;

thread_local!(static OWN: RefCell<String> = const { RefCell::new(String::new()) });

/// By the kernel's number. It is for our own threads, which do not wait for the interpreter lock.
static PUBLISHED: PerProcess<Mutex<BTreeMap<u64, String>>> = PerProcess::new();

/// That of the thread of this [`ident`](Thread::ident).
pub fn read(gil: Gil, ident: u64) -> Option<String> {
    let all = Dict::of(Object::module(gil, b"threading")?.attribute(b"_active")?)?;
    let is_its = |key: Object| key.as_int() == Some(ident as i64);
    all.table()?
        .find(&Budget::new(), || Some(hash::of_int(ident.into())), is_its)?
        .attribute(b"_name")?
        .to_name()
}

/// Reads the current thread's name.
pub fn note(thread: Thread) {
    let name = read(thread.gil(), thread.ident()).unwrap_or_default();
    let _ = OWN.try_with(|own| own.replace(name.clone()));
    let mut all = lock(&PUBLISHED);
    if all.len() >= MAX_NAMES && all.len().is_multiple_of(MAX_NAMES) {
        all.retain(|thread, _| !thread_has_ended(*thread));
    }
    all.insert(thread.native_id(), name);
}

pub fn note_all(gil: Gil) {
    let all = Thread::all(gil).into_iter().flatten().take(MAX_NAMES / 2);
    let numbers: Vec<_> = all.map(|thread| (thread.native_id(), thread.ident())).collect();
    let names = numbers.into_iter().map(|(id, ident)| (id, read(gil, ident).unwrap_or_default())).collect();
    *lock(&PUBLISHED) = names;
}

/// Lends the current thread's name.
pub fn with_own<T>(work: impl Fn(&str) -> T) -> T {
    OWN.try_with(|own| work(&own.borrow())).unwrap_or_else(|_| work(""))
}

/// That of any thread, for any thread to ask.
pub fn published(thread: u64) -> Option<String> {
    lock(&PUBLISHED).get(&thread).filter(|name| !name.is_empty()).cloned()
}
