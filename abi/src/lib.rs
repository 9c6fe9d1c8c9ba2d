//! Write a tracetap backend: a `.so` that sees each event in place and decides what becomes of it.
//!
//! [`raw`] is the C ABI, from which `include/tracetap_backend.h` is generated. The rest of the
//! crate wraps it, so that a Rust backend needs no `unsafe`:
//!
//! ```
//! use tracetap_abi::{Backend, Event, Result, Setup, Verdict, export_backend};
//!
//! /// Passes on the events whose first argument is an even number.
//! struct Even;
//!
//! impl Backend for Even {
//!     const NAME: &std::ffi::CStr = c"even";
//!     const ABOUT: &std::ffi::CStr = c"passes on even numbers";
//!     type Thread = ();
//!
//!     fn create(_: &mut Setup) -> Result<Self> {
//!         Ok(Even)
//!     }
//!
//!     fn trace(&self, _: &mut (), event: &Event) -> Verdict {
//!         Verdict::pass_if(event.argument(0).as_int().is_some_and(|n| n % 2 == 0))
//!     }
//! }
//!
//! export_backend!(Even);
//! ```

#![allow(unsafe_code, reason = "this crate is the ABI boundary")]
#![warn(missing_docs)]

pub mod raw;
mod sdk;

pub use sdk::backend::{Backend, Error, OptionInfo, Result, Verdict};
pub use sdk::edit::Editor;
pub use sdk::emit::Emitter;
pub use sdk::event::{Batch, Elements, Event};
#[doc(hidden)]
pub use sdk::export;
pub use sdk::frame::Frame;
pub use sdk::hold::Held;
pub use sdk::mailboxes::Mailbox;
pub use sdk::origins::{Origin, Origins};
pub use sdk::path::ArgumentPath;
pub use sdk::percentiles::Percentiles;
pub use sdk::presenter::{Presenter, View};
pub use sdk::probe::{Argument, ArgumentType, Interest, Offer, Probe, Role, Test};
#[doc(hidden)]
pub use sdk::reader::Reader;
pub use sdk::results::{Results, TableInfo};
pub use sdk::row::{Row, RowFate};
pub use sdk::setup::{Selection, Setup, Table, TableKind};
pub use sdk::task::Naming;
pub use sdk::testing;
pub use sdk::threads;
pub use sdk::value::{Kind, Value};
