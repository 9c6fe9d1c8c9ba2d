//! The conversation between a client and a target: what is said (`protocol`), the target's end of it
//! (`serve`), and the ways to a target.

mod background;
mod connection;
mod follow;
mod listen;
mod protocol;
mod serve;

use crate::model::error::Result;
use crate::model::options::Options;
use crate::model::pipeline::Pipeline;
use std::time::Duration;

pub use crate::backend::loader::BackendFile;
pub use crate::model::options::Request;
pub use crate::sys::socket::{Socket, peer_pid};
pub(crate) use background::{StoreClient, hold_with, release};
pub use background::{StoredResults, TracerStatus, is_idle};
pub(crate) use connection::await_sent;
pub use connection::{Connection, Stream};
pub(crate) use follow::announce_exit;
pub use follow::has_followers;
pub use listen::{listen, reach};
pub use protocol::{Command, PROTOCOL, RELEASE, Report, messages, send};
pub use serve::{Disconnect, Start, is_serving, serve, serve_followers, serve_starter, starter};

/// Tells a started program where its client listens.
pub const SOCKET_VARIABLE: &str = "TRACETAP_CLIENT";

/// A program that was not started by its client detaches that client's tracers after this long a silence.
pub const LEASE: Duration = Duration::from_secs(3);

/// How long a child waits for the clients that follow its parent.
pub const FOLLOWER_TIMEOUT: Duration = Duration::from_secs(1);

/// The backends that a request may need, from this machine's files.
pub fn backend_files(request: &Request) -> Result<Vec<BackendFile>> {
    let Options { directory, backend_path, .. } = &request.options;
    let words = Pipeline::parse(&request.pipeline)?.stages.into_iter().map(|stage| stage.backend);
    let read = |word| BackendFile::read(word, &directory.clone().unwrap_or_default(), backend_path);
    words.chain([crate::tracer::create::IMPLIED_BACKEND.into()]).map(read).collect()
}
