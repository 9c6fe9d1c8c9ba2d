//! The traced program as a whole: its life, the tracers that it attaches to itself, and the host of Rust programs.

#![allow(missing_docs, reason = "most of it is for hosts alone")]

pub mod lifecycle;
pub mod local;
pub mod native;
pub mod permanent;
