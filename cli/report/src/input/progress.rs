//! A line on the terminal that says how far a long report has got.

use std::io;
use std::io::IsTerminal;
use std::io::Write;
use std::time::Duration;
use std::time::Instant;

/// Work that is over sooner shows nothing.
const AT_FIRST: Duration = Duration::from_millis(500);
const PERIOD: Duration = Duration::from_millis(200);
/// Clears the rest of the line, and goes back to its start, where any message can take its place.
const LINE_END: &str = "\x1b[K\r";

pub struct Progress {
    /// `None` if nothing is to be shown.
    due: Option<Instant>,
    is_shown: bool,
}

impl Progress {
    /// It keeps out of the way of a report that `streams` to the terminal.
    pub fn new(streams: bool) -> Self {
        let is_wanted = io::stderr().is_terminal() && !streams;
        Self { due: is_wanted.then(|| Instant::now() + AT_FIRST), is_shown: false }
    }

    /// `measure` gives the events so far, and the fraction of the whole that they are, if that is known.
    pub fn show(&mut self, measure: impl FnOnce() -> (u64, Option<f64>)) {
        if self.due.is_some_and(|due| due <= Instant::now()) {
            let (events, fraction) = measure();
            let share = fraction.map_or(String::new(), |fraction| format!(", {:.0}%", 100.0 * fraction));
            let _ =
                io::stderr().write_all(format!("tracetap: read {events} events{share}{LINE_END}").as_bytes());
            (self.due, self.is_shown) = (Some(Instant::now() + PERIOD), true);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_shown {
            let _ = io::stderr().write_all(LINE_END.as_bytes());
        }
    }
}
