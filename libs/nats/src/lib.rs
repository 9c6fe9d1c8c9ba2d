//! Traces in a NATS JetStream stream: a [`Publisher`] for the forwarder, and a [`Reader`] for reports.
//!
//! Each message is one part of a trace, and a whole trace file, so it can be read whatever else the
//! stream has let go. Both ends block, and run the client on the caller's own thread.

mod address;
mod link;
mod publisher;
mod reader;

pub use address::{Address, Credentials};
pub use publisher::{Outcome, Part, Publisher};
pub use reader::{Message, Reader};

/// The header that says how many events the trace's earlier parts had.
const EVENTS_BEFORE: &str = "Tracetap-Events-Before";

/// What went wrong, for the user. It has no secret in it.
pub type Error = Box<dyn std::error::Error + Send + Sync>;
pub type Result<T = ()> = std::result::Result<T, Error>;
