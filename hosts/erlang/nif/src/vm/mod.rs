//! The VM as the core's threads see it. They cannot run Erlang code, so they ask the process `tracetap_server`.

pub mod cleanup;
pub mod dictionary;
pub mod erlang;
pub mod interrupts;
pub mod known_tasks;
pub mod names;
pub mod peek;
pub mod server;
pub mod terms;
pub mod wakeup;

use crate::enif::Immediate;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::OnceLock;
use tracetap_erlang_notation::write_atom;
use tracetap_host::{Error, control};

/// What is known of this node for as long as it lives.
pub struct Node {
    /// Where the stock backends are.
    pub backend_folder: OnceLock<PathBuf>,
    release: OnceLock<String>,
}

pub static NODE: Node = Node { backend_folder: OnceLock::new(), release: OnceLock::new() };

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mfa {
    pub module: Immediate,
    pub name: Immediate,
    pub arity: u32,
}

/// Whether a client has brought the library, and it is to leave again.
pub fn is_guest() -> bool {
    NODE.backend_folder.get().is_some_and(|folder| folder == OsStr::new("/dev/null"))
}

/// Whether the `tracetap` command started this VM.
pub fn was_started() -> bool {
    std::env::var_os(control::SOCKET_VARIABLE).is_some()
}

/// Asks for the OTP release, unless that is known.
pub fn learn_release() -> Result<(), Error> {
    if NODE.release.get().is_none() {
        let _ = NODE.release.set(erlang::system_info(terms::Atom("otp_release"))?);
    }
    Ok(())
}

/// Whether it is OTP 25 or 26, which have no trace sessions. It is known once anything has been armed.
pub fn is_before_27() -> bool {
    NODE.release.get().is_some_and(|release| release == "25" || release == "26")
}

impl std::fmt::Display for Mfa {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write_atom(out, &self.module.to_text())?;
        out.write_str(":")?;
        write_atom(out, &self.name.to_text())?;
        write!(out, "/{}", self.arity)
    }
}
