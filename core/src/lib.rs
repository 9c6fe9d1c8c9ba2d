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
//! The hidden modules serve tracetap's own hosts and its command, and may change.

#![warn(missing_docs)]

#[doc(hidden)]
pub mod control;
#[doc(hidden)]
pub mod description;
#[doc(hidden)]
pub mod host;
#[doc(hidden)]
pub mod loader;
#[doc(hidden)]
pub mod native;
#[doc(hidden)]
pub mod notation;
#[doc(hidden)]
pub mod permanent;
#[doc(hidden)]
pub mod pipeline;
#[doc(hidden)]
pub mod probe;
#[doc(hidden)]
pub mod results;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod tracer;

mod board;
mod budget;
mod cursor;
mod error;
mod event;
mod fork;
mod local;
mod options;
mod os;
mod termination;

pub use error::Error;
#[doc(hidden)]
pub use local::Listener;
pub use local::{Tracer, attach, attach_with};
pub use native::start;
pub use options::Options;
#[doc(hidden)]
pub use options::{Settings, environment_backend_path};
pub use results::row::{Datum, Measure, Row};
pub use results::summary::{Stopped, Summary};
