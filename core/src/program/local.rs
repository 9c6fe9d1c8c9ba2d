//! A program that traces itself: both ends of a tracer, in one process.

use crate::event::state::TracerState;
use crate::model::batch::Attached;
use crate::model::batch::Batch;
use crate::model::error::Result;
use crate::model::options::Options;
use crate::model::row::Row;
use crate::model::summary::Ending;
use crate::model::summary::Stopped;
use crate::model::summary::Summary;
use crate::model::summary::Tally;
use crate::model::text::printable;
use crate::results::Output;
use crate::results::Results;
use crate::sys::lock;
use crate::tracer;
use std::io::Write;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::MutexGuard;
use std::sync::TryLockError;

/// Shows the user what a tracer prints. Called on the tracer's keeper.
pub trait Listener: Send + 'static {
    /// Whether it has done with what it last heard. Until then output waits, within its limit.
    fn is_ready(&self) -> bool {
        true
    }

    /// The tracer is armed, and has had no event yet. Called on the thread that attaches it.
    fn begin(&mut self, _attached: &Attached) {}

    /// Shows it.
    fn receive(&mut self, outputs: Vec<Output>);

    /// The tracer has stopped, and all that it printed has been heard.
    fn end(&mut self, _rows: impl FnOnce() -> Vec<Row>, _summary: &Summary) {}
}

/// The program's own standard output and standard error.
struct Terminal;

impl Listener for Terminal {
    fn receive(&mut self, outputs: Vec<Output>) {
        for output in outputs {
            // A closed output is the program's affair, and no reason to panic in it.
            let _ = match output {
                Output::Warning(_) => std::io::stderr().write_all(output.to_text().as_bytes()),
                _ => std::io::stdout().write_all(output.to_text().as_bytes()),
            };
        }
    }
}

impl Output {
    /// As it goes to a terminal, line ends and all.
    pub fn to_text(&self) -> String {
        match self {
            Self::Event(event) => format!("{event}\n"),
            Self::Text(text) => printable(text, &['\n', '\t']).into(),
            Self::Presented(text) | Self::Json(text) => text.clone(),
            Self::Warning(warning) => format!("tracetap: {warning}\n"),
        }
    }
}

struct LocalClient<L> {
    results: Arc<Mutex<Results>>,
    listener: L,
}

impl<L: Listener> tracer::Client for LocalClient<L> {
    fn receive(&mut self, pending: &mut Batch) {
        let mut batch = std::mem::take(pending);
        let (is_last, mut outputs) = (batch.is_last(), Vec::new());
        if !is_last && !self.listener.is_ready() {
            pending.records = std::mem::take(&mut batch.records);
        }
        let mut results = lock(&self.results);
        results.absorb(0, batch, &mut outputs);
        if is_last {
            results.finish(&mut outputs);
            if let Some(Stopped::Failed(why) | Stopped::Overhead(why)) = results.summary().stopped {
                outputs.push(Output::Warning(format!("a tracer has stopped: {why}")));
            }
        }
        drop(results);
        if !outputs.is_empty() {
            self.listener.receive(outputs);
        }
        if is_last {
            let summary = lock(&self.results).summary();
            self.listener.end(|| lock(&self.results).rows(), &summary);
        }
    }
}

/// A tracer attached to this program. Dropping it detaches it. In the child of a `fork` it has failed, and
/// has no rows.
pub struct Tracer {
    /// `None` only as it is dropped.
    handle: Option<tracer::Handle>,
    live: Arc<TracerState>,
    process: u32,
    results: Arc<Mutex<Results>>,
}

/// Attaches a tracer: `PROBES | BACKEND key=value ... | BACKEND ...`. What it prints goes to
/// standard output.
pub fn attach(pipeline: &str) -> Result<Tracer> {
    attach_with(pipeline, &Options::default())
}

/// Attaches a tracer, with limits and settings.
pub fn attach_with(pipeline: &str, options: &Options) -> Result<Tracer> {
    Tracer::attach(pipeline, options, Terminal)
}

impl Tracer {
    #[doc(hidden)]
    pub fn attach(pipeline: &str, options: &Options, mut listener: impl Listener) -> Result<Self> {
        super::lifecycle::install(&super::native::Native);
        let pipeline = &crate::model::pipeline::expand(pipeline)?;
        let mut results = Results::new(pipeline, options, false, 1)?;
        let handle = tracer::prepare(pipeline, options)?;
        tracer::arm(std::slice::from_ref(&handle)).map_err(|(_, error)| error)?;
        let attached = handle.describe();
        listener.begin(&attached);
        results.join(attached);
        let results = Arc::new(Mutex::new(results));
        handle.start(LocalClient { results: results.clone(), listener });
        Ok(Self { live: handle.live().clone(), handle: Some(handle), process: std::process::id(), results })
    }

    #[cfg(feature = "internal")]
    #[doc(hidden)]
    pub fn live(&self) -> &TracerState {
        &self.live
    }

    fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    fn fresh_results(&self) -> Option<MutexGuard<'_, Results>> {
        let handle = self.handle.as_ref().filter(|_| !self.is_inherited())?;
        handle.flush();
        // A keeper that has been given up on may be stuck in a presenter, and hold them for ever.
        let is_given_up = handle.has_ended() && matches!(self.live.stopped(), Some(Stopped::Failed(_)));
        let is_held = is_given_up && matches!(self.results.try_lock(), Err(TryLockError::WouldBlock));
        (!is_held).then(|| lock(&self.results))
    }

    /// The rows of its tables, with every event so far.
    pub fn read(&self) -> Vec<Row> {
        self.fresh_results().map(|results| results.rows()).unwrap_or_default()
    }

    /// Reads the rows and starts them again. Each event is in exactly one such reading.
    pub fn read_and_reset(&self) -> Vec<Row> {
        let Some(mut results) = self.fresh_results() else { return Vec::new() };
        let rows = results.rows();
        results.reset_rows();
        rows
    }

    /// Changes options of its backends, and keeps its results. Where two backends have a key, write `BACKEND.KEY`.
    pub fn set(&self, changes: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result {
        if self.is_inherited() {
            return Err("it belongs to the process that attached it; attach another here".into());
        }
        self.live.set(
            &changes
                .iter()
                .map(|(key, value)| (key.as_ref().into(), value.as_ref().into()))
                .collect::<Vec<_>>(),
        )
    }

    /// Its account so far.
    pub fn summary(&self) -> Summary {
        let Some(results) = self.fresh_results() else {
            let stopped = match self.is_inherited() {
                true => Some(Stopped::Failed(
                    "it belongs to the process that attached it; attach another here".into(),
                )),
                false => self.live.stopped(),
            };
            return Summary::new(
                &Tally::default(),
                stopped.map(|stopped| Ending { stopped, unmatched: Vec::new() }),
            );
        };
        Summary { warned: results.warned.clone(), ..results.summary() }
    }

    /// Stops it, flushes its backends and disarms its probes. Its rows can still be read.
    pub fn detach(&mut self) -> Summary {
        if !self.is_inherited() {
            self.handle.iter_mut().for_each(tracer::Handle::detach);
        }
        self.summary()
    }
}

impl Drop for Tracer {
    /// In the child of a `fork` its keeper does not exist, and its locks may be held.
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget((self.handle.take(), self.results.clone()));
        }
    }
}
