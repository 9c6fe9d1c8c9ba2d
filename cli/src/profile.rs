//! `tracetap profile`: samples stacks.

use crate::arguments::{Limits, Target};
use anyhow::{Result, bail};
use clap::Args;

#[derive(Args)]
pub struct Profile {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    limits: Limits,
}

/// Returns the exit status.
pub fn run(_: &Profile) -> Result<u8> {
    bail!("profile is not available in this build")
}
