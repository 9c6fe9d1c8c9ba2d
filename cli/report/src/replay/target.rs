//! One recorded program, with an instance of each tracer, as it would have had live.

use super::host;
use super::probes::Mapped;
use crate::recording::Recording;
use crate::writer::Event;
use anyhow::Result;
use anyhow::anyhow;
use anyhow::ensure;
use std::collections::HashMap;
use std::collections::HashSet;
use tracetap_abi::Role;
use tracetap_client::Tracer;
use tracetap_core::host::Process;
use tracetap_core::host::ReplayThread;
use tracetap_core::model::pipeline::{Pipeline, StageText};
use tracetap_core::tracer::Estimates;
use tracetap_core::tracer::RecordedAttach;
use tracetap_core::tracer::Replay;
use tracetap_format::Header;

/// Past this many threads, one takes over the record of another, as it would of one that had ended.
const MAX_SEATS: usize = 256;
const MAX_RECENT: usize = 1 << 15;
/// A task with more open calls than this is taken to have lost their ends.
const MAX_DEPTH: usize = 1 << 20;

pub struct Target {
    /// Its number among those that the tracers' results have been joined by.
    pub number: usize,
    /// Its first recording's.
    pub header: Header,
    /// By the tracers' numbers; `None` once it has stopped.
    pub tracers: Vec<Option<Replay>>,
    /// How many of its recordings have begun, and not ended.
    pub recordings: usize,
    /// The names of their probes.
    probes: HashSet<String>,
    /// Those that several traces have, and their latest events with the trace of each.
    shared: HashSet<String>,
    recent: [HashMap<(u64, u32, String), usize>; 2],
    /// For each seat, its thread and the time of its last event.
    threads: Vec<(u32, u64)>,
    /// The functions of each task's open calls, where the trace does not give their depth.
    calls: HashMap<(usize, u64), Vec<u32>>,
    /// The tasks that have ended since the last sweep, and before it. A task's last events may follow its end.
    ended: [HashSet<u64>; 2],
}

impl Target {
    /// The time is since 1970, as are all that its methods take and give.
    pub fn attach(
        number: usize,
        recording: &Recording,
        time: u64,
        tracers: &mut [Tracer],
        seat: ReplayThread,
    ) -> Result<Self> {
        let header = recording.header.clone();
        host::stand_for(&header);
        let (probes, shared, recent, threads, calls, ended) = Default::default();
        let mut target = Self {
            number,
            header,
            tracers: Vec::new(),
            recordings: 0,
            probes,
            shared,
            recent,
            threads,
            calls,
            ended,
        };
        for tracer in tracers {
            let Header { pid, parent_pid, uid, gid, start_time, start_wall_time, .. } = target.header;
            let program = target.header.program.clone();
            let process = Process { pid, parent_pid, uid, gid, program, is_replayed: true };
            let past =
                RecordedAttach { process, start_time, start_wall_time, estimates: estimates(&target.header) };
            let (replay, attached) = Replay::attach(&tracer.request, past, target.clock(time), seat)
                .map_err(|error| anyhow!(tracer.about(&error.to_string())))?;
            tracer.join(attached);
            target.tracers.push(Some(replay));
        }
        Ok(target)
    }

    pub fn add(&mut self, recording: &Recording) {
        self.recordings += 1;
        let selected = recording.probes.iter().filter(|probe| probe.is_selected);
        let names: HashSet<_> = selected.map(|probe| probe.name.clone()).collect();
        self.shared.extend(names.intersection(&self.probes).cloned());
        self.probes.extend(names);
    }

    /// Refuses an event that another trace of the program has had. Two tracers of one event read the same time.
    pub fn check_is_new(&mut self, event: &Event) -> Result<()> {
        if self.shared.is_empty() || !self.shared.contains(&event.probe.name) {
            return Ok(());
        }
        if self.recent[0].len() >= MAX_RECENT {
            self.recent = [HashMap::new(), std::mem::take(&mut self.recent[0])];
        }
        let (recording, name) = (event.recording, &event.probe.name);
        let key = (recording.header.start_time.wrapping_add(event.elapsed), event.thread, name.clone());
        let is_twice =
            self.recent.iter().any(|recent| recent.get(&key).is_some_and(|first| *first != recording.index));
        ensure!(
            !is_twice,
            "{} and another trace have the same event of {name}, which would be counted twice; give one, or choose with --probes",
            recording.name
        );
        self.recent[0].insert(key, recording.index);
        Ok(())
    }

    /// What the program's monotonic clock read at this time.
    pub fn clock(&self, time: u64) -> u64 {
        self.header.start_time.saturating_add(time.saturating_sub(self.header.start_wall_time))
    }

    /// Each tracer's next timer, with the tracer's number.
    pub fn timers(&self) -> impl Iterator<Item = (u64, usize)> {
        let Header { start_time, start_wall_time, .. } = self.header;
        self.tracers.iter().enumerate().filter_map(move |(number, tracer)| {
            let due = tracer.as_ref()?.next_timer()?;
            Some((start_wall_time.checked_add(due - start_time)?, number))
        })
    }

    /// The place of the seat that holds the state of the event's thread.
    pub fn seat_of(&mut self, event: &Event) -> usize {
        let known = self.threads.iter().position(|(thread, _)| *thread == event.thread);
        let seat = known.unwrap_or_else(|| {
            if self.threads.len() < MAX_SEATS {
                self.threads.push((0, 0));
            }
            (0..self.threads.len()).min_by_key(|seat| self.threads[*seat].1).unwrap_or(0)
        });
        self.threads[seat] = (event.thread, event.time.max(1));
        seat
    }

    /// How many of the task's recorded calls are open round the one that this event begins or ends.
    pub fn level(&mut self, event: &Event, mapped: &Mapped, task: u64) -> Option<u32> {
        if mapped.stand_in.is_some() {
            return Some(0);
        }
        let (function, key) = (mapped.call?, (event.recording.index, task));
        if let Some(depth) = mapped.depth.and_then(|place| event.arguments().nth(place)) {
            return depth.1.as_int()?.checked_sub(1)?.try_into().ok();
        }
        let calls = self.calls.entry(key).or_default();
        if event.probe.role == Role::Entry && !mapped.is_alias {
            calls.truncate(calls.len() % MAX_DEPTH);
            calls.push(function);
        }
        let level = calls.iter().rposition(|open| *open == function);
        if event.probe.role != Role::Entry {
            calls.truncate(level.unwrap_or(calls.len()));
        }
        if calls.is_empty() {
            self.calls.remove(&key);
        }
        level.map(|level| level as u32)
    }

    pub fn note_end(&mut self, task: u64) {
        self.ended[0].insert(task);
    }

    /// Frees the state of the tasks that had ended by the last sweep.
    pub fn sweep(&mut self, time: u64) {
        self.ended.swap(0, 1);
        let (ended, time) = (std::mem::take(&mut self.ended[0]), self.clock(time));
        if !ended.is_empty() {
            self.calls.retain(|(_, task), _| !ended.contains(task));
            host::with_ended(ended, || {
                self.tracers.iter_mut().flatten().for_each(|tracer| tracer.sweep(time))
            });
        }
    }
}

/// What can be estimated from a recording, given how each `sampler` of its pipeline chose.
fn estimates(header: &Header) -> Estimates {
    let of_sampler = |stage: &StageText| {
        let option =
            |name| stage.options.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str());
        let is_varied = option("stride").map_or(option("stack") == Some("true"), |stride| stride == "varied");
        match (option("every"), option("per")) {
            _ if option("by").is_some() => Estimates::ByProbe,
            _ if is_varied || option("probability").is_some() => Estimates::All,
            (Some(_), None | Some("thread")) => Estimates::ByProbe,
            _ => Estimates::None,
        }
    };
    let stages = Pipeline::parse(&header.pipeline).unwrap_or_default().stages;
    stages.iter().filter(|stage| stage.backend == "sampler").map(of_sampler).min().unwrap_or(Estimates::All)
}
