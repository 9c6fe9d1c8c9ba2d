//! Permanent tracers: those that a program starts from its own configuration, with no client.
//!
//! Nothing here fails the program: what goes wrong is logged. A tracer that passes its limit on overhead is
//! detached, and attached afresh after a rest, which doubles each time that this happens soon again.

mod environment;
mod journal;

use crate::control;
use crate::event::state::TracerState;
use crate::model::batch::Batch;
use crate::model::error::Result;
use crate::model::options::Options;
use crate::model::options::Request;
use crate::model::pipeline;
use crate::model::pipeline::Pipeline;
use crate::model::summary::Stopped;
use crate::results::Results;
use crate::sys;
use crate::tracer;
use crate::tracer::Client;
use journal::Journal;
use std::sync::Arc;
use std::time::Duration;
use std::time::Instant;
use xxhash_rust::xxh3::xxh3_64;

pub use environment::{is_in_environment, start_from_environment};
pub use journal::{Level, Log, to_stderr};

const FIRST_REST: Duration = Duration::from_secs(1);
/// A tracer that has run for this long rests as it did at first.
const MAX_REST: Duration = Duration::from_secs(15 * 60);

/// Starts a tracer, or logs why it cannot. `source` tells the user where it was configured. The host is asked
/// to arm its probes, so the caller must hold nothing that that needs.
pub fn start(source: &str, configured: Result<(String, Options)>, log: Log) {
    match configured.and_then(|(text, options)| Ok((pipeline::expand(&text)?, options))) {
        Ok((pipeline, mut options)) => {
            // So it has the same number on every node, and after each rest.
            let id = 100_000 + (xxh3_64(source.as_bytes()) % 900_000) as u32;
            (options.owner, options.background, options.permanent) = (Some((source.into(), id)), true, true);
            // The tasks that it names have yet to be started.
            if options.tasks.is_some()
                || Pipeline::parse(&pipeline).is_ok_and(|parsed| parsed.tasks.is_some())
            {
                options.settings.push(("zdefs".into(), String::new()));
            }
            Permanent {
                source: source.into(),
                request: Request { pipeline, options },
                log,
                rest: FIRST_REST,
            }
            .start();
        }
        Err(why) => Journal::new(source, log).refusal(&why),
    }
}

/// Ends every permanent tracer, as the program's end would.
pub fn stop_all() {
    control::release(|tracer| {
        tracer.request.options.permanent.then(|| tracer.stop(Stopped::TargetExit)).is_some()
    });
}

#[derive(Clone)]
struct Permanent {
    source: String,
    request: Request,
    log: Log,
    /// How long it is next to rest.
    rest: Duration,
}

impl Permanent {
    fn start(self) {
        if let Err(why) = self.attach() {
            Journal::new(&self.source, self.log).refusal(&why);
        }
    }

    fn attach(&self) -> Result {
        let Request { pipeline, options } = &self.request;
        let mut results = Results::new(pipeline, options, false, 1)?;
        let handle = tracer::prepare(pipeline, options)?;
        tracer::arm(std::slice::from_ref(&handle)).map_err(|(_, error)| error)?;
        results.join(handle.describe());
        let (live, journal) = (handle.live().clone(), Journal::new(&self.source, self.log));
        control::hold_with(handle, |store| Watcher {
            permanent: self.clone(),
            live,
            started: Instant::now(),
            results: Some(results),
            journal,
            store,
        });
        Ok(())
    }

    /// While it rests, `status` shows the tracer that has stopped; and `stop`, by collecting that, ends it.
    fn rest_after(mut self, stopped: Arc<TracerState>) {
        sys::sleep(self.rest);
        let is_wanted = control::release(|tracer| std::ptr::eq(tracer, &*stopped));
        drop(stopped);
        self.rest = (self.rest * 2).min(MAX_REST);
        if is_wanted && !super::lifecycle::is_ending() {
            self.start();
        }
    }
}

/// A permanent tracer's client: it logs what happens, and at the end leaves the results for `stop`.
struct Watcher {
    permanent: Permanent,
    live: Arc<TracerState>,
    started: Instant,
    /// `None` after the last batch.
    results: Option<Results>,
    journal: Journal,
    store: control::StoreClient,
}

impl Client for Watcher {
    fn flushed(&mut self) {
        self.results.iter().for_each(|results| self.store.replace(results.to_batch()));
    }

    fn receive(&mut self, pending: &mut Batch) {
        let (mut batch, mut outputs) = (std::mem::take(pending), Vec::new());
        let Some(mut results) = self.results.take() else { return };
        // Rows that are exported are not kept twice: the exporter may be forgetting them, and this would fill.
        if self.live.export.is_some() {
            batch.totals = Default::default();
        }
        if self.journal.turn_page() {
            results.forget_warnings();
        }
        let stopped = batch.stopped().cloned();
        results.absorb(0, batch, &mut outputs);
        self.journal.receive(&outputs);
        match stopped {
            None => {
                self.journal.note_drops(&results.summary());
                self.results = Some(results);
            }
            Some(stopped) => self.end(results, &stopped),
        }
    }
}

impl Watcher {
    fn end(&mut self, mut results: Results, stopped: &Stopped) {
        let (mut outputs, mut rows) = (Vec::new(), Vec::new());
        // `stop` shows the results itself.
        if *stopped != Stopped::Detached && self.live.export.is_none() {
            results.finish(&mut outputs);
            rows = results.unpresented_rows();
        }
        if self.started.elapsed() > MAX_REST {
            self.permanent.rest = FIRST_REST;
        }
        self.journal.close(&outputs, &rows, &results.summary(), self.permanent.rest);
        self.store.replace(results.to_batch());
        if matches!(stopped, Stopped::Overhead(_)) {
            let (permanent, live) = (self.permanent.clone(), self.live.clone());
            if let Err(error) = sys::spawn("tracetap-rest", move || permanent.rest_after(live)) {
                self.journal.refusal(&error.to_string().into());
            }
        }
    }
}
