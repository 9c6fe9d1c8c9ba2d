//! The boundary with CPython. The library is built with no headers and serves 3.11 to 3.14: it calls
//! what they all export, and reads frames and code where [`layout`] says they lie.

#![allow(unsafe_code, reason = "the boundary with CPython")]

mod attributes;
mod budget;
pub mod builtin;
mod dict;
mod frame;
mod gil;
mod int;
pub mod layout;
pub mod lines;
pub mod memory;
mod object;
pub mod sys;
pub mod text;

pub use budget::Budget;
pub use dict::{Dict, Set};
pub use frame::{Code, Frame, Thread};
pub use gil::{Gil, Guarded, Quiet, is_finalizing};
pub use object::{Object, Owned, Raised, View};
pub use text::{Form, MAX_NAME, Text};
