//! Perfetto's trace format: a sequence of `TracePacket`s, with track descriptors and track events.
//!
//! How far each clock is out is known only at the end. So the events wait in a temporary file, and
//! get their times as they are copied out. Perfetto sorts them.

use crate::recording::Recording;
use crate::timeline::Finished;
use crate::timeline::Kind;
use crate::timeline::Role;
use crate::timeline::Sink;
use crate::timeline::Slice;
use crate::timeline::Track;
use anyhow::Context;
use anyhow::Result;
use foldhash::HashSet;
use prost::Message;
use std::io::BufRead;
use std::io::BufReader;
use std::io::BufWriter;
use std::io::Read;
use std::io::Seek;
use std::io::Write;
use tempfile::SpooledTempFile;
use tracetap_client::output::Out;

const NO_ROOM: &str = "cannot keep the events in a temporary file; set TMPDIR to a folder that has room";

// The messages have only the fields that are used, by their names and numbers in `perfetto_trace.proto`.

#[derive(Message)]
struct TracePacket {
    #[prost(uint64, optional, tag = "8")]
    timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    trusted_packet_sequence_id: u32,
    /// A [`TrackEvent`].
    #[prost(bytes, tag = "11")]
    track_event: Vec<u8>,
    #[prost(message, tag = "60")]
    track_descriptor: Option<TrackDescriptor>,
}

#[derive(Message)]
struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    uuid: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(uint64, tag = "5")]
    parent_uuid: u64,
    #[prost(int32, tag = "11")]
    child_ordering: i32,
    #[prost(int32, tag = "12")]
    sibling_order_rank: i32,
}

#[derive(Message)]
struct TrackEvent {
    #[prost(message, repeated, tag = "4")]
    debug_annotations: Vec<DebugAnnotation>,
    #[prost(int32, tag = "9")]
    r#type: i32,
    #[prost(uint64, tag = "11")]
    track_uuid: u64,
    #[prost(string, tag = "22")]
    categories: String,
    #[prost(string, tag = "23")]
    name: String,
    #[prost(fixed64, optional, tag = "47")]
    flow_ids: Option<u64>,
    #[prost(fixed64, optional, tag = "48")]
    terminating_flow_ids: Option<u64>,
}

#[derive(Message)]
struct DebugAnnotation {
    #[prost(int64, optional, tag = "4")]
    int_value: Option<i64>,
    #[prost(string, optional, tag = "6")]
    string_value: Option<String>,
    #[prost(string, tag = "10")]
    name: String,
}

/// The key of the field `packet` of `Trace`.
const PACKET: u8 = 1 << 3 | 2;
const EXPLICIT: i32 = 3;
const SLICE_BEGIN: i32 = 1;
const SLICE_END: i32 = 2;
const INSTANT: i32 = 3;

/// Slices must nest, so a task has a track for each sort that does. This follows the track's name.
const LANES: [&str; 4] = [" (state)", "", " (loads)", " (requests)"];
const MAIN_LANE: u64 = 1;

pub struct Perfetto {
    /// For each event its group, time and length, and then its bytes.
    events: BufWriter<SpooledTempFile>,
    /// The other lanes that are used, of the tracks that are not yet described.
    lanes: HashSet<u64>,
    arrows: u64,
    bytes: Vec<u8>,
}

fn uuid(track: u32, lane: u64) -> u64 {
    u64::from(track) * 8 + lane + 1
}

fn group_uuid(group: usize) -> u64 {
    (group as u64 + 1) * 8
}

fn annotation((name, value): (&str, &str)) -> DebugAnnotation {
    let int_value = value.parse().ok().filter(|number: &i64| number.to_string() == value);
    DebugAnnotation { name: name.into(), int_value, string_value: int_value.is_none().then(|| value.into()) }
}

/// `bytes` is room to work in.
fn write(out: &mut Out, packet: &mut TracePacket, bytes: &mut Vec<u8>) -> Result<()> {
    packet.trusted_packet_sequence_id = 1;
    bytes.clear();
    bytes.push(PACKET);
    packet.encode_length_delimited(bytes)?;
    Ok(out.write_all(bytes)?)
}

impl Default for Perfetto {
    fn default() -> Self {
        let events = BufWriter::with_capacity(1 << 16, SpooledTempFile::new(1 << 20));
        Self { events, lanes: HashSet::default(), arrows: 0, bytes: Vec::new() }
    }
}

impl Perfetto {
    fn describe(&mut self, out: &mut Out, track: TrackDescriptor) -> Result<()> {
        write(
            out,
            &mut TracePacket { track_descriptor: Some(track), ..TracePacket::default() },
            &mut self.bytes,
        )
    }

    fn keep(&mut self, group: usize, time: u64, event: &TrackEvent) -> Result<()> {
        self.bytes.clear();
        self.bytes
            .extend([group as u64, time, event.encoded_len() as u64].map(u64::to_le_bytes).as_flattened());
        event.encode(&mut self.bytes)?;
        self.events.write_all(&self.bytes).context(NO_ROOM)
    }

    fn add(&mut self, slice: &Slice, [flow_ids, terminating_flow_ids]: [Option<u64>; 2]) -> Result<()> {
        let lane = match slice.kind {
            Kind::Running | Kind::Wait | Kind::Collection => 0,
            Kind::Hop => 3,
            Kind::Load => 2,
            _ => MAIN_LANE,
        };
        let (track_uuid, is_instant) = (uuid(slice.track, lane), slice.start == slice.end);
        if lane != MAIN_LANE {
            self.lanes.insert(track_uuid);
        }
        let begin = TrackEvent {
            debug_annotations: slice
                .details
                .lines()
                .filter_map(|line| line.split_once('\t'))
                .map(annotation)
                .collect(),
            r#type: if is_instant { INSTANT } else { SLICE_BEGIN },
            track_uuid,
            categories: slice.kind.word().into(),
            name: slice.name.to_string(),
            flow_ids,
            terminating_flow_ids,
        };
        self.keep(slice.group, slice.start, &begin)?;
        if !is_instant {
            self.keep(
                slice.group,
                slice.end,
                &TrackEvent { r#type: SLICE_END, track_uuid, ..TrackEvent::default() },
            )?;
        }
        Ok(())
    }
}

impl Sink for Perfetto {
    fn slice(&mut self, slice: &Slice) -> Result<()> {
        self.add(slice, [None; 2])
    }

    fn arrow(&mut self, tail: &Slice, head: &Slice) -> Result<()> {
        self.arrows += 1;
        self.add(tail, [Some(self.arrows), None])?;
        self.add(head, [None, Some(self.arrows)])
    }

    fn track(&mut self, out: &mut Out, track: &Track) -> Result<()> {
        for (lane, suffix) in (0..).zip(LANES) {
            let uuid = uuid(track.id, lane);
            if self.lanes.remove(&uuid) || lane == MAIN_LANE && track.role != Role::Scheduler {
                let name = track.title() + if track.role == Role::Task { suffix } else { "" };
                let sibling_order_rank = match track.role {
                    Role::Task => uuid.try_into().unwrap_or(i32::MAX),
                    role => role as i32 - Role::Task as i32,
                };
                let parent_uuid = group_uuid(track.group);
                self.describe(
                    out,
                    TrackDescriptor { uuid, name, parent_uuid, child_ordering: 0, sibling_order_rank },
                )?;
            }
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Out, _: &[Recording], finished: Finished) -> Result<()> {
        for (index, group) in finished.groups.iter().enumerate() {
            let (uuid, name) = (group_uuid(index), format!("{} ({})", group.name, group.about));
            self.describe(
                out,
                TrackDescriptor { uuid, name, child_ordering: EXPLICIT, ..TrackDescriptor::default() },
            )?;
        }
        self.events.rewind().context(NO_ROOM)?;
        let mut events = BufReader::with_capacity(1 << 16, self.events.get_mut());
        let (mut packet, mut head) = (TracePacket::default(), [[0; 8]; 3]);
        while !events.fill_buf()?.is_empty() {
            events.read_exact(head.as_flattened_mut())?;
            let [group, time, length] = head.map(u64::from_le_bytes);
            packet.track_event.resize(length as usize, 0);
            events.read_exact(&mut packet.track_event)?;
            packet.timestamp = Some(time.saturating_add_signed(finished.groups[group as usize].shift));
            write(out, &mut packet, &mut self.bytes)?;
        }
        Ok(())
    }
}
