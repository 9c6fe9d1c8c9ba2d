//! What a tracer is given beside its pipeline.

use super::error::Result;
use super::error::refuse;
use super::table::{TableInfo, TableKind};
use super::text::suggestion;
use serde::Deserialize;
use serde::Serialize;
use std::path::PathBuf;
use std::time::Duration;

/// Limits and settings for one tracer. Start from `Options::default()`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// Stop after this long.
    pub duration: Option<Duration>,
    /// Stop when this many events have reached the last backend.
    pub max_events: Option<u64>,
    /// Stop when it takes more than this percentage of one thread's time. It is 25 by default.
    pub max_overhead: Option<f64>,
    /// The tasks to trace, as `tasks=` takes them, unless the pipeline says.
    pub tasks: Option<String>,
    /// Names and values, as the command's `-x` takes them.
    pub settings: Vec<(String, String)>,
    /// Where relative paths start; by default, the working directory.
    pub directory: Option<PathBuf>,
    /// Where to look for backends, before `TRACETAP_BACKEND_PATH` and the host's own folder.
    pub backend_path: Vec<PathBuf>,
    /// The content hash of each backend that a client has sent, by its word in the pipeline.
    #[doc(hidden)]
    pub shipped: Vec<(String, u128)>,
    /// Nanoseconds to add to this machine's wall clock, to get the client's.
    #[doc(hidden)]
    pub clock_offset: i64,
    /// Who has attached it, and the number by which `stop` knows it.
    #[doc(hidden)]
    pub owner: Option<(String, u32)>,
    /// It outlives its client.
    #[doc(hidden)]
    pub background: bool,
    /// The program has started it from its own configuration.
    #[doc(hidden)]
    pub permanent: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            duration: None,
            max_events: None,
            max_overhead: Some(25.0),
            tasks: None,
            settings: Vec::new(),
            directory: None,
            backend_path: Vec::new(),
            shipped: Vec::new(),
            clock_offset: 0,
            owner: None,
            background: false,
            permanent: false,
        }
    }
}

impl Options {
    /// Sets `max_overhead` from a percentage, or `off`.
    pub fn limit_overhead(&mut self, limit: &str) -> Result {
        self.max_overhead = match limit.trim_end_matches('%').parse() {
            _ if limit == "off" => None,
            Ok(percent) if percent > 0.0 && percent <= 100.0 => Some(percent),
            _ => refuse!("max_overhead={limit}: expected a percentage above 0 and up to 100, or off"),
        };
        Ok(())
    }
}

/// The folders of `TRACETAP_BACKEND_PATH`.
pub fn environment_backend_path() -> Vec<PathBuf> {
    let given = std::env::var_os("TRACETAP_BACKEND_PATH").filter(|_| !crate::sys::is_privileged());
    std::env::split_paths(&given.unwrap_or_default())
        .filter(|folder| !folder.as_os_str().is_empty())
        .collect()
}

/// When `task-state` and its kin fire.
#[derive(Clone, Copy, Debug)]
pub enum Snapshots {
    One,
    OneAndStop,
    Every(Duration),
}

/// The `-x` settings that the core itself knows.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Bytes for output: half for the threads, and half for what awaits the client.
    pub bufsize: usize,
    /// Bytes for tables: half for the threads, and half for the merged rows.
    pub aggsize: usize,
    /// Bytes for the state of tasks.
    pub dynvarsize: usize,
    /// Bytes for the events that one backend holds.
    pub holdsize: usize,
    /// After a sampler, only how often each probe has fired is estimated.
    pub probe_estimates: bool,
    /// Backends see what the program hides from its own printing.
    pub reveal: bool,
    /// A backend's panic is reported with a backtrace.
    pub backtrace: bool,
    is_aggsize_given: bool,
    pub snapshots: Snapshots,
    /// The function whose calls are requests.
    pub request: Option<String>,
    /// The most returns that one task may have pending.
    pub pendingreturns: u32,
    /// Have every event fire, however much cheaper another way to the same results would be.
    pub noplan: bool,
    /// Trace Erlang's calls through the VM's public interface alone.
    pub nodirect: bool,
    /// A description that matches nothing is not an error.
    pub zdefs: bool,
    /// Say nothing of how it goes, unless something is wrong.
    pub quiet: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            bufsize: 12 << 20,
            aggsize: 12 << 20,
            dynvarsize: 4 << 20,
            pendingreturns: 10_000,
            holdsize: 32 << 20,
            probe_estimates: false,
            reveal: false,
            backtrace: false,
            is_aggsize_given: false,
            snapshots: Snapshots::One,
            request: None,
            noplan: false,
            nodirect: false,
            zdefs: false,
            quiet: false,
        }
    }
}

impl Settings {
    /// The name of each.
    pub const NAMES: &[&str] = &[
        "aggsize",
        "backtrace",
        "bufsize",
        "dynvarsize",
        "estimates",
        "holdsize",
        "nodirect",
        "noplan",
        "pendingreturns",
        "quiet",
        "request",
        "reveal",
        "snapshot",
        "ustackframes",
        "zdefs",
    ];

    /// The defaults, changed as the options say.
    pub fn of(options: &Options) -> Result<Self> {
        let mut settings = Self::default();
        options.settings.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(settings)
    }

    /// The `aggsize` for these tables. One of percentiles has hundreds of rows for each key.
    pub(crate) fn aggsize_for<'a>(&self, mut tables: impl Iterator<Item = &'a TableInfo>) -> usize {
        let needs_more = !self.is_aggsize_given && tables.any(|table| table.kind == TableKind::Percentiles);
        if needs_more { self.aggsize * 4 } else { self.aggsize }
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) -> Result {
        let size = || match parse_size::Config::new().with_binary().parse_size(value) {
            Ok(bytes @ 1..=0xffff_ffff) => Ok(bytes as usize),
            _ => Err(format!("{name}={value}: expected a size under 4g, such as 16m")),
        };
        let count = |most: u32| {
            let count = value.parse().ok().filter(|count| (1..=most).contains(count));
            count.ok_or_else(|| format!("{name}={value}: expected a number from 1 to {most}"))
        };
        let flag = || if value.is_empty() { Ok(true) } else { Err(format!("{name} takes no value")) };
        match name {
            "aggsize" => (self.aggsize, self.is_aggsize_given) = (size()?, true),
            "backtrace" => self.backtrace = flag()?,
            "estimates" if ["all", "probes"].contains(&value) => self.probe_estimates = value == "probes",
            "estimates" => refuse!("estimates={value}: expected all or probes"),
            "holdsize" => self.holdsize = size()?,
            "reveal" => self.reveal = flag()?,
            "bufsize" => self.bufsize = size()?,
            "dynvarsize" => self.dynvarsize = size()?,
            "pendingreturns" => self.pendingreturns = count(10_000_000)?,
            "noplan" => self.noplan = flag()?,
            "nodirect" => self.nodirect = flag()?,
            // It is for D.
            "ustackframes" => _ = count(65_536)?,
            "snapshot" if value == "once" => self.snapshots = Snapshots::OneAndStop,
            "snapshot" => match humantime::parse_duration(value) {
                Ok(period) if period >= Duration::from_millis(10) => {
                    self.snapshots = Snapshots::Every(period)
                }
                _ => refuse!("snapshot={value}: expected once, or a time of 10ms or more"),
            },
            "request" if value.is_empty() => refuse!("request takes a function, as in request=shop:order"),
            "request" => self.request = Some(value.into()),
            "quiet" => self.quiet = flag()?,
            "zdefs" => self.zdefs = flag()?,
            _ => refuse!("no setting '{name}'{}", suggestion(name, Self::NAMES.iter().copied())),
        }
        Ok(())
    }
}

/// One tracer, as the client asks for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub pipeline: String,
    pub options: Options,
}
