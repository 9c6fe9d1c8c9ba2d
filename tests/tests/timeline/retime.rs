//! Changes the times in a trace, as a wrong clock or a busy machine would.

use std::fs;
use std::path::Path;
use tracetap_format::chunk::{self, Compression, HEAD, Kind};
use tracetap_format::event::{Event, Events};
use tracetap_format::reader::{Chunk, Chunks};

/// Makes a trace that of a node whose clock was so many nanoseconds fast.
pub fn advance_clock(path: &Path, by: i64) {
    let bytes = fs::read(path).unwrap();
    let Some(Ok(Chunk::Header(mut header))) = Chunks::new(&bytes[..]).next() else { panic!("no header") };
    let (start, length) = (tracetap_format::SIGNATURE.len() + 1, HEAD + chunk::describe(&header).len());
    header.start_wall_time = header.start_wall_time.saturating_add_signed(by);
    let payload = chunk::describe(&header);
    let (head, _) = chunk::pack(Kind::Header, Compression::None, 0, 0, &payload);
    fs::write(path, [&bytes[..start], &head, &payload, &bytes[start + length..]].concat()).unwrap();
}

/// Makes a trace that of a node that stood still for so many nanoseconds, before it reported the last
/// event that has all these words.
pub fn stall(path: &Path, words: &[&str], by: u64) {
    let bytes = fs::read(path).unwrap();
    let chunks: Vec<_> = Chunks::new(&bytes[..]).map(Result::unwrap).collect();
    let has_words =
        |event: &Event| words.iter().all(|word| String::from_utf8_lossy(event.bytes).contains(word));
    let events = chunks.iter().flat_map(|chunk| match chunk {
        Chunk::Events { payload, .. } => Events(payload),
        _ => Events(&[]),
    });
    let from = events.filter(has_words).map(|event| event.time).max().unwrap();
    let later = |time| if time < from { time } else { time + by };
    let retime =
        |event: Event| [&event.bytes[..2], &later(event.time).to_be_bytes(), &event.bytes[10..]].concat();
    let mut out = bytes[..=tracetap_format::SIGNATURE.len()].to_vec();
    for chunk in &chunks {
        let (kind, time, count, payload) = match chunk {
            Chunk::Header(header) => (Kind::Header, 0, 0, chunk::describe(header)),
            Chunk::Probes(probes) => (Kind::Probes, 0, 0, chunk::describe(probes)),
            Chunk::Events { time, count, payload } => {
                (Kind::Events, *time, *count, Events(payload).flat_map(retime).collect())
            }
            Chunk::End { time, end } => (Kind::End, *time, 0, chunk::describe(end)),
            loss => panic!("{loss:?}"),
        };
        out.extend(chunk::pack(kind, Compression::None, later(time), count, &payload).0);
        out.extend(payload);
    }
    fs::write(path, out).unwrap();
}
