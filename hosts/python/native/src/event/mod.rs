//! One event, as the core sees it.

#![allow(unsafe_code, reason = "it lends what the host keeps under the interpreter lock")]

pub mod caller;
mod lend;
pub mod show;

use crate::forks;
use crate::functions::{Function, Record};
use crate::plan::Probed;
use crate::probes::{ENTRY, RETURN};
use crate::python::layout::{is_free_threaded, layout};
use crate::python::unwinding::Unwinding;
use crate::python::{Budget, Frame, Gil, Object, Thread};
use crate::requests;
use crate::tasks::{self, Task, names, numbers};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_abi::Naming;
use tracetap_abi::Value;
use tracetap_host as host;
use tracetap_host::selector::TaskSelector;
use tracetap_host::{Filter, Probe, Source};

/// A deeper stack is cut.
const MAX_FRAMES: u32 = 4096;

/// Set when tracing begins within the interpreter's start-up, whose calls are half over.
static IS_STARTING: AtomicBool = AtomicBool::new(false);

/// What has happened in a function.
#[derive(Clone, Copy)]
pub enum CallEvent<'g> {
    Entry,
    /// A function in C does not show its value, nor its exception.
    Return(Option<Object<'g>>),
    Raise(Option<Object<'g>>),
    /// The same on 3.11, where the exception must be looked for.
    Unwind(Unwinding),
    /// A coroutine is suspended, or resumed.
    Wait,
    Line,
    /// A line that has a probe of its own.
    Point,
}

#[derive(Clone, Copy)]
pub enum EventKind<'g> {
    /// The thread's innermost frame, whose record this is.
    Call(&'g Record, CallEvent<'g>),
    /// A function in C that the innermost frame calls, with the instance that it is bound to and its first argument.
    CCall(&'g Function, CallEvent<'g>, &'g [Option<Object<'g>>; 2]),
    /// An instance of this class.
    Instance(Object<'g>),
    Values(&'g [Value<'g>]),
    Objects(&'g [Object<'g>]),
}

/// How a call's return is paired with its entry.
#[derive(Clone, Copy)]
enum Level {
    /// By the interpreter's own count of depth, which is the same when the call ends as when it began.
    Depth,
    Given(Option<u32>),
}

pub struct Event<'g> {
    thread: Thread<'g>,
    task: u64,
    level: Level,
    about: EventKind<'g>,
    budget: Budget,
}

pub use lend::{forget_warning, object as lend};

/// Half of the nanoseconds that an empty hook adds to a call.
#[inline]
pub fn hook_cost() -> u32 {
    if layout().minor == 11 { 40 } else { 18 }
}

/// Fires a probe on the current thread.
#[inline(never)]
pub fn fire<'g>(gil: Gil<'g>, probe: &'static Probe, about: EventKind<'g>) {
    if has_begun(gil) {
        let thread = Thread::current(gil);
        fire_as(thread, tasks::current(thread).number, Level::Depth, probe, about);
    }
}

#[inline(never)]
fn fire_as<'g>(thread: Thread<'g>, task: u64, level: Level, probe: &'static Probe, about: EventKind<'g>) {
    host::fire(probe, &Event { thread, task, level, about, budget: Budget::new() });
}

/// Lends an event of one of the current thread's tasks, which has no arguments.
pub fn with_source(thread: Thread, task: u64, work: impl FnOnce(&dyn Source)) {
    work(&Event {
        thread,
        task,
        level: Level::Given(None),
        about: EventKind::Values(&[]),
        budget: Budget::new(),
    })
}

/// Fires one of a function's probes.
#[inline(always)]
pub fn fire_call<'g>(gil: Gil<'g>, probed: &Probed, shape: usize, about: EventKind<'g>) {
    let (thread, Some(probe)) = (Thread::current(gil), probed.probe(shape)) else { return };
    match tasks::current(thread) {
        Task { number, is_async: false } if !probed.can_wait() && !host::requests::is_on() => {
            fire_as(thread, number, Level::Depth, probe, about)
        }
        task => fire_among_waits(thread, task, probed.fires(RETURN), (shape, probe), about),
    }
}

/// Fires it in a task whose calls can be suspended.
#[inline(never)]
fn fire_among_waits<'g>(
    thread: Thread<'g>,
    task: Task,
    fires_return: bool,
    (shape, probe): (usize, &'static Probe),
    about: EventKind<'g>,
) {
    let (gil, Some(frame)) = (thread.gil(), thread.frame()) else { return };
    let own = match task.is_async {
        true => Some(task.number),
        false if frame.code().can_await() => tasks::of_bare_coroutine(thread, shape == ENTRY && fires_return),
        false => return fire_in_request(thread, task, (task.number, Level::Depth), (shape, probe), about),
    };
    let call = frame.address() + usize::from(matches!(about, EventKind::CCall(..)));
    let level = own.and_then(|own| match shape {
        ENTRY => numbers::open_call(gil, own, call, fires_return),
        RETURN => numbers::close_call(gil, own, call),
        _ => None,
    });
    fire_in_request(thread, task, (own.unwrap_or(task.number), Level::Given(level)), (shape, probe), about);
    own.filter(|_| !task.is_async).inspect(|own| numbers::end_if_idle(gil, *own));
}

#[inline]
fn fire_in_request<'g>(
    thread: Thread<'g>,
    task: Task,
    (own, level): (u64, Level),
    (shape, probe): (usize, &'static Probe),
    about: EventKind<'g>,
) {
    let (EventKind::Call(record, step), true) = (about, probe.begins_requests() || probe.carries_requests())
    else {
        return fire_as(thread, own, level, probe, about);
    };
    let (event, _quiet) = (
        Event { thread, task: own, level, about, budget: Budget::new() },
        crate::python::Quiet::begin(thread.gil()),
    );
    requests::before(&event, thread, task, (shape, probe), record.function.name);
    host::fire(probe, &event);
    let value = if let CallEvent::Return(value) = step { value } else { None };
    requests::after(&event, thread, task, (shape, probe), record.function.name, value);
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
            (4, CallEvent::Line | CallEvent::Point) => lend::LOCALS,
            _ => self.outcome(step, index),
        }
    }

    #[inline(always)]
    fn outcome(&self, step: CallEvent<'g>, index: usize) -> Value<'g> {
        match (index, step) {
            (4, CallEvent::Return(value) | CallEvent::Raise(value)) => value.map(lend).into(),
            (4, CallEvent::Unwind(unwinding)) => self.lend_exception(unwinding),
            (5, CallEvent::Return(_)) => 0.into(),
            (5, CallEvent::Raise(_) | CallEvent::Unwind(_)) => 1.into(),
            _ => Value::NONE,
        }
    }

    #[inline(never)]
    fn other_argument(&self, index: usize) -> Value<'g> {
        match self.about {
            EventKind::Call(..) => Value::NONE,
            EventKind::CCall(function, step, _) => match (index, step) {
                (1, _) => Value::symbol(function.short_name).stable(),
                (3, _) => Value::symbol(function.name.function).stable(),
                (4, CallEvent::Entry) => lend::C_ARGUMENTS,
                _ => self.outcome(step, index),
            },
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
    let module = Object::modules(class.gil())?.get_text(class.class_module(budget)?, budget)?;
    module.find_attribute(b"__file__", budget).filter(|file| index == 1 && file.as_text().is_some()).map(lend)
}

impl Source for Event<'_> {
    fn has_ended(task: u64) -> bool {
        numbers::has_ended(task)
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
        if numbers::is_thread(self.task) { self.task.into() } else { lend::task(self.task) }
    }

    /// Only the event's own task is known.
    fn task_text<'a>(&'a self, task: Value<'a>, which: Naming) -> Value<'a> {
        let gil = self.thread.gil();
        // SAFETY: a task's texts change only between its own events.
        let lend = |text: &str| Value::text(unsafe { &*std::ptr::from_ref(text) });
        match (which, numbers::is_thread(self.task)) {
            _ if task.identity() != self.task().identity() => (which == Naming::Group).then_some(task).into(),
            (Naming::Group, true) => task,
            (Naming::Name, true) => {
                names::with_own(|name| lend(if name.is_empty() { "thread" } else { name }))
            }
            (_, true) => Value::text("thread").stable(),
            (Naming::Name, false) => numbers::with_name(gil, self.task, lend),
            (_, false) => Value::text(numbers::kind(gil, self.task)),
        }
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
        !is_free_threaded()
            && matches!(self.about, EventKind::Call(_, step) | EventKind::CCall(_, step, _) if !matches!(step, CallEvent::Point))
    }

    /// An asyncio task or a greenlet is also selected with its thread.
    fn passes(&self, filter: &dyn Filter) -> bool {
        let (gil, thread) = (self.thread.gil(), self.thread.native_id());
        let selects = |name: &str| TaskSelector::of(filter).selects(thread, name);
        !numbers::is_thread(self.task) && numbers::with_name(gil, self.task, selects)
            || names::with_own(selects)
    }

    /// A function in C has no depth of its own, so it gets the odd level above its caller's.
    #[inline]
    fn level(&self) -> Option<u32> {
        let Level::Given(level) = self.level else {
            let depth = (self.thread.recursion_limit() - self.thread.recursion_left()).max(0) as u32;
            return Some(2 * depth + u32::from(matches!(self.about, EventKind::CCall(..))));
        };
        level
    }

    fn caller(&self) -> Value<'_> {
        let own_frames = usize::from(matches!(self.about, EventKind::Call(..)));
        self.frames().nth(own_frames).map(|(_, record)| caller::lend(&record.function.name).stable()).into()
    }

    fn stack(&self, frames: u32) -> Value<'_> {
        host::stack(0, if frames == 0 { MAX_FRAMES } else { frames.min(MAX_FRAMES) })
    }
}
