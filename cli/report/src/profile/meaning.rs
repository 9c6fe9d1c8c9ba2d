//! What each probe's events mean for a profile. All that a profile knows of languages is here.

use super::pairing::Ending;
use super::tree::FunctionId;
use super::tree::Profile;
use crate::recording::Recording;
use crate::writer::Event;
use foldhash::HashMap;
use tracetap_abi::Role;
use tracetap_core::tracer::period;

/// `depth` and `raised` are the places of the arguments of those names.
#[derive(Clone, Copy)]
pub enum ProbeRole {
    Entry {
        function: FunctionId,
        depth: Option<usize>,
    },
    Exit {
        function: FunctionId,
        depth: Option<usize>,
        raised: Option<usize>,
        ending: Ending,
    },
    /// One end of a call whose other end is not traced.
    Count(FunctionId),
    /// A second probe's event for an entry that has one already.
    Alias,
    Scheduled(bool),
    Cleared,
    /// With its period, in nanoseconds.
    Sample(u64),
    Other,
}

/// The probes that a recording has of one function.
#[derive(Default)]
struct Family {
    /// The name of the one that stands for its entries.
    entry: Option<String>,
    has_return: bool,
    has_exception: bool,
}

/// What a recording's probes can show.
#[derive(Default)]
pub struct Survey {
    families: HashMap<(String, String), Family>,
    /// How many probes have been looked at, and the index after the last.
    known: usize,
    next: usize,
    scheduling: [bool; 2],
    has_exits: bool,
    /// Whether some function's exceptions would go unseen.
    pub lacks_exceptions: bool,
}

const SCHEDULING: [&str; 2] = ["process-unscheduled", "process-scheduled"];

impl Survey {
    pub fn has_scheduling(&self) -> bool {
        self.scheduling == [true; 2]
    }

    /// Whether a process can end unseen. One that is killed has no event for its open calls.
    pub fn lacks_exits(&self, recording: &Recording) -> bool {
        recording.header.language == "erlang" && !self.has_exits
    }

    fn update(&mut self, recording: &Recording) {
        if std::mem::replace(&mut self.known, recording.probes.len()) == self.known {
            return;
        }
        let first = self.next;
        for probe in recording.probes.iter().filter(|probe| probe.index >= first && probe.is_selected) {
            self.next = self.next.max(probe.index + 1);
            if probe.role == Role::Instant {
                self.has_exits |= probe.event == "process-exit";
                SCHEDULING
                    .iter()
                    .zip(&mut self.scheduling)
                    .for_each(|(name, has)| *has |= probe.event == *name);
                continue;
            }
            let family = self.families.entry((probe.module.clone(), probe.function.clone())).or_default();
            family.has_return |= probe.role == Role::Return;
            family.has_exception |= probe.role == Role::Exception;
            if probe.role == Role::Entry && family.entry.as_ref().is_none_or(|name| probe.event < *name) {
                family.entry = Some(probe.event.clone());
            }
        }
    }

    /// The meaning of a probe, from its first event.
    #[cold]
    pub fn meaning(&mut self, event: &Event, calls: &mut Profile) -> ProbeRole {
        self.update(event.recording);
        let probe = event.probe;
        let family = self.families.get(&(probe.module.clone(), probe.function.clone()));
        let Some(family) = family.filter(|_| probe.role != Role::Instant) else {
            return match (probe.provider.as_str(), probe.event.as_str()) {
                ("erlang", name) if SCHEDULING.contains(&name) && self.has_scheduling() => {
                    ProbeRole::Scheduled(name == SCHEDULING[1])
                }
                ("erlang", "process-exit" | "process-hibernate") => ProbeRole::Cleared,
                ("profile", name) if !name.starts_with("tick-") => period(name)
                    .map_or(ProbeRole::Other, |period| ProbeRole::Sample(period.as_nanos().max(1) as u64)),
                _ => ProbeRole::Other,
            };
        };
        let place = |name| probe.arguments.iter().position(|(its, _)| its == name);
        let (function, depth) = (function(event, calls), place("depth"));
        match (probe.role, &family.entry) {
            (Role::Entry, Some(name)) if *name != probe.event => ProbeRole::Alias,
            (Role::Entry, _) if family.has_return => {
                self.lacks_exceptions |= probe.provider == "erlang" && !family.has_exception;
                ProbeRole::Entry { function, depth }
            }
            (Role::Exception, Some(_)) if !family.has_return => ProbeRole::Other,
            (Role::Entry, _) | (_, None) => ProbeRole::Count(function),
            (role, _) => {
                let ending = if role == Role::Exception { Ending::Raised } else { Ending::Returned };
                ProbeRole::Exit { function, depth, raised: place("raised"), ending }
            }
        }
    }
}

/// The function of a call's event, named in its language's way.
fn function(event: &Event, calls: &mut Profile) -> FunctionId {
    let (probe, text) = (event.probe, |name| event.get(name).and_then(|value| value.as_text()));
    let name = match probe.provider.as_str() {
        "perl" => format!("{}::{}", probe.module.replace('.', "::"), probe.function),
        _ => format!("{}:{}", probe.module, text("qualname").unwrap_or(&probe.function)),
    };
    let line = event.get("line").and_then(|line| line.as_int()?.try_into().ok()).unwrap_or(0);
    calls.intern(&name, text("file").map(|file| (file, line)))
}
