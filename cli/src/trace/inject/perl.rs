//! How the Perl host gets into a program.

use anyhow::Result;
use std::process::Command;

/// Has any Perl that the command starts load the host first.
pub fn prepare(_command: &mut Command, _: &super::Purpose) -> Result<()> {
    Ok(())
}

/// Asks a process that does not listen to start to, without waiting for that. False if it is no
/// Perl; an error, which says what to do, if it is one and cannot be asked.
pub fn wake(_pid: i32) -> Result<bool> {
    Ok(false)
}
