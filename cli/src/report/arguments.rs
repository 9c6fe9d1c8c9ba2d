//! The command line of `tracetap report`.

use super::Format;
use super::filter::Filter;
use clap::Args;
use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Args)]
pub struct Report {
    /// Trace files, pipes, or - for standard input
    #[arg(value_name = "SOURCE", required = true)]
    pub sources: Vec<OsString>,
    /// What to make of the events; by default, what -o's extension stands for
    #[arg(long, value_enum, default_value_if("json", "true", "json"))]
    pub format: Option<Format>,
    /// The same as --format json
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
}
