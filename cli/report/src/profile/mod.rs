//! Makes profiles out of events: of the time in calls, of CPU samples, and of other events' stacks.
//!
//! A probe's [`meaning`] turns its events into the steps of the [`pairing`], which gives each call
//! and adds its time to a [`tree`]. The other modules write a tree in some format.

mod callgrind;
mod folded;
mod meaning;
#[cfg(test)]
mod model;
mod pairing;
mod pprof;
mod stacks;
mod tree;

pub use callgrind::callgrind;
pub use folded::{flamegraph, folded};
pub use pairing::{Call, Ending};
pub use pprof::pprof;
pub use tree::{Line, Moment, Profile, Unit};

use crate::arguments::Report;
use crate::recording::Recording;
use crate::writer::Event;
use crate::writer::Loss;
use crate::writer::LossKind;
use crate::writer::Writer;
use anyhow::Context;
use anyhow::Result;
use meaning::ProbeRole;
use meaning::Survey;
use pairing::CallStep;
use pairing::MAX_OPEN;
use pairing::Pairing;
use pairing::Partial;
use pairing::Position;
use pairing::UNTIMED;
use std::io;
use tracetap_abi::Role;
use tracetap_client::output::Out;
use tracetap_client::output::say;
use tracetap_core::model::text::counted;
use tracetap_format::value::Name;
use tracetap_format::value::Stored;
use tracetap_format::value::Value;
use tree::NodeId;

/// What has been seen of a recording.
#[derive(Default)]
struct Seen {
    survey: Survey,
    last: Option<u64>,
    has_calls: bool,
    given_up: u64,
}

pub struct Profiler {
    pairing: Pairing,
    samples: Option<Profile>,
    stacks: Profile,
    /// By the index of the probe, and of the recording.
    meanings: Vec<Option<ProbeRole>>,
    seen: Vec<Seen>,
    is_sampled: bool,
    has_untimed: bool,
    keeps_moments: bool,
}

/// The element at an index, which is made if need be.
pub fn slot<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    if index >= list.len() {
        list.resize_with(index + 1, T::default);
    }
    &mut list[index]
}

impl Profiler {
    pub fn new(report: &Report) -> Self {
        Self {
            pairing: Pairing::new(if report.running { Unit::Running } else { Unit::Wall }),
            samples: None,
            stacks: Profile::new(Unit::Events),
            meanings: Vec::new(),
            seen: Vec::new(),
            is_sampled: false,
            has_untimed: false,
            keeps_moments: false,
        }
    }

    /// Has the profiles say when each thing was added that is no timed call.
    pub fn keep_moments(&mut self) {
        (self.keeps_moments, self.stacks.moments, self.pairing.profile().moments) =
            (true, Some(Vec::new()), Some(Vec::new()));
    }

    /// Whether a call that is open at a recording's last event is timed up to that. If not, it may have ended unseen.
    pub fn times_open_calls(&self, recording: &Recording) -> bool {
        self.seen.get(recording.index).is_some_and(|Seen { survey, given_up, .. }| {
            recording.dropped <= *given_up && !survey.lacks_exceptions && !survey.lacks_exits(recording)
        })
    }

    /// Visits the calls that this event ends. False if the event is no part of any call that is visited.
    pub fn event(&mut self, event: &Event, mut visit: impl FnMut(&Call)) -> bool {
        let (recording, weight) = (event.recording.index, event.weight);
        let seen = slot(&mut self.seen, recording);
        if seen.last.replace(event.time).is_none() {
            self.pairing.start(recording, event.time);
        }
        let meaning = *slot(&mut self.meanings, event.probe.index).get_or_insert_with(|| {
            self.stacks.translate = self.stacks.translate.or(event.recording.spelling().translate);
            self.pairing.profile().translate = self.stacks.translate;
            seen.survey.meaning(event, self.pairing.profile())
        });
        let moment = |place, amount| Moment { recording, time: event.time, place, amount };
        let stack = event.fields().find_map(|(name, value)| match value.decode() {
            Stored::Name(Name::Stack, stack) if name == "stack" => Some(stack),
            _ => None,
        });
        match (meaning, stack) {
            (ProbeRole::Sample(period), _) => {
                let samples = self.samples.get_or_insert_with(|| {
                    let is_wall = event.probe.event.starts_with("wall-");
                    let mut samples =
                        Profile::new(if is_wall { Unit::WallSamples(period) } else { Unit::Samples(period) });
                    (samples.moments, samples.translate) =
                        (self.keeps_moments.then(Vec::new), self.stacks.translate);
                    samples
                });
                // Samples of another rate count for as much CPU as they stand for.
                let (Unit::Samples(first) | Unit::WallSamples(first)) = samples.unit else {
                    unreachable!("it was made so")
                };
                let amount = weight * period as f64 / first as f64;
                let node = samples.add_stack(stack.unwrap_or_default(), amount);
                samples.mark(moment(node.index(), amount));
            }
            (ProbeRole::Exit { .. } | ProbeRole::Alias, _) | (_, None) => {}
            (_, Some(stack)) => {
                let node = self.stacks.add_stack(stack, weight);
                self.stacks.mark(moment(node.index(), weight));
            }
        }
        let argument = |place: Option<usize>| { event.stored.arguments }.nth(place?);
        let number = |value: Option<Value>| value?.as_int()?.try_into().ok();
        let step = match meaning {
            ProbeRole::Entry { function, depth } => match argument(depth).map(|depth| number(Some(depth))) {
                Some(None) => (seen.given_up += 1, CallStep::GivenUp { function, weight }).1,
                level => CallStep::Entry { function, level: level.flatten(), weight },
            },
            ProbeRole::Exit { function, depth, raised, ending } => {
                let ending = if number(argument(raised)) == Some(1) { Ending::Raised } else { ending };
                CallStep::Exit { function, level: number(argument(depth)), ending }
            }
            ProbeRole::Count(function) => (self.has_untimed = true, CallStep::Count { function, weight }).1,
            ProbeRole::Scheduled(is_on) => CallStep::Scheduled(is_on),
            ProbeRole::Cleared => CallStep::Cleared,
            ProbeRole::Alias | ProbeRole::Sample(_) | ProbeRole::Other => return false,
        };
        let is_paired = matches!(meaning, ProbeRole::Entry { .. } | ProbeRole::Exit { .. });
        seen.has_calls |= is_paired;
        self.is_sampled |= weight != 1.0 && event.probe.role != Role::Instant;
        if let CallStep::Count { function, weight } = step {
            self.pairing.profile().mark(moment(function.index(), weight));
        }
        self.pairing.step(
            Position { recording, task: event.task.bytes(), time: event.time },
            step,
            &mut visit,
        );
        is_paired
    }

    pub fn loss(&mut self, recording: &Recording, loss: &Loss) {
        match loss.kind {
            LossKind::Gap { until } => self.pairing.lose(recording.index, until),
            LossKind::Dropped(_) => {}
        }
    }

    /// Visits the calls that are still open. Gives the profiles that are not empty, the most telling first.
    pub fn finish(&mut self, recordings: &[Recording], mut visit: impl FnMut(&Call)) -> Vec<Profile> {
        self.seen.resize_with(recordings.len(), Seen::default);
        let dropped = |index: usize| recordings[index].dropped.saturating_sub(self.seen[index].given_up);
        let ends: Vec<_> = recordings
            .iter()
            .map(|its| self.seen[its.index].last.filter(|_| self.times_open_calls(its)))
            .collect();
        let (mut calls, partial) = self.pairing.finish(|index| ends[index], &mut visit);
        if self.is_sampled || calls.is_empty() {
            calls = self.counts(&calls);
        } else {
            self.qualify(&mut calls, partial, recordings);
        }
        let stacks = std::mem::replace(&mut self.stacks, Profile::new(Unit::Events));
        let mut profiles: Vec<_> = self.samples.take().into_iter().chain([stacks]).collect();
        profiles.insert(if calls.unit.is_time() { 0 } else { profiles.len() }, calls);
        profiles.retain(|profile| !profile.is_empty());
        let dropped: u64 = (0..recordings.len()).map(dropped).sum();
        for profile in &mut profiles {
            if dropped > 0 {
                profile.note(format!(
                    "the tracer dropped {}, so its numbers may be off",
                    counted(dropped, "event")
                ));
            }
            if recordings.iter().any(|recording| !recording.flaws().is_empty()) {
                profile.note("part of the trace is missing".into());
            }
        }
        profiles
    }

    /// The numbers of calls alone, for when their times cannot be told apart.
    fn counts(&self, calls: &Profile) -> Profile {
        let mut counts = Profile::new(Unit::Calls);
        let mut places = vec![0; calls.functions().len()];
        for (function, place) in
            calls.functions().iter().zip(&mut places).filter(|(function, _)| function.calls > 0.0)
        {
            let id = counts.intern(&function.name, None);
            *place = id.index();
            let node = counts.child(NodeId::ROOT, id);
            counts.add(node, function.calls);
            *counts.function_mut(id) = function.clone();
        }
        let moved = |moment: &Moment| Moment { place: places[moment.place], ..*moment };
        counts.moments = calls.moments.as_ref().map(|all| all.iter().map(moved).collect());
        counts.note(String::from(match self.is_sampled {
            true => "the calls were sampled, so these are estimates, with no callers or self times; sampler stack=true adds callers",
            false => "no call was timed; for times, trace both the entries and the returns of functions",
        }));
        counts
    }

    /// Says what the times leave out.
    fn qualify(&self, calls: &mut Profile, partial: Partial, recordings: &[Recording]) {
        let Partial { unbegun, open, unseen, given_up, crowded } = partial;
        for (count, what) in [
            (open, "still open at the end, timed up to the last event".into()),
            (unbegun, "with no entry in the trace, left out".into()),
            (unseen, "with no end in the trace, timed only while known to be open".into()),
            (given_up, format!("whose return was given up, under {UNTIMED}")),
            (crowded, format!("past the limit of {MAX_OPEN} open at once, under {UNTIMED}")),
        ] {
            if count > 0 {
                calls.note(format!("{} {what}", counted(count, "call")));
            }
        }
        if self.has_untimed {
            calls.note("functions with only an entry or a return traced are counted, and timed as part of their callers".into());
        }
        let timed = || recordings.iter().zip(&self.seen).filter(|(_, seen)| seen.has_calls);
        if timed().any(|(_, seen)| seen.survey.lacks_exceptions) {
            calls.note("function-exception was not traced, so a call that raised has no end".into());
        }
        if unseen > 0 && timed().any(|(recording, seen)| seen.survey.lacks_exits(recording)) {
            calls.note(
                "with erlang:::process-exit, a call that is still open would be timed up to the last event"
                    .into(),
            );
        }
        if calls.unit == Unit::Running {
            for (Recording { name, .. }, _) in timed().filter(|(_, seen)| !seen.survey.has_scheduling()) {
                calls.note(format!(
                    "{name} lacks erlang:::process-scheduled or process-unscheduled, so its times include waiting"
                ));
            }
            if !timed().any(|(_, seen)| seen.survey.has_scheduling()) {
                calls.unit = Unit::Wall;
            }
        }
    }
}

/// Writes a profile in some format.
pub type Render = fn(&Profile, &mut Out) -> io::Result<()>;

/// The writer of a format that holds one profile.
pub struct Single(pub Profiler, pub Render);

impl Writer for Single {
    fn event(&mut self, _: &mut Out, event: &Event) -> Result<()> {
        self.0.event(event, |_| {});
        Ok(())
    }

    fn loss(&mut self, _: &mut Out, recording: &Recording, loss: &Loss) -> Result<()> {
        self.0.loss(recording, loss);
        Ok(())
    }

    fn finish(&mut self, out: &mut Out, recordings: &[Recording]) -> Result<()> {
        let mut profiles = self.0.finish(recordings, |_| {}).into_iter();
        let mut profile = profiles.next().context(
            "there are no calls or stacks to make a profile of; record entries and returns of functions, or 'profile-997 | file path=FILE'",
        )?;
        for other in profiles.filter(|other| other.unit != Unit::Calls) {
            profile.note(format!("left out: {}; --probes chooses what to show", other.unit.title()));
        }
        profile.notes.iter().for_each(say);
        Ok(self.1(&profile, out)?)
    }
}
