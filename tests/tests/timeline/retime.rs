//! Changes the times in a trace, as a wrong clock or a busy machine would.

use std::fs;
use std::path::Path;
use tracetap_format::chunk::{self, Compression, Kind};
use tracetap_format::event::{Event, Events};
use tracetap_format::reader::{Chunk, Chunks};
use tracetap_format::{SIGNATURE, VERSION};

/// Changes the chunks of a trace that has lost nothing.
fn rewrite(path: &Path, change: impl FnOnce(&mut [Chunk])) {
    let mut chunks: Vec<_> = Chunks::new(&fs::read(path).unwrap()[..]).map(Result::unwrap).collect();
    change(&mut chunks);
    let mut out = [SIGNATURE, &[VERSION]].concat();
    for chunk in chunks {
        let (kind, time, count, payload) = match chunk {
            Chunk::Header(header) => (Kind::Header, 0, 0, chunk::describe(&header)),
            Chunk::Probes(probes) => (Kind::Probes, 0, 0, chunk::describe(&probes)),
            Chunk::Events { time, count, payload } => (Kind::Events, time, count, payload),
            Chunk::End { time, end } => (Kind::End, time, 0, chunk::describe(&end)),
            Chunk::Names(names) => (Kind::Names, 0, 0, chunk::describe(&names)),
            loss => panic!("{loss:?}"),
        };
        out.extend(chunk::pack(kind, Compression::None, time, count, &payload).0);
        out.extend(payload);
    }
    fs::write(path, out).unwrap();
}

/// Makes a trace that of a node whose clock was so many nanoseconds fast.
pub fn advance_clock(path: &Path, by: i64) {
    rewrite(path, |chunks| {
        let [Chunk::Header(header), ..] = chunks else { panic!("no header") };
        header.start_wall_time = header.start_wall_time.saturating_add_signed(by);
    });
}

/// Makes a trace that of a node that stood still for so many nanoseconds, before it reported the last
/// event that has all these words.
pub fn stall(path: &Path, words: &[&str], by: u64) {
    let has_words =
        |event: &Event| words.iter().all(|word| String::from_utf8_lossy(event.bytes).contains(word));
    rewrite(path, |chunks| {
        let events = chunks.iter().flat_map(|chunk| match chunk {
            Chunk::Events { payload, .. } => Events(payload),
            _ => Events(&[]),
        });
        let from = events.filter(has_words).map(|event| event.time).max().unwrap();
        let later = |time| if time < from { time } else { time + by };
        let retime =
            |event: Event| [&event.bytes[..2], &later(event.time).to_be_bytes(), &event.bytes[10..]].concat();
        for chunk in chunks {
            match chunk {
                Chunk::Events { time, payload, .. } => {
                    (*time, *payload) = (later(*time), Events(payload).flat_map(retime).collect());
                }
                Chunk::End { time, .. } => *time = later(*time),
                _ => {}
            }
        }
    });
}
