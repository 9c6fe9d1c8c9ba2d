//! The thread that writes, and the keeper's dealings with it. A disk may stall for ever, so the
//! keeper waits for this thread only while it makes progress.

use crate::courier::Outbox;
use crate::destination::Destination;
use crate::queue::{self, Inbox, Parcel, Queue};
use crossbeam_channel::{Receiver, Sender, unbounded};
use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use tracetap_abi::{Event, Probe, Result, Role};
use tracetap_format::chunk::{self, Compression, Kind};
use tracetap_format::{End, Header, SIGNATURE, Schema, VERSION};

/// How long the keeper waits for a writer that gets nowhere.
const PATIENCE: Duration = Duration::from_secs(2);
/// Room kept for the last chunk of a file that rotates.
const END_BYTES: usize = 64;

/// What the two threads tell each other. A flag publishes what was stored before it.
#[derive(Default)]
struct Shared {
    begun: AtomicBool,
    closing: AtomicBool,
    abandoned: AtomicBool,
    /// The tracer's drops in all, and when the keeper last said so.
    dropped: AtomicU64,
    news_time: AtomicU64,
    written: AtomicU64,
    /// Events that could not be written, and the first reason.
    failed: AtomicU64,
    trouble: OnceLock<String>,
}

/// The keeper's end.
pub struct Writer {
    shared: Arc<Shared>,
    probes: Sender<Probe>,
    outbox: Option<Outbox>,
    thread: JoinHandle<()>,
    /// How many of the unwritten events the core has been told of.
    reported: AtomicU64,
    warned: AtomicBool,
}

impl Writer {
    pub fn start(
        destination: Destination,
        outbox: Option<Outbox>,
        header: Header,
        compression: Compression,
    ) -> Result<(Self, Queue)> {
        let (shared, (probes, new_probes), (inbox, queue)) =
            (Arc::<Shared>::default(), unbounded(), queue::new());
        let scribe = Scribe {
            shared: shared.clone(),
            destination,
            header,
            compression,
            new_probes,
            probes: BTreeMap::new(),
            unsaid: Vec::new(),
            events: 0,
            drops: 0,
        };
        let thread = thread::Builder::new().name("tracetap-file".into()).spawn(move || scribe.run(&inbox))?;
        let queue = queue(thread.thread().clone());
        Ok((Self { shared, probes, outbox, thread, reported: 0.into(), warned: false.into() }, queue))
    }

    /// Its schema is written before any event that is sent after this.
    pub fn learn(&self, probe: Probe) {
        let _ = self.probes.send(probe);
    }

    fn raise(&self, flag: &AtomicBool) {
        flag.store(true, Release);
        self.thread.thread().unpark();
    }

    /// Tells the core of the writer's losses, and the writer of the tracer's. The first news is that
    /// the tracer has started.
    pub fn exchange_news(&self, event: &Event, time: u64) {
        if !self.shared.begun.load(Relaxed) {
            self.raise(&self.shared.begun);
        }
        self.pass_on(event);
        self.report(event, self.shared.failed.load(Relaxed));
        self.shared.news_time.store(time, Relaxed);
        if self.shared.dropped.swap(event.dropped(), Release) != event.dropped() {
            self.thread.thread().unpark();
        }
    }

    fn pass_on(&self, event: &Event) {
        self.outbox.iter().for_each(|outbox| outbox.empty(event));
    }

    fn report(&self, event: &Event, unwritten: u64) {
        event.lose(unwritten.saturating_sub(self.reported.fetch_max(unwritten, Relaxed)));
        if let Some(trouble) = self.shared.trouble.get().filter(|_| !self.warned.swap(true, Relaxed)) {
            event.error(trouble);
        }
    }

    /// Waits for `done`, for as long as events are being dealt with.
    fn wait_until(&self, done: impl Fn(u64) -> bool) -> bool {
        let (mut handled, mut since) = (0, Instant::now());
        loop {
            let now = self.shared.written.load(Relaxed) + self.shared.failed.load(Relaxed);
            if done(now) || now == handled && since.elapsed() > PATIENCE {
                return done(now);
            }
            if now != handled {
                (handled, since) = (now, Instant::now());
            }
            thread::sleep(Duration::from_micros(200));
        }
    }

    pub fn finish(&self, event: &Event, queue: &Queue, time: u64) {
        let is_drained = |handled| {
            self.pass_on(event);
            handled == queue.sent()
        };
        let has_ended = |_| {
            self.pass_on(event);
            self.thread.is_finished()
        };
        let closed = self.wait_until(is_drained) && {
            self.exchange_news(event, time);
            self.raise(&self.shared.closing);
            self.wait_until(has_ended)
        };
        self.pass_on(event);
        if !closed {
            let _ = self
                .shared
                .trouble
                .set("file: the disk or pipe has stalled, so the trace is not whole".into());
            self.raise(&self.shared.abandoned);
        }
        self.report(event, queue.sent() - self.shared.written.load(Relaxed));
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.raise(&self.shared.abandoned);
        if !self.shared.begun.load(Relaxed) {
            self.wait_until(|_| self.thread.is_finished());
        }
    }
}

/// The writing thread's own state.
struct Scribe {
    shared: Arc<Shared>,
    destination: Destination,
    header: Header,
    compression: Compression,
    new_probes: Receiver<Probe>,
    probes: BTreeMap<u32, Probe>,
    /// The probes whose schemas the present file lacks.
    unsaid: Vec<Probe>,
    /// The events in the present file, and the drops in all files.
    events: u64,
    drops: u64,
}

fn schema(probe: &Probe) -> Schema {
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
    }
}

impl Scribe {
    fn run(mut self, inbox: &Inbox) {
        let shared = self.shared.clone();
        while !shared.begun.load(Acquire) {
            if shared.abandoned.load(Acquire) {
                return;
            }
            thread::park();
        }
        self.attempt(|scribe| scribe.destination.begin().and_then(|()| scribe.introduce()));
        while !shared.abandoned.load(Acquire) {
            let closing = shared.closing.load(Acquire);
            self.attempt(Self::record_drops);
            match inbox.full.try_recv() {
                Ok(parcel) => {
                    let written = parcel.count == 0 || self.attempt(|scribe| scribe.record_events(&parcel));
                    if written { &shared.written } else { &shared.failed }
                        .fetch_add(parcel.count.into(), Relaxed);
                    inbox.recycle(parcel);
                }
                Err(_) if closing => {
                    self.attempt(|scribe| scribe.introduce().and_then(|()| scribe.end(false)));
                    return;
                }
                Err(_) => thread::park(),
            }
        }
    }

    /// A failure costs only what was being written: a full disk may have room again later.
    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> io::Result<()>) -> bool {
        work(self)
            .map_err(|error| self.shared.trouble.set(format!("file: {}", self.destination.trouble(&error))))
            .is_ok()
    }

    fn write(&mut self, pieces: &[&[u8]]) -> io::Result<()> {
        self.destination.write(pieces, || !self.shared.abandoned.load(Relaxed))
    }

    fn write_chunk(
        &mut self,
        before: &[u8],
        kind: Kind,
        compression: Compression,
        count: u32,
        payload: &[u8],
    ) -> io::Result<()> {
        let (head, payload) =
            chunk::pack(kind, compression, self.shared.news_time.load(Relaxed), count, payload);
        self.write(&[before, &head, &payload])
    }

    /// Gives the present file its header, and the schemas that it lacks.
    fn introduce(&mut self) -> io::Result<()> {
        self.unsaid.extend(
            self.new_probes.try_iter().filter(|probe| self.probes.insert(probe.id(), *probe).is_none()),
        );
        if self.destination.size == 0 {
            let header = Header {
                part: self.destination.part,
                probes: self.probes.values().map(schema).collect(),
                ..self.header.clone()
            };
            self.write_chunk(
                &[SIGNATURE, &[VERSION]].concat(),
                Kind::Header,
                self.compression,
                0,
                &chunk::describe(&header),
            )?;
        } else if !self.unsaid.is_empty() {
            let schemas: Vec<_> = self.unsaid.iter().map(schema).collect();
            self.write_chunk(&[], Kind::Probes, self.compression, 0, &chunk::describe(&schemas))?;
        }
        self.unsaid.clear();
        Ok(())
    }

    fn record_events(&mut self, parcel: &Parcel) -> io::Result<()> {
        let (head, payload) =
            chunk::pack(Kind::Events, self.compression, parcel.first_time, parcel.count, &parcel.bytes);
        if self.events > 0 && self.destination.is_full(head.len() + payload.len() + END_BYTES) {
            self.attempt(|scribe| scribe.end(true));
            self.destination.rotate();
            self.events = 0;
        }
        self.introduce()?;
        self.write(&[&head, &payload])?;
        self.events += u64::from(parcel.count);
        Ok(())
    }

    fn record_drops(&mut self) -> io::Result<()> {
        while let new @ 1.. =
            u32::try_from(self.shared.dropped.load(Acquire) - self.drops).unwrap_or(u32::MAX)
        {
            self.introduce()?;
            self.write_chunk(&[], Kind::Drops, Compression::None, new, &[])?;
            self.drops += u64::from(new);
        }
        Ok(())
    }

    fn end(&mut self, continued: bool) -> io::Result<()> {
        self.write_chunk(
            &[],
            Kind::End,
            Compression::None,
            0,
            &chunk::describe(&End { events: self.events, continued }),
        )
    }
}
