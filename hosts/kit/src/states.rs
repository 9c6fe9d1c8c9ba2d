//! `task-state` and `wall-N`. A host describes each task in plain values, and this makes the events.

use crate::selector::TaskSelector;
use std::any::Any;
use std::ffi::CStr;
use std::ops::ControlFlow;
use tracetap_abi::ArgumentType::{self, Integer, Text};
use tracetap_abi::{Frame, Naming, Value};
use tracetap_core::host::{
    Family, Filter, Location, Probe, ProbeId, Shape, Source, Survey, Values, caller, chance, fire, fire_at,
    stack,
};

/// The arguments of `task-state`.
const ARGUMENTS: [(&CStr, ArgumentType); 9] = [
    (c"task", Text),
    (c"state", Text),
    (c"queue_length", Integer),
    (c"memory", Integer),
    (c"binaries", Integer),
    (c"reductions", Integer),
    (c"name", Text),
    (c"kind", Text),
    (c"waits_on", Text),
];

/// A probe that a [`Survey`] fires. Its name must end in `-state`.
pub fn probe(
    provider: &'static str,
    name: &'static str,
    arguments: &[(&'static CStr, ArgumentType)],
) -> Family {
    let mut shape = Shape::new(provider, name, arguments);
    shape.by_name_only = true;
    Probe::family(Location::default(), &[shape.leak()])
}

pub fn task_probe(provider: &'static str) -> Family {
    probe(provider, "task-state", &ARGUMENTS)
}

/// One task. A text that is empty is not known.
#[derive(Default)]
pub struct TaskState<'a> {
    /// As [`Source::task_id`] and [`Source::task`].
    pub id: u64,
    pub task: Value<'a>,
    /// The thread that `tasks=` knows it by, and that one's name.
    pub thread: (u64, &'a str),
    pub state: &'a str,
    /// Its queue's length, its bytes, those of its binaries, and its reductions.
    pub sizes: [Option<u64>; 4],
    pub name: &'a str,
    /// What it was started as.
    pub kind: &'a str,
    /// The task whose answer it waits for; or those that it may be, with a tab between them.
    pub waits_on: &'a str,
    /// Innermost first.
    pub frames: &'a [Frame<'a>],
    pub is_cut: bool,
}

/// Keeps at most so many of the tasks, by chance, and returns how many each of those stands for.
pub fn choose<T>(most: usize, tasks: &mut Vec<T>) -> f64 {
    let all = tasks.len();
    if all <= most {
        return 1.0;
    }
    (0..most).for_each(|place| tasks.swap(place, place + (chance() * (all - place) as f64) as usize));
    tasks.truncate(most);
    all as f64 / most as f64
}

/// Where a survey's events go. A host that fires them later keeps this.
#[derive(Clone, Copy)]
pub struct Asker {
    tracer: usize,
    probe: &'static Probe,
}

impl Asker {
    /// It tells one tracer's survey from any other.
    pub fn key(self) -> (usize, ProbeId) {
        (self.tracer, self.probe.id())
    }
}

impl From<&Survey<'_>> for Asker {
    fn from(survey: &Survey) -> Self {
        Self { tracer: std::ptr::from_ref(survey.tracer).addr(), probe: survey.probe }
    }
}

fn text(text: &str) -> Value<'_> {
    Some(text).filter(|text| !text.is_empty()).map(Value::text).into()
}

impl TaskState<'_> {
    pub fn fire(&self, asker: impl Into<Asker>, weight: f64) {
        let (asker, [queue, memory, binaries, reductions]) = (asker.into(), self.sizes.map(Value::from));
        let [state, name, kind, waits_on] = [self.state, self.name, self.kind, self.waits_on].map(text);
        let all = [self.task, state, queue, memory, binaries, reductions, name, kind, waits_on];
        // `wall-N` has only the state.
        self.fire_with(asker, weight, if asker.probe.shape.arguments.len() == 1 { &all[1..] } else { &all });
    }

    /// For a probe of the host's own, about something that the task owns.
    pub fn fire_with(&self, asker: Asker, weight: f64, arguments: &[Value]) {
        fire_at(asker.tracer, asker.probe, &Event { task: self, weight, arguments });
    }

    /// The same for every tracer, where nothing of the VM may be touched.
    pub fn fire_for_all(&self, probe: &'static Probe, weight: f64, arguments: &[Value]) {
        fire(probe, &Event { task: self, weight, arguments });
    }
}

struct Event<'a> {
    task: &'a TaskState<'a>,
    weight: f64,
    arguments: &'a [Value<'a>],
}

impl Values for Event<'_> {
    fn task_of(&self, value: Value) -> Option<u64> {
        (value.kind() == self.task.task.kind() && value.raw().bits == self.task.task.raw().bits)
            .then_some(self.task.id)
    }

    fn walk_stack(&self, _: u32, visit: &mut dyn FnMut(&Frame) -> ControlFlow<()>) -> ControlFlow<()> {
        self.task.frames.iter().try_for_each(visit)?;
        if self.task.is_cut { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Source for Event<'_> {
    fn is_deferred(&self) -> bool {
        true
    }

    fn task_id(&self) -> u64 {
        self.task.id
    }

    fn task(&self) -> Value<'_> {
        self.task.task
    }

    fn task_text<'a>(&'a self, task: Value<'a>, which: Naming) -> Value<'a> {
        match which {
            Naming::Group => task,
            Naming::Name if !self.task.name.is_empty() => text(self.task.name),
            _ => text(self.task.kind),
        }
    }

    fn argument(&self, index: usize) -> Value<'_> {
        self.arguments.get(index).copied().into()
    }

    fn weight(&self) -> f64 {
        self.weight
    }

    fn passes(&self, filter: &dyn Filter) -> bool {
        let TaskState { id, thread: (thread, thread_name), name, .. } = *self.task;
        match (filter as &dyn Any).downcast_ref::<TaskSelector>() {
            Some(selector) => selector.selects(thread, name) || selector.selects(thread, thread_name),
            None => filter.admits(id),
        }
    }

    fn caller(&self) -> Value<'_> {
        caller(self)
    }

    fn stack(&self, frames: u32) -> Value<'_> {
        stack(0, frames)
    }
}
