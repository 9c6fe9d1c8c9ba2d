//! The formats `text` and `json`: a line for each event, as `print` would have shown it.

use crate::arguments::Report;
use crate::recording::Recording;
use crate::writer::Event;
use crate::writer::Loss;
use crate::writer::LossKind;
use crate::writer::Writer;
use anyhow::Result;
use serde_json::json;
use std::io::Write;
use tracetap_client::json;
use tracetap_client::output::Out;
use tracetap_core::model::batch::label;
use tracetap_core::model::record::ShownEvent;

pub fn show(event: &Event, width: usize) -> ShownEvent {
    let values = event.arguments().chain(event.fields());
    let mut shown = ShownEvent {
        wall_time: event.time,
        elapsed: event.time.saturating_sub(event.recording.origin),
        node: event.recording.header.node.clone(),
        task: event.recording.text(event.task, width.max(256)),
        pid: (event.recording.header.language != "erlang").then_some(event.recording.header.pid),
        strings: 0,
        task_name: None,
        names: Vec::new(),
        probe: event.probe.name.clone(),
        weight: event.weight,
        args: values.map(|(name, value)| (name.into(), event.datum(name, value, width))).collect(),
    };
    let name = |task: &str| event.recording.names.get(task).cloned();
    (shown.task_name, shown.names) = (name(&shown.task), tracetap_core::model::row::names(&shown.args, name));
    shown
}

pub struct Text {
    width: usize,
}

impl Text {
    pub fn new(report: &Report) -> Self {
        Self { width: report.width as usize }
    }
}

impl Writer for Text {
    fn event(&mut self, out: &mut Out, event: &Event) -> Result<()> {
        let shown = show(event, self.width);
        if event.recording.has_peers {
            write!(out, "{} ", label(&shown.node, shown.pid.filter(|_| !event.recording.has_other_nodes)))?;
        }
        Ok(writeln!(out, "{}", tracetap_client::spell::event(&event.recording.spelling(), &shown))?)
    }

    fn finish(&mut self, _: &mut Out, _: &[Recording]) -> Result<()> {
        Ok(())
    }
}

pub struct Json {
    width: usize,
}

impl Json {
    pub fn new(report: &Report) -> Self {
        Self { width: report.width as usize }
    }
}

impl Writer for Json {
    fn event(&mut self, out: &mut Out, event: &Event) -> Result<()> {
        Ok(json::event(out, event.recording.index + 1, &show(event, self.width))?)
    }

    fn loss(&mut self, out: &mut Out, recording: &Recording, loss: &Loss) -> Result<()> {
        let LossKind::Dropped(count) = loss.kind else { return Ok(()) };
        let (time, header) = (json::time(loss.time), &recording.header);
        let elapsed = loss.time.saturating_sub(recording.origin);
        let members = json!({"time": time, "elapsed": elapsed, "node": header.node, "count": count});
        Ok(json::write(out, "drops", Some(recording.index + 1), members)?)
    }

    fn finish(&mut self, out: &mut Out, recordings: &[Recording]) -> Result<()> {
        for recording in recordings {
            let Recording { events, dropped, .. } = recording;
            let mut summary = json!({
                "offered": events + dropped,
                "dropped": dropped,
                "errors": recording.gaps(),
                "stopped": if recording.is_closed() { "closed" } else { "cut-off" },
                "pipeline": recording.header.pipeline,
            });
            if let Some(stopped) = recording.stopped() {
                summary["tracer_stopped"] = stopped.into();
            }
            if let flaws @ [_, ..] = &[recording.flaws(), recording.warnings()].concat()[..] {
                summary["warnings"] = flaws.into();
            }
            json::write(out, "summary", Some(recording.index + 1), summary)?;
        }
        Ok(())
    }
}
