//! `tracetap report`: merges recorded events by time, and has a format's [`Writer`] make something
//! of them.

mod arguments;
mod destination;
mod filter;
mod format;
pub mod html;
mod input;
mod lines;
mod perfetto;
pub mod profile;
mod recorded;
mod recording;
mod replay;
mod summary;
mod timeline;
mod writer;

pub use arguments::Report;
pub use destination::Destination;
pub use format::Format;
pub use input::intake::Intake;
pub use input::source::Source;
pub use recording::{Probe, Recording};
pub use summary::functions;
pub use writer::{Event, Loss, LossKind, Writer};

use anyhow::Result;
use anyhow::ensure;
use html::Html;
use input::merge::Merge;
use input::progress::Progress;
use perfetto::Perfetto;
use profile::Profiler;
use profile::Render;
use profile::Single;
use replay::Replayer;
use std::io::IsTerminal;
use summary::Summary;
use timeline::Timeline;
use tracetap_client::output::say;
use tracetap_core::model::text::counted;

/// Returns the exit status.
pub fn run(report: &Report) -> Result<u8> {
    let format = report.format.or_else(|| Format::of_path(report.output.as_ref()?));
    let is_lines = matches!(format, Some(Format::Text | Format::Json));
    let Some(trace) = report.trace(format == Some(Format::Json))? else {
        Format::note_default(report.output.as_deref().filter(|_| format.is_none()), "the summary");
        return write(report, &mut *writer(format.unwrap_or_default(), report), is_lines).map(|()| 0);
    };
    ensure!(
        is_lines || format.is_none(),
        "tracers write only text or JSON; end one with '| file path=PART.tap', and make the report from that"
    );
    let mut replayer = Replayer::new(&trace)?;
    write(report, &mut replayer, true)?;
    Ok(replayer.status())
}

/// A writer `streams` if it writes as the events come.
fn write(report: &Report, writer: &mut dyn Writer, streams: bool) -> Result<()> {
    let mut intake = Intake::new(report.filter.clone());
    let mut merge =
        Merge::new(input::open(&report.sources, &report.nats, &mut intake)?, report.output.is_some())?;
    let mut destination = Destination::open(report.output.as_deref(), report.inputs())?;
    let progress = Progress::new(streams && report.output.is_none() && std::io::stdout().is_terminal());
    merge.run(&mut intake, writer, &mut destination.out, progress)?;
    writer.finish(&mut destination.out, &intake.recordings)?;
    merge.check()?;
    destination.commit()?;
    intake.recordings.iter().for_each(account);
    intake.filter.account().iter().for_each(say);
    Ok(())
}

fn account(recording: &Recording) {
    let Recording { name, header, events, dropped, .. } = recording;
    recording.flaws().iter().chain(&recording.warnings()).for_each(say);
    let origin = match recording.has_header() {
        true => format!("; from '{}' on {}", header.pipeline, header.node),
        false => String::new(),
    };
    say(format_args!("{name}: {}, {dropped} dropped{origin}", counted(*events, "event")));
}

fn writer(format: Format, report: &Report) -> Box<dyn Writer> {
    let single = |render: Render| Box::new(Single(Profiler::new(report), render));
    match format {
        Format::Summary => Box::new(Summary::new(report)),
        Format::Text => Box::new(lines::Text::new(report)),
        Format::Json => Box::new(lines::Json::new(report)),
        Format::Html => Box::new(Timeline::new(report, Html::default())),
        Format::Perfetto => Box::new(Timeline::new(report, Perfetto::default())),
        Format::Flamegraph => single(profile::flamegraph),
        Format::Folded => single(profile::folded),
        Format::Pprof => single(profile::pprof),
        Format::Callgrind => single(profile::callgrind),
    }
}
