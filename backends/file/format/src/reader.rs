//! Reads trace files. Opening one checks each chunk and notes where it is; the events of any number
//! are then merged by time, holding only the chunks that overlap.

use crate::chunk::{self, HEAD, Head, Kind};
use crate::event::{self, Event};
use crate::{End, Header, SIGNATURE, Schema, VERSION};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// One trace file.
pub struct Trace {
    file: File,
    pub header: Header,
    pub probes: HashMap<u32, Schema>,
    /// The events in its whole chunks.
    pub events: u64,
    /// Each record of drops: its time, and how many.
    pub drops: Vec<(u64, u64)>,
    /// `None` if the file was never closed.
    pub end: Option<End>,
    /// The stretches of bytes that hold no whole chunk.
    pub gaps: Vec<std::ops::Range<u64>>,
    pub size: u64,
    chunks: Vec<(u64, Head)>,
}

fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why.into())
}

impl Trace {
    pub fn open(path: &Path) -> io::Result<Self> {
        if !std::fs::metadata(path)?.is_file() {
            return Err(invalid("it is not a regular file"));
        }
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let mut start = [0; SIGNATURE.len() + 1];
        match file.read_exact_at(&mut start, 0).map(|()| start.split_at(SIGNATURE.len())) {
            Ok((SIGNATURE, [1..=VERSION])) => {}
            Ok((SIGNATURE, [version])) => {
                return Err(invalid(format!(
                    "its format is version {version}, and this tracetap reads up to {VERSION}"
                )));
            }
            _ if size == 0 => return Err(invalid("it is empty")),
            _ => return Err(invalid("it is not a tracetap trace")),
        }
        let mut trace = Self {
            file,
            header: Header::default(),
            probes: HashMap::new(),
            events: 0,
            drops: Vec::new(),
            end: None,
            gaps: Vec::new(),
            size,
            chunks: Vec::new(),
        };
        trace.survey(start.len() as u64)?;
        Ok(trace)
    }

    fn survey(&mut self, mut offset: u64) -> io::Result<()> {
        while offset < self.size {
            if let Some((head, payload)) = self.chunk_at(offset)?
                && self.note(offset, head, payload).is_some()
            {
                offset += (HEAD + head.length) as u64;
                continue;
            }
            let next = self.next_start(offset + 1)?;
            match self.gaps.last_mut() {
                Some(gap) if gap.end == offset => gap.end = next,
                _ => self.gaps.push(offset..next),
            }
            offset = next;
        }
        Ok(())
    }

    /// The chunk at this offset, if a whole one is there.
    fn chunk_at(&self, offset: u64) -> io::Result<Option<(Head, Vec<u8>)>> {
        let (mut head, Some(room)) = ([0; HEAD], (self.size - offset).checked_sub(HEAD as u64)) else {
            return Ok(None);
        };
        self.file.read_exact_at(&mut head, offset)?;
        let Some(head) = Head::parse(head).filter(|head| head.length as u64 <= room) else { return Ok(None) };
        let mut payload = vec![0; head.length];
        self.file.read_exact_at(&mut payload, offset + HEAD as u64)?;
        Ok(head.vouches_for(&payload).then_some((head, payload)))
    }

    /// The next offset at which a chunk might start, or else the file's end.
    fn next_start(&self, mut offset: u64) -> io::Result<u64> {
        let mut window = [0; 4096];
        while offset + (HEAD as u64) <= self.size {
            let window = &mut window[..(self.size - offset).min(4096) as usize];
            self.file.read_exact_at(window, offset)?;
            if let Some(place) = memchr::memmem::find(window, chunk::START) {
                return Ok(offset + place as u64);
            }
            offset += window.len() as u64 - 1;
        }
        Ok(self.size)
    }

    fn note(&mut self, offset: u64, head: Head, payload: Vec<u8>) -> Option<()> {
        let mut probes = Vec::new();
        match head.kind {
            Some(Kind::Header) => {
                self.header = rmp_serde::from_slice(&head.unpack(payload)?).ok()?;
                probes = std::mem::take(&mut self.header.probes);
            }
            Some(Kind::Probes) => probes = rmp_serde::from_slice(&head.unpack(payload)?).ok()?,
            Some(Kind::Events) => {
                self.events += u64::from(head.count);
                self.chunks.push((offset, head));
            }
            Some(Kind::Drops) => self.drops.push((head.time, head.count.into())),
            Some(Kind::End) => self.end = Some(rmp_serde::from_slice(&head.unpack(payload)?).ok()?),
            None => {}
        }
        self.probes.extend(probes.into_iter().map(|schema| (schema.id, schema)));
        Some(())
    }

    fn wall_time(&self, time: u64) -> u64 {
        self.header.start_wall_time.saturating_add(time)
    }
}

/// A chunk whose events are being merged: the next one's wall time, and what orders equal times.
type Turn = Reverse<(u64, usize, u64)>;

/// Visits the events of these traces in the order of their times, each with its trace's place.
pub fn merge(traces: &[Trace], mut visit: impl FnMut(usize, Event) -> io::Result<()>) -> io::Result<()> {
    let first = |(index, trace): (usize, &Trace)| {
        trace
            .chunks
            .iter()
            .map(|(offset, head)| Reverse((trace.wall_time(head.time), index, *offset)))
            .collect::<Vec<_>>()
    };
    let mut turns: BinaryHeap<Turn> = traces.iter().enumerate().flat_map(first).collect();
    let mut open: HashMap<(usize, u64), (Vec<u8>, usize)> = HashMap::new();
    while let Some(Reverse((_, index, offset))) = turns.pop() {
        let trace = &traces[index];
        let unreadable = || invalid(format!("the chunk at byte {offset} cannot be read"));
        let (payload, done) = match open.remove(&(index, offset)) {
            Some(chunk) => chunk,
            None => (
                trace
                    .chunk_at(offset)?
                    .and_then(|(head, payload)| head.unpack(payload))
                    .ok_or_else(unreadable)?,
                0,
            ),
        };
        let mut rest = &payload[done..];
        while !rest.is_empty() {
            let turn =
                Reverse((trace.wall_time(event::time_of(rest).ok_or_else(unreadable)?), index, offset));
            if turns.peek().is_some_and(|next| *next > turn) {
                turns.push(turn);
                break;
            }
            visit(index, Event::read(&mut rest).ok_or_else(unreadable)?)?;
        }
        if !rest.is_empty() {
            let done = payload.len() - rest.len();
            open.insert((index, offset), (payload, done));
        }
    }
    Ok(())
}
