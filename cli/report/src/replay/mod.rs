//! `report -t`, `-n` and `-s`: runs tracers over recorded events, by the core that runs them live.
//!
//! Each recorded program is a [`Target`] with its own instances of the backends, and their results are
//! merged and shown as those of live targets are. Time is the recording's: before each event, the
//! timers that were due by then are fired.

mod host;
mod lend;
mod probes;
mod target;

use crate::input::intake::process_of;
use crate::recording::Recording;
use crate::writer::Event;
use crate::writer::Loss;
use crate::writer::LossKind;
use crate::writer::Writer;
use anyhow::Result;
use lend::RecordedValues;
use lend::Unrecorded;
use probes::Probes;
use std::collections::HashMap;
use std::collections::HashSet;
use std::ffi::CStr;
use std::ffi::CString;
use target::Target;
use tracetap_client::Tracer;
use tracetap_client::flags::Trace;
use tracetap_client::output::Out;
use tracetap_client::output::say;
use tracetap_client::request;
use tracetap_client::show::Style;
use tracetap_core::Stopped;
use tracetap_core::host::{ReplayThread, origins};
use tracetap_core::model::description::Description;
use tracetap_core::model::description::Field;
use tracetap_core::model::pipeline::Pipeline;
use tracetap_core::model::summary;
use tracetap_core::model::text::counted;
use tracetap_format::request::RequestFields;

/// Tracers are read this often, in recorded time, and whenever they have something to say.
const READING_PERIOD: u64 = 250_000_000;

pub struct Replayer {
    tracers: Vec<Tracer>,
    labels: Vec<String>,
    json: bool,
    /// Those that have begun, and not ended.
    targets: Vec<Target>,
    joined: usize,
    has_peers: bool,
    probes: Probes,
    /// The first is the keepers'; the others serve each target's threads in the order of their coming.
    seats: Vec<ReplayThread>,
    names: HashMap<String, &'static CStr>,
    fields: Vec<&'static CStr>,
    /// Times since 1970: the latest so far, and the next at which something is due.
    now: u64,
    next_timer: u64,
    next_reading: u64,
    /// Why every tracer is to stop.
    stopping: Option<Stopped>,
    lacks: HashSet<(usize, Unrecorded)>,
    /// The events that came after their program's end.
    strays: u64,
}

/// Whether every probe that `wanted` matches is sure to be one that `recorded` matches.
fn covers(recorded: &Description, wanted: &Description) -> bool {
    let covers = |recorded: &Field, wanted: &Field| match (recorded, wanted) {
        (Field::Any, _) => true,
        (Field::Glob(recorded), Field::Glob(wanted)) => recorded == wanted,
        // A function's name covers each of its arities.
        (_, Field::Literal(name)) => {
            [name, name.split('/').next().unwrap_or(name)].iter().any(|name| recorded.matches(name))
        }
        _ => false,
    };
    covers(&recorded.module, &wanted.module)
        && covers(&recorded.function, &wanted.function)
        && covers(&recorded.name, &wanted.name)
}

/// If the event is a call to another node: what that node would have been told of it.
fn note_of(event: &Event) -> Option<origins::Note> {
    (event.probe.name == "tracetap:::request-hop" && event.get("way")?.as_text()? == "remote")
        .then_some(())?;
    let fields = RequestFields::read(event.fields())?;
    let origin =
        fields.origin(event.recording.header.pid.into()).or_else(|| origins::find(fields.request))?;
    Some((event.get("id")?.as_int()?.try_into().ok()?, origin))
}

impl Replayer {
    pub fn new(trace: &Trace) -> Result<Self> {
        host::install();
        let (labels, requests) = request::requests(trace)?.into_iter().unzip();
        let (targets, joined, has_peers, probes, names, fields, stopping, lacks) = Default::default();
        Ok(Self {
            tracers: Tracer::all(requests, trace.writing.json)?,
            labels,
            json: trace.writing.json,
            targets,
            joined,
            has_peers,
            probes,
            seats: vec![ReplayThread::make()],
            names,
            fields,
            now: 0,
            next_timer: u64::MAX,
            next_reading: 0,
            stopping,
            lacks,
            strays: 0,
        })
    }

    /// The exit status that the tracers ask for.
    pub fn status(&self) -> u8 {
        self.tracers.iter().map(Tracer::status).find(|status| *status != 0).unwrap_or(0)
    }

    fn target_of(&self, recording: &Recording) -> Option<usize> {
        self.targets.iter().position(|target| process_of(&target.header) == process_of(&recording.header))
    }

    /// Reads one tracer of one target and shows what it says. One that has stopped, or is to, is finished.
    fn read(&mut self, out: &mut Out, place: usize, number: usize, stop: Option<Stopped>) -> Result<()> {
        let target = &mut self.targets[place];
        let (time, slot) = (target.clock(self.now), &mut target.tracers[number]);
        let Some(replay) = slot else { return Ok(()) };
        let batches = match replay.live().stopped().or(stop) {
            Some(why) => slot.take().map(|replay| replay.finish(time, why)).unwrap_or_default(),
            None => vec![replay.read(time)],
        };
        let tracer = &mut self.tracers[number];
        let style = Style { number: number + 1, json: self.json, names_nodes: self.has_peers };
        for batch in batches {
            if let Some(exit @ Stopped::Exit(_)) = batch.stopped() {
                self.stopping.get_or_insert(exit.clone());
            }
            for output in tracer.absorb(target.number, batch) {
                style.output(tracer, &output, out)?;
            }
        }
        Ok(())
    }

    fn read_all(&mut self, out: &mut Out, stop: Option<Stopped>) -> Result<()> {
        for place in 0..self.targets.len() {
            (0..self.tracers.len()).try_for_each(|number| self.read(out, place, number, stop.clone()))?;
        }
        Ok(())
    }

    /// Reads those of a target's tracers that ask for it. As live, one's `exit` stops them all.
    fn poll_tracers(&mut self, out: &mut Out, place: usize) -> Result<()> {
        for number in 0..self.tracers.len() {
            if self.targets[place].tracers[number].as_ref().is_some_and(|replay| replay.wants_reading()) {
                self.read(out, place, number, None)?;
            }
        }
        if self.stopping.is_some() { self.read_all(out, self.stopping.clone()) } else { Ok(()) }
    }

    /// Does all that is due by this time.
    fn advance(&mut self, out: &mut Out, time: u64) -> Result<()> {
        while self.next_timer <= time {
            let timers =
                self.targets.iter().enumerate().flat_map(|(place, target)| {
                    target.timers().map(move |(due, number)| (due, place, number))
                });
            let Some((due, place, number)) = timers.min() else {
                self.next_timer = u64::MAX;
                break;
            };
            self.next_timer = due;
            if due <= time {
                self.now = self.now.max(due);
                // What a tick says of the tables is said of every target's.
                for other in (0..self.targets.len()).filter(|other| *other != place) {
                    self.read(out, other, number, None)?;
                }
                self.targets[place].tracers[number].iter_mut().for_each(|replay| replay.fire_timer());
                self.poll_tracers(out, place)?;
            }
        }
        self.now = self.now.max(time);
        if self.next_reading <= time {
            self.next_reading = time.saturating_add(READING_PERIOD);
            self.targets.iter_mut().for_each(|target| target.sweep(time));
            self.read_all(out, None)?;
        }
        Ok(())
    }

    /// Warns of each description that asks for more than the recording's tracer did.
    fn check_cover(&self, place: usize, recording: &Recording) {
        let recorded = Pipeline::parse(&recording.header.pipeline).unwrap_or_default().probes;
        let names = recorded.iter().map(Description::to_string).collect::<Vec<_>>().join(", ");
        for replay in self.targets[place].tracers.iter().flatten().filter(|_| !recorded.is_empty()) {
            for wanted in replay.live().descriptions() {
                let is_there =
                    || recording.probes.iter().any(|probe| probe.matches(wanted, &recording.header));
                let is_timer = wanted.name.literal().is_some_and(|name| name.starts_with("profile-"));
                if !recorded.iter().any(|recorded| covers(recorded, wanted)) && (is_timer || is_there()) {
                    replay
                        .live()
                        .warn(&format!("'{wanted}' gets only what was recorded, which is '{names}'"));
                }
            }
        }
    }
}

impl Writer for Replayer {
    fn begin(&mut self, out: &mut Out, recording: &Recording, time: u64) -> Result<()> {
        self.advance(out, time)?;
        self.has_peers = recording.has_peers;
        self.probes.introduce_all(recording);
        if self.stopping.is_some() {
            return Ok(());
        }
        let place = self.target_of(recording).unwrap_or(self.targets.len());
        if place == self.targets.len() {
            self.seats[0].take(recording.header.pid.max(1));
            self.targets.push(Target::attach(
                self.joined,
                recording,
                time,
                &mut self.tracers,
                self.seats[0],
            )?);
            (self.joined, self.next_timer) = (self.joined + 1, 0);
        }
        self.targets[place].add(recording);
        self.check_cover(place, recording);
        self.poll_tracers(out, place)
    }

    fn event(&mut self, out: &mut Out, event: &Event) -> Result<()> {
        self.advance(out, event.time)?;
        note_of(event).into_iter().for_each(|note| origins::learn([note]));
        let Some(place) = self.target_of(event.recording) else {
            self.strays += u64::from(self.stopping.is_none());
            return Ok(());
        };
        let Some(mapped) = self.probes.of(event.recording, event.probe) else { return Ok(()) };
        let (target, task) = (&mut self.targets[place], lend::number_of(event.task));
        target.check_is_new(event)?;
        let seat = 1 + target.seat_of(event);
        self.seats.resize_with(self.seats.len().max(seat + 1), ReplayThread::make);
        self.seats[seat].take(event.thread);
        self.fields.clear();
        for (name, _) in event.fields() {
            let known = self.names.get(name).copied();
            self.fields.push(known.unwrap_or_else(|| {
                let leaked = Box::leak(CString::new(name).unwrap_or_default().into_boxed_c_str());
                self.names.entry(name.into()).or_insert(leaked)
            }));
        }
        let (level, is_alias) = (target.level(event, &mapped, task), mapped.is_alias);
        let lent = RecordedValues { event, task, level, is_alias, fields: &self.fields, lacks: 0.into() };
        for (number, replay) in target.tracers.iter().enumerate() {
            let Some(replay) = replay else { continue };
            mapped.stand_in.into_iter().chain([mapped.probe]).for_each(|probe| replay.fire(probe, &lent));
            for lack in lent.take_lacks().filter(|lack| self.lacks.insert((number, *lack))) {
                replay.live().warn(&lack.warning(&event.probe.name));
            }
        }
        if event.probe.event == "process-exit" {
            target.note_end(task);
        }
        self.poll_tracers(out, place)
    }

    fn loss(&mut self, _: &mut Out, recording: &Recording, loss: &Loss) -> Result<()> {
        if let (Some(place), LossKind::Dropped(count)) = (self.target_of(recording), loss.kind) {
            let tracers = self.targets[place].tracers.iter().flatten();
            tracers.for_each(|replay| replay.live().miss(summary::Loss::Recording, count));
        }
        Ok(())
    }

    fn end(&mut self, out: &mut Out, recording: &Recording, time: u64) -> Result<()> {
        self.advance(out, time)?;
        self.probes.introduce_all(recording);
        let Some(place) = self.target_of(recording) else { return Ok(()) };
        self.targets[place].recordings -= 1;
        if self.targets[place].recordings == 0 {
            (0..2).for_each(|_| self.targets[place].sweep(time));
            (0..self.tracers.len())
                .try_for_each(|number| self.read(out, place, number, Some(Stopped::Detached)))?;
            self.targets.remove(place);
        }
        Ok(())
    }

    fn pause(&mut self, out: &mut Out, time: u64) -> Result<()> {
        self.advance(out, time)
    }

    fn is_done(&self) -> bool {
        let has_stopped = |target: &Target| target.tracers.iter().all(Option::is_none);
        self.stopping.is_some() || !self.has_peers && self.targets.first().is_some_and(has_stopped)
    }

    fn finish(&mut self, out: &mut Out, recordings: &[Recording]) -> Result<()> {
        recordings.iter().for_each(|recording| self.probes.introduce_all(recording));
        self.read_all(out, Some(Stopped::Detached))?;
        if self.strays > 0 {
            say(format_args!(
                "{} came after the end of their trace, and no tracer saw them",
                counted(self.strays, "event")
            ));
        }
        for (number, (tracer, label)) in (1..).zip(self.tracers.iter_mut().zip(&self.labels)) {
            let style = Style { number, json: self.json, names_nodes: false };
            style.conclude(tracer, (self.labels.len() > 1).then_some(label.as_str()), out)?;
            if !tracer.results.summary().unmatched.is_empty() {
                say(tracer.about("a replay has only the probes that were recorded"));
            }
        }
        Ok(())
    }
}
