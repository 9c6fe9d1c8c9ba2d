//! The trace file format, for its writer and its readers alike. `docs/file-format.md` describes it.
//!
//! A file is a signature and then [chunks](chunk). Each chunk has a checksum, so a file that is cut
//! off or damaged gives up every chunk that is whole.

pub mod chunk;
pub mod event;
pub mod reader;
pub mod request;
pub mod stack;
pub mod value;

use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The version that this crate writes, and the newest that it reads.
pub const VERSION: u8 = 2;
/// The MessagePack array `["tracetap", VERSION]`, but for its last byte.
pub const SIGNATURE: &[u8] = b"\x92\xa8tracetap";

/// Whether this is a regular file that starts as a trace of any version does.
pub fn is_trace(path: &Path) -> bool {
    let mut start = [0; SIGNATURE.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == SIGNATURE
}

/// The first chunk of each file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub pipeline: String,
    pub language: String,
    /// How the language writes values, as the ABI gives it. If it is empty, as Erlang does.
    #[serde(default)]
    pub notation: String,
    pub node: String,
    pub pid: u32,
    #[serde(default)]
    pub parent_pid: u32,
    #[serde(default)]
    pub uid: u32,
    #[serde(default)]
    pub gid: u32,
    /// The name of the process's executable.
    #[serde(default)]
    pub program: String,
    /// When the tracer was attached, in nanoseconds on the machine's monotonic clock.
    pub start_time: u64,
    /// The same moment in nanoseconds since 1970.
    pub start_wall_time: u64,
    /// 0 for the first file of a trace, and one more after each rotation.
    pub part: u64,
    /// Where values are cut: levels of nesting, and bytes of an event's arguments.
    pub depth: u32,
    pub size: u32,
    /// The probes known when the file was begun. Later ones have chunks of their own.
    pub probes: Vec<Schema>,
}

/// A probe.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub id: u32,
    pub name: String,
    /// `instant`, `entry`, `return` or `exception`.
    pub role: String,
    /// Each one's name and type.
    pub arguments: Vec<(String, String)>,
    /// Another name that its function answers to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alias: Option<String>,
    /// A glob in a description's last field does not match it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_name_only: bool,
}

/// The last chunk of a file that was closed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct End {
    /// The events in this file.
    pub events: u64,
    /// Whether the trace goes on in the next part.
    pub continued: bool,
    /// In a trace's last part: why its tracer stopped, as JSON names it, and what that warned of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}
