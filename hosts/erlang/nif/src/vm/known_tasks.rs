//! What each process is called, where the event path can read it. It is kept only while a tracer asks.
//!
//! The armer enters the processes that exist, and the event path those that are spawned or named from then on.

use super::erlang;
use crate::enif::Immediate;
use crate::tables::chains::Chains;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Mutex;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use tracetap_abi::{Naming, Value};
use tracetap_host::{self as host, Error, WordMap, lock};

/// A text is never forgotten, and a program may give each request a label of its own. Past so many, a process goes by
/// its kind.
const MAX_TEXTS: usize = 1 << 16;
const MAX_NAMES: usize = MAX_TEXTS - (1 << 13);
const BATCH: usize = 1000;
/// For so many nanoseconds a process is known by its kind, in a [`Naming::Group`].
const YOUTH: u64 = 1_000_000_000;

// A process's words: the numbers of two texts, or 0; and when it was spawned, if that was seen.
const NAME: usize = 0;
const KIND: usize = 1;
const SPAWNED: usize = 2;

static TASKS: WordMap<3, 7> = WordMap::new();
static NUMBERS: Chains<(u64, String)> = Chains::new();
static TEXTS: [OnceLock<&str>; MAX_TEXTS] = [const { OnceLock::new() }; MAX_TEXTS];
static LAST_NUMBER: AtomicU64 = AtomicU64::new(0);
static IS_ON: AtomicBool = AtomicBool::new(false);
static HAS_ALL: AtomicBool = AtomicBool::new(false);
static ADDITIONS: AtomicUsize = AtomicUsize::new(0);
/// How many lived at the last sweep, and those that had ended.
static SWEPT: Mutex<(usize, Vec<u64>)> = Mutex::new((0, Vec::new()));

#[inline]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

fn number_of(text: &str, most: usize) -> u64 {
    let (hash, is_it) =
        (BuildHasherDefault::<DefaultHasher>::new().hash_one(text), |(_, its): &(u64, String)| its == text);
    let has_room = !text.is_empty() && (LAST_NUMBER.load(Relaxed) as usize) < most;
    let make = || (LAST_NUMBER.fetch_add(1, Relaxed) + 1, text.into());
    let found =
        if has_room { Some(NUMBERS.find_or_add(hash, is_it, make)) } else { NUMBERS.find(hash, is_it) };
    found
        .and_then(|(number, text)| {
            TEXTS.get(*number as usize).map(|place| (place.get_or_init(|| text), *number).1)
        })
        .unwrap_or(0)
}

/// Sets a process's name or its kind. An empty name takes away the one that it had.
pub fn set(task: Immediate, which: Naming, text: &str) {
    let (word, most) = if which == Naming::Name { (NAME, MAX_NAMES) } else { (KIND, MAX_TEXTS) };
    if TASKS.find(task.bits()).is_none() {
        add(task, [0; 3]);
    }
    TASKS.find(task.bits()).inspect(|words| words[word].store(number_of(text, most), Relaxed));
}

fn add(task: Immediate, words: [u64; 3]) {
    ADDITIONS.fetch_add(1, Relaxed);
    TASKS.add(task.bits(), words);
}

pub fn spawned(task: Immediate, name: &str, kind: &str) {
    add(task, [number_of(name, MAX_NAMES), number_of(kind, MAX_TEXTS), host::now()]);
}

/// A process with no name has its kind.
#[inline]
pub fn text(task: u64, which: Naming) -> Option<&'static str> {
    let words = TASKS.read(task)?;
    let number = match which {
        Naming::Name if words[NAME] != 0 => words[NAME],
        Naming::Group if words[SPAWNED] == 0 || host::now() > words[SPAWNED] + YOUTH => return None,
        _ => words[KIND],
    };
    TEXTS.get(number as usize)?.get().copied()
}

/// For `Source::task_text`, given the number of the task that the value is.
#[inline]
pub fn lend(value: Value, task: Option<u64>, which: Naming) -> Value {
    let text = task.and_then(|task| text(task, which)).map(|text| Value::text(text).stable());
    text.or((which == Naming::Group).then_some(value)).into()
}

pub fn switch(is_on: bool) {
    if IS_ON.swap(is_on, Relaxed) != is_on {
        HAS_ALL.store(false, Relaxed);
        TASKS.clear();
    }
}

/// Enters the processes that exist, unless that has been done. New ones must be watched already.
pub fn learn_all() -> Result<(), Error> {
    for batch in if HAS_ALL.swap(true, Relaxed) { Vec::new() } else { erlang::all_processes()? }.chunks(BATCH)
    {
        for (task, (name, kind)) in batch.iter().zip(erlang::describe_tasks(batch)?) {
            let known =
                [(Naming::Name, name), (Naming::Kind, kind.map(|kind| kind.to_string()).unwrap_or_default())];
            known
                .iter()
                .filter(|(_, text)| !text.is_empty())
                .for_each(|(which, text)| set(*task, *which, text));
        }
    }
    Ok(())
}

/// Forgets those that have ended, once enough have come to make that worth while. A process's samples fire after it has
/// ended, so it goes at the sweep after that.
pub fn sweep() {
    let (living, ended) = &mut *lock(&SWEPT);
    if ADDITIONS.load(Relaxed) > *living / 2 + 1024 {
        ADDITIONS.store(0, Relaxed);
        ended.drain(..).for_each(|task| TASKS.remove(task));
        let alive: Vec<_>;
        (alive, *ended) = TASKS.keys().partition(|task| Immediate::of_task(*task).is_alive());
        *living = alive.len();
    }
}
