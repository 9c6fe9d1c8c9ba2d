//! The conversation between a client and a target, over a Unix socket: MessagePack values, one after
//! another. The target speaks first, with [`Report::Hello`], which every version must be able to read.

mod listen;
mod roster;
mod serve;
mod socket;

use crate::Options;
use crate::error::Result;
use crate::pipeline::Pipeline;
use crate::probe::Listing;
use crate::results::summary::Stopped;
use crate::results::{Attached, Batch};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::io::{self, BufReader, Read, Write};
use std::time::Duration;

pub use crate::loader::Shipment;
pub use listen::{listen, reach};
pub use roster::{Harvest, Standing, is_idle};
pub(crate) use roster::{hold_behind, release};
pub(crate) use serve::await_sent;
pub use serve::{Parting, Start, serve, serve_starter, starter};

/// Tells a started program where its client listens.
pub const SOCKET_VARIABLE: &str = "TRACETAP_CLIENT";
/// Both ends must have the same.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A program that was not started by its client detaches that client's tracers after this long a silence.
pub const LEASE: Duration = Duration::from_secs(3);

/// One tracer, as the client asks for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub pipeline: String,
    pub options: Options,
}

/// From the client. If it hangs up, its tracers are detached.
#[derive(Debug, Serialize, Deserialize)]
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
    /// A background tracer's results have been shown.
    Forget(u32),
    /// Hang up, and end the program in its own orderly way.
    Quit,
    /// Start the tracers, and let the program run. If the client hangs up first, it never does.
    Proceed,
}

/// From the target. Tracers are numbered from 0, as in the command.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Hello {
        version: String,
    },
    Pong {
        wall_time: u64,
    },
    /// With the hashes of the backends that it has loaded.
    Greeted {
        name: String,
        backends: Vec<u128>,
    },
    Standings(Vec<Standing>),
    Collected(Vec<(u32, Option<Harvest>)>),
    Refused {
        tracer: usize,
        why: String,
    },
    Listed(Vec<Listing>),
    Answer(std::result::Result<Vec<Vec<String>>, String>),
    Attached(Vec<Attached>),
    Batch {
        tracer: usize,
        batch: Box<Batch>,
    },
}

/// The backends that a request may need, from this machine's files.
pub fn shipments(request: &Request) -> Result<Vec<Shipment>> {
    let Options { directory, backend_path, .. } = &request.options;
    let words = Pipeline::parse(&request.pipeline)?.stages.into_iter().map(|stage| stage.backend);
    let read = |word| Shipment::read(word, &directory.clone().unwrap_or_default(), backend_path);
    words.chain([crate::tracer::live::IMPLIED_BACKEND.into()]).map(read).collect()
}

pub fn send(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&rmp_serde::to_vec(message).map_err(io::Error::other)?)
}

/// The messages from the other end, until it hangs up or stops making sense.
pub fn messages<T: DeserializeOwned>(stream: impl Read) -> impl Iterator<Item = T> {
    let mut stream = BufReader::new(stream);
    std::iter::from_fn(move || rmp_serde::from_read(&mut stream).ok())
}
