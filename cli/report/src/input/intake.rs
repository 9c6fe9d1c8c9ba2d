//! Takes in the sources' chunks, sorts them into recordings, and gives out their events by time.
//!
//! A chunk holds one thread's events in order, so the chunks that are held form a heap, by the time
//! of each one's next event.

use crate::filter::Filter;
use crate::recording::Part;
use crate::recording::Probe;
use crate::recording::Recording;
use crate::writer::Event;
use crate::writer::Loss;
use crate::writer::LossKind;
use crate::writer::Writer;
use anyhow::Result;
use anyhow::bail;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use tracetap_client::output::Out;
use tracetap_format::Header;
use tracetap_format::Schema;
use tracetap_format::event;
use tracetap_format::event::Events;
use tracetap_format::reader::Chunk;

/// When more bytes than this are held, events are given out without waiting for earlier ones.
const MAX_HELD: usize = 64 << 20;
/// Past this many probes, those whose schemas were lost all count as one.
const MAX_TOLD_APART: usize = 1 << 14;

/// What one file or one sender has given so far.
#[derive(Clone)]
pub struct Stream {
    name: std::rc::Rc<str>,
    /// Its recording and its part, once it has given anything.
    place: Option<(usize, u64)>,
    /// Something has been lost since its last events.
    is_broken: bool,
    /// Some of the present part's events have come, so that its header would now begin a copy of it.
    has_events: bool,
    /// It is in such a copy.
    pub is_repeating: bool,
}

impl Stream {
    /// A message begins, which has the header again.
    pub fn begin_message(&mut self) {
        self.has_events = false;
    }

    /// A copy with which its next chunk of events can be handed over later, out of turn.
    pub fn fork(&mut self) -> Self {
        self.has_events = true;
        Self { is_broken: std::mem::take(&mut self.is_broken), ..self.clone() }
    }
}

pub struct Intake {
    pub recordings: Vec<Recording>,
    pub filter: Filter,
    origin: Option<u64>,
    held: BinaryHeap<Reverse<QueuedChunk>>,
    held_bytes: usize,
    taken: u64,
    probes: usize,
    /// The time of the last event that was given out.
    now: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct QueuedChunk {
    /// The time of its next event, and what orders equal times.
    turn: (u64, u64),
    recording: usize,
    part: u64,
    contents: Contents,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Contents {
    Events {
        payload: Vec<u8>,
        done: usize,
    },
    Drops(u32),
    /// It lasts until this time since 1970.
    Gap(u64),
    Begin,
    End {
        continued: bool,
    },
}

impl QueuedChunk {
    fn bytes(&self) -> usize {
        let payload = if let Contents::Events { payload, .. } = &self.contents { payload.len() } else { 0 };
        2 * size_of::<Self>() + payload
    }
}

/// What tells one tracer from another.
pub fn tracer_of(header: &Header) -> (&str, u32, u64) {
    (&header.node, header.pid, header.start_wall_time)
}

/// What tells one traced program from another.
pub fn process_of(header: &Header) -> (&str, u32) {
    (&header.node, header.pid)
}

impl Intake {
    pub fn new(filter: Filter) -> Self {
        let (recordings, origin, held, held_bytes, taken, probes, now) = Default::default();
        Self { recordings, filter, origin, held, held_bytes, taken, probes, now }
    }

    /// The name is the user's word for it in every message.
    pub fn stream(&self, name: &str) -> Stream {
        Stream { name: name.into(), place: None, is_broken: false, has_events: false, is_repeating: false }
    }

    /// A header may come again; that of another part or tracer begins it.
    pub fn take(&mut self, stream: &mut Stream, chunk: Chunk) -> Result<()> {
        match chunk {
            Chunk::Header(header) => self.begin(stream, header)?,
            _ if stream.is_repeating => {}
            Chunk::Probes(schemas) => self.learn(stream, schemas),
            Chunk::Names(names) => {
                let (index, _) = self.place(stream);
                self.recordings[index].names.extend(names);
            }
            Chunk::Events { time, payload, .. } => {
                stream.has_events = true;
                self.begin_recording(stream, time);
                if std::mem::take(&mut stream.is_broken) {
                    self.lose(stream, time);
                }
                self.hold(stream, time, Contents::Events { payload, done: 0 });
            }
            Chunk::Drops { time, count, span } => {
                if let Some((from, to)) = span {
                    let until = self.wall_time(stream, to);
                    self.hold(stream, from, Contents::Gap(until));
                }
                self.hold(stream, time, Contents::Drops(count));
            }
            Chunk::End { time, end } => {
                if std::mem::take(&mut stream.is_broken) {
                    self.lose(stream, time);
                }
                self.hold(stream, time, Contents::End { continued: end.continued });
                self.part(stream).end = Some(end);
            }
            Chunk::Cut(_) if self.part(stream).end.is_none() => {}
            Chunk::Gap(bytes) | Chunk::Cut(bytes) => {
                self.part(stream).note_gap(bytes);
                stream.is_broken = true;
            }
        }
        Ok(())
    }

    /// Says that some of a stream's events are missing, just before this time since its attach.
    pub fn lose(&mut self, stream: &mut Stream, elapsed: u64) {
        self.hold(stream, elapsed, Contents::Gap(0));
    }

    /// A recording whose first part is missing begins with its first events.
    fn begin_recording(&mut self, stream: &mut Stream, elapsed: u64) {
        let (index, _) = self.place(stream);
        if !std::mem::replace(&mut self.recordings[index].has_begun, true) {
            self.hold(stream, elapsed, Contents::Begin);
        }
    }

    /// A time of this stream's, in nanoseconds since 1970.
    pub fn wall_time(&self, stream: &Stream, elapsed: u64) -> u64 {
        stream.place.map_or(elapsed, |(index, _)| self.recordings[index].wall_time(elapsed))
    }

    fn add_part(&mut self, stream: &mut Stream, known: Option<usize>, header: Header) -> (usize, u64) {
        let (index, number) = (known.unwrap_or(self.recordings.len()), header.part);
        if known.is_none() {
            self.recordings.push(Recording {
                index,
                name: stream.name.to_string(),
                header,
                ..Recording::default()
            });
            let first = process_of(&self.recordings[0].header);
            if first != process_of(&self.recordings[index].header) || self.recordings[0].has_peers {
                let has_other_nodes =
                    self.recordings.iter().any(|its| its.header.node != self.recordings[0].header.node);
                self.recordings
                    .iter_mut()
                    .for_each(|its| (its.has_peers, its.has_other_nodes) = (true, has_other_nodes));
            }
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
        let (schemas, is_first) = (std::mem::take(&mut header.probes), header.part == 0);
        let known = self.recordings.iter().position(|other| tracer_of(&other.header) == tracer_of(&header));
        match known.and_then(|index| Some((index, self.recordings[index].parts.get(&header.part)?))) {
            Some((index, _)) if stream.place == Some((index, header.part)) => {
                stream.is_repeating = stream.has_events;
                self.recordings[index].is_repeated |= stream.has_events;
            }
            Some((_, Part { name, .. })) => {
                bail!("{name} and {} are the same trace, whose events would be counted twice", stream.name)
            }
            None => {
                (stream.has_events, stream.is_repeating) = (false, false);
                self.add_part(stream, known, header);
            }
        }
        self.learn(stream, schemas);
        if is_first {
            self.begin_recording(stream, 0);
        }
        Ok(())
    }

    fn learn(&mut self, stream: &mut Stream, schemas: Vec<Schema>) {
        let (index, _) = self.place(stream);
        for schema in schemas {
            let Recording { places, probes, .. } = &self.recordings[index];
            if places.get(&schema.id).is_none_or(|place| probes[*place].is_unknown) {
                self.add_probe(index, schema.id, Probe::new(self.probes, schema));
            }
        }
    }

    /// Returns its place.
    fn add_probe(&mut self, index: usize, id: u32, probe: Probe) -> usize {
        let Recording { header, probes, places, .. } = &mut self.recordings[index];
        places.insert(id, probes.len());
        probes.push(Probe { is_selected: self.filter.selects(&probe, header), ..probe });
        self.probes += 1;
        probes.len() - 1
    }

    /// The place of a probe for an event whose own was lost.
    #[cold]
    fn stand_in(&mut self, index: usize, event: &event::Event) -> usize {
        let id = if self.probes < MAX_TOLD_APART { event.probe } else { u32::MAX };
        let known = self.recordings[index].places.get(&id).copied();
        known.unwrap_or_else(|| {
            self.add_probe(index, id, Probe::unknown(self.probes, id, event.arguments.count()))
        })
    }

    fn hold(&mut self, stream: &mut Stream, elapsed: u64, contents: Contents) {
        let (recording, part) = self.place(stream);
        // The end of a recording, which is read ahead of its events, comes after those of the same time.
        let rank = if let Contents::End { .. } = contents { u64::MAX } else { self.taken };
        let held = QueuedChunk { turn: (self.wall_time(stream, elapsed), rank), recording, part, contents };
        self.taken += 1;
        self.held_bytes += held.bytes();
        self.held.push(Reverse(held));
    }

    /// Whether nothing from this time on is wanted.
    pub fn is_past(&self, time: u64) -> bool {
        time >= self.filter.window.end
    }

    /// Gives the writer what is held from before the horizon; with none, everything.
    pub fn give(&mut self, horizon: Option<u64>, writer: &mut dyn Writer, out: &mut Out) -> Result<()> {
        while let Some(Reverse(mut held)) = self.held.pop() {
            let horizon = horizon.filter(|_| self.held_bytes <= MAX_HELD).map(|time| (time, 0));
            if horizon.is_some_and(|horizon| held.turn >= horizon) {
                self.held.push(Reverse(held));
                break;
            }
            let next = self.held.peek().map(|Reverse(next)| next.turn);
            let until = next.into_iter().chain(horizon).min().unwrap_or((u64::MAX, u64::MAX));
            if self.give_events(&mut held, until, writer, out)? {
                self.held.push(Reverse(held));
            } else {
                self.held_bytes -= held.bytes();
                self.give_news(&held, writer, out)?;
            }
        }
        Ok(())
    }

    /// Returns whether it has more events, for a later turn.
    fn give_events(
        &mut self,
        held: &mut QueuedChunk,
        until: (u64, u64),
        writer: &mut dyn Writer,
        out: &mut Out,
    ) -> Result<bool> {
        let Contents::Events { payload, done } = &mut held.contents else { return Ok(false) };
        let (mut events, mut count, mut has_more) = (Events(&payload[*done..]), 0, false);
        while !has_more && let Some(stored) = events.next() {
            let place = self.recordings[held.recording].places.get(&stored.probe).copied();
            let place = place.unwrap_or_else(|| self.stand_in(held.recording, &stored));
            let recording = &mut self.recordings[held.recording];
            let time = recording.wall_time(stored.time);
            recording.events += 1;
            recording.unnamed += u64::from(recording.probes[place].is_unknown);
            // A host hands over its samples a moment after it has taken them, so they are never quite in order.
            recording.late += u64::from(time < self.now && recording.probes[place].provider != "profile");
            (self.now, count) = (self.now.max(time), count + 1);
            let event = Event::new(recording, &recording.probes[place], stored);
            if self.filter.admits(&event) {
                writer.event(out, &event)?;
            }
            if let Some(next) = event::time_of(events.0) {
                held.turn.0 = recording.wall_time(next);
                has_more = held.turn > until;
            }
        }
        self.recordings[held.recording].parts.entry(held.part).or_default().events += count;
        *done = payload.len() - events.0.len();
        Ok(has_more)
    }

    /// Gives what is no event. Under `--from` and `--to`, a recording begins and ends within them.
    fn give_news(&mut self, held: &QueuedChunk, writer: &mut dyn Writer, out: &mut Out) -> Result<()> {
        if held.contents == Contents::Begin && self.recordings[held.recording].has_header() {
            let start = self.recordings[held.recording].header.start_wall_time;
            self.filter.count_from(*self.origin.get_or_insert(start));
        }
        let (recording, window) = (&mut self.recordings[held.recording], &self.filter.window);
        let time = held.turn.0.max(self.now);
        let within = time.min(window.end).max(window.start);
        let kind = match &held.contents {
            Contents::Begin => {
                recording.origin = self.origin.unwrap_or(0);
                return writer.begin(out, recording, within);
            }
            Contents::End { continued: false } => return writer.end(out, recording, within),
            Contents::End { .. } => match recording.parts.range(held.part..).nth(1) {
                Some((next, _)) if *next > held.part + 1 => LossKind::Gap { until: time },
                _ => return Ok(()),
            },
            Contents::Gap(until) => LossKind::Gap { until: time.max(*until) },
            Contents::Drops(count) => {
                recording.dropped += u64::from(*count);
                LossKind::Dropped((*count).into())
            }
            Contents::Events { payload, done } if *done < payload.len() => {
                recording.unreadable += 1;
                LossKind::Gap { until: time }
            }
            Contents::Events { .. } => return Ok(()),
        };
        writer.loss(out, recording, &Loss { time, kind })
    }
}
