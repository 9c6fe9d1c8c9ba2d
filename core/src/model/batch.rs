//! What a tracer's keeper sends to its client.

use super::record::Records;
use super::summary::Ending;
use super::summary::Stopped;
use super::summary::Tally;
use super::table::TableInfo;
use super::totals::Totals;
use serde::Deserialize;
use serde::Serialize;

/// Past this many different warnings, a tracer's are no longer shown.
pub(crate) const MAX_WARNINGS: usize = 100;

/// What a target says of a tracer that it has attached.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attached {
    pub node: String,
    /// The process, unless its node's name already tells it from any other.
    #[serde(default)]
    pub pid: Option<u32>,
    /// The language in which its users write, if that is not the one in which it writes values.
    #[serde(default)]
    pub dialect: String,
    pub start_time: u64,
    pub start_wall_time: u64,
    /// How many probes it has, so far.
    pub probes: u64,
    /// Its descriptions that are meant for targets in other languages.
    pub foreign: Vec<String>,
    pub tables: Vec<TableInfo>,
    /// How the host has armed it, a line for each thing to say.
    pub plan: Vec<String>,
}

/// What a target is called beside others.
pub fn label(node: &str, pid: Option<u32>) -> String {
    pid.map_or_else(|| super::text::printable(node, &[]).into(), |pid| format!("pid {pid}"))
}

/// What has happened in a tracer since its last batch.
#[derive(Default, Serialize, Deserialize)]
pub struct Batch {
    pub(crate) tally: Tally,
    pub(crate) totals: Totals,
    pub(crate) records: Records,
    pub(crate) warnings: Vec<String>,
    /// The text and the name of some tasks.
    pub(crate) names: Vec<(String, String)>,
    /// Present in the last batch.
    pub(crate) ending: Option<Ending>,
}

impl Batch {
    pub fn is_last(&self) -> bool {
        self.ending.is_some()
    }

    /// In the last batch, why the tracer stopped.
    pub fn stopped(&self) -> Option<&Stopped> {
        self.ending.as_ref().map(|ending| &ending.stopped)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.tally == Tally::default()
            && self.totals.is_empty()
            && self.records.0.is_empty()
            && self.warnings.is_empty()
            && self.names.is_empty()
            && !self.is_last()
    }
}
