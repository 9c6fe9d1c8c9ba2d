//! The D language: probe, predicate, action and aggregation.
//!
//! A script goes through these modules, in this order:
//!
//! | Module | Makes | Runs |
//! |---|---|---|
//! | `lexer`, `parser` | a syntax tree | once |
//! | `checker` | a typed [`Program`], or a [`Diagnostic`] | once |
//! | `compiler` | a plan for each shape of probe | when a probe is offered |
//! | [`runtime`] | aggregations and binary records | on the event path |
//! | [`output`] | dtrace's text, or JSON | where the user is |
//!
//! The runtime sees the world through [`runtime::Firing`], and the output through
//! [`output::Console`]. The backend `script` implements both.

#![forbid(unsafe_code)]

mod checker;
mod compiler;
mod diagnostic;
mod item;
mod lexer;
pub mod limits;
mod options;
pub mod output;
mod parser;
mod program;
mod record;
pub mod runtime;
mod script;
mod types;

pub use compiler::{ProbeInfo, Reads};
pub use diagnostic::Diagnostic;
pub use program::{Aggregation, Function, Program};
pub use script::{Process, Script, Source};
