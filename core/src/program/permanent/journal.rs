//! What a permanent tracer has to say, on its way to the program's log at a bounded rate.

use crate::model::error::Error;
use crate::model::row::Measure;
use crate::model::row::Row;
use crate::model::row::aside;
use crate::model::summary::Stopped;
use crate::model::summary::Summary;
use crate::model::text::counted;
use crate::model::text::printable;
use crate::results::Output;
use std::time::Duration;
use std::time::Instant;

/// In each period a tracer may log so many lines of its output and of warnings, and its drops and its errors once.
const PERIOD: Duration = Duration::from_secs(60);
const OUTPUT_LINES: u64 = 100;
const WARNING_LINES: u64 = 20;
const MAX_LINE: usize = 2000;

/// How much a line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// The tracer's own output and results.
    Notice,
    /// They may be incomplete.
    Warning,
    /// The tracer is not running.
    Error,
}

/// Writes one line, which has no line end, to the program's log.
pub type Log = fn(Level, &str);

/// The [`Log`] of a program that has no other. It takes no lock, which a `fork` could leave held.
pub fn to_stderr(_: Level, line: &str) {
    crate::sys::write_stderr(&format!("{line}\n"));
}

pub struct Journal {
    source: String,
    log: Log,
    period_start: Instant,
    page: Page,
    /// The drops and errors when they were last logged.
    told: (u64, u64),
}

/// What there has been to say in one period.
#[derive(Default)]
struct Page {
    output_lines: u64,
    warning_lines: u64,
    has_drops: bool,
    has_errors: bool,
}

impl Journal {
    pub fn new(source: &str, log: Log) -> Self {
        Self { source: source.into(), log, period_start: Instant::now(), page: Page::default(), told: (0, 0) }
    }

    fn write(&self, level: Level, text: &str) {
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let cut = line.char_indices().nth(MAX_LINE).map(|(end, _)| format!("{}...", &line[..end]));
            let line = format!("tracetap: {}: {}", self.source, cut.as_deref().unwrap_or(line));
            (self.log)(level, &printable(&line, &['\t']));
        }
    }

    pub fn refusal(&self, why: &Error) {
        self.write(Level::Error, &format!("not started: {why}"));
    }

    /// Begins a new period if it is time to, and says whether it has.
    pub fn turn_page(&mut self) -> bool {
        let is_due = self.period_start.elapsed() >= PERIOD;
        if is_due {
            self.begin_period();
        }
        is_due
    }

    fn begin_period(&mut self) {
        let page = std::mem::take(&mut self.page);
        self.period_start = Instant::now();
        let left_out =
            page.output_lines.saturating_sub(OUTPUT_LINES) + page.warning_lines.saturating_sub(WARNING_LINES);
        if left_out > 0 {
            let limits = format!("{OUTPUT_LINES} lines of output and {WARNING_LINES} of warnings a minute");
            self.write(
                Level::Warning,
                &format!("left out {}; the log takes {limits}", counted(left_out, "line")),
            );
        }
    }

    fn write_limited(&mut self, level: Level, text: &str) {
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let (count, most) = match level {
                Level::Notice => (&mut self.page.output_lines, OUTPUT_LINES),
                _ => (&mut self.page.warning_lines, WARNING_LINES),
            };
            *count += 1;
            if *count <= most {
                self.write(level, line);
            }
        }
    }

    pub fn receive(&mut self, outputs: &[Output]) {
        let mut printed = String::new();
        for output in outputs {
            match output {
                Output::Warning(warning) => self.write_limited(Level::Warning, warning),
                _ => printed += &output.to_text(),
            }
        }
        self.write_limited(Level::Notice, &printed);
    }

    pub fn note_drops(&mut self, summary: &Summary) {
        let Summary { offered, dropped, errors, .. } = *summary;
        let (more_drops, more_errors) = (dropped > self.told.0, errors > self.told.1);
        // An outage's first error must not put off the news of its first drops.
        if more_drops && !self.page.has_drops || more_errors && !self.page.has_errors {
            self.page.has_drops |= more_drops;
            self.page.has_errors |= more_errors;
            self.told = (dropped, errors);
            let (offered, errors) = (counted(offered, "event"), counted(errors, "error"));
            self.write(Level::Warning, &format!("so far {offered}, {dropped} dropped, {errors}"));
            for (count, why) in &summary.drops {
                self.write(Level::Warning, &format!("dropped {}: {why}", counted(*count, "event")));
            }
        }
    }

    /// Logs the results, the greatest rows first, and why the tracer has stopped, unless the program is ending.
    pub fn close(&mut self, outputs: &[Output], rows: &[Row], summary: &Summary, rest: Duration) {
        self.begin_period();
        self.receive(outputs);
        rows.iter().rev().for_each(|row| self.write_limited(Level::Notice, &row_line(row)));
        self.begin_period();
        self.note_drops(summary);
        match &summary.stopped {
            None | Some(Stopped::TargetExit) => {}
            Some(Stopped::Overhead(why)) => {
                // The rest of it is advice on the command's flags.
                let (cost, rest) = (why.split(". ").next().unwrap_or(why), humantime::format_duration(rest));
                self.write(
                    Level::Warning,
                    &format!("{cost}. It sees nothing for {rest}, and then starts afresh"),
                );
            }
            Some(Stopped::Failed(why)) => self.write(Level::Error, &format!("stopped: {why}")),
            Some(other) => self.write(Level::Notice, &format!("stopped: {}", other.name())),
        }
        for description in &summary.unmatched {
            self.write(Level::Warning, &format!("'{description}' never matched a probe"));
        }
    }
}

fn row_line(row: &Row) -> String {
    let keys = row.key.iter().map(|(name, value)| format!(" {name}={value}{}", aside(&row.names, name)));
    let describe = |measure: &Measure, suffix: &str| match (measure, measure.number()) {
        (Measure::Histogram(buckets), _) => format!(" buckets{suffix}={buckets:?}"),
        (Measure::Mean(mean), _) => format!(" mean{suffix}={mean}"),
        (_, number) => number.map(|(name, number)| format!(" {name}{suffix}={number}")).unwrap_or_default(),
    };
    let measure = describe(&row.measure, "")
        + &row.estimated.as_ref().map(|its| describe(its, "_estimate")).unwrap_or_default();
    let estimate = row.estimate.map_or(String::new(), |estimate| format!(" estimate={estimate}"));
    format!("{}:{} count={}{estimate}{measure}", row.table, keys.collect::<String>(), row.count)
}
