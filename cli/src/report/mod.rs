//! `tracetap report`: merges recorded events by time, and has a format's [`Writer`] make something
//! of them.

mod arguments;
mod files;
mod format;
mod intake;
mod lines;
mod pipe;
pub mod profile;
mod recorded;
mod recording;
mod source;
mod summary;
mod writer;

pub use arguments::Report;
pub use format::Format;
pub use intake::Intake;
pub use recording::{Probe, Recording};
pub use source::Source;
pub use writer::{Event, Loss, LossKind, Writer};

use crate::output::{self, Out, say};
use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use std::fs::OpenOptions;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracetap_core::text::counted;

pub fn run(report: &Report) -> Result<()> {
    let format = report.format.or_else(|| Format::of_path(report.output.as_ref()?)).unwrap_or_default();
    let mut intake = Intake::default();
    let sources = source::open(report, &mut intake)?;
    let mut out = output::open(report.output.as_deref(), OpenOptions::new().write(true).truncate(true))?;
    let mut writer = format.writer(report);
    merge(sources, &mut intake, &mut *writer, &mut out)?;
    writer.finish(&mut out, &intake.recordings)?;
    out.flush()?;
    intake.recordings.iter().for_each(account);
    Ok(())
}

/// Always reads the source that is furthest behind.
fn merge(
    sources: Vec<Box<dyn Source>>,
    intake: &mut Intake,
    writer: &mut dyn Writer,
    out: &mut Out,
) -> Result<()> {
    let (is_live, interrupted) =
        (sources.iter().any(|source| source.is_live()), Arc::<AtomicBool>::default());
    for signal in [SIGINT, SIGTERM].into_iter().filter(|_| is_live) {
        signal_hook::flag::register_conditional_default(signal, interrupted.clone())?;
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    let mut sources: Vec<_> = sources.into_iter().map(|source| (0, source)).collect();
    while let Some(behind) = (0..sources.len()).min_by_key(|index| sources[*index].0) {
        let (horizon, mut source) = sources.remove(behind);
        intake.give(Some(horizon), writer, out)?;
        if is_live {
            out.flush()?;
        }
        if !(source.is_live() && interrupted.load(Relaxed)) {
            sources.extend(source.read(intake)?.map(|horizon| (horizon, source)));
        }
    }
    intake.give(None, writer, out)
}

fn account(recording: &Recording) {
    let Recording { name, header, events, dropped, .. } = recording;
    recording.flaws().iter().for_each(say);
    let origin = match recording.has_header() {
        true => format!("; from '{}' on {}", header.pipeline, header.node),
        false => String::new(),
    };
    say(format_args!("{name}: {}, {dropped} dropped{origin}", counted(*events, "event")));
}
