//! How each language's host gets into a program.

mod erlang;
mod native;
mod perl;
mod python;

use anyhow::{Result, anyhow};
use std::process::Command;

pub use python::{alarm as python_alarm, free_lock};

/// What a command is started for, as far as that is known beforehand.
#[derive(Clone, Default)]
pub struct Purpose {
    /// Those of the tracers, scripts and all.
    pub pipelines: String,
    pub lists: bool,
}

impl Purpose {
    /// False if the tracers name other languages alone.
    pub fn may_concern_python(&self) -> bool {
        let names = |provider| names_provider(&self.pipelines, provider);
        names("python") || !names("erlang") && !names("perl")
    }
}

/// Sets the environment of a -c command. It may be a wrapper, so every language is made ready.
pub fn prepare(command: &mut Command, purpose: &Purpose) -> Result<()> {
    erlang::prepare(command, purpose)?;
    if purpose.may_concern_python() || crate::parts::python().is_ok() {
        python::prepare(command)?;
    }
    perl::prepare(command, purpose)
}

/// Asks a process that does not listen to start to, without waiting for that.
pub type Alarm = Box<dyn FnOnce() -> Result<()> + Send>;

/// How to ask a process; `None` if it is of no language that can be asked. It changes nothing there.
pub fn alarm(pid: i32) -> Result<Option<Alarm>> {
    if let Some(alarm) = perl::alarm(pid)? {
        return Ok(Some(alarm));
    }
    native::check(pid)?;
    python::alarm(pid).map_err(|error| anyhow!("{error:#}. {}", python::advice()))
}

/// Whether the text has a description with this provider.
pub fn names_provider(text: &str, provider: &str) -> bool {
    text.match_indices(provider).any(|(place, _)| {
        let is_within = text[..place].ends_with(|c: char| c.is_alphanumeric() || ":_./".contains(c));
        let rest =
            text[place + provider.len()..].trim_start_matches(|c: char| c.is_ascii_digit() || c == '*');
        !is_within && rest.strip_prefix("$target").unwrap_or(rest).starts_with(':')
    })
}

fn has_mapped(pid: i32, library: &str) -> bool {
    String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default()).contains(library)
}
