//! The writing thread's end: what it is to write, and its account of what it has written.

use crate::queue::{Batch, Inbox};
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use std::collections::HashSet;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tracetap_abi::{Probe, Role};
use tracetap_format::chunk::{self, Compression, Kind};
use tracetap_format::{End, Header, SIGNATURE, Schema, VERSION};

/// The keeper takes them at least twice a second.
const MAX_NOTICES: usize = 16;

/// What the two threads tell each other. A flag, or `released`, publishes what was stored before it.
#[derive(Default)]
pub(crate) struct Shared {
    pub begun: AtomicBool,
    pub closing: AtomicBool,
    pub abandoned: AtomicBool,
    /// The tracer's drops in all, and when the keeper last said so.
    pub dropped: AtomicU64,
    pub news_time: AtomicU64,
    /// Numbers of events.
    pub released: AtomicU64,
    pub delivered: AtomicU64,
    pub failed: AtomicU64,
    /// How the tracer has ended. It is set before `closing`.
    pub end: OnceLock<End>,
    lost: Mutex<Span>,
    /// The text and the name of each task that has been named.
    names: Mutex<Vec<[String; 2]>>,
}

impl Shared {
    fn lost(&self) -> MutexGuard<'_, Span> {
        self.lost.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn names(&self) -> MutexGuard<'_, Vec<[String; 2]>> {
        self.names.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note_loss(&self, span: Span) {
        self.lost().absorb(span);
    }
}

/// The first and the last time of the events that the backend itself has lost.
#[derive(Clone, Copy, Default)]
pub(crate) struct Span(Option<(u64, u64)>);

impl Span {
    #[cold]
    pub fn widen(&mut self, from: u64, to: u64) {
        let (first, last) = self.0.unwrap_or((from, to));
        self.0 = Some((first.min(from), last.max(to)));
    }

    fn absorb(&mut self, other: Self) {
        other.0.into_iter().for_each(|(from, to)| self.widen(from, to));
    }
}

/// How many drops have been written to the trace.
#[derive(Default)]
struct Drops {
    offered: u64,
    written: u64,
    span: Span,
}

pub(crate) enum Notice {
    Warning(String),
    Error(String),
}

/// The keeper's end of a [`Feed`].
pub(crate) struct FeedReader {
    pub shared: Arc<Shared>,
    pub probes: Sender<Probe>,
    pub notices: Receiver<Notice>,
}

/// The thread is unparked whenever this has something new.
pub struct Feed {
    shared: Arc<Shared>,
    inbox: Inbox,
    header: Header,
    compression: Compression,
    new_probes: Receiver<Probe>,
    probes: Vec<Probe>,
    known: HashSet<u32>,
    notices: Sender<Notice>,
    drops: Drops,
}

/// A probe, as a trace describes it.
pub fn schema(probe: &Probe) -> Schema {
    let role = match probe.role() {
        Role::Entry => "entry",
        Role::Return => "return",
        Role::Exception => "exception",
        _ => "instant",
    };
    let arguments = probe
        .arguments()
        .iter()
        .map(|argument| (argument.name().to_string_lossy().into(), argument.holds().name().into()));
    Schema {
        id: probe.id(),
        name: probe.full_name().into(),
        role: role.into(),
        arguments: arguments.collect(),
        alias: probe.function_alias().map(String::from),
        by_name_only: probe.is_by_name_only(),
    }
}

impl Feed {
    pub(crate) fn new(inbox: Inbox, header: Header, compression: Compression) -> (Self, FeedReader) {
        let (shared, (probes, new_probes)) = (Arc::<Shared>::default(), unbounded());
        let (notices, told) = bounded(MAX_NOTICES);
        let news = FeedReader { shared: shared.clone(), probes, notices: told };
        let (probes, known, drops) = Default::default();
        (Self { shared, inbox, header, compression, new_probes, probes, known, notices, drops }, news)
    }

    /// False if the attach was refused.
    pub(crate) fn await_start(&mut self) -> bool {
        while !self.shared.begun.load(Acquire) {
            if self.is_abandoned() {
                return false;
            }
            std::thread::park();
        }
        self.learn();
        true
    }

    fn learn(&mut self) {
        self.probes.extend(self.new_probes.try_iter().filter(|probe| self.known.insert(probe.id())));
    }

    /// The next batch, if one is waiting. Each must be [released](Self::release), in order.
    pub fn take(&mut self) -> Option<Batch> {
        let mut batch = self.inbox.full.try_recv().ok();
        batch.iter_mut().for_each(Batch::put_in_order);
        self.learn();
        batch
    }

    /// Gives a batch's memory back to the traced threads.
    pub fn release(&self, batch: Batch) {
        self.shared.released.fetch_add(batch.count.into(), Release);
        self.inbox.recycle(batch);
    }

    /// The trace's header, without its probes.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Has the header keep at most this many bytes of the pipeline.
    pub fn cut_pipeline(&mut self, most: usize) {
        let pipeline = &mut self.header.pipeline;
        if let Some(end) = (0..most - 2).rfind(|end| pipeline.len() > most && pipeline.is_char_boundary(*end))
        {
            pipeline.replace_range(end.., "...");
        }
    }

    /// Those of every batch taken so far, and more. It grows only at the end.
    pub fn probes(&self) -> &[Probe] {
        &self.probes
    }

    /// The tracer's drops in all, as of [`time`](Self::time).
    pub fn dropped(&self) -> u64 {
        self.shared.dropped.load(Acquire)
    }

    /// The nanoseconds from the attach to the keeper's last visit.
    pub fn time(&self) -> u64 {
        self.shared.news_time.load(Relaxed)
    }

    /// Every event has been released and every drop is known: end the trace, and return.
    pub fn is_closing(&self) -> bool {
        self.shared.closing.load(Acquire)
    }

    /// The keeper has given up waiting: return soon.
    pub fn is_abandoned(&self) -> bool {
        self.shared.abandoned.load(Acquire)
    }

    pub fn count_delivered(&self, events: u64) {
        self.shared.delivered.fetch_add(events, Relaxed);
    }

    /// Counts events as dropped now. Any that are never counted are dropped at the end.
    pub fn count_failed(&self, events: u64) {
        self.shared.failed.fetch_add(events, Relaxed);
    }

    /// Notes that events between these times have been lost.
    pub fn note_loss(&self, from: u64, to: u64) {
        self.shared.lost().widen(from, to);
    }

    /// Counts a batch's events as dropped, and notes when they were.
    pub fn fail(&self, batch: &Batch) {
        self.note_loss(batch.first_time, batch.last_time);
        self.count_failed(batch.count.into());
    }

    /// Tells the user something.
    pub fn warn(&self, text: String) {
        let _ = self.notices.try_send(Notice::Warning(text));
    }

    /// Tells the user something, and counts it as an error.
    pub fn error(&self, text: String) {
        let _ = self.notices.try_send(Notice::Error(text));
    }
}

/// The pieces of a trace, as bytes.
impl Feed {
    /// The signature and the header.
    pub fn opening<'a>(&self, part: u64, probes: impl IntoIterator<Item = &'a Probe>) -> Vec<u8> {
        let header = Header { part, probes: probes.into_iter().map(schema).collect(), ..self.header.clone() };
        [SIGNATURE, &[VERSION], &self.chunk(Kind::Header, self.compression, 0, &chunk::describe(&header))]
            .concat()
    }

    pub fn later_probes(&self, probes: &[Probe]) -> Vec<u8> {
        let schemas: Vec<_> = probes.iter().map(schema).collect();
        self.chunk(Kind::Probes, self.compression, 0, &chunk::describe(&schemas))
    }

    /// The names of tasks, but for the first so many, which it brings up to date. Nothing if there are no more.
    pub fn later_names(&self, written: &mut usize) -> Vec<u8> {
        let names = self.shared.names();
        match &names[std::mem::replace(written, names.len())..] {
            [] => Vec::new(),
            new => self.chunk(Kind::Names, self.compression, 0, &chunk::describe(&new)),
        }
    }

    /// The head and the payload of a chunk of events.
    pub fn events<'a>(
        &self,
        first_time: u64,
        count: u32,
        bytes: &'a [u8],
    ) -> ([u8; chunk::HEAD], std::borrow::Cow<'a, [u8]>) {
        chunk::pack(Kind::Events, self.compression, first_time, count, bytes)
    }

    /// The drops that have not been [written](Self::drops_are_written); nothing if there are none.
    pub fn drops(&mut self) -> Vec<u8> {
        self.drops.offered = self.dropped();
        self.drops.span.absorb(std::mem::take(&mut self.shared.lost()));
        let mut payload = self.drops.span.0.map(|span| chunk::describe(&span));
        let (mut chunks, mut count) = (Vec::new(), self.drops.offered - self.drops.written);
        while let some @ 1.. = u32::try_from(count).unwrap_or(u32::MAX) {
            chunks.extend(self.chunk(
                Kind::Drops,
                Compression::None,
                some,
                &payload.take().unwrap_or_default(),
            ));
            count -= u64::from(some);
        }
        chunks
    }

    /// What [`drops`](Self::drops) last gave need not be given again.
    pub fn drops_are_written(&mut self) {
        if self.drops.written < self.drops.offered {
            (self.drops.written, self.drops.span) = (self.drops.offered, Span::default());
        }
    }

    pub fn ending(&self, events: u64, continued: bool) -> Vec<u8> {
        let last = self.shared.end.get().filter(|_| !continued).cloned().unwrap_or_default();
        self.chunk(Kind::End, Compression::None, 0, &chunk::describe(&End { events, continued, ..last }))
    }

    fn chunk(&self, kind: Kind, compression: Compression, count: u32, payload: &[u8]) -> Vec<u8> {
        let (head, payload) = chunk::pack(kind, compression, self.time(), count, payload);
        [&head[..], &payload].concat()
    }
}
