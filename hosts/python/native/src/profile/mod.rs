//! `profile-N`. A thread for each rate looks at the program's threads from outside, without the
//! interpreter lock: it neither stops them nor sends them signals.
//!
//! A thread earns a sample for each period of processor time that it uses, and is given what it has
//! earned when it is next found running. So the count is right even if the sampler is kept waiting.

mod stacks;
mod threads;

use crate::event::stack::{self, Place};
use crate::functions::Name;
use crate::python::{Gil, memory};
use stacks::Reader;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use threads::Threads;
use tracetap_abi::Value;
use tracetap_core::host::{self, Page, PerProcess, Source, Values, lock};
use tracetap_core::probe::{Probe, ProbeId};
use tracetap_core::results::summary::Loss;
use tracetap_core::text::Bounded;

/// The most samples that one stack stands for. A thread that has earned more keeps them for the next.
const MOST_AT_ONCE: u64 = 16;
/// A stack that changes while it is read is read again, this many times in all, before the next tick.
const ATTEMPTS: usize = 4;

/// The probes that have a sampler.
static SAMPLED: PerProcess<Mutex<BTreeSet<ProbeId>>> = PerProcess::new();

/// Starts a sampler for each wanted probe that has none. It ends when its probe is no longer wanted.
pub fn arm(_: Gil) {
    for (probe, period) in host::profiles() {
        let mut sampled = lock(&SAMPLED);
        if !sampled.contains(&probe.id()) {
            let start = |threads| host::spawn("tracetap-sample", move || sample(threads, probe, period));
            match memory::check().and_then(|()| Threads::new()).and_then(start) {
                Ok(_) => _ = sampled.insert(probe.id()),
                Err(error) => crate::armer::warn(
                    |description| description.matches(probe),
                    &format!("{} cannot sample this program's stacks: {error}", probe.shape.name),
                ),
            }
        }
    }
}

fn goes_on(probe: &Probe) -> bool {
    let mut sampled = lock(&SAMPLED);
    probe.is_wanted() || !sampled.remove(&probe.id())
}

fn sample(mut threads: Threads, probe: &'static Probe, period: Duration) {
    let (mut reader, mut due) = (Reader::default(), Instant::now());
    let nanoseconds = period.as_nanos() as u64;
    while goes_on(probe) {
        due = (due + period).max(Instant::now());
        host::sleep(due.saturating_duration_since(Instant::now()));
        for thread in threads.running(nanoseconds) {
            let count = (thread.credit / nanoseconds).min(MOST_AT_ONCE);
            let is_read = (0..ATTEMPTS).any(|_| reader.read(thread.state).is_some());
            if !is_read && count < MOST_AT_ONCE {
                continue;
            }
            thread.credit -= count * nanoseconds;
            if !is_read {
                (0..count).for_each(|_| host::forgo(&[probe], Loss::Sample));
                continue;
            }
            let frames: Vec<_> = reader.frames().collect();
            let sample = Sample { thread: thread.native_id, frames: &frames, is_cut: reader.is_cut() };
            (0..count).filter(|_| !frames.is_empty()).for_each(|_| host::fire(probe, &sample));
        }
    }
}

struct Sample<'a> {
    thread: u64,
    /// Each one's function, file and line.
    frames: &'a [(Name<'a>, &'a str, Option<u32>)],
    is_cut: bool,
}

impl Sample<'_> {
    fn places(&self) -> impl Iterator<Item = Place<'_>> {
        self.frames.iter().map(|(name, file, line)| Place { name, file, line: *line })
    }
}

impl Values for Sample<'_> {
    fn elements<'a>(&'a self, cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) {
        stack::elements(cursor, self.places(), skip, out)
    }

    fn length(&self, value: Value, limit: usize) -> usize {
        stack::length(value, self.places(), limit)
    }

    fn format<'a>(&'a self, value: Value<'a>, out: &mut Bounded) -> fmt::Result {
        stack::format(value, self.places(), out)
    }
}

impl Source for Sample<'_> {
    const DEFERRED: bool = true;

    fn task_id(&self) -> u64 {
        self.thread
    }

    fn task(&self) -> Value<'_> {
        self.thread.into()
    }

    fn argument(&self, _: usize) -> Value<'_> {
        Value::NONE
    }

    fn caller(&self) -> Value<'_> {
        self.frames.get(1).map(|(name, ..)| stack::function(name)).into()
    }

    /// Of a stack that was too deep to read, one frame is held back, so that it is shown to be cut.
    fn stack(&self, frames: u32) -> Value<'_> {
        let most = if self.is_cut { self.frames.len().max(2) as u32 - 1 } else { u32::MAX };
        stack::handle(if frames == 0 { most } else { frames.min(most) })
    }
}
