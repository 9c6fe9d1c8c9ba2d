//! How each language's host gets into a program.

mod erlang;
mod perl;
mod python;

use anyhow::Result;
use std::process::Command;

/// Sets the environment of a -c command. It may be a wrapper, so every language is made ready.
pub fn prepare(command: &mut Command) -> Result<()> {
    erlang::prepare(command)?;
    python::prepare(command)?;
    perl::prepare(command)
}

/// Asks a process that does not listen to start to. False if it is of no language that can be asked.
pub fn wake(pid: i32) -> Result<bool> {
    Ok(python::wake(pid)? || perl::wake(pid)?)
}
