//! One tracer as the command sees it: what was asked for, and its results so far.

use crate::output::say;
use crate::stale;
use anyhow::Result;
use anyhow::anyhow;
use tracetap_core::Stopped;
use tracetap_core::control::Request;
use tracetap_core::model::batch::Attached;
use tracetap_core::model::batch::Batch;
use tracetap_core::model::summary::Ending;
use tracetap_core::model::text::counted;
use tracetap_core::results::Output;
use tracetap_core::results::Results;

/// The command may hold this many times the rows that a target may.
const ROW_SHARES: usize = 16;

pub struct Tracer {
    pub request: Request,
    /// Merged over all targets.
    pub results: Results,
    /// Empty if it is the only one.
    prefix: String,
    is_json: bool,
    told: Vec<String>,
    /// When it was first attached, by our wall clock.
    origin: Option<u64>,
}

impl Tracer {
    /// Checks all that can be checked with no target. `json` is what presenters are to write.
    pub fn all(requests: Vec<Request>, json: bool) -> Result<Vec<Self>> {
        let is_alone = requests.len() == 1;
        let make = |(number, request): (usize, Request)| {
            let prefix = if is_alone { String::new() } else { format!("tracer {number}: ") };
            Self::new(request, prefix, json)
        };
        (1..).zip(requests).map(make).collect()
    }

    /// Its messages begin with the `prefix`.
    pub fn new(request: Request, prefix: String, json: bool) -> Result<Self> {
        let results = Results::new(&request.pipeline, &request.options, json, ROW_SHARES)
            .map_err(|error| anyhow!("{prefix}{error}"))?;
        let paths = results.backends.iter().filter(|word| word.contains('/'));
        paths.for_each(|path| stale::warn(path.as_ref()));
        Ok(Self { request, results, prefix, is_json: json, told: Vec::new(), origin: None })
    }

    pub(super) fn has_failed(&self) -> bool {
        matches!(self.results.summary().stopped, Some(Stopped::Failed(_)))
    }

    /// A message that says which tracer it is about.
    pub fn about(&self, message: &str) -> String {
        format!("{}{message}", self.prefix)
    }

    pub fn is_quiet(&self) -> bool {
        self.results.settings.quiet
    }

    /// Every target's elapsed times count from the first attach, so that they can be compared.
    pub fn join(&mut self, mut attached: Attached) {
        let origin = *self.origin.get_or_insert(attached.start_wall_time);
        if let Some(start) =
            attached.start_time.checked_add_signed(origin as i64 - attached.start_wall_time as i64)
        {
            (attached.start_time, attached.start_wall_time) = (start, origin);
        }
        let translation = crate::spell::translation(&attached.dialect).filter(|_| !self.is_json);
        self.results.spelling.translate = self.results.spelling.translate.or(translation);
        self.results.join(attached);
    }

    /// `target` counts only those that have joined. A failure is told at once.
    pub fn absorb(&mut self, target: usize, batch: Batch) -> Vec<Output> {
        let (mut outputs, has_failed) =
            (Vec::new(), matches!(batch.stopped(), Some(Stopped::Failed(_) | Stopped::Overhead(_))));
        self.results.absorb(target, batch, &mut outputs);
        if has_failed {
            outputs.extend(self.unreported_warnings().into_iter().map(Output::Warning));
        }
        outputs
    }

    pub(super) fn end(&mut self, stopped: Stopped) {
        self.results.end(Ending { stopped, unmatched: Vec::new() });
    }

    /// What the user must know to trust the results, and has not been told.
    pub fn unreported_warnings(&mut self) -> Vec<String> {
        let told = std::mem::replace(&mut self.told, self.results.summary().warnings());
        self.told.iter().filter(|warning| !told.contains(warning)).cloned().collect()
    }

    /// Tells the user of its drops, and why it stopped.
    pub fn say_account(&mut self) {
        self.unreported_warnings().iter().for_each(|warning| say(self.about(warning)));
        if !self.is_quiet() {
            let summary = self.results.summary();
            let (offered, errors) = (counted(summary.offered, "event"), counted(summary.errors, "error"));
            let state = summary
                .stopped
                .as_ref()
                .map_or("still running".into(), |why| format!("stopped: {}", why.name()));
            say(self.about(&format!("{offered}, {} dropped, {errors}; {state}", summary.dropped)));
        }
    }

    /// The exit status that it asks for.
    pub fn status(&self) -> u8 {
        match self.results.summary().stopped {
            Some(Stopped::Failed(_) | Stopped::Lost) => 1,
            Some(Stopped::Exit(status)) => status as u8,
            _ => 0,
        }
    }
}
