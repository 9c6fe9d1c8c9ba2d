//! The boundary with CPython. The library is built with no headers and serves 3.11 to 3.15: it calls
//! what they all export, and reads frames and code where [`layout`] says they lie.

#![allow(unsafe_code, reason = "the boundary with CPython")]

mod attributes;
pub mod builtin;
mod c_functions;
mod dict;
mod frame;
mod gil;
pub mod hash;
mod int;
pub mod layout;
mod object;
mod parallel;
pub mod standard;
pub mod sys;
pub mod unwinding;

pub use attributes::FieldName;
pub use c_functions::CFunction;
pub use dict::{Dict, Set};
pub use frame::{Code, Frame, FrameCopy, Resumption, Thread};
pub use gil::{Gil, Guarded, Kept, Quiet, is_finalizing};
pub use object::{Object, Owned, Raised, View};
pub use parallel::free_host_lock;
pub use tracetap_cpython::{Budget, Fields, Form, MAX_NAME, Memory, Text};
