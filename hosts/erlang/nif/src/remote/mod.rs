//! Serves the clients of this node.

use crate::enif::Env;
use crate::entry::Nif;

pub const NIFS: &[Nif] = &[];

/// Runs each time that the library is loaded.
pub fn install(_: Env) {}
