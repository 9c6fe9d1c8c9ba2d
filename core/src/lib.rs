//! The heart of tracetap: it lives in the traced program, and hands each event to the tracers that
//! want it.
//!
//! A Rust program declares probes with [`provider!`], fires them with [`fire!`], and can trace
//! itself with [`attach`]:
//!
//! ```no_run
//! tracetap_core::provider! {
//!     mod shop {
//!         fn order_placed(item: &str, price: u64);
//!     }
//! }
//!
//! # fn main() -> Result<(), tracetap_core::Error> {
//! let tracer = tracetap_core::attach("shop:::order_placed | counter by=args.item")?;
//! tracetap_core::fire!(shop::order_placed("tea", 3));
//! assert_eq!(tracer.read()[0].count, 1);
//! # Ok(()) }
//! ```
//!
//! What is documented here is promised to every later release. The feature `internal` is for tracetap's
//! own hosts and command: what it shows, and whatever else is hidden, may change in any release.

#![warn(missing_docs)]
#![cfg_attr(
    not(feature = "internal"),
    allow(dead_code, unused_imports, reason = "only hosts use much of it")
)]

/// The modules that the feature `internal` makes public.
#[doc(hidden)]
#[path = "."]
mod internal {
    #![allow(missing_docs, reason = "it is no part of the public interface")]

    pub mod c;
    pub mod control;
    pub mod description;
    pub mod host;
    pub mod loader;
    pub mod native;
    pub mod notation;
    pub mod permanent;
    pub mod pipeline;
    pub mod probe;
    pub mod results;
    pub mod text;
    pub mod tracer;
    pub mod watch;

    pub use crate::local::Listener;
    pub use crate::options::{Settings, environment_backend_path};
}

mod board;
mod budget;
mod cursor;
mod error;
mod event;
mod fork;
mod hash;
mod local;
mod options;
mod os;
mod termination;

#[cfg(feature = "internal")]
#[doc(hidden)]
pub use internal::*;
#[cfg(not(feature = "internal"))]
use internal::*;

pub use error::Error;
pub use local::{Tracer, attach, attach_with};
pub use native::start;
pub use options::Options;
pub use results::row::{Datum, Measure, Row};
pub use results::summary::{Stopped, Summary};

/// What [`provider!`] expands to.
#[doc(hidden)]
pub mod __private {
    pub use crate::native::{Argument, Declared, Site};
    pub use inventory;
    pub use tracetap_abi::Value;
}
