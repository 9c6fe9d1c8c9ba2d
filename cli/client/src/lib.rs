//! The client's side of tracing: it starts or reaches targets, attaches tracers, and merges their results.
//!
//! A [`Session`] is one run. It talks to each target over a [`link`], which [`reach`] finds for one that is running
//! already. [`inject`] gets a host into each language, and [`node`] speaks Erlang distribution.

mod awaited;
mod family;
pub mod flags;
pub mod inject;
pub mod json;
pub mod link;
pub mod list;
mod localize;
pub mod node;
pub mod output;
pub mod outside;
pub mod parts;
mod process;
pub mod program;
pub mod reach;
pub mod request;
pub mod requests;
pub mod scripts;
mod session;
pub mod show;
pub mod spell;
pub mod stale;
pub mod table;
mod targets;
mod tracer;
pub mod vet;

pub use session::{Progress, Session};
pub use tracer::Tracer;
