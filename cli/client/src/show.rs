//! How the results of -t, -n and -s are shown.

use crate::json;
use crate::output::Out;
use crate::output::say;
use crate::session::Progress;
use crate::session::Session;
use crate::table;
use crate::tracer::Tracer;
use anyhow::Result;
use anyhow::ensure;
use serde_json::json;
use std::collections::HashSet;
use std::io;
use std::io::Write;
use std::time::Duration;
use std::time::Instant;
use tracetap_core::control::StoredResults;
use tracetap_core::model::batch::label;
use tracetap_core::model::text::counted;
use tracetap_core::model::text::printable;
use tracetap_core::results::Output;

/// Shows a session to its end, and returns the exit status. There is a label for each tracer.
pub fn run(mut session: Session, labels: &[String], json: bool, out: &mut Out) -> Result<u8> {
    let (mut said, mut last_words) = (HashSet::new(), Vec::new());
    while let Some(progress) = session.next(None)? {
        let names_nodes = session.has_many_targets();
        match progress {
            Progress::Attached { tracer, attached, .. } if !session.tracers[tracer].is_quiet() => {
                let place = if names_nodes && attached.pid.is_none() {
                    format!(" on {}", attached.node)
                } else {
                    String::new()
                };
                let waits = if attached.probes == 0 { " so far; waiting for code to be loaded" } else { "" };
                let probes = counted(attached.probes, "probe");
                // A program's children are targets too, and there may be thousands.
                let news = session.tracers[tracer].about(&format!("matched {probes}{place}{waits}"));
                if said.insert(news.clone()) {
                    say(news);
                }
            }
            Progress::Outputs { outputs, .. } if session.is_finished => last_words.push(outputs),
            Progress::Outputs { tracer, outputs } => {
                let style = Style { number: tracer + 1, json, names_nodes };
                outputs.iter().try_for_each(|output| style.output(&session.tracers[tracer], output, out))?;
                out.flush()?;
            }
            Progress::Attached { .. } | Progress::Due => {}
        }
    }
    let has_several = last_words.iter().filter(|outputs| Output::shows_results(outputs)).count() > 1;
    for (number, ((tracer, label), outputs)) in
        (1..).zip(session.tracers.iter_mut().zip(labels).zip(last_words))
    {
        let (style, mut heading) =
            (Style { number, json, names_nodes: false }, (labels.len() > 1).then_some(label.as_str()));
        if has_several && !json && Output::shows_results(&outputs) {
            write_heading(tracer, heading.take(), out)?;
        }
        outputs.iter().try_for_each(|output| style.output(tracer, output, out))?;
        style.results(tracer, heading, out)?;
        tracer.say_account();
    }
    Ok(session.close())
}

/// Waits until the targets have the tracers, says what their numbers are, and leaves.
pub fn background(mut session: Session, json: bool, out: &mut Out) -> Result<u8> {
    let mut probes = vec![0; session.tracers.len()];
    while !session.is_settled() {
        let progress = session.next(Some(Instant::now() + Duration::from_millis(50)))?;
        ensure!(progress.is_some(), "the target has gone");
        if let Some(Progress::Attached { tracer, attached, .. }) = progress {
            probes[tracer] = attached.probes.max(probes[tracer]);
        }
    }
    for ((number, tracer), probes) in (1..).zip(&session.tracers).zip(probes) {
        let id = tracer.request.options.owner.as_ref().map_or(0, |(_, id)| *id);
        if json {
            json::write(out, "background", Some(number), json!({"id": id}))?;
        } else {
            writeln!(out, "{id}")?;
        }
        if !tracer.is_quiet() {
            let probes = counted(probes, "probe");
            say(tracer.about(&format!(
                "matched {probes}, and runs in the background; tracetap stop TARGET {id} collects its results"
            )));
        }
    }
    out.flush()?;
    Ok(session.leave_running())
}

/// Shows what one background tracer has produced on each of its targets, and returns the exit status.
pub fn stored(
    mut tracer: Tracer,
    number: usize,
    stored: Vec<StoredResults>,
    json: bool,
    out: &mut Out,
) -> Result<u8> {
    let style = Style { number, json, names_nodes: stored.len() > 1 };
    stored.iter().for_each(|results| tracer.join(results.attached.clone()));
    for (target, results) in stored.iter().enumerate() {
        for batch in results.batches() {
            tracer.absorb(target, batch).iter().try_for_each(|output| style.output(&tracer, output, out))?;
        }
    }
    let heading = Some(tracer.request.pipeline.clone()).filter(|_| !tracer.about("").is_empty());
    style.conclude(&mut tracer, heading.as_deref(), out)?;
    Ok(tracer.status())
}

fn write_heading(tracer: &Tracer, heading: Option<&str>, out: &mut Out) -> io::Result<()> {
    heading.map_or(Ok(()), |heading| writeln!(out, "\n{}", tracer.about(&printable(heading, &[]))))
}

/// How one tracer's results are shown.
pub struct Style {
    pub number: usize,
    pub json: bool,
    pub names_nodes: bool,
}

impl Style {
    /// Shows all that is left to show, once the tracer has ended on every target.
    pub fn conclude(&self, tracer: &mut Tracer, heading: Option<&str>, out: &mut Out) -> io::Result<()> {
        let mut outputs = Vec::new();
        tracer.results.finish(&mut outputs);
        let is_first = !self.json && Output::shows_results(&outputs);
        write_heading(tracer, heading.filter(|_| is_first), out)?;
        let heading = heading.filter(|_| !is_first);
        outputs.iter().try_for_each(|output| self.output(tracer, output, out))?;
        self.results(tracer, heading, out)?;
        tracer.say_account();
        Ok(())
    }

    pub fn output(&self, tracer: &Tracer, output: &Output, out: &mut Out) -> io::Result<()> {
        match output {
            Output::Warning(warning) => out.flush().map(|()| say(tracer.about(warning))),
            Output::Event(event) if self.json => json::event(out, self.number, event),
            Output::Event(event) => {
                let place =
                    if self.names_nodes { label(&event.node, event.pid) + " " } else { String::new() };
                writeln!(out, "{place}{}", crate::spell::event(&tracer.results.spelling, event))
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
            write_heading(tracer, heading, out)?;
            table::rows(out, &crate::spell::rows(&tracer.results.spelling, rows))?;
        }
        out.flush()
    }
}
