//! The boundary with CPython. The library is built with no headers and serves 3.11 to 3.14: it calls
//! what they all export, and reads frames and code where [`layout`] says they lie.

#![allow(unsafe_code, reason = "the boundary with CPython")]

pub mod builtin;
mod frame;
mod gil;
pub mod layout;
mod object;
pub mod sys;
mod text;

pub use frame::{Code, Frame, Thread};
pub use gil::{Gil, Guarded, Quiet, is_finalizing};
pub use object::{Object, Owned, Raised, View};
pub use text::{Form, Text};
