//! Takes in the sources' chunks, sorts them into recordings, and gives out their events by time.
//!
//! A chunk holds one thread's events in order, so the chunks that are held form a heap, by the time
//! of each one's next event.

use super::recording::{Part, Probe, Recording};
use super::{Event, Loss, LossKind, Writer};
use crate::output::Out;
use anyhow::{Result, bail};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use tracetap_format::event::{self, Events};
use tracetap_format::reader::Chunk;
use tracetap_format::{Header, Schema};

/// When more bytes than this are held, events are given out without waiting for earlier ones.
const MOST_HELD: usize = 64 << 20;

/// What one file or one sender has given so far.
#[derive(Clone)]
pub struct Stream {
    name: std::rc::Rc<str>,
    /// Its recording and its part, once it has given anything.
    place: Option<(usize, u64)>,
}

#[derive(Default)]
pub struct Intake {
    pub recordings: Vec<Recording>,
    held: BinaryHeap<Reverse<Held>>,
    held_bytes: usize,
    taken: u64,
    probes: usize,
    newest: u64,
    /// The time of the last event that was given out.
    now: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Held {
    /// The time of its next event, and what orders equal times.
    turn: (u64, u64),
    recording: usize,
    part: u64,
    contents: Contents,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Contents {
    Events { payload: Vec<u8>, done: usize },
    Drops(u32),
    Gap,
}

impl Held {
    fn bytes(&self) -> usize {
        let payload = if let Contents::Events { payload, .. } = &self.contents { payload.len() } else { 0 };
        2 * size_of::<Self>() + payload
    }
}

/// What tells one tracer from another.
pub fn tracer_of(header: &Header) -> (&str, u32, u64) {
    (&header.node, header.pid, header.start_wall_time)
}

impl Intake {
    /// The name is the user's word for it in every message.
    pub fn stream(&self, name: &str) -> Stream {
        Stream { name: name.into(), place: None }
    }

    /// The latest time at which a chunk that has been taken begins, in nanoseconds since 1970.
    #[allow(dead_code)]
    pub fn newest(&self) -> u64 {
        self.newest
    }

    /// A header may come again; that of another part or tracer begins it.
    pub fn take(&mut self, stream: &mut Stream, chunk: Chunk) -> Result<()> {
        match chunk {
            Chunk::Header(header) => self.begin(stream, header)?,
            Chunk::Probes(schemas) => self.learn(stream, schemas),
            Chunk::Events { time, payload, .. } => {
                self.hold(stream, Some(time), Contents::Events { payload, done: 0 });
            }
            Chunk::Drops { time, count } => self.hold(stream, Some(time), Contents::Drops(count)),
            Chunk::End { end, .. } => self.part(stream).end = Some(end),
            Chunk::Cut(_) if self.part(stream).end.is_none() => {}
            Chunk::Gap(bytes) | Chunk::Cut(bytes) => {
                self.part(stream).note_gap(bytes);
                self.hold(stream, None, Contents::Gap);
            }
        }
        Ok(())
    }

    /// A time of this stream's, in nanoseconds since 1970.
    pub fn wall_time(&self, stream: &Stream, elapsed: u64) -> u64 {
        stream.place.map_or(elapsed, |(index, _)| self.recordings[index].wall_time(elapsed))
    }

    fn add_part(&mut self, stream: &mut Stream, known: Option<usize>, header: Header) -> (usize, u64) {
        let (index, number) = (known.unwrap_or(self.recordings.len()), header.part);
        if known.is_none() {
            self.recordings.push(Recording::new(index, stream.name.to_string(), header));
        }
        let part = Part { name: stream.name.to_string(), ..Part::default() };
        self.recordings[index].parts.insert(number, part);
        *stream.place.insert((index, number))
    }

    /// A stream that starts with no header is a recording of its own.
    pub fn place(&mut self, stream: &mut Stream) -> (usize, u64) {
        stream.place.unwrap_or_else(|| self.add_part(stream, None, Header::default()))
    }

    fn part(&mut self, stream: &mut Stream) -> &mut Part {
        let (index, number) = self.place(stream);
        self.recordings[index].parts.entry(number).or_default()
    }

    fn begin(&mut self, stream: &mut Stream, mut header: Header) -> Result<()> {
        let schemas = std::mem::take(&mut header.probes);
        let known = self.recordings.iter().position(|other| tracer_of(&other.header) == tracer_of(&header));
        match known.and_then(|index| Some((index, self.recordings[index].parts.get(&header.part)?))) {
            Some((index, _)) if stream.place == Some((index, header.part)) => {}
            Some((_, Part { name, .. })) => {
                bail!("{name} and {} are the same trace, whose events would be counted twice", stream.name)
            }
            None => _ = self.add_part(stream, known, header),
        }
        self.learn(stream, schemas);
        Ok(())
    }

    fn learn(&mut self, stream: &mut Stream, schemas: Vec<Schema>) {
        let (index, _) = self.place(stream);
        let probes = &mut self.recordings[index].probes;
        for schema in schemas {
            if probes.get(&schema.id).is_none_or(|probe| probe.is_unknown) {
                probes.insert(schema.id, Probe::new(self.probes, schema));
                self.probes += 1;
            }
        }
    }

    fn hold(&mut self, stream: &mut Stream, elapsed: Option<u64>, contents: Contents) {
        let (recording, part) = self.place(stream);
        let time = elapsed.map_or(self.newest, |elapsed| self.recordings[recording].wall_time(elapsed));
        let held = Held { turn: (time, self.taken), recording, part, contents };
        (self.newest, self.taken) = (self.newest.max(time), self.taken + 1);
        self.held_bytes += held.bytes();
        self.held.push(Reverse(held));
    }

    /// Gives the writer what is held from before the horizon; with none, everything.
    pub fn give(&mut self, horizon: Option<u64>, writer: &mut dyn Writer, out: &mut Out) -> Result<()> {
        while let Some(Reverse(mut held)) = self.held.pop() {
            let horizon = horizon.filter(|_| self.held_bytes <= MOST_HELD).map(|time| (time, 0));
            if horizon.is_some_and(|horizon| held.turn >= horizon) {
                self.held.push(Reverse(held));
                break;
            }
            let next = self.held.peek().map(|Reverse(next)| next.turn);
            let until = next.into_iter().chain(horizon).min().unwrap_or((u64::MAX, u64::MAX));
            if self.give_from(&mut held, until, writer, out)? {
                self.held_bytes -= held.bytes();
            } else {
                self.held.push(Reverse(held));
            }
        }
        Ok(())
    }

    /// Returns whether it has no more to give.
    fn give_from(
        &mut self,
        held: &mut Held,
        until: (u64, u64),
        writer: &mut dyn Writer,
        out: &mut Out,
    ) -> Result<bool> {
        let recording = &mut self.recordings[held.recording];
        let kind = match &mut held.contents {
            Contents::Gap => LossKind::Gap,
            Contents::Drops(count) => {
                recording.dropped += u64::from(*count);
                LossKind::Dropped((*count).into())
            }
            Contents::Events { payload, done } => {
                let (mut events, before) = (Events(&payload[*done..]), recording.events);
                let mut is_waiting = false;
                while !is_waiting && let Some(stored) = events.next() {
                    let probe = match recording.probes.get(&stored.probe) {
                        Some(probe) => probe,
                        None => {
                            let unknown = Probe::unknown(self.probes, stored.probe, stored.arguments.count());
                            self.probes += 1;
                            recording.probes.insert(stored.probe, unknown);
                            &recording.probes[&stored.probe]
                        }
                    };
                    let event = Event::new(recording, probe, stored);
                    writer.event(out, &event)?;
                    let (time, is_unknown) = (event.time, probe.is_unknown);
                    recording.events += 1;
                    recording.unnamed += u64::from(is_unknown);
                    recording.late += u64::from(time < self.now);
                    self.now = self.now.max(time);
                    if let Some(next) = event::time_of(events.0) {
                        held.turn.0 = recording.wall_time(next);
                        is_waiting = held.turn > until;
                    }
                }
                recording.parts.entry(held.part).or_default().events += recording.events - before;
                *done = payload.len() - events.0.len();
                if is_waiting || events.0.is_empty() {
                    return Ok(!is_waiting);
                }
                recording.unreadable += 1;
                LossKind::Gap
            }
        };
        writer.loss(out, recording, &Loss { time: held.turn.0.max(self.now), kind })?;
        Ok(true)
    }
}
