//! `profile-N`. A thread of ours looks at the program's threads from outside, without the interpreter lock: it
//! neither stops them nor sends them signals.
//!
//! A thread is given the samples that it has earned when it is next found running. So the count is right even if
//! the sampler is kept waiting.

mod stacks;
mod threads;

use crate::event::caller;
use crate::functions::Name;
use crate::probes;
use crate::python::{Gil, memory};
use stacks::Reader;
use std::fmt::{self, Write};
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use threads::Threads;
use tracetap_abi::Value;
use tracetap_host::text::Bounded;
use tracetap_host::{self as host, Frame, Page, PerProcess, Source, Values, lock, sampling};

/// A stack that changes while it is read is read again, this many times in all, before the next tick.
const ATTEMPTS: usize = 4;
/// A thread whose stack cannot be read keeps the samples that it has earned, until it has this many.
const MAX_OWED: u64 = 16;
/// However slow the rate, the sampler notices this soon that it has changed.
const MAX_TICK: Duration = Duration::from_millis(100);

static HAS_SAMPLER: PerProcess<Mutex<bool>> = PerProcess::new();

/// Starts the sampler, if a profile is wanted and there is none. It ends when none is wanted.
pub fn arm(_: Gil) {
    let (mut has_sampler, rates) = (lock(&HAS_SAMPLER), host::profiles());
    if !*has_sampler && !rates.is_empty() {
        let start = |threads| host::spawn("tracetap-sample", move || sample(threads));
        match memory::check().and_then(|()| Threads::new()).and_then(start) {
            Ok(_) => *has_sampler = true,
            Err(error) => rates.iter().for_each(|(probe, _)| {
                let warning = format!("{} cannot sample this program's stacks: {error}", probe.shape.name);
                probes::warn(|description| description.matches(probe), &warning);
            }),
        }
    }
}

fn next_period() -> Option<Duration> {
    let (mut has_sampler, period) = (lock(&HAS_SAMPLER), sampling::shortest_period());
    *has_sampler = period.is_some();
    period
}

fn sample(mut threads: Threads) {
    let (mut reader, mut due) = (Reader::default(), Instant::now());
    while let Some(period) = next_period() {
        due = (due + period.min(MAX_TICK)).max(Instant::now());
        host::sleep(due.saturating_duration_since(Instant::now()));
        for thread in threads.owing_samples(&host::profiles()) {
            if (0..ATTEMPTS).any(|_| reader.read(thread.state).is_some()) {
                let (frames, is_cut) = (&reader.frames().collect::<Vec<_>>(), reader.is_cut());
                thread.account.spend(|probe, weight| {
                    if !frames.is_empty() {
                        host::fire(probe, &Sample { thread: thread.native_id, weight, frames, is_cut });
                    }
                });
            } else if thread.account.periods() >= MAX_OWED {
                thread.account.count_as_dropped();
            }
        }
    }
}

struct Sample<'a> {
    thread: u64,
    weight: f64,
    /// Each frame, and its function as a caller is shown.
    frames: &'a [(Frame<'a>, Name<'a>)],
    is_cut: bool,
}

impl Values for Sample<'_> {
    fn elements<'a>(&'a self, cursor: &mut Value<'a>, skip: usize, out: &mut Page<'_, 'a>) {
        caller::elements(cursor, skip, out)
    }

    fn length(&self, value: Value, _: usize) -> usize {
        caller::open(value).map_or(0, |_| 2)
    }

    fn format<'a>(&'a self, value: Value<'a>, out: &mut Bounded) -> fmt::Result {
        caller::open(value).map_or(Ok(()), |name| write!(out, "{name}"))
    }

    fn walk_stack(&self, _: u32, visit: &mut dyn FnMut(&Frame) -> ControlFlow<()>) -> ControlFlow<()> {
        self.frames.iter().try_for_each(|(frame, _)| visit(frame))?;
        if self.is_cut { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Source for Sample<'_> {
    fn is_deferred(&self) -> bool {
        true
    }

    fn task_id(&self) -> u64 {
        self.thread
    }

    fn task(&self) -> Value<'_> {
        self.thread.into()
    }

    fn argument(&self, _: usize) -> Value<'_> {
        Value::NONE
    }

    fn weight(&self) -> f64 {
        self.weight
    }

    fn caller(&self) -> Value<'_> {
        self.frames.get(1).map(|(_, name)| caller::lend(name)).into()
    }

    fn stack(&self, frames: u32) -> Value<'_> {
        host::stack(0, frames)
    }
}
