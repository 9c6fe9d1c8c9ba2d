//! How the results of -t, -n and -s are shown.

use super::{Progress, Session, Tracer};
use crate::output::{Out, say};
use crate::{json, table};
use anyhow::Result;
use serde_json::json;
use std::io::{self, Write};
use tracetap_core::results::Output;
use tracetap_core::text::{counted, printable};

/// Shows a session to its end, and returns the exit status. There is a label for each tracer.
pub fn run(mut session: Session, labels: &[String], json: bool, out: &mut Out) -> Result<u8> {
    while let Some(progress) = session.next(None)? {
        let names_nodes = session.has_many_targets();
        match progress {
            Progress::Attached { tracer, attached, .. } if !session.tracers[tracer].is_quiet() => {
                let place = if names_nodes { format!(" on {}", attached.node) } else { String::new() };
                let waits = if attached.probes == 0 { " so far; waiting for code to be loaded" } else { "" };
                let probes = counted(attached.probes, "probe");
                say(session.tracers[tracer].about(&format!("matched {probes}{place}{waits}")));
            }
            Progress::Outputs { tracer, outputs } => {
                let style = Style { number: tracer + 1, json, names_nodes };
                outputs.iter().try_for_each(|output| style.output(&session.tracers[tracer], output, out))?;
                out.flush()?;
            }
            Progress::Attached { .. } | Progress::Due => {}
        }
    }
    for (number, (tracer, label)) in (1..).zip(session.tracers.iter_mut().zip(labels)) {
        let heading = (labels.len() > 1).then_some(label.as_str());
        Style { number, json, names_nodes: false }.results(tracer, heading, out)?;
        tracer.say_account();
    }
    Ok(session.close())
}

struct Style {
    number: usize,
    json: bool,
    names_nodes: bool,
}

impl Style {
    fn output(&self, tracer: &Tracer, output: &Output, out: &mut Out) -> io::Result<()> {
        match output {
            Output::Warning(warning) => out.flush().map(|()| say(tracer.about(warning))),
            Output::Event(event) if self.json => json::event(out, self.number, event),
            Output::Event(event) if self.names_nodes => {
                writeln!(out, "{} {event}", printable(&event.node, &[]))
            }
            Output::Text(text) | Output::Presented(text) if self.json => {
                json::write(out, "text", Some(self.number), json!({"text": text}))
            }
            Output::Json(object) if self.json => json::presented(out, self.number, object),
            _ => out.write_all(output.to_text().as_bytes()),
        }
    }

    fn results(&self, tracer: &Tracer, heading: Option<&str>, out: &mut Out) -> io::Result<()> {
        let rows = tracer.results.unpresented_rows();
        if self.json {
            rows.iter().try_for_each(|row| json::row(out, self.number, row))?;
            json::summary(out, self.number, &tracer.results.summary())?;
        } else if !rows.is_empty() {
            if let Some(heading) = heading {
                writeln!(out, "\n{}", tracer.about(&printable(heading, &[])))?;
            }
            table::rows(out, &rows)?;
        }
        out.flush()
    }
}
