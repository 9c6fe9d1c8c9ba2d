//! One event, as the core sees it.

pub mod caller;
mod lend;
pub mod show;

use crate::forks;
use crate::functions::Record;
use crate::python::{Budget, Frame, Gil, Object, Thread};
use crate::tasks;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::Value;
use tracetap_host as host;
use tracetap_host::{Probe, Source};

/// A deeper stack is cut.
const MAX_FRAMES: u32 = 4096;

/// Set when tracing begins within the interpreter's start-up, whose calls are half over.
static IS_STARTING: AtomicBool = AtomicBool::new(false);

/// What has happened in a function.
#[derive(Clone, Copy)]
pub enum CallEvent<'g> {
    Entry,
    Return(Object<'g>),
    /// It ends in an exception, which 3.11 does not show.
    Raise(Option<Object<'g>>),
    Line,
}

#[derive(Clone, Copy)]
pub enum EventKind<'g> {
    /// The thread's innermost frame, whose record this is.
    Call(&'g Record, CallEvent<'g>),
    /// An instance of this class.
    Instance(Object<'g>),
    Values(&'g [Value<'g>]),
    Objects(&'g [Object<'g>]),
}

pub struct Event<'g> {
    thread: Thread<'g>,
    task: u64,
    about: EventKind<'g>,
    budget: Budget,
}

pub use lend::{forget_warning, object as lend};

/// Half of the nanoseconds that an empty hook adds to a call.
#[inline]
pub fn hook_cost() -> u32 {
    if crate::python::layout::layout().minor == 11 { 40 } else { 18 }
}

/// Fires a probe on the current thread.
#[inline(never)]
pub fn fire<'g>(gil: Gil<'g>, probe: &'static Probe, about: EventKind<'g>) {
    if has_begun(gil) {
        let thread = Thread::current(gil);
        host::fire(probe, &Event { thread, task: tasks::current(thread), about, budget: Budget::new() });
    }
}

/// Whether the interpreter's start-up is over, and events are the program's.
#[inline(always)]
pub fn has_begun(gil: Gil) -> bool {
    forks::revive_if_due(gil);
    !(IS_STARTING.load(Relaxed) && is_still_starting(Thread::current(gil)))
}

/// The last step of start-up is the import of `site`.
#[cold]
pub fn is_still_starting(thread: Thread) -> bool {
    let imported = thread.frames().last().and_then(|outermost| outermost.parameter(0)?.1?.as_text());
    let is_starting = imported.is_some_and(|module| module.is(b"site"));
    IS_STARTING.store(is_starting, Relaxed);
    is_starting
}

impl<'g> Event<'g> {
    /// The program's frames, innermost first.
    fn frames(&self) -> impl Iterator<Item = (Frame<'g>, &'g Record)> {
        let frames = self.thread.frames().filter_map(|frame| Some((frame, Record::of(frame)?)));
        frames.filter(|(_, record)| !record.function.name.is_own())
    }

    /// The names are symbols, which a backend can record without checking their text each time.
    #[inline(always)]
    fn call_argument(&self, record: &Record, step: CallEvent<'g>, index: usize) -> Value<'g> {
        match (index, step) {
            (0, _) => Value::symbol(record.file).stable(),
            (1, _) => Value::symbol(record.function.short_name).stable(),
            (2, _) => self.thread.frame().and_then(|frame| record.line(frame)).into(),
            (3, _) => Value::symbol(record.function.name.function).stable(),
            (4, CallEvent::Entry) => lend::PARAMETERS,
            (4, CallEvent::Return(value) | CallEvent::Raise(Some(value))) => lend(value),
            (5, CallEvent::Return(_)) => 0.into(),
            (5, CallEvent::Raise(_)) => 1.into(),
            _ => Value::NONE,
        }
    }

    #[inline(never)]
    fn other_argument(&self, index: usize) -> Value<'g> {
        match self.about {
            EventKind::Call(..) => Value::NONE,
            EventKind::Instance(class) => class_argument(class, index, &self.budget).into(),
            EventKind::Values(values) => values.get(index).copied().into(),
            EventKind::Objects(objects) => objects.get(index).copied().map(lend).into(),
        }
    }
}

/// A class's name, and the file of its module.
fn class_argument<'g>(class: Object<'g>, index: usize, budget: &Budget) -> Option<Value<'g>> {
    if index == 0 {
        return class.class_name().map(Value::text);
    }
    budget.renew();
    let module = Object::modules(class.gil())?.table().get_text(class.class_module(budget)?, budget)?;
    module.find_attribute(b"__file__", budget).filter(|file| index == 1 && file.as_text().is_some()).map(lend)
}

impl Source for Event<'_> {
    fn has_ended(task: u64) -> bool {
        tasks::has_ended(task)
    }

    #[inline]
    fn cost(&self) -> u32 {
        hook_cost()
    }

    #[inline]
    fn task_id(&self) -> u64 {
        self.task
    }

    #[inline]
    fn task(&self) -> Value<'_> {
        if tasks::is_thread(self.task) { self.task.into() } else { lend::task(self.task) }
    }

    #[inline(always)]
    fn argument(&self, index: usize) -> Value<'_> {
        match self.about {
            EventKind::Call(record, step) => self.call_argument(record, step, index),
            _ => self.other_argument(index),
        }
    }

    #[inline]
    fn is_counted(&self) -> bool {
        matches!(self.about, EventKind::Call(..))
    }

    /// The interpreter's own count of depth, which is the same when a call ends as when it began.
    #[inline]
    fn level(&self) -> Option<u32> {
        Some((self.thread.recursion_limit() - self.thread.recursion_left()).max(0) as u32)
    }

    fn caller(&self) -> Value<'_> {
        let own_frames = usize::from(matches!(self.about, EventKind::Call(..)));
        self.frames().nth(own_frames).map(|(_, record)| caller::lend(&record.function.name).stable()).into()
    }

    fn stack(&self, frames: u32) -> Value<'_> {
        host::stack(0, if frames == 0 { MAX_FRAMES } else { frames.min(MAX_FRAMES) })
    }
}
