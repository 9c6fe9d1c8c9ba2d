//! `task-state` and `wall-N`: each thread's stack, and that of each asyncio task and greenlet that is not running.
//!
//! A thread's is read as a sampler reads it, since under the interpreter lock threads are found only where they let go of
//! that. The others are copied under the lock, a batch at a time, and fired without it.

use crate::functions::{Name, Record};
use crate::jobs;
use crate::profile;
use crate::python::{Frame, FrameCopy, Gil, Owned, Quiet, Thread};
use crate::tasks::{asyncio, greenlets, names};
use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use tracetap_abi::Value;
use tracetap_host::states::{self, Asker, TaskState};
use tracetap_host::{self as host, Error, PerProcess, Survey, lock};

const MAX_FRAMES: usize = 256;
/// The program gets its lock back after so many tasks.
const BATCH: usize = 2000;
/// Between two samples the program has its lock for this many times as long as the first has had it.
const REST: u32 = 24;

#[derive(Default)]
struct Copied {
    /// The kernel's number for a thread, or the address of an asyncio task.
    id: u64,
    name: String,
    waits_on: String,
    frames: Vec<host::Frame<'static>>,
}

/// `None` if none of them is the program's.
fn name_frames<'a>(frames: impl Iterator<Item = &'a FrameCopy<'a>>) -> Option<Vec<host::Frame<'static>>> {
    let name = |frame| {
        let record = Record::of(frame).filter(|record| !record.function.name.is_own())?;
        let Name { module, function } = record.function.name;
        Some(host::Frame::new(module, ":", function).at(record.file, record.line(frame).unwrap_or(0)))
    };
    let named: Vec<_> = frames.map(FrameCopy::frame).filter_map(name).take(MAX_FRAMES).collect();
    (!named.is_empty()).then_some(named)
}

/// Ours have no frames, and neither have the threads of a library in C.
fn threads(gil: Gil) -> Vec<Copied> {
    let copy = |thread| {
        let frames: Vec<_> = Thread::frames(thread).take(MAX_FRAMES).map(Frame::copy).collect();
        (thread.native_id(), thread.ident(), frames)
    };
    let all: Vec<_> = gil.alone(|| Thread::all(gil).into_iter().flatten().map(copy).collect());
    let name = |(id, ident, frames): &(_, _, Vec<_>)| {
        let (frames, name) = (name_frames(frames.iter())?, names::read(gil, *ident).unwrap_or_default());
        Some(Copied { id: *id, name, frames, ..Copied::default() })
    };
    all.iter().filter_map(name).collect()
}

/// Those of the greenlets that are waiting.
fn copy_greenlets<'g>(gil: Gil<'g>, all: &[Owned<'g>]) -> Vec<Copied> {
    let copy = |(greenlet, frames): (&Owned, Vec<_>)| {
        let (id, frames) = (greenlet.raw().addr() as u64, name_frames(frames.iter())?);
        Some(Copied { id, name: greenlets::name(**greenlet), frames, ..Copied::default() })
    };
    all.iter().zip(greenlets::frames(gil, all, MAX_FRAMES)).filter_map(copy).collect()
}

/// A task is left out if it is running, and so is in its thread's stack; or has not begun, or is over.
fn copy_tasks<'g>(gil: Gil<'g>, all: &[Owned<'g>]) -> Vec<Copied> {
    let copy = |(task, chain): (&Owned, Vec<_>)| {
        let frames = name_frames(chain.iter().rev())?;
        let waits_on = asyncio::awaited(**task).and_then(|other| asyncio::name(*other)).unwrap_or_default();
        Some(Copied {
            id: task.raw().addr() as u64,
            name: asyncio::name(**task).unwrap_or_default(),
            waits_on,
            frames,
        })
    };
    all.iter().zip(asyncio::awaits(gil, all)).filter_map(copy).collect()
}

impl Copied {
    fn fire(&self, asker: Asker, weight: f64) {
        let (kind, is_cut) =
            (self.frames.last().map_or("", |outermost| outermost.function), self.frames.len() == MAX_FRAMES);
        let Self { id, name, waits_on, frames } = self;
        TaskState {
            id: *id,
            task: Value::text(name),
            state: "waiting",
            name,
            kind,
            waits_on,
            frames,
            is_cut,
            ..TaskState::default()
        }
        .fire(asker, weight)
    }
}

fn fire_threads(survey: &Survey) -> Result<(), Error> {
    let is_running = |id: &u64| host::is_runnable(*id).unwrap_or(false);
    let running: Vec<_> =
        host::isolated(|| Ok(profile::list_threads()?.into_iter().filter(is_running).collect()))
            .map_err(|error| error.to_string())?;
    profile::each_stack(|id, frames, is_cut| {
        let (name, state) = (
            &names::published(id).unwrap_or_default(),
            if running.contains(&id) { "running" } else { "waiting" },
        );
        TaskState {
            id,
            task: id.into(),
            thread: (id, name),
            state,
            name,
            kind: "thread",
            frames,
            is_cut,
            ..TaskState::default()
        }
        .fire(survey, survey.weight);
    });
    Ok(())
}

/// `weight` is asked once the lock has been had. Returns the time that the program was kept waiting.
fn fire_others(asker: Asker, most: usize, weight: impl FnOnce() -> f64) -> Result<Duration, Error> {
    let (tasks, copies, share_of_tasks, mut time) = jobs::ask(move |gil| {
        let (start, _quiet) = (Instant::now(), Quiet::begin(gil));
        let (mut greenlets, mut tasks) = (greenlets::all(gil), asyncio::all(gil));
        let shares = [states::choose(most, &mut greenlets), states::choose(most, &mut tasks)];
        // The first are copied at once. By the next turn with the lock, the short-lived ones would be gone.
        let later: Vec<_> = tasks.iter().skip(BATCH).map(|task| task.raw().addr()).collect();
        let greenlets = copy_greenlets(gil, &greenlets).into_iter().map(|copy| (copy, shares[0]));
        let first =
            copy_tasks(gil, &tasks[..tasks.len().min(BATCH)]).into_iter().map(|copy| (copy, shares[1]));
        let copies: Vec<_> = greenlets.chain(first).collect();
        names::note_all(gil);
        Ok((later, copies, shares[1], start.elapsed()))
    })?;
    let weight = weight();
    copies.iter().for_each(|(copy, share)| copy.fire(asker, weight * share));
    let weight = weight * share_of_tasks;
    for batch in tasks.chunks(BATCH) {
        // A task may have gone since it was listed.
        let batch: HashSet<_> = batch.iter().copied().collect();
        let (copies, more) = jobs::ask(move |gil| {
            let (start, _quiet) = (Instant::now(), Quiet::begin(gil));
            let chosen = asyncio::all(gil).into_iter().filter(|its| batch.contains(&its.raw().addr()));
            Ok((copy_tasks(gil, &chosen.collect::<Vec<_>>()), start.elapsed()))
        })?;
        copies.iter().for_each(|task| task.fire(asker, weight));
        time += more;
    }
    Ok(time)
}

pub fn survey(survey: &Survey) -> Result<(), Error> {
    /// For each `wall-N`: the weight of the looks that its other tasks are owed, and whether a thread is seeing to that.
    type Owed = HashMap<(usize, host::ProbeId), (f64, bool)>;
    static OWED: PerProcess<Mutex<Owed>> = PerProcess::new();
    let (asker, most) = (Asker::from(survey), survey.most);
    if most == usize::MAX {
        return fire_others(asker, most, || 1.0).map(drop).and(fire_threads(survey));
    }
    let look = move || {
        let took = fire_others(asker, most, || {
            lock(&OWED).get_mut(&asker.key()).map_or(0.0, |(owed, _)| std::mem::take(owed))
        });
        host::sleep(REST * took.unwrap_or_default());
        let mut all = lock(&OWED);
        all.entry(asker.key()).or_default().1 = false;
        all.retain(|_, (owed, is_busy)| *owed > 0.0 || *is_busy);
    };
    let mut all = lock(&OWED);
    let (owed, is_busy) = all.entry(asker.key()).or_default();
    *owed += survey.weight;
    *is_busy = *is_busy || host::spawn("tracetap-survey", look).is_ok();
    drop(all);
    fire_threads(survey)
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
        let tasks = asyncio::all(gil);
        let mut all =
            threads(gil).into_iter().chain(tasks.chunks(BATCH).flat_map(|batch| copy_tasks(gil, batch)));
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
