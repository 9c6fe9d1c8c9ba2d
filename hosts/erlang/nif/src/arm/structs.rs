//! Finds out which fields each Elixir struct hides from `inspect`, while any tracer may show one.

use crate::enif::Immediate;
use crate::event::{loads, structs};
use crate::vm::erlang;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use tracetap_host::{Error, TracerState, lock};

/// How often an `Inspect` that gives no answer is tried. Its struct's fields then stay hidden.
const MAX_TRIES: u32 = 3;

/// Each list of fields that there has been. The event path may be reading any of them.
static LISTS: Mutex<BTreeSet<&'static Vec<Immediate>>> = Mutex::new(BTreeSet::new());

#[derive(Default)]
pub struct Structs {
    pub is_watching: bool,
    /// How many loads had ended, and the hash of the code path, when it last looked.
    loads: Option<u64>,
    path: u64,
    known: BTreeMap<Immediate, Implementation>,
}

#[derive(Default)]
struct Implementation {
    /// It changes with its code, and is 0 while neither that nor the struct's is loaded.
    version: u64,
    is_examined: bool,
    tries: u32,
}

impl Structs {
    /// Before the hooks are planned.
    pub fn choose(&mut self, tracers: &[Arc<TracerState>]) -> Result<(), Error> {
        let may_show = tracers.iter().any(|tracer| !tracer.settings.reveal && tracer.may_read_values());
        (self.is_watching, self.loads) = (may_show && erlang::has_elixir()?, None);
        Ok(())
    }

    /// Code that is not loaded is examined, and so loaded, only when its struct has been in an event.
    pub fn learn(&mut self) -> Result<(), Error> {
        if !self.is_watching {
            return Ok(());
        }
        if self.loads.replace(loads::ended()) != Some(loads::ended()) {
            let (path, found) =
                erlang::inspect_implementations(self.path, &self.known.keys().copied().collect::<Vec<_>>())?;
            self.path = path;
            found.into_iter().for_each(|(name, version, is_elixir_s)| self.meet(name, version, is_elixir_s));
        }
        let is_due = |name: Immediate, its: &Implementation| {
            !its.is_examined && its.tries < MAX_TRIES && (its.version != 0 || structs::is_awaited(name))
        };
        for (&name, its) in self.known.iter_mut().filter(|(name, its)| is_due(**name, its)) {
            its.tries += 1;
            if let Some(fields) = erlang::hidden_fields(name)? {
                its.is_examined = true;
                set_hidden(name, fields);
            }
        }
        Ok(())
    }

    /// Elixir's own implementations only show their structs more briefly.
    fn meet(&mut self, name: Immediate, version: u64, is_elixir_s: bool) {
        if self.known.get(&name).is_none_or(|its| its.version != version) {
            self.known.insert(name, Implementation { version, is_examined: is_elixir_s, tries: 0 });
            if is_elixir_s { set_hidden(name, Vec::new()) } else { structs::note(name) }
        }
    }
}

fn set_hidden(name: Immediate, fields: Vec<Immediate>) {
    let mut lists = lock(&LISTS);
    let list = lists.get(&fields).copied().unwrap_or_else(|| Box::leak(fields.into()));
    lists.insert(list);
    structs::set_hidden(name, list);
}
