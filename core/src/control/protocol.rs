//! What a client and a target say to each other: MessagePack values, one after another, in which
//! structs are maps and variants go by name. The two ends may be of different releases, so every name
//! here, and in the types that these hold, is fixed. `tests/frozen/control` has a sample of each.
//!
//! A report may gain members, which an older client passes over; but a new kind of report, or a new
//! variant within one, is sent only to a client that has asked for it. A target refuses a command or a
//! member that it does not know, since that may be a limit; so a new member is sent only when it is set.

use super::StoredResults;
use super::TracerStatus;
use crate::model::batch::Attached;
use crate::model::batch::Batch;
use crate::model::error::Cause;
use crate::model::options::Request;
use crate::model::probe::Listing;
use crate::model::summary::Stopped;
use rmp_serde::decode::Error::InvalidDataRead;
use rmp_serde::decode::Error::InvalidMarkerRead;
use serde::Deserialize;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use std::io;
use std::io::BufReader;
use std::io::Read;
use std::io::Write;

/// Both ends must have the same.
pub const PROTOCOL: u32 = 1;
/// This release of tracetap.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// From the client. If it hangs up, its tracers are detached.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Command {
    /// Renew the lease, and read the clock.
    Ping,
    /// Say who we are.
    Greet { user: String },
    /// Load this backend, which the pipelines call by this word.
    Provide { word: String, image: ByteBuf },
    /// Attach all of these, or none.
    Attach(Vec<Request>),
    /// Say what these would match.
    List(Vec<Request>),
    /// Have the host answer this.
    Ask(Vec<String>),
    /// Stop every tracer.
    Stop(Stopped),
    /// List everyone's tracers.
    Status,
    /// Stop the tracer with this number, or all; and send the results of those in the background.
    Collect(Option<u32>),
    /// Send the results so far of the tracer with this number, if it is in the background, and leave it running.
    Read(u32),
    /// Change options of the tracer with this number. The answer has a row for each such tracer.
    Set(u32, Vec<(String, String)>),
    /// A background tracer's results have been shown.
    Forget(u32),
    /// Have each child of a `fork` connect to this abstract name before it runs on. It also asks for `Exiting`.
    Follow(String),
    /// Hang up, and end the program in its own orderly way.
    Quit,
    /// Start the tracers, and let the program run. If the client hangs up first, it never does.
    Proceed,
}

/// From the target. Tracers are numbered from 0, as in the command.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// The target speaks first. Every protocol starts with this, so that a refusal can name both.
    Hello {
        protocol: u32,
        release: String,
        /// The host's. It is empty if the target does not say.
        #[serde(default)]
        language: String,
    },
    /// It could not read a command, and is hanging up.
    Unreadable {
        release: String,
        why: String,
    },
    Pong {
        wall_time: u64,
    },
    /// With the hashes of the backends that it has loaded.
    Greeted {
        name: String,
        backends: Vec<u128>,
        /// It knows `Follow`.
        #[serde(default)]
        can_be_followed: bool,
    },
    Standings(Vec<TracerStatus>),
    Collected(Vec<(u32, Option<StoredResults>)>),
    Refused {
        tracer: usize,
        /// For the user. A client acts on `cause` alone.
        why: String,
        #[serde(default)]
        cause: Cause,
    },
    Listed(Vec<Listing>),
    Answer(std::result::Result<Vec<Vec<String>>, String>),
    Attached(Vec<Attached>),
    Batch {
        tracer: usize,
        batch: Box<Batch>,
    },
    /// The program is ending, and every tracer that had started has sent its last batch.
    Exiting,
}

pub(super) fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    rmp_serde::to_vec_named(message).map_err(io::Error::other)
}

pub fn send(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&encode(message)?)
}

/// The messages from the other end, until it hangs up. Nothing after an error can be trusted.
pub(super) fn readings<T: DeserializeOwned>(stream: impl Read) -> impl Iterator<Item = Result<T, String>> {
    let mut stream = BufReader::new(stream);
    std::iter::from_fn(move || match rmp_serde::from_read(&mut stream) {
        Err(InvalidMarkerRead(_) | InvalidDataRead(_)) => None,
        reading => Some(reading.map_err(|why| why.to_string())),
    })
}

/// The messages from the other end, until it hangs up or stops making sense.
pub fn messages<T: DeserializeOwned>(stream: impl Read) -> impl Iterator<Item = T> {
    readings(stream).map_while(Result::ok)
}
