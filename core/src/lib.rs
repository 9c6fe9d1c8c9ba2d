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

// The layers, from the lowest: `sys`, `model`, `backend`, `event`, `tracer`, `results`, `control`, `program` and
// `host`. Each uses only those before it.
mod event;
mod program;
mod sys;

/// The layers that the feature `internal` makes public.
#[doc(hidden)]
#[path = "."]
mod internal {
    #![allow(missing_docs, reason = "it is no part of the public interface")]

    pub mod backend;
    pub mod control;
    pub mod host;
    pub mod model;
    pub mod results;
    pub mod tracer;
}

#[cfg(feature = "internal")]
#[doc(hidden)]
pub use internal::*;
#[cfg(not(feature = "internal"))]
use internal::*;

pub use internal::model::error::Error;
pub use internal::model::options::Options;
pub use internal::model::row::{Datum, Measure, Row};
pub use internal::model::summary::{Stopped, Summary};
pub use program::local::{Tracer, attach, attach_with};
pub use program::native::start;

/// What [`provider!`] expands to.
#[doc(hidden)]
pub mod __private {
    pub use crate::program::native::{Argument, Declared, Site};
    pub use inventory;
    pub use tracetap_abi::Value;
}
