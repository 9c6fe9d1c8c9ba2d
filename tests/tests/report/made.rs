//! Traces that are made to order, where a test needs known times or a known layout.

use tracetap_format::chunk::{self, Compression, Kind};
use tracetap_format::value::Writer;
use tracetap_format::{End, Header, SIGNATURE, Schema, VERSION, event};

pub const MILLISECOND: u64 = 1_000_000;

/// Its times are in milliseconds since the attach, at 2023-11-14T22:13:20Z. Each event is a `shop:::sale`,
/// whose task is its thread and whose argument `n` is its time.
pub struct Made {
    pub bytes: Vec<u8>,
    events: u64,
}

impl Made {
    pub fn new(node: &str, part: u64) -> Self {
        let header = Header {
            pipeline: "shop::: | file".into(),
            node: node.into(),
            pid: 7,
            start_time: 5000 * MILLISECOND,
            start_wall_time: 1_700_000_000_000 * MILLISECOND,
            part,
            ..Header::default()
        };
        let arguments = vec![("n".into(), "integer".into())];
        let sale = Schema { id: 3, name: "shop:::sale".into(), arguments, ..Schema::default() };
        let mut made = Self { bytes: [SIGNATURE, &[VERSION]].concat(), events: 0 };
        made.chunk(Kind::Header, 0, 0, &chunk::describe(&header));
        made.chunk(Kind::Probes, 0, 0, &chunk::describe(&[sale]));
        made
    }

    pub fn chunk(&mut self, kind: Kind, time: u64, count: u32, payload: &[u8]) -> &mut Self {
        let (head, payload) = chunk::pack(kind, Compression::None, time * MILLISECOND, count, payload);
        self.bytes.extend([&head[..], &payload].concat());
        self
    }

    pub fn events(&mut self, thread: u32, times: impl IntoIterator<Item = u64>) -> &mut Self {
        let times: Vec<_> = times.into_iter().collect();
        let out = &mut Writer { buffer: &mut vec![0; 64 * times.len()], at: 0 };
        for time in &times {
            event::begin(out, false, time * MILLISECOND, 3, thread);
            out.int(thread.into());
            let arguments = out.open();
            out.uint(*time);
            out.close(arguments, 1);
        }
        self.events += times.len() as u64;
        self.chunk(Kind::Events, times[0], times.len() as u32, &out.buffer[..out.at])
    }

    pub fn drops(&mut self, time: u64, count: u32) -> &mut Self {
        self.chunk(Kind::Drops, time, count, &[])
    }

    pub fn end(&mut self, time: u64, continued: bool) -> &[u8] {
        let end = End { events: self.events, continued, ..End::default() };
        &self.chunk(Kind::End, time, 0, &chunk::describe(&end)).bytes
    }
}
