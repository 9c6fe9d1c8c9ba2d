//! The NIF interface, as of OTP 25 (NIF 2.16), which later releases keep. It is declared here, and
//! used raw, because wrappers cost a fifth of an event and headers would tie the build to an OTP.

#![allow(unsafe_code, reason = "the boundary with the VM")]

pub mod atoms;
pub mod export;
pub mod extent;
pub mod external_format;
pub mod layout;
pub mod owned;
pub mod sys;
mod term;
mod traced;

pub use term::{Env, Immediate, Pairs, Term, Type};

pub use traced::Traced;
