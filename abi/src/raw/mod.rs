//! The C ABI, as C sees it.
//!
//! It is made to grow without breaking anyone. A struct that starts with `size` gains members only
//! at its end, and its reader uses no member past `size`. It never ends in padding, where `size` could
//! not tell of a new member. Structs refer to each other by pointer. Anything optional is an extension,
//! asked for by name.
//!
//! So a later release of this crate may add members to these structs: do not write a literal of one.

#![allow(non_camel_case_types, reason = "these are the C names")]

mod backend;
mod edit;
mod emit;
mod event;
mod hold;
mod mailboxes;
mod origins;
mod presenter;
mod probe;
mod reconfigure;
mod results;
mod setup;
mod value;

pub use backend::*;
pub use edit::*;
pub use emit::*;
pub use event::*;
pub use hold::*;
pub use mailboxes::*;
pub use origins::*;
pub use presenter::*;
pub use probe::*;
pub use reconfigure::*;
pub use results::*;
pub use setup::*;
pub use value::*;
