//! The names of tasks. Only Erlang code can ask a process for its name, and none runs as the VM halts,
//! so in a program that the command has started, names are also noted as they are registered.

use crate::enif::owned::Owned;
use crate::enif::{Immediate, Term};
use crate::server;
use crossbeam_channel::{Receiver, Sender, bounded};
use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};
use tracetap_core::Error;
use tracetap_core::host::{is_ending, lock};

const MOST_NOTED: usize = 4096;

type Registration = (Immediate, Immediate);

/// Nobody blocks on the channel, so sending takes no lock.
static NEWS: LazyLock<(Sender<Registration>, Receiver<Registration>)> = LazyLock::new(|| bounded(MOST_NOTED));
static NOTED: Mutex<BTreeMap<Immediate, Immediate>> = Mutex::new(BTreeMap::new());

/// Runs on the event path.
pub fn note(task: Immediate, name: Immediate) {
    let _ = NEWS.0.try_send((task, name));
}

/// Notes the names that processes have now, and forgets those that have ended.
pub fn survey() -> Result<(), Error> {
    let registered = server::apply("tracetap_tasks", "registrations", |env| env.list([]))?;
    let registered = registered.term().list().filter_map(Term::as_tuple::<2>);
    let mut noted = lock(&NOTED);
    noted.retain(|task, _| task.is_alive());
    noted.extend(registered.map(|[task, name]| (task.promised_immediate(), name.promised_immediate())));
    LazyLock::force(&NEWS);
    Ok(())
}

/// Takes in what the event path has noted.
pub fn collect() {
    let mut noted = lock(&NOTED);
    if noted.len() > 16 * MOST_NOTED {
        noted.clear();
    }
    noted.extend(NEWS.1.try_iter());
}

/// The text and the name of each of these tasks that has one.
pub fn of(tasks: &[u64]) -> Vec<(String, String)> {
    let tasks: Vec<_> = tasks.iter().copied().map(Immediate::of_task).collect();
    let ask = || {
        server::apply("tracetap_tasks", "names", |env| {
            env.list([env.list(tasks.iter().map(|task| env.lend(*task)))])
        })
    };
    let asked = if is_ending() { None } else { ask().ok() };
    let mut names = asked.iter().flat_map(|names| names.term().list());
    collect();
    let mut found = Vec::new();
    Owned::make(|env| {
        for task in &tasks {
            let name = names.next().filter(|name| !name.is_empty_list());
            let name = name.or(lock(&NOTED).get(task).map(|name| env.lend(*name))).and_then(Term::to_text);
            found.extend(name.map(|name| (env.lend(*task).written(&mut [0; 1024]).into(), name)));
        }
        env.list([])
    });
    found
}
