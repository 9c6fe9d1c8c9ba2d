//! Probes that the program declares and fires itself.

use crate::enif::Env;
use crate::entry::Nif;

pub const NIFS: &[Nif] = &[];

/// Runs each time that the library is loaded.
pub fn install(_: Env) {}

/// Makes the probes that a description names. With an outlook, no function's probes are looked for.
pub fn discover(
    _: &tracetap_core::description::Description,
) -> Result<Option<tracetap_core::host::Outlook>, tracetap_core::Error> {
    Ok(None)
}

/// Runs on the armer, whenever what is wanted may have changed.
pub fn arm() -> Result<(), tracetap_core::Error> {
    Ok(())
}
