//! One tracer as the command sees it: its results so far, and how they are shown.

use crate::output::{Out, say};
use crate::{json, table};
use anyhow::{Result, anyhow};
use serde_json::json;
use std::io::{self, Write};
use tracetap_core::Stopped;
use tracetap_core::control::Request;
use tracetap_core::results::{Attached, Batch, Output, Results, summary::Ending};
use tracetap_core::text::{counted, printable};

/// The command may hold this many times the rows that a target may.
const ROW_SHARES: usize = 16;

pub struct Tracer {
    number: usize,
    /// Empty if it is the only one.
    prefix: String,
    label: String,
    json: bool,
    results: Results,
    told: Vec<String>,
}

impl Tracer {
    pub fn new(number: usize, alone: bool, label: &str, request: &Request, json: bool) -> Result<Self> {
        let prefix = if alone { String::new() } else { format!("tracer {number}: ") };
        let results = Results::new(&request.pipeline, &request.options, json, ROW_SHARES)
            .map_err(|error| anyhow!("{prefix}{error}"))?;
        Ok(Self { number, prefix, label: label.into(), json, results, told: Vec::new() })
    }

    /// A message that says which tracer it is about.
    pub fn about(&self, message: &str) -> String {
        format!("{}{message}", self.prefix)
    }

    pub fn is_quiet(&self) -> bool {
        self.results.settings.quiet
    }

    pub fn join(&mut self, attached: Attached) {
        if !self.is_quiet() {
            let waits = if attached.probes == 0 { " so far; waiting for code to be loaded" } else { "" };
            say(self.about(&format!("matched {}{waits}", counted(attached.probes, "probe"))));
        }
        self.results.join(attached);
    }

    /// `target` counts only those that have joined.
    pub fn absorb(&mut self, target: usize, batch: Batch, out: &mut Out) -> io::Result<()> {
        let (mut outputs, has_failed) = (Vec::new(), matches!(batch.stopped(), Some(Stopped::Failed(_))));
        self.results.absorb(target, batch, &mut outputs);
        self.show(outputs, out)?;
        if has_failed {
            self.warn_of_summary();
        }
        Ok(())
    }

    pub fn end(&mut self, stopped: Stopped) {
        self.results.end(Ending { stopped, unmatched: Vec::new() });
    }

    fn show(&self, outputs: Vec<Output>, out: &mut Out) -> io::Result<()> {
        for output in outputs {
            match &output {
                Output::Warning(warning) => out.flush().map(|()| say(self.about(warning))),
                _ if !self.json => out.write_all(output.to_text().as_bytes()),
                Output::Event(event) => json::event(out, self.number, event),
                Output::Text(text) | Output::Presented(text) => {
                    json::write(out, "text", Some(self.number), json!({"text": text}))
                }
                Output::Json(object) => json::presented(out, self.number, object),
            }?;
        }
        out.flush()
    }

    fn warn_of_summary(&mut self) {
        let warnings = self.results.summary().warnings();
        warnings
            .iter()
            .filter(|warning| !self.told.contains(warning))
            .for_each(|warning| say(self.about(warning)));
        self.told = warnings;
    }

    /// Shows its results and its account, and returns the exit status that it asks for.
    pub fn finish(&mut self, out: &mut Out) -> io::Result<u8> {
        let mut outputs = Vec::new();
        self.results.finish(&mut outputs);
        self.show(outputs, out)?;
        let (rows, summary) = (self.results.unpresented_rows(), self.results.summary());
        if self.json {
            rows.iter().try_for_each(|row| json::row(out, self.number, row))?;
            json::summary(out, self.number, &summary)?;
        } else if !rows.is_empty() {
            if !self.prefix.is_empty() {
                writeln!(out, "\n{}", self.about(&printable(&self.label, &[])))?;
            }
            table::rows(out, &rows)?;
        }
        out.flush()?;
        self.warn_of_summary();
        if !self.is_quiet() {
            let (offered, errors) = (counted(summary.offered, "event"), counted(summary.errors, "error"));
            let stopped = summary.stopped.as_ref().map_or("detached", Stopped::name);
            say(self.about(&format!("{offered}, {} dropped, {errors}; stopped: {stopped}", summary.dropped)));
        }
        Ok(match summary.stopped {
            Some(Stopped::Failed(_) | Stopped::Lost) => 1,
            Some(Stopped::Exit(status)) => status as u8,
            _ => 0,
        })
    }
}
