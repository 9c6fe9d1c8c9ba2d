//! The keeper's dealings with the writing thread. A disk or a network may stall for ever, so the
//! keeper's patience is limited.

use crate::feed::{Feed, FeedReader, Notice, Span};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{JoinHandle, Thread};
use std::time::{Duration, Instant};
use tracetap_abi::{Event, Probe, Result, threads};
use tracetap_format::End;

/// How long a thread that has been abandoned is given to notice.
const PARTING: Duration = Duration::from_millis(500);
/// How long a replay waits for a thread that gets nowhere.
const REPLAY_TIMEOUT: Duration = Duration::from_secs(30);

/// How long the end of a tracer waits for the writing thread.
#[derive(Clone, Copy)]
pub enum FinishTimeout {
    /// Until it has got nowhere for this long.
    Stalled(Duration),
    /// This long in all.
    InAll(Duration),
}

/// How the writing ended.
pub struct Account {
    pub delivered: u64,
    /// Whether the thread came to its end before the keeper's patience did.
    pub is_closed: bool,
}

pub(crate) struct Writer {
    news: FeedReader,
    thread: JoinHandle<()>,
    /// How many of the undelivered events have been reported to the core.
    reported: AtomicU64,
}

impl Writer {
    /// The thread is isolated, so its descriptors are out of the program's reach.
    pub fn start<W: FnOnce(Feed)>(
        name: &str,
        mut feed: Feed,
        news: FeedReader,
        open: impl FnOnce() -> Result<W> + Send + 'static,
    ) -> Result<Self> {
        let (opened, has_opened) = crossbeam_channel::bounded(1);
        let thread = threads::spawn_isolated(name, move || match open() {
            Ok(write) => {
                if opened.send(Ok(())).is_ok() && feed.await_start() {
                    write(feed);
                }
            }
            Err(error) => _ = opened.send(Err(error.to_string())),
        })?;
        has_opened.recv()??;
        Ok(Self { news, thread, reported: 0.into() })
    }

    pub fn thread(&self) -> &Thread {
        self.thread.thread()
    }

    /// The writing thread knows it before any event that is sent after this.
    pub fn learn(&self, probe: Probe) {
        let _ = self.news.probes.send(probe);
    }

    pub fn note_loss(&self, span: Span) {
        self.news.shared.note_loss(span);
    }

    fn raise(&self, flag: &AtomicBool) {
        flag.store(true, Release);
        self.thread().unpark();
    }

    /// Tells the core of the writer's losses, and the writer of the tracer's. The first news is that
    /// the tracer has started.
    pub fn exchange_news(&self, event: &Event, time: u64) {
        let shared = &self.news.shared;
        if !shared.begun.load(Relaxed) {
            self.raise(&shared.begun);
        }
        self.report(event, shared.failed.load(Relaxed));
        let known = shared.names().len();
        shared.names().extend(event.named_tasks(known).map(|pair| pair.map(String::from)));
        shared.news_time.store(time, Relaxed);
        if shared.dropped.swap(event.dropped(), Release) != event.dropped() {
            self.thread().unpark();
        }
    }

    fn report(&self, event: &Event, undelivered: u64) {
        event.lose(undelivered.saturating_sub(self.reported.fetch_max(undelivered, Relaxed)));
        for notice in self.news.notices.try_iter() {
            match notice {
                Notice::Warning(text) => event.warn(&text),
                Notice::Error(text) => event.error(&text),
            }
        }
    }

    /// Waits for `done`, which is given the number of events released, or for the thread's end.
    fn wait_until(&self, patience: FinishTimeout, mut since: Instant, done: impl Fn(u64) -> bool) -> bool {
        let mut before = None;
        loop {
            let (has_ended, released) = (self.thread.is_finished(), self.news.shared.released.load(Acquire));
            let (FinishTimeout::Stalled(limit) | FinishTimeout::InAll(limit)) = patience;
            if matches!(patience, FinishTimeout::Stalled(_)) && before.replace(released) != Some(released) {
                since = Instant::now();
            }
            if done(released) || has_ended || since.elapsed() > limit {
                return done(released);
            }
            threads::sleep(Duration::from_micros(200));
        }
    }

    /// False if the thread has ended, or stood still, with no room made.
    pub fn await_room(&self, has_room: impl Fn() -> bool) -> bool {
        self.wait_until(FinishTimeout::Stalled(REPLAY_TIMEOUT), Instant::now(), |_| has_room())
    }

    fn abandon(&self) {
        if !self.news.shared.abandoned.load(Relaxed) {
            self.raise(&self.news.shared.abandoned);
            self.wait_until(FinishTimeout::InAll(PARTING), Instant::now(), |_| false);
        }
    }

    pub fn finish(
        &self,
        event: &Event,
        sent: u64,
        time: u64,
        patience: FinishTimeout,
        meanwhile: impl Fn(),
    ) -> Account {
        let start = Instant::now();
        if let Some((stopped, warnings)) = event.ending() {
            let (stopped, warnings) = (Some(stopped.into()), warnings.map(String::from).collect());
            self.news.shared.end.get_or_init(|| End { stopped, warnings, ..End::default() });
        }
        // Asking the core shows it that the keeper is not stuck, however long a slow disk takes.
        let meanwhile = || (event.dropped(), meanwhile());
        let is_drained = |released| {
            meanwhile();
            released == sent
        };
        let has_ended = |_| {
            meanwhile();
            self.thread.is_finished()
        };
        let is_closed = self.wait_until(patience, start, is_drained) && {
            self.exchange_news(event, time);
            self.raise(&self.news.shared.closing);
            self.wait_until(patience, start, has_ended)
        };
        self.abandon();
        meanwhile();
        let delivered = self.news.shared.delivered.load(Relaxed);
        self.report(event, sent.saturating_sub(delivered));
        Account { delivered, is_closed }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.abandon();
    }
}
