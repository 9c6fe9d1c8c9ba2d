//! `profile-N` and `loop-blocked`. A thread of ours looks at the program's threads from outside, without the interpreter lock: it
//! neither stops them nor sends them signals.
//!
//! A thread is given the samples that it has earned when it is next found running. So the count is right even if
//! the sampler is kept waiting.

mod blocked;
mod ended;
mod threads;

use crate::event::caller;
use crate::functions::Name;
use crate::probes::{self, Global};
use crate::python::layout::layout;
use crate::python::{Gil, Memory, sys};
use crate::tasks::names;
use blocked::Loops;
use std::cell::RefCell;
use std::fmt::{self, Write};
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use threads::Threads;
use tracetap_abi::{Naming, Value};
use tracetap_cpython::Reader;
use tracetap_host::selector::TaskSelector;
use tracetap_host::text::Bounded;
use tracetap_host::{self as host, Filter, Frame, Page, PerProcess, Probe, Source, Values, lock, sampling};

pub use ended::list_threads;

/// Lends each thread's number and its stack, which may have been cut. It does not wait for the interpreter lock.
pub fn each_stack(mut visit: impl FnMut(u64, &[Frame], bool)) {
    thread_local!(static READER: RefCell<Reader> = RefCell::new(new_reader()));
    READER.with_borrow_mut(|reader| {
        for thread in reader.threads(threads::first()).collect::<Vec<_>>() {
            if read(reader, thread.address) && reader.frames().next().is_some() {
                visit(thread.native_id, &reader.frames().collect::<Vec<_>>(), reader.is_cut());
            }
        }
    });
}

pub fn new_reader() -> Reader {
    Reader::new(Memory::own(), *layout(), (&raw const sys::PyCode_Type).addr())
}

/// A stack that changes while it is read is read again, this many times in all, before the next tick.
const ATTEMPTS: usize = 4;
/// A thread whose stack cannot be read keeps the samples that it has earned, until it has this many.
const MAX_OWED: u64 = 16;
/// However slow the rate, the sampler notices this soon that it has changed.
const MAX_TICK: Duration = Duration::from_millis(100);

static HAS_SAMPLER: PerProcess<Mutex<bool>> = PerProcess::new();

/// Starts the sampler, if it is wanted and there is none. It ends when it is not wanted.
pub fn arm(_: Gil) {
    let mut has_sampler = lock(&HAS_SAMPLER);
    if !*has_sampler && shortest_period().is_some() {
        let start = |threads| host::spawn("tracetap-sample", move || sample(threads));
        match Memory::own().check(c"".as_ptr().addr()).and_then(|()| Threads::new()).and_then(start) {
            Ok(_) => *has_sampler = true,
            Err(error) => {
                for probe in
                    host::profiles().into_iter().map(|(probe, _)| probe).chain([Global::LoopBlocked.probe()])
                {
                    let warning =
                        format!("{} cannot sample this program's stacks: {error}", probe.shape.name);
                    probes::warn(|description| description.matches(probe), &warning);
                }
            }
        }
    }
}

fn shortest_period() -> Option<Duration> {
    sampling::shortest_period()
        .into_iter()
        .chain(Global::LoopBlocked.is_wanted().then_some(blocked::PERIOD))
        .min()
}

fn next_period() -> Option<Duration> {
    let (mut has_sampler, period) = (lock(&HAS_SAMPLER), shortest_period());
    *has_sampler = period.is_some();
    period
}

fn read(reader: &mut Reader, thread: usize) -> bool {
    (0..ATTEMPTS).any(|_| reader.read(thread).is_some())
}

fn sample(mut threads: Threads) {
    let mut reader = new_reader();
    let (mut loops, mut due) = (Loops::default(), Instant::now());
    while let Some(period) = next_period() {
        due = (due + period.min(MAX_TICK)).max(Instant::now());
        host::sleep(due.saturating_duration_since(Instant::now()));
        threads.refresh(&reader);
        for thread in threads.owing_samples(&host::profiles()) {
            if read(&mut reader, thread.state) {
                let id = thread.native_id;
                Sample::with(&reader, id, |sample| {
                    thread.account.spend(|probe, weight| Sample { weight, ..sample }.fire(probe))
                });
            } else if thread.account.periods() >= MAX_OWED {
                thread.account.count_as_dropped();
            }
        }
        if Global::LoopBlocked.is_wanted() {
            loops.look(&mut reader);
        }
    }
}

#[derive(Clone, Copy)]
struct Sample<'a> {
    thread: u64,
    name: &'a str,
    weight: f64,
    arguments: &'a [u64],
    /// Each frame, and its function as a caller is shown.
    frames: &'a [(Frame<'a>, Name<'a>)],
    is_cut: bool,
}

impl Sample<'_> {
    /// Lends the stack last read.
    fn with(reader: &Reader, thread: u64, work: impl FnOnce(Sample)) {
        let frames: Vec<_> = reader
            .frames()
            .map(|frame| (frame, Name { module: frame.module, function: frame.function }))
            .collect();
        work(Sample {
            thread,
            name: &names::published(thread).unwrap_or_default(),
            weight: 1.0,
            arguments: &[],
            frames: &frames,
            is_cut: reader.is_cut(),
        })
    }

    /// A thread that is running no Python code has no samples.
    fn fire(&self, probe: &'static Probe) {
        if !self.frames.is_empty() {
            host::fire(probe, self);
        }
    }
}

impl Values for Sample<'_> {
    fn task_of(&self, value: Value) -> Option<u64> {
        value.as_uint().filter(|number| *number == self.thread)
    }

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

    fn task_text<'a>(&'a self, task: Value<'a>, which: Naming) -> Value<'a> {
        match which {
            Naming::Group => task,
            Naming::Name if !self.name.is_empty() => Value::text(self.name),
            _ => Value::text("thread").stable(),
        }
    }

    fn argument(&self, index: usize) -> Value<'_> {
        self.arguments.get(index).copied().into()
    }

    fn passes(&self, filter: &dyn Filter) -> bool {
        TaskSelector::of(filter).selects(self.thread, self.name)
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
