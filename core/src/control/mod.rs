//! The conversation between a client and a target: what is said (`protocol`), the target's end of it
//! (`serve`), and the ways to a target.

mod connection;
mod listen;
mod protocol;
mod roster;
mod serve;
mod socket;

use crate::Options;
use crate::error::Result;
use crate::pipeline::Pipeline;
use std::time::Duration;

pub use crate::loader::Shipment;
pub(crate) use connection::await_sent;
pub use connection::{Connection, Stream};
pub use listen::{listen, reach};
pub use protocol::{Command, PROTOCOL, RELEASE, Report, Request, messages, send};
pub use roster::{Harvest, Standing, is_idle};
pub(crate) use roster::{hold_behind, release};
pub use serve::{Parting, Start, serve, serve_starter, starter};
pub use socket::Socket;

/// Tells a started program where its client listens.
pub const SOCKET_VARIABLE: &str = "TRACETAP_CLIENT";

/// A program that was not started by its client detaches that client's tracers after this long a silence.
pub const LEASE: Duration = Duration::from_secs(3);

/// The backends that a request may need, from this machine's files.
pub fn shipments(request: &Request) -> Result<Vec<Shipment>> {
    let Options { directory, backend_path, .. } = &request.options;
    let words = Pipeline::parse(&request.pipeline)?.stages.into_iter().map(|stage| stage.backend);
    let read = |word| Shipment::read(word, &directory.clone().unwrap_or_default(), backend_path);
    words.chain([crate::tracer::live::IMPLIED_BACKEND.into()]).map(read).collect()
}
