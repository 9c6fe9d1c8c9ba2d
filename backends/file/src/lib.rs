//! `file`: records events in a trace file.
//!
//! A traced thread [encodes](encode) into a buffer of its own, and hands whole buffers to the
//! [writer]'s thread through a [queue] that never makes it wait: when the buffers have run out,
//! events are dropped and counted. The keeper collects part-filled buffers, so that an idle thread's
//! events reach the disk too.

mod courier;
mod destination;
mod encode;
mod queue;
mod writer;

use destination::{Destination, Place, Wishes};
use encode::{Encoder, Limits};
use queue::{Filling, Queue};
use std::ffi::CStr;
use tracetap_abi::{Backend, Event, Interest, Offer, OptionInfo, Result, Setup, Verdict, export_backend};
use tracetap_format::chunk::Compression;
use tracetap_format::{Header, value::DEEPEST};
use writer::Writer;

struct File {
    limits: Limits,
    start_time: u64,
    queue: Queue,
    writer: Writer,
}

#[derive(Default)]
struct Thread {
    encoder: Encoder,
    filling: Filling,
}

impl File {
    #[inline]
    fn elapsed(&self, event: &Event) -> u64 {
        event.time().saturating_sub(self.start_time)
    }
}

fn size(text: &str) -> Option<u64> {
    parse_size::Config::new().with_binary().parse_size(text).ok().filter(|size| *size > 0)
}

fn limits(setup: &Setup) -> Result<Limits> {
    let depth = |text: &str| text.parse().ok().filter(|depth| (1..=DEEPEST).contains(depth));
    let bytes = |text: &str| size(text).filter(|size| (64..=32 << 10).contains(size));
    let arguments = |text: &str| ["all", "none"].contains(&text).then(|| text == "all");
    Ok(Limits {
        arguments: setup.parse_with("args", "all or none", arguments)?.unwrap_or(true),
        depth: setup.parse_with("depth", "a number from 1 to 64", depth)?.unwrap_or(16),
        size: setup.parse_with("size", "a size from 64 to 32k", bytes)?.unwrap_or(4096) as usize,
    })
}

impl Backend for File {
    const NAME: &CStr = c"file";
    const ABOUT: &CStr = c"records events in a trace file";
    const OPTIONS: &[OptionInfo] = &[
        OptionInfo::new(c"path", c"the file; {node} and {pid} expand"),
        OptionInfo::new(c"on", c"node to write it on a running target's own disk, and not the client's"),
        OptionInfo::new(c"overwrite", c"true to replace an earlier trace"),
        OptionInfo::new(c"rotate", c"begin a new file at this size, such as 100m"),
        OptionInfo::new(c"keep", c"keep only the newest N files"),
        OptionInfo::new(c"compress", c"true to compress"),
        OptionInfo::new(c"args", c"all (the default) or none"),
        OptionInfo::new(c"depth", c"cut values at this nesting; 16 by default"),
        OptionInfo::new(c"size", c"cut an event's arguments at this size; 4k by default"),
    ];
    const COLLECTS: bool = true;
    type Thread = Thread;

    fn create(setup: &mut Setup) -> Result<Self> {
        setup.keeps_events();
        let limits = limits(setup)?;
        let compress = setup.parse("compress", "true or false")?.unwrap_or(false);
        let header = Header {
            pipeline: setup.pipeline().into(),
            language: setup.language().into(),
            notation: setup.notation().into(),
            node: setup.node().into(),
            pid: std::process::id(),
            start_time: setup.start_time(),
            start_wall_time: setup.start_wall_time(),
            depth: limits.depth,
            size: limits.size as u32,
            ..Header::default()
        };
        let compression = if compress { Compression::Lz4 } else { Compression::None };
        let wishes = Wishes::read(setup)?;
        let (destination, outbox) = if wishes.place == Place::Client {
            let (courier, outbox) = courier::new(setup.node());
            (Destination::by_courier(&wishes, courier), Some(outbox))
        } else {
            (Destination::claim(&wishes, setup.node(), std::process::id())?, None)
        };
        let (writer, queue) = Writer::start(destination, outbox, header, compression)?;
        Ok(Self { limits, start_time: setup.start_time(), queue, writer })
    }

    fn probe(&self, offer: &Offer) -> Result<Interest> {
        self.writer.learn(offer.probe());
        let recorded = if self.limits.arguments { offer.probe().arguments().len() } else { 0 };
        Ok((0..recorded).fold(Interest::always().reading_time(), Interest::reading_argument))
    }

    #[inline]
    fn trace(&self, thread: &mut Thread, event: &Event) -> Verdict {
        let time = self.elapsed(event);
        let encode = |buffer: &mut [u8]| thread.encoder.encode(buffer, event, time, self.limits);
        if !self.queue.append(&mut thread.filling, time, self.limits.largest_event(), encode) {
            event.lose(1);
        }
        Verdict::Keep
    }

    fn collect(&self, thread: &mut Thread, event: &Event) -> Result {
        self.queue.send_part(&mut thread.filling);
        self.writer.exchange_news(event, self.elapsed(event));
        Ok(())
    }

    fn finish(&self, event: &Event) -> Result {
        self.writer.finish(event, &self.queue, self.elapsed(event));
        Ok(())
    }
}

export_backend!(File, presenter = courier::Files);
