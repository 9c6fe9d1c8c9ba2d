//! A backend as the core holds it: how it is found and loaded, and how it is called off the event path.

#![allow(unsafe_code, reason = "the boundary with backends")]

pub mod loader;
pub mod monitor;
pub(crate) mod rows;
pub(crate) mod stage;
