//! `task-state` and `wall-N`: each thread's stack, and that of each asyncio task and greenlet that is not running.
//!
//! They are copied under the interpreter lock, a batch at a time, and fired without it.

use crate::functions::{Name, Record};
use crate::jobs;
use crate::python::{Frame, Gil, Object, Quiet, Thread};
use crate::tasks::{asyncio, greenlets, names};
use std::collections::HashSet;
use tracetap_abi::Value;
use tracetap_host::states::{self, TaskState};
use tracetap_host::{self as host, Error, Survey};

const MAX_FRAMES: usize = 256;
/// The program gets its lock back after so many tasks.
const BATCH: usize = 2000;

#[derive(Default)]
struct Copied {
    /// The kernel's number for a thread, or the address of an asyncio task.
    id: u64,
    is_thread: bool,
    name: String,
    waits_on: String,
    frames: Vec<host::Frame<'static>>,
}

fn copy_frames<'g>(frames: impl Iterator<Item = Frame<'g>>) -> Vec<host::Frame<'static>> {
    let copy = |frame| {
        let record = Record::of(frame).filter(|record| !record.function.name.is_own())?;
        let Name { module, function } = record.function.name;
        Some(host::Frame::new(module, ":", function).at(record.file, record.line(frame).unwrap_or(0)))
    };
    frames.filter_map(copy).take(MAX_FRAMES).collect()
}

/// Ours have no frames, and neither have the threads of a library in C.
fn threads(gil: Gil) -> Vec<Copied> {
    let copy = |thread: Thread| {
        let (id, frames) = (thread.native_id(), copy_frames(thread.frames()));
        (!frames.is_empty()).then(|| Copied {
            id,
            is_thread: true,
            name: names::read(thread).unwrap_or_default(),
            frames,
            ..Copied::default()
        })
    };
    Thread::all(gil).into_iter().flatten().filter_map(copy).collect()
}

fn greenlet(greenlet: Object) -> Option<Copied> {
    let (name, frames) = greenlets::suspended(greenlet, |frames| copy_frames(frames))?;
    Some(Copied { id: greenlet.raw().addr() as u64, name, frames, ..Copied::default() })
}

/// `None` if it is running, and so is in its thread's stack; or has not begun, or is over.
fn task(task: Object) -> Option<Copied> {
    let mut chain = asyncio::awaits(task);
    chain.reverse();
    let frames = Some(copy_frames(chain.into_iter())).filter(|frames| !frames.is_empty())?;
    let waits_on = asyncio::awaited(task).and_then(|other| asyncio::name(*other)).unwrap_or_default();
    Some(Copied {
        id: task.raw().addr() as u64,
        is_thread: false,
        name: asyncio::name(task).unwrap_or_default(),
        waits_on,
        frames,
    })
}

pub fn survey(survey: &Survey) -> Result<(), Error> {
    // Once we have the lock, every thread that wants it is waiting.
    let is_runnable = |thread: &u64| host::is_runnable(*thread).unwrap_or(false);
    let running: Vec<_> =
        host::isolated(|| Ok(crate::profile::list_threads()?.into_iter().filter(is_runnable).collect()))
            .unwrap_or_default();
    let (most, weight) = (survey.most, survey.weight);
    let (threads, mut tasks, (greenlets, share)) = jobs::ask(move |gil| {
        let _quiet = Quiet::begin(gil);
        let mut greenlets = greenlets::all(gil);
        let share = states::choose(most, &mut greenlets);
        let copies: Vec<_> = greenlets.iter().filter_map(|its| greenlet(**its)).collect();
        Ok((
            threads(gil),
            asyncio::all(gil).iter().map(|task| task.raw().addr()).collect::<Vec<_>>(),
            (copies, share),
        ))
    })?;
    let fire = |copied: &Copied, weight| {
        TaskState {
            id: copied.id,
            task: if copied.is_thread { copied.id.into() } else { Value::text(&copied.name) },
            thread: (if copied.is_thread { copied.id } else { 0 }, ""),
            state: if running.contains(&copied.id) { "running" } else { "waiting" },
            name: &copied.name,
            kind: if copied.is_thread {
                "thread"
            } else {
                copied.frames.last().map_or("", |outermost| outermost.function)
            },
            waits_on: &copied.waits_on,
            frames: &copied.frames,
            is_cut: copied.frames.len() == MAX_FRAMES,
            ..TaskState::default()
        }
        .fire(survey, weight)
    };
    threads.iter().for_each(|thread| fire(thread, survey.weight));
    greenlets.iter().for_each(|greenlet| fire(greenlet, weight * share));
    let weight = weight * states::choose(most, &mut tasks);
    for batch in tasks.chunks(BATCH).take_while(|_| survey.tracer.stopped().is_none()) {
        // A task may have gone since it was listed.
        let batch: HashSet<_> = batch.iter().copied().collect();
        let copy = move |gil: Gil| {
            let _quiet = Quiet::begin(gil);
            Ok(asyncio::all(gil)
                .into_iter()
                .filter(|its| batch.contains(&its.raw().addr()))
                .filter_map(task)
                .collect::<Vec<_>>())
        };
        jobs::ask(copy)?.iter().for_each(|task| fire(task, weight));
    }
    Ok(())
}

/// The question `task`: rows of a heading and a text, for the thread of this number or the first task of this kind.
pub fn describe(wanted: &str) -> Result<Vec<Vec<String>>, Error> {
    let wanted = wanted.to_owned();
    jobs::ask(move |gil| {
        let _quiet = Quiet::begin(gil);
        let is_it = |copied: &Copied| {
            [
                copied.id.to_string().as_str(),
                &copied.name,
                copied.frames.last().map_or("", |outermost| outermost.function),
            ]
            .contains(&wanted.as_str())
        };
        let mut all = threads(gil).into_iter().chain(asyncio::all(gil).into_iter().filter_map(task));
        let Some(Copied { name, waits_on, frames, .. }) = all.find(is_it) else { return Ok(Vec::new()) };
        let rows = [("name", name), ("waits_on", waits_on)]
            .into_iter()
            .chain(frames.iter().map(|frame| ("stack", frame.to_string())));
        Ok(rows
            .filter(|(_, text)| !text.is_empty())
            .map(|(heading, text)| vec![heading.into(), text])
            .collect())
    })
}

/// The question `memory`.
pub fn memory() -> Result<Vec<Vec<String>>, Error> {
    let status =
        host::isolated(|| std::fs::read_to_string("/proc/self/status")).map_err(|error| error.to_string())?;
    let kilobytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.trim_end_matches("kB").trim().parse::<u64>().ok());
    Ok(kilobytes
        .map(|kilobytes| vec!["resident".into(), (kilobytes << 10).to_string()])
        .into_iter()
        .collect())
}
