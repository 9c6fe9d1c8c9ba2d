//! `profile-N`: samples of what each scheduler is running.

use crate::enif::Env;
use crate::entry::Nif;

pub const NIFS: &[Nif] = &[];

/// Runs each time that the library is loaded.
pub fn install(_: Env) {}

/// Starts and stops sampling. Runs on the armer, whenever what is wanted may have changed.
pub fn arm() -> Result<(), tracetap_core::Error> {
    Ok(())
}

/// Fires the samples that are waiting. Erlang code may no longer be running.
pub fn flush() {}

/// How a tracer's samples are taken, for `--explain`; nothing if it has none.
pub fn explain(_: &tracetap_core::host::Live) -> Vec<String> {
    Vec::new()
}

/// Whether every process needs the flag `running`, for the public route.
pub fn needs_running() -> bool {
    false
}

/// Sees every event but a call's. Runs on the event path.
#[inline]
pub fn happen(_tag: crate::enif::Term, _: &crate::event::Traced) {}
