//! `backend feed`: gives backends a file of made-up events. It is also the other half of the SDK's
//! `testing` module, for which it writes records.

use crate::made_up;
use crate::made_up::Attachment;
use crate::made_up::Pass;
use crate::made_up::events;
use crate::made_up::verdicts;
use anyhow::Result;
use clap::Args;
use std::io;
use std::io::Write;
use std::path::PathBuf;
use tracetap_abi::testing::END_OF_FIELD;
use tracetap_abi::testing::END_OF_RECORD;
use tracetap_client::output;
use tracetap_client::output::Out;
use tracetap_client::output::say;
use tracetap_client::table;
use tracetap_core::Measure;
use tracetap_core::Row;
use tracetap_core::Stopped;
use tracetap_core::model::text::printable;
use tracetap_core::results::Output;

/// Output is collected after this many events, so that it does not overflow.
const BATCH: usize = 256;

#[derive(Args)]
pub struct Feed {
    /// A pipeline without its probes: 'BACKEND key=value ... | BACKEND ...'
    #[arg(value_name = "BACKENDS")]
    backends: String,
    /// A line for each event, SECONDS TASK PROBE name=value ...; - is standard input
    #[arg(value_name = "EVENTS")]
    events: PathBuf,
    #[arg(long, hide = true)]
    records: bool,
}

pub fn run(feed: &Feed) -> Result<u8> {
    let lines = events::read(&feed.events)?;
    if lines.is_empty() {
        say("there are no events");
    }
    let mut options = made_up::install(&lines)?;
    let events = events::prepare(&lines)?;
    verdicts::watch(&mut options)?;
    let Attachment { mut tracer, attached, outputs } = Attachment::new(&feed.backends, &options)?;
    let mut out = output::stdout();
    let show = if feed.records { output_record } else { output_text };

    let pass = Pass::new(0, Some(attached.start_time));
    for batch in events.chunks(BATCH) {
        for event in batch {
            pass.fire(event, &());
            if feed.records {
                record(&mut out, &[if verdicts::take() { "pass" } else { "keep" }])?;
            }
        }
        tracer.summary();
        outputs.try_iter().try_for_each(|output| show(&mut out, &output))?;
    }
    drop(pass);
    let summary = tracer.detach();
    outputs.try_iter().try_for_each(|output| show(&mut out, &output))?;

    if feed.records {
        tracer.read().iter().try_for_each(|row| row_record(&mut out, row))?;
        record(&mut out, &["account", &summary.dropped.to_string(), &summary.errors.to_string()])?;
    } else {
        let mut rows = tracer.read();
        rows.retain(|row| attached.tables.iter().any(|table| table.name == row.table && !table.presented));
        table::rows(&mut out, &rows)?;
    }
    // The tracer has reported any failure itself.
    let account = summary.warnings().into_iter().take(summary.drops.len());
    account.map(Output::Warning).try_for_each(|warning| show(&mut out, &warning))?;
    out.flush()?;
    Ok(matches!(summary.stopped, Some(Stopped::Failed(_))).into())
}

fn output_text(out: &mut Out, output: &Output) -> io::Result<()> {
    match output {
        Output::Warning(warning) => out.flush().map(|()| say(warning)),
        _ => out.write_all(output.to_text().as_bytes()),
    }
}

/// It starts with an end, so that whatever a backend itself prints is a record of no known kind.
fn record(out: &mut Out, fields: &[&str]) -> io::Result<()> {
    let fields: Vec<_> = fields.iter().map(|field| printable(field, &['\n', '\t'])).collect();
    write!(out, "{END_OF_RECORD}{}{END_OF_RECORD}", fields.join(END_OF_FIELD))?;
    out.flush()
}

fn output_record(out: &mut Out, output: &Output) -> io::Result<()> {
    match output {
        Output::Warning(warning) => record(out, &["warning", warning]),
        _ => record(out, &["output", &output.to_text()]),
    }
}

fn row_record(out: &mut Out, row: &Row) -> io::Result<()> {
    let value = match row.measure {
        Measure::Mean(mean) => mean.to_string(),
        ref other => other.number().map(|(_, number)| number.to_string()).unwrap_or_default(),
    };
    let buckets = row.measure.buckets().unwrap_or_default();
    let (count, key) = (row.count.to_string(), row.key.iter().map(|(_, part)| part.to_string()));
    let key: Vec<_> = key.collect();
    let fields = ["row", &row.table, &count, &value].into_iter().chain(key.iter().map(String::as_str));
    record(out, &fields.collect::<Vec<_>>())?;
    buckets
        .iter()
        .try_for_each(|(bucket, count)| record(out, &["bucket", &bucket.to_string(), &count.to_string()]))
}
