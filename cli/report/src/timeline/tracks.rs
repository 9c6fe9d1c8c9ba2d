//! The tracks, and what is under way on each.

use super::Kind;
use super::Role;
use super::Slice;
use super::Track;
use crate::profile::slot;
use crate::recording::Recording;
use foldhash::HashMap;
use std::collections::VecDeque;
use tracetap_core::model::text::printable;
use tracetap_format::value::Value;

/// A task that has ended is kept until so many more have, in case something more is said of it.
const MAX_ENDED: usize = 10_000;
const MAX_LABEL: usize = 128;

pub struct Task {
    pub track: Track,
    /// The time of its last event.
    pub now: u64,
    pub is_new: bool,
    /// The thread that is running it, and since when.
    pub turn: Option<(u32, u64)>,
    pub wait: Option<Slice<'static>>,
    /// Its collections and loads that have not ended.
    pub spans: Vec<Slice<'static>>,
    /// The time and details of each entry whose call has not been given.
    pub entries: Vec<(u64, String)>,
}

#[derive(Default)]
struct Index {
    tasks: HashMap<Box<[u8]>, u32>,
    schedulers: HashMap<u32, u32>,
}

#[derive(Default)]
pub struct Tracks {
    /// By group.
    indexes: Vec<Index>,
    /// By id. Here a scheduler is a task to which nothing happens.
    live: HashMap<u32, Task>,
    ended: VecDeque<(u32, Box<[u8]>)>,
    made: u32,
}

impl Task {
    /// A slice of its own that takes no time.
    pub fn instant<'a>(
        &self,
        kind: Kind,
        name: impl Into<std::borrow::Cow<'a, str>>,
        time: u64,
    ) -> Slice<'a> {
        let Track { id: track, group, .. } = self.track;
        Slice { group, track, kind, name: name.into(), start: time, end: time, details: "".into() }
    }

    pub fn call_it(&mut self, name: &str) {
        self.track.name = Some(printable(name, &[]).into());
    }
}

impl Tracks {
    pub fn add(&mut self, group: usize, role: Role, label: String) -> u32 {
        let (id, (spans, entries)) = (self.made, Default::default());
        let track = Track { id, group, role, label, name: None };
        self.live.insert(id, Task { track, now: 0, is_new: false, turn: None, wait: None, spans, entries });
        self.made += 1;
        id
    }

    pub fn get(&mut self, id: u32) -> Option<&mut Task> {
        self.live.get_mut(&id)
    }

    /// `task` is as its recording encodes it.
    pub fn find(&mut self, group: usize, task: &[u8]) -> Option<&mut Task> {
        self.live.get_mut(self.indexes.get(group)?.tasks.get(task)?)
    }

    pub fn task(&mut self, recording: &Recording, task: Value) -> &mut Task {
        let group = recording.index;
        let id = slot(&mut self.indexes, group).tasks.get(task.bytes()).copied().unwrap_or_else(|| {
            let text = recording.text(task, MAX_LABEL);
            let label = if text.parse::<u32>().is_ok() {
                format!("thread {text}")
            } else {
                printable(&text, &[]).into()
            };
            let id = self.add(group, Role::Task, label);
            self.indexes[group].tasks.insert(task.bytes().into(), id);
            id
        });
        self.live.get_mut(&id).expect("only a live task is in the index")
    }

    pub fn scheduler(&mut self, group: usize, thread: u32) -> u32 {
        self.indexes[group].schedulers.get(&thread).copied().unwrap_or_else(|| {
            let id = self.add(group, Role::Scheduler, format!("scheduler, thread {thread}"));
            self.indexes[group].schedulers.insert(thread, id);
            id
        })
    }

    /// Notes that a task has ended, and gives up one that did long ago.
    pub fn end(&mut self, id: u32, task: Value) -> Option<Task> {
        self.ended.push_back((id, task.bytes().into()));
        let (id, key) = (self.ended.len() > MAX_ENDED).then(|| self.ended.pop_front())??;
        let task = self.live.remove(&id)?;
        self.indexes[task.track.group].tasks.remove(&key);
        Some(task)
    }

    /// In the order in which they were made.
    pub fn ids(&self) -> Vec<u32> {
        let mut ids: Vec<_> = self.live.keys().copied().collect();
        ids.sort();
        ids
    }
}
