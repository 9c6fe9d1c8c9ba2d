//! Prints what a tracer shows on its group leader, by way of the server, one piece at a time.

use crate::vm::erlang;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use tracetap_host::text::printable;
use tracetap_host::{Attached, Listener, Output, Row, Summary};
use tracetap_pattern::Watch;

pub struct Printer {
    pub number: u64,
    pub printing: Arc<AtomicBool>,
    pub explains: bool,
    /// For a tracer of `tracetap:calls/2`.
    pub watch: Option<Watch>,
}

fn remarks(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| Output::Warning(printable(&line, &[]).into()).to_text()).collect()
}

impl Printer {
    fn print(&self, text: &str) {
        if !text.is_empty() {
            self.printing.store(true, Relaxed);
            erlang::print(self.number, text);
        }
    }
}

impl Listener for Printer {
    fn is_ready(&self) -> bool {
        !self.printing.load(Relaxed)
    }

    fn begin(&mut self, attached: &Attached) {
        let plan = attached.plan.iter().filter(|_| self.explains).cloned();
        self.print(&remarks(plan.chain(self.watch.as_ref().map(Watch::greeting))));
    }

    fn receive(&mut self, outputs: Vec<Output>) {
        let text = |output: &Output| match (output, &self.watch) {
            (Output::Event(event), Some(watch)) => watch.lines(event),
            _ => output.to_text(),
        };
        self.print(&outputs.iter().map(text).collect::<String>());
    }

    fn end(&mut self, rows: impl FnOnce() -> Vec<Row>, summary: &Summary) {
        super::erl_tracer::close(self.number);
        if let Some(watch) = &self.watch {
            let stop_message = watch.stop_message(summary, ["the option max_events", "the option duration"]);
            self.print(
                &(watch.counts(&rows()) + &remarks(summary.warnings().into_iter().chain([stop_message]))),
            );
        }
    }
}
