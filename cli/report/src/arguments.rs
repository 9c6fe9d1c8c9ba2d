//! The command line of `tracetap report`.

use crate::filter::Filter;
use crate::format::Format;
use anyhow::Result;
use anyhow::ensure;
use clap::Args;
use std::ffi::OsString;
use std::path::Path;
use std::path::PathBuf;
use std::time::Duration;
use tracetap_client::flags::Limits;
use tracetap_client::flags::Part;
use tracetap_client::flags::Trace;
use tracetap_client::flags::Tracers;
use tracetap_client::flags::Writing;
use tracetap_client::flags::count;
use tracetap_client::flags::duration;
use tracetap_client::flags::setting;

#[derive(Args)]
pub struct Report {
    /// Trace files, pipes, or - for standard input
    #[arg(value_name = "SOURCE", required = true)]
    pub sources: Vec<OsString>,
    /// Write this format [default: what -o's extension stands for, or summary]
    #[arg(long, value_enum, default_value_if("json", "true", "json"))]
    pub format: Option<Format>,
    /// Write JSON Lines, as --format json does
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write to this file, in place of standard output
    #[arg(short = 'o', value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Leave out of calls' times the time when their process was not scheduled
    #[arg(long)]
    pub running: bool,
    /// Cut each value at this many bytes
    #[arg(long, value_name = "N", default_value = "256", value_parser = clap::value_parser!(u32).range(8..=1 << 20))]
    pub width: u32,
    #[command(flatten)]
    pub filter: Filter,

    #[command(flatten, next_help_heading = "Tracers")]
    pub tracers: Tracers,
    /// Give the D program its next macro argument: $1, then $2 and so on
    #[arg(long = "arg", value_name = "ARGUMENT", allow_hyphen_values = true)]
    operands: Vec<String>,
    /// Stop each tracer after this much recorded time
    #[arg(long, value_name = "TIME", value_parser = duration)]
    duration: Option<Duration>,
    /// Stop each tracer when this many events have reached its last backend
    #[arg(long, value_name = "N", value_parser = count)]
    max_events: Option<u64>,
    /// Change a setting, such as aggsize=1g; repeatable
    #[arg(short = 'x', value_name = "NAME[=VALUE]", value_parser = setting)]
    settings: Vec<(String, String)>,
    /// A replay always waits, but the flags that run a tracer live must serve here too.
    #[arg(short = 'Z', hide = true)]
    waits: bool,

    #[command(flatten)]
    pub nats: crate::input::nats::NatsOptions,
}

impl Report {
    /// The files that it reads.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        let scripts = self.tracers.parts.iter().filter_map(|part| match part {
            Part::Script(path) => Some(path.as_path()),
            _ => None,
        });
        self.sources.iter().map(Path::new).chain(scripts)
    }

    /// The command that would run its tracers live, if it has any.
    pub fn trace(&self, json: bool) -> Result<Option<Trace>> {
        let Self { tracers, operands, duration, max_events, settings, .. } = self;
        if tracers.parts.is_empty() {
            ensure!(
                operands.is_empty() && settings.is_empty() && duration.is_none() && max_events.is_none(),
                "--arg, --duration, --max-events and -x are for tracers: give -t, -n or -s, or use --to"
            );
            return Ok(None);
        }
        let (duration, max_events, settings) = (*duration, *max_events, settings.clone());
        let limits = Limits { duration, max_events, settings, waits: self.waits, ..Limits::default() };
        Ok(Some(Trace {
            tracers: tracers.clone(),
            operands: operands.clone(),
            limits,
            writing: Writing { json, output: None },
            ..Trace::default()
        }))
    }
}
