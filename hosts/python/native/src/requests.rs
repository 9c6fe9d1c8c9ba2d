//! How [requests] pass between tasks: as an asyncio task is made, and through the queues of executors' threads.
//! Greenlets have a hook of their own.
//!
//! The tracer has probes on the functions of the standard library that do those things, and on every coroutine, whose
//! waits tell when its task runs.

use crate::functions::{Name, Record};
use crate::plan::OF_COROUTINES;
use crate::probes::{ENTRY, Global, RESUME, RETURN, SUSPEND};
use crate::python::{Frame, Gil, Object, Thread, View};
use crate::tasks::{Task, asyncio, greenlets, numbers};
use tracetap_abi::Value;
use tracetap_host::requests::{self, Clock, OuterSpan, Way, Work};
use tracetap_host::{Probe, Source, lock};

pub const FLOW: &[&str] = &["python:::function-*", "python:::coroutine-*", "python:::gc-*"];

#[derive(Clone, Copy)]
enum Part {
    MakesTask,
    MakesJob,
    RunsJob,
    Puts,
    Awaits,
    Gets,
}

fn part(Name { module, function }: Name) -> Option<Part> {
    Some(match (module, function) {
        ("asyncio.tasks", "create_task" | "ensure_future" | "_ensure_future")
        | ("asyncio.base_events", "BaseEventLoop.create_task")
        | ("asyncio.taskgroups", "TaskGroup.create_task") => Part::MakesTask,
        ("concurrent.futures.thread", "_WorkItem.__init__") => Part::MakesJob,
        ("concurrent.futures.thread", "_WorkItem.run") => Part::RunsJob,
        ("queue", "Queue._put") => Part::Puts,
        ("queue", "Queue.get") => Part::Awaits,
        ("queue", "Queue._get") => Part::Gets,
        _ => return None,
    })
}

pub fn is_carried_by(probe: &Probe) -> bool {
    [Global::GcStart, Global::GcDone].iter().any(|its| its.probe().id() == probe.id())
        || part(Name { module: probe.place.module, function: probe.place.function }).is_some()
        || lock(&OF_COROUTINES).contains(&probe.id())
}

/// A queue may as well be a pool of connections, so only that of anyio's threads is followed. Starlette's are those.
fn is_for_anyio(thread: Thread) -> bool {
    thread
        .frames()
        .take(4)
        .filter_map(Record::of)
        .any(|record| record.function.name.module.starts_with("anyio."))
}

fn parameter(frame: Frame, index: usize) -> Option<Object> {
    frame.parameter(index)?.1
}

fn token(object: Object) -> u64 {
    object.raw().addr() as u64
}

/// The function may be wrapped in a `functools.partial`.
fn take_job<'g>(source: &dyn Source, job: Object, function: Option<Object<'g>>) {
    let buffer = &mut [0; 128];
    let name = |function: Object<'g>| function.attribute(b"func").unwrap_or(function).function_name();
    let what = function.and_then(name).map_or(&b"in a thread"[..], |name| name.encode(buffer));
    requests::take(source, token(job), Work { way: Way::Job, clock: Clock::Thread, what: Value::text(what) });
}

/// The span that OpenTelemetry's context has now.
fn outer_span(gil: Gil) -> Option<OuterSpan> {
    let runtime = Object::module(gil, b"opentelemetry.context")?.attribute(b"_RUNTIME_CONTEXT")?;
    let context = runtime.attribute(b"_current_context")?.value_in_context()?;
    let key = Object::module(gil, b"opentelemetry.trace.propagation")?.attribute(b"_SPAN_KEY")?;
    let ids = context.get(key.as_text()?.as_ascii()?)?.attribute(b"_context")?;
    let [trace, span] = [0, 1].map(|index| match ids.item(index)?.view() {
        View::Int(number) => number.try_into().ok(),
        View::BigInt(number) => number.as_wide(),
        _ => None,
    });
    OuterSpan::new(trace?, span?.try_into().ok()?)
}

/// What is to be done before the tracers see a function's event.
#[inline(never)]
pub fn before(
    source: &dyn Source,
    thread: Thread,
    task: Task,
    (shape, probe): (usize, &Probe),
    name: Name,
) -> Option<()> {
    let frame = thread.frame()?;
    match (shape, part(name).filter(|_| probe.carries_requests())) {
        (ENTRY, Some(Part::MakesJob)) if requests::is_followed(task.number) => {
            requests::hand_over(task.number, token(parameter(frame, 0)?))
        }
        (ENTRY, Some(Part::Puts)) if requests::is_followed(task.number) && is_for_anyio(thread) => {
            requests::hand_over(task.number, token(parameter(frame, 1)?))
        }
        (ENTRY, Some(Part::RunsJob)) => parameter(frame, 0).map(|job| {
            take_job(source, job, job.attribute(b"fn").or_else(|| job.attribute(b"task")?.item(0)))
        })?,
        (ENTRY, Some(Part::Awaits)) if is_for_anyio(thread) => requests::release(source),
        (ENTRY | RESUME, _) if task.is_async => requests::set_running(task.number, true),
        _ => {}
    }
    if shape == ENTRY && probe.begins_requests() {
        let clock = match () {
            () if task.is_async => Clock::Switches,
            () if numbers::is_thread(source.task_id()) => Clock::Thread,
            () if greenlets::IS_WATCHED.get() => Clock::Switches,
            () => Clock::Unknown,
        };
        requests::begin(source, Value::text(name.function), clock, outer_span(thread.gil()));
    }
    Some(())
}

/// The same for afterwards. `value` is what the function has returned.
#[inline(never)]
pub fn after(
    source: &dyn Source,
    thread: Thread,
    task: Task,
    (shape, probe): (usize, &Probe),
    name: Name,
    value: Option<Object>,
) -> Option<()> {
    if shape == RETURN && probe.begins_requests() {
        requests::end(source);
    }
    let is_outermost = || thread.frames().nth(1).is_none_or(|caller| !caller.can_be_suspended());
    match (shape, part(name).filter(|_| probe.carries_requests())) {
        (RETURN, Some(Part::MakesTask)) if requests::of(task.number).is_some() => {
            let made = value.filter(|made| {
                thread.frame().and_then(|frame| parameter(frame, 0)).is_none_or(|given| !given.is(*made))
            })?;
            let child = asyncio::number(made)?;
            requests::spawn(source, task.number, child, Value::text(numbers::kind(thread.gil(), child)));
        }
        (RETURN, Some(Part::RunsJob)) => requests::release(source),
        (RETURN, Some(Part::Gets)) => value.map(|job| take_job(source, job, job.item(1)))?,
        (RETURN, None) if task.is_async && thread.frame()?.code().can_await() && is_outermost() => {
            requests::release(source)
        }
        (SUSPEND, _) if task.is_async => requests::set_running(task.number, false),
        _ => {}
    }
    Some(())
}
