//! Each interpreter's records of the subs that it calls.
//!
//! The shim counts every entry and return in the record. A tracer that only counts is given those
//! totals when it is read, so that a call costs it one addition; events are fired only for the others.

use crate::probes::{ENTRY, RETURN};
use crate::shim::Name;
use crate::subs::{self, MAX_SUBS, Sub};
use std::collections::HashMap;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use tracetap_host::Lazy;
use tracetap_host::counts::HookCount;
use tracetap_host::{self as host, Probe, ProbeId, TracerState};

/// `tt_sub` of the shim. Only its interpreter writes to it.
#[repr(C)]
pub struct Record {
    counts: [HookCount; 2],
    pub sub: &'static Sub,
}

impl Record {
    fn plan(&self, tracers: &[Arc<TracerState>]) {
        let Some(probes) = self.sub.probes else { return };
        for (count, probe) in self.counts.iter().zip(probes) {
            count.plan(probe, tracers);
            count.wanted.store(probe.is_wanted(), Relaxed);
        }
    }

    /// The level of an event, unless it is an entry whose return will not be seen.
    #[inline]
    pub fn level(&self, which: usize, level: u32) -> Option<u32> {
        (which != ENTRY || self.counts[RETURN].is_wanted()).then_some(level)
    }

    fn add_to(&self, totals: &mut Totals) {
        for (count, probe) in self.counts.iter().zip(self.sub.probes.unwrap_or_default()) {
            totals.entry(probe.id()).or_insert((probe, 0)).1 += count.total();
        }
    }
}

type Totals = HashMap<ProbeId, (&'static Probe, u64)>;

/// The counts of the whole process.
#[derive(Default)]
pub struct Counts {
    /// By task.
    living: HashMap<u64, Vec<Arc<Record>>>,
    ended: Totals,
}

pub fn counts() -> MutexGuard<'static, Counts> {
    static COUNTS: Lazy<Mutex<Counts>> = Lazy::new(Mutex::default);
    host::lock(&COUNTS)
}

impl Counts {
    pub fn end(&mut self, task: u64) {
        self.living.remove(&task).iter().flatten().for_each(|record| record.add_to(&mut self.ended));
    }

    pub fn totals(&self) -> Vec<(&'static Probe, u64)> {
        let mut totals = self.ended.clone();
        self.living.values().flatten().for_each(|record| record.add_to(&mut totals));
        totals.into_values().filter(|(_, total)| *total > 0).collect()
    }
}

/// One interpreter's records. The shim keeps those that it has used lately, and asks for the rest.
#[derive(Default)]
pub struct Records {
    by_sub: HashMap<*const Sub, Arc<Record>>,
    /// By the hashes that perl keeps of a package and a name.
    by_hashes: HashMap<[u32; 2], Arc<Record>>,
}

impl Records {
    pub fn find(&mut self, task: u64, name: &Name) -> &Record {
        let hashes = [name.package.hash, name.name.hash];
        let is_it =
            |record: &Arc<Record>| name.package.is(&record.sub.package) && name.name.is(&record.sub.name);
        if !self.by_hashes.get(&hashes).is_some_and(is_it) {
            if self.by_hashes.len() > 2 * MAX_SUBS {
                self.by_hashes.clear();
            }
            let record = self.of(task, subs::first_call(name));
            self.by_hashes.insert(hashes, record);
        }
        &self.by_hashes[&hashes]
    }

    fn of(&mut self, task: u64, sub: &'static Sub) -> Arc<Record> {
        let make = || {
            let record = Arc::new(Record { counts: Default::default(), sub });
            record.plan(&host::tracers());
            counts().living.entry(task).or_default().push(record.clone());
            record
        };
        self.by_sub.entry(ptr::from_ref(sub)).or_insert_with(make).clone()
    }

    /// The tracers have changed.
    pub fn replan(&self) {
        let tracers = host::tracers();
        self.by_sub.values().for_each(|record| record.plan(&tracers));
    }
}
