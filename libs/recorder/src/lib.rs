//! Records events for a backend that writes them somewhere, as `file` and `forwarder` do.
//!
//! A traced thread [encodes](encode) into a buffer of its own, and hands whole buffers to the writing
//! thread through a [queue] that never makes it wait: when the buffers have run out, events are dropped
//! and counted. The keeper collects part-filled buffers, so that an idle thread's events leave too.
//! The backend has a [`Recorder`], and its writing thread a [`Feed`].

mod encode;
mod feed;
mod queue;
mod writer;

pub use feed::{Feed, schema};
pub use queue::Batch;
pub use writer::{Account, FinishTimeout};

use encode::{Encoder, Limits};
use feed::Span;
use queue::{OpenBatch, Queue};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracetap_abi::{Event, Interest, Offer, OptionInfo, Result, Setup, Verdict};
use tracetap_format::chunk::Compression;
use tracetap_format::{Header, value::MAX_DEPTH};
use writer::Writer;

pub const COMPRESS: OptionInfo = OptionInfo::new(c"compress", c"true to compress");
pub const ARGS: OptionInfo = OptionInfo::new(c"args", c"all (the default) or none");
pub const DEPTH: OptionInfo = OptionInfo::new(c"depth", c"cut values at this nesting; 16 by default");
pub const SIZE: OptionInfo =
    OptionInfo::new(c"size", c"cut an event's arguments at this size; 4k by default");
pub const BUFFER: OptionInfo =
    OptionInfo::new(c"buffer", c"the memory for events that are waiting; 12m by default");

/// The word of a profile's probe, whose events are recorded with their stacks.
const SAMPLE: u64 = 1 << 63;

#[cold]
fn add_stack(event: &Event) {
    if event.fields().all(|(name, _)| name != c"stack") {
        event.add_field(c"stack", event.stack(0));
    }
}

/// A size as options give it, such as `100m`.
pub fn size(text: &str) -> Option<u64> {
    parse_size::Config::new().with_binary().parse_size(text).ok().filter(|size| *size > 0)
}

/// What the options above say.
pub struct Options {
    limits: Limits,
    compression: Compression,
    buffer: usize,
}

impl Options {
    /// Has the usual names of secrets masked.
    pub fn masking_secrets(mut self, language: &str) -> Self {
        std::sync::LazyLock::force(&encode::SECRETS);
        self.limits.masks = Some(tracetap_secrets::has_flat_lists(language));
        self
    }

    pub fn read(setup: &Setup) -> Result<Self> {
        let depth = |text: &str| text.parse().ok().filter(|depth| (1..=MAX_DEPTH).contains(depth));
        let within = |least, most| move |text: &str| size(text).filter(|size| (least..=most).contains(size));
        let arguments = |text: &str| ["all", "none"].contains(&text).then(|| text == "all");
        let limits = Limits {
            arguments: setup.parse_with("args", "all or none", arguments)?.unwrap_or(true),
            depth: setup.parse_with("depth", "a number from 1 to 64", depth)?.unwrap_or(Limits::DEPTH),
            size: setup.parse_with("size", "a size from 64 to 32k", within(64, 32 << 10))?.unwrap_or(4096)
                as usize,
            masks: None,
        };
        let compress = setup.parse("compress", "true or false")?.unwrap_or(false);
        let buffer = setup.parse_with("buffer", "a size from 1m to 1g", within(1 << 20, 1 << 30))?;
        Ok(Self {
            limits,
            compression: if compress { Compression::Lz4 } else { Compression::None },
            buffer: buffer.unwrap_or(12 << 20) as usize,
        })
    }
}

/// A backend's [`Thread`](tracetap_abi::Backend::Thread).
#[derive(Default)]
pub struct Thread {
    encoder: Encoder,
    filling: OpenBatch,
    lost: Span,
}

/// Does the work of each of a [`Backend`](tracetap_abi::Backend)'s functions.
pub struct Recorder {
    limits: Limits,
    start_time: u64,
    /// In a replay an event waits for a buffer, until the writing has once stood still for too long.
    waits: AtomicBool,
    queue: Queue,
    writer: Writer,
}

impl Recorder {
    /// Makes the writing thread. That runs `open` now, and what it returns once the tracer has really started. No
    /// other thread may touch the descriptors that they open.
    pub fn start<W: FnOnce(Feed)>(
        setup: &mut Setup,
        Options { limits, compression, buffer }: Options,
        thread_name: &str,
        open: impl FnOnce() -> Result<W> + Send + 'static,
    ) -> Result<Self> {
        setup.keeps_events();
        setup.records_hops();
        setup.extra_stack(limits.extra_stack());
        let header = Header {
            pipeline: setup.pipeline().into(),
            language: setup.language().into(),
            notation: setup.notation().into(),
            node: setup.node().into(),
            pid: setup.pid(),
            parent_pid: setup.parent_pid(),
            uid: setup.uid(),
            gid: setup.gid(),
            program: setup.program().into(),
            start_time: setup.start_time(),
            start_wall_time: setup.start_wall_time(),
            depth: limits.depth,
            size: limits.size as u32,
            ..Header::default()
        };
        let (inbox, queue) = queue::new(buffer);
        let (feed, news) = Feed::new(inbox, header, compression);
        let writer = Writer::start(thread_name, feed, news, open)?;
        Ok(Self {
            limits,
            start_time: setup.start_time(),
            waits: setup.is_replay().into(),
            queue: queue(writer.thread().clone()),
            writer,
        })
    }

    #[inline]
    fn elapsed(&self, event: &Event) -> u64 {
        event.time().saturating_sub(self.start_time)
    }

    pub fn probe(&self, offer: &Offer) -> Interest {
        let probe = offer.probe();
        self.writer.learn(probe);
        let recorded = if self.limits.arguments { probe.arguments().len() } else { 0 };
        let interest = (0..recorded).fold(Interest::always().reading_time(), Interest::reading_argument);
        match probe.provider() {
            "profile" => interest.reading_stack().with_word(SAMPLE),
            _ if self.limits.masks.is_some() && encode::secret_arguments(probe).next().is_some() => {
                interest.with_word(encode::HAS_SECRETS)
            }
            _ => interest,
        }
    }

    #[inline]
    pub fn trace(&self, thread: &mut Thread, event: &Event) -> Verdict {
        if event.word() == SAMPLE {
            add_stack(event);
        }
        let time = self.elapsed(event);
        let encode = |buffer: &mut [u8]| thread.encoder.encode(buffer, event, time, self.limits);
        if !self.queue.append(&mut thread.filling, time, self.limits.largest_event(), encode) {
            self.overflow(thread, event, time);
        }
        Verdict::Keep
    }

    #[cold]
    fn overflow(&self, thread: &mut Thread, event: &Event, time: u64) {
        if self.waits.load(Relaxed) {
            self.waits.store(self.writer.await_room(|| self.queue.has_buffer()), Relaxed);
            self.trace(thread, event);
        } else {
            thread.lost.widen(time, time);
            event.lose(1);
        }
    }

    pub fn collect(&self, thread: &mut Thread, event: &Event) {
        self.queue.send_part(&mut thread.filling);
        self.writer.note_loss(std::mem::take(&mut thread.lost));
        self.writer.exchange_news(event, self.elapsed(event));
    }

    /// Waits for the writing thread, calling `meanwhile` often. What it has not delivered is dropped.
    pub fn finish(&self, event: &Event, patience: FinishTimeout, meanwhile: impl Fn()) -> Account {
        self.writer.finish(event, self.queue.sent(), self.elapsed(event), patience, meanwhile)
    }
}
