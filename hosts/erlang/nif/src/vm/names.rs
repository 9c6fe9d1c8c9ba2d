//! The names of tasks. Only Erlang code can ask a process for its name, and none runs as the VM halts,
//! so in a program that the command has started, names are also noted as they are registered.

use crate::enif::Immediate;
use crate::vm::erlang;
use crossbeam_channel::{Receiver, Sender, bounded};
use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};
use tracetap_host::{Error, is_ending, lock};

const MAX_NOTED: usize = 4096;

type Registration = (Immediate, Immediate);

/// The registrations on their way from the event path, and those that have been taken in.
struct Names {
    /// Nobody blocks on the channel, so sending takes no lock.
    incoming: LazyLock<(Sender<Registration>, Receiver<Registration>)>,
    noted: Mutex<BTreeMap<Immediate, Immediate>>,
}

static NAMES: Names =
    Names { incoming: LazyLock::new(|| bounded(MAX_NOTED)), noted: Mutex::new(BTreeMap::new()) };

/// Runs on the event path.
pub fn note(task: Immediate, name: Immediate) {
    let _ = NAMES.incoming.0.try_send((task, name));
}

/// Notes the names that processes have now, and forgets those that have ended.
pub fn note_registered() -> Result<(), Error> {
    let registered = erlang::registered_names()?;
    let mut noted = lock(&NAMES.noted);
    noted.retain(|task, _| task.is_alive());
    noted.extend(registered);
    LazyLock::force(&NAMES.incoming);
    Ok(())
}

/// Takes in what the event path has noted.
pub fn collect() {
    let mut noted = lock(&NAMES.noted);
    if noted.len() > 16 * MAX_NOTED {
        noted.clear();
    }
    noted.extend(NAMES.incoming.1.try_iter());
}

/// The text and the name of each of these tasks that has one.
pub fn of(tasks: &[u64]) -> Vec<(String, String)> {
    let (mut tasks, ended): (Vec<_>, Vec<_>) =
        tasks.iter().copied().map(Immediate::of_task).partition(|task| task.is_alive());
    let mut names = if is_ending() || tasks.is_empty() { None } else { erlang::task_names(&tasks).ok() }
        .into_iter()
        .flatten();
    tasks.extend(ended);
    collect();
    let named = |task: &Immediate| {
        let name = names.next().flatten().filter(|name| !name.is_empty());
        let name = name
            .or_else(|| super::known_tasks::text(task.bits(), tracetap_abi::Naming::Name).map(String::from));
        Some((task.written(), name.or_else(|| lock(&NAMES.noted).get(task).map(|name| name.to_text()))?))
    };
    tasks.iter().filter_map(named).collect()
}
